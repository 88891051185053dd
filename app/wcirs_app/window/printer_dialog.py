"""Ask for a printer through the system's print dialog."""

from collections.abc import Callable

from PySide6.QtGui import QPageSize
from PySide6.QtPrintSupport import QPrintDialog, QPrinter
from PySide6.QtWidgets import QDialog, QWidget

from wcirs_app.pages import PAGE_SIZES
from wcirs_app.paper import PaperSize
from wcirs_app.window.dialogs import open_dialog


class _PrintDialog(QPrintDialog):
    def open(self, *_: object) -> None:
        """Open the dialog. PySide's `QPrintDialog.open` requires a receiver and a slot name."""
        QDialog.open(self)


def ask_printer(
    parent: QWidget, paper: PaperSize, on_printer: Callable[[QPrinter], object]
) -> None:
    """Pass the configured printer to `on_printer`, unless the reader cancels."""
    printer = QPrinter(QPrinter.PrinterMode.HighResolution)
    printer.setPageSize(QPageSize(PAGE_SIZES[paper]))
    printer.setDocName("Capsule endoscopy report")  # other users can read a print queue

    def handle_result(result: int) -> None:
        if result == QDialog.DialogCode.Accepted:
            printer.setFullPage(True)  # a report's pages include their margins
            on_printer(printer)

    dialog = _PrintDialog(printer, parent)
    dialog.finished.connect(handle_result)
    open_dialog(dialog)
