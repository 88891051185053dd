"""Dialogs that contact a hospital's archive or modality worklist.

They are imported on first use, so that reading never loads the networking library.
"""

from PySide6.QtWidgets import QWidget

from wcirs_app.paper import PaperSize
from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.dialogs import open_dialog, report_errors
from wcirs_core.library import Exam, Library, Read


def open_send_dialog(
    parent: QWidget, library: Library, executor: BackgroundExecutor, read: Read, paper: PaperSize
) -> None:
    """Open the dialog that sends the signed report of `read`."""
    from wcirs_app.window.archive.send_dialog import SendDialog

    with report_errors(parent):
        open_dialog(SendDialog(parent, library, executor, read, paper))


def open_order_dialog(
    parent: QWidget, library: Library, executor: BackgroundExecutor, exam: Exam
) -> None:
    """Open the dialog that looks up the patient of `exam` in a modality worklist."""
    from wcirs_app.window.archive.order_dialog import OrderDialog

    with report_errors(parent):
        open_dialog(OrderDialog(parent, library, executor, exam))
