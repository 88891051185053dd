"""The dialog that sends a signed report to an archive, and lists the earlier attempts."""

from datetime import datetime
from functools import partial

from PySide6.QtWidgets import QPlainTextEdit, QWidget

from wcirs_app.pages import render_pdf
from wcirs_app.paper import PaperSize
from wcirs_app.window import dialogs
from wcirs_app.window.archive.destinations import DestinationPicker
from wcirs_app.window.archive.requests import RequestRunner
from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.widgets import (
    SPACER,
    create_button,
    create_column_layout,
    create_label,
    create_row_layout,
)
from wcirs_core.archive.destinations import Service
from wcirs_core.archive.sending import SendResult, load_sendable_report, send_report
from wcirs_core.library import Library, Read
from wcirs_core.library.archive_records import SendRecord, list_sends
from wcirs_core.reports.content import Report
from wcirs_core.reports.coverage import format_patient_heading


class SendDialog(dialogs.Dialog):
    def __init__(
        self,
        parent: QWidget,
        library: Library,
        executor: BackgroundExecutor,
        read: Read,
        paper: PaperSize,
    ) -> None:
        self._picker = DestinationPicker(library, executor, Service.STORAGE)
        super().__init__(parent, "Send to the archive")
        self._library, self._paper = library, paper
        self._exam, self._reader = read.load_exam(), read.reader
        self._is_signed = False
        self.runner = RequestRunner(executor, self._refresh_view)
        self.history = QPlainTextEdit(placeholderText="No report of this exam has been sent.")
        self.history.setReadOnly(True)
        self.history.setTabChangesFocus(True)
        self.send_button = create_button("&Send", self._start_send, "primary")
        self._picker.list_changed.connect(self._refresh_view)
        self.setLayout(
            create_column_layout(
                create_label(format_patient_heading(self._exam), "heading", wrap=True),
                self._picker,
                self.runner.label,
                self.history,
                create_row_layout(SPACER, self.send_button, create_button("Close", self.reject)),
                margin=16,
                spacing=12,
            )
        )
        self.resize(680, 380)
        self.runner.start_request(
            "Loading the report…",
            lambda library: load_sendable_report(library, self._load_read(library)),
            self._show_report,
        )
        self._refresh_view()

    def _load_read(self, library: Library) -> Read:
        return library.list_reads(self._exam, self._reader)[0]

    def _show_report(self, report: Report) -> None:
        self._is_signed = True
        self.runner.show_status(f"{report.status}. The report is sent with its key images.")

    def _refresh_view(self) -> None:
        can_send = self._is_signed and self._picker.destination and not self.runner.is_busy
        self.send_button.setEnabled(bool(can_send))
        records = reversed(list_sends(self._library, self._exam))
        self.history.setPlainText("\n\n".join(map(_format_record, records)))

    def _start_send(self) -> None:
        if not (destination := self._picker.destination):
            return

        def send_signed_report(library: Library) -> SendResult:
            render = partial(render_pdf, paper=self._paper)
            return send_report(library, self._load_read(library), destination, render)

        self.runner.start_request(
            f"Sending to {destination}…",
            send_signed_report,
            lambda result: self.runner.show_status(str(result), is_error=bool(result.warnings)),
        )
        self.history.setFocus()
        self.send_button.setEnabled(False)


def _format_record(record: SendRecord) -> str:
    started_at = datetime.fromisoformat(record.started_at).astimezone()
    outcome = record.outcome or "Not finished: it is still running or was interrupted."
    return f"{started_at:%Y-%m-%d %H:%M}, {record.actor}. {outcome}\n{record.description}"
