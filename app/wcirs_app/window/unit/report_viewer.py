"""A dialog that shows and saves any reader's report, and cannot edit or sign it."""

from functools import partial

from PySide6.QtWidgets import QWidget

from wcirs_app.state.preferences import Preferences
from wcirs_app.window import dialogs
from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.exporting import ExportController
from wcirs_app.window.report.preview import RenderedPreview, ReportPreview, render_preview
from wcirs_app.window.widgets import (
    SPACER,
    ElidedLabel,
    ValueComboBox,
    create_button,
    create_column_layout,
    create_row_layout,
)
from wcirs_core.library import Exam, Library, Read
from wcirs_core.library.read_only import view_read
from wcirs_core.reports.content import Report
from wcirs_core.reports.signing import current_report, load_signed_report


class ReportViewer(dialogs.Dialog):
    """Opens on the latest signed version, or on the draft if there is none."""

    def __init__(
        self, parent: QWidget, read: Read, executor: BackgroundExecutor, preferences: Preferences
    ) -> None:
        super().__init__(parent, f"Report by {read.reader}")
        self._read, self._executor, self._preferences = read, executor, preferences
        self.displayed_report: Report | None = None
        self._preview, self._status_label = ReportPreview(), ElidedLabel("muted")
        self._export_controller = ExportController(
            self, executor, read.load_exam(), self._status_label.setText
        )
        versions = range(len(read.list_signed_reports()), 0, -1)
        self._version_combo = ValueComboBox(
            {**{version: f"Signed version {version}" for version in versions}, 0: "Current report"},
            lambda _: self._render_preview(),
        )
        buttons = (
            create_button("P&rint…", self._print_report),
            create_button("&Save as…", self._save_as),
            create_button("Close", self.reject),
        )
        footer = create_row_layout(self._status_label, SPACER, self._version_combo, *buttons)
        self.setLayout(create_column_layout(self._preview, footer, margin=12))
        self.resize(860, parent.height())
        self._render_preview()

    def _create_report_builder(self) -> partial[Report]:
        return partial(_build_report, self._read.reader, self._version_combo.get_value())

    def _render_preview(self) -> None:
        exam_id, paper = self._read.exam_id, self._preferences.paper
        pixel_ratio = self.devicePixelRatioF()
        build_report = self._create_report_builder()

        def render_report(library: Library) -> RenderedPreview:
            exam = library.exam(exam_id)
            with library.images(exam) as store:
                return render_preview(build_report(library, exam), store, paper, pixel_ratio)

        self._executor.submit_task(self, render_report, self._show_preview)

    def _show_preview(self, rendered: RenderedPreview) -> None:
        self.displayed_report = rendered.report
        self._preview.show_pages(rendered)
        self._status_label.setText(rendered.report.status)

    def _save_as(self) -> None:
        self._export_controller.save_report(self._create_report_builder(), self._preferences)

    def _print_report(self) -> None:
        self._export_controller.print_report(self._create_report_builder(), self._preferences)


def _build_report(reader: str, version: int, library: Library, exam: Exam) -> Report:
    read = view_read(library, exam, reader)
    return load_signed_report(read, version) if version else current_report(library, exam, read)
