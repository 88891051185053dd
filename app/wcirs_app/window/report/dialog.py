"""The non-modal window that edits, previews, signs and saves a report. It saves each edit."""

from concurrent.futures import Future
from functools import partial

from PySide6.QtCore import QEvent, QObject, QPoint, Qt, QTimer
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QCheckBox, QComboBox, QWidget

from wcirs_app.paper import PaperSize
from wcirs_app.state.exam_state import ExamState
from wcirs_app.state.preferences import Preferences
from wcirs_app.window import dialogs
from wcirs_app.window.archive import open_send_dialog
from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.details import open_patient_dialog
from wcirs_app.window.exporting import ExportController
from wcirs_app.window.letterhead import open_letterhead_dialog
from wcirs_app.window.report.form import AssessmentForm
from wcirs_app.window.report.preview import RenderedPreview, ReportPreview, render_preview
from wcirs_app.window.report.signing import SigningDialog
from wcirs_app.window.widgets import (
    SPACER,
    ElidedLabel,
    ValueComboBox,
    create_button,
    create_column_layout,
    create_label,
    create_row_layout,
    wrap_layout,
)
from wcirs_core.library import Exam, Library
from wcirs_core.library.report_fields import load_report_fields, update_report_fields
from wcirs_core.reports import signing
from wcirs_core.reports.content import Report
from wcirs_core.reports.coverage import format_patient_heading

_DEBOUNCE_MILLISECONDS = 300
_REFRESH_MILLISECONDS = 1000
_FORM_WIDTH = 540
_MAX_WIDTH = 1400


class ReportDialog(dialogs.Dialog):
    """Without its preview, the window covers only the right side of `parent`, not the viewer."""

    def __init__(
        self,
        parent: QWidget,
        exam_state: ExamState,
        executor: BackgroundExecutor,
        preferences: Preferences,
    ) -> None:
        super().__init__(parent, "Report")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._reading_room = parent
        self._exam_state, self._executor, self._preferences = exam_state, executor, preferences
        self._preview_future: Future[RenderedPreview] | None = None
        self.displayed_report: Report | None = None
        self._debounce_timer = QTimer(self, singleShot=True, interval=_DEBOUNCE_MILLISECONDS)
        self._debounce_timer.timeout.connect(self._save_and_refresh)
        self._refresh_timer = QTimer(self, singleShot=True, interval=_REFRESH_MILLISECONDS)
        self._refresh_timer.timeout.connect(self._save_and_refresh)
        self._patient_label, self.status = ElidedLabel("heading"), ElidedLabel("muted")
        self._export_controller = ExportController(
            self, executor, exam_state.exam, self.status.setText
        )
        self._preview = ReportPreview()
        self._version_combo = QComboBox(
            sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents
        )
        self.form = AssessmentForm(exam_state, self._handle_edit)
        self._sign_button = create_button("Si&gn…", self._confirm_signing, "primary")
        self._preview_checkbox = QCheckBox("Pre&view")
        self._preview_checkbox.setChecked(True)
        form_pane, self._preview_pane = self._create_form_pane(), self._create_preview_pane()
        self._layout = create_row_layout(self._preview_pane, form_pane, margin=10, spacing=12)
        self._layout.setStretch(0, 1)
        self.setLayout(self._layout)
        self._preview_checkbox.toggled.connect(self._set_preview_visible)
        # The reader needs the images while scoring, and the pages while writing.
        self.form.currentChanged.connect(lambda index: self._preview_checkbox.setChecked(not index))
        QShortcut(QKeySequence("Ctrl+R"), self, self._activate_reading_room)
        self._observed_signals = (
            exam_state.edited_externally,
            exam_state.changed,
            exam_state.finding_list.changed,
        )
        for signal in self._observed_signals:
            signal.connect(self._schedule_refresh)
        parent.window().installEventFilter(self)
        self._fit_to_reading_room()
        self.form.text_fields["indication"].setFocus()
        self._save_and_refresh()

    def reject(self) -> None:
        """Save the form and close the window. It stays open if saving fails."""
        with dialogs.report_errors(self):
            self._save_form()
            for signal in self._observed_signals:
                signal.disconnect(self._schedule_refresh)
            self._refresh_timer.stop()
            super().reject()
            self._activate_reading_room()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Uncover the viewer when its window gets the keys, so no decision is made unseen."""
        if event.type() == QEvent.Type.WindowActivate and self.isVisible():
            self._preview_checkbox.setChecked(False)
        return False

    def _create_form_pane(self) -> QWidget:
        exam_state = self._exam_state
        patient_button = create_button(
            "&Patient…",
            lambda: open_patient_dialog(
                self, exam_state.library, exam_state.exam, self._save_and_refresh
            ),
        )
        print_button = create_button("Print…", self._print_report)
        print_button.setShortcut("Ctrl+Shift+P")
        print_button.setToolTip("Ctrl+Shift+P")
        pane = wrap_layout(
            create_column_layout(
                create_row_layout(self._patient_label, SPACER, patient_button),
                self.form,
                create_row_layout(self.status, SPACER, create_label("Ctrl+R: images", "muted")),
                create_row_layout(
                    self._preview_checkbox,
                    SPACER,
                    self._sign_button,
                    print_button,
                    create_button("&Save as…", self._save_as),
                    create_button("Arc&hive…", self._send_to_archive),
                    create_button("Close", self.reject),
                ),
                spacing=6,
            )
        )
        pane.setMinimumWidth(_FORM_WIDTH)
        return pane

    def _create_preview_pane(self) -> QWidget:
        self._version_combo.addItem("Current report")
        self._version_combo.activated.connect(self._save_and_refresh)
        paper_combo = ValueComboBox(
            {PaperSize.A4: "A4", PaperSize.LETTER: "Letter"}, self._set_paper
        )
        paper_combo.set_value(self._preferences.paper)
        letterhead_button = create_button(
            "Letterhead…",
            lambda: open_letterhead_dialog(self, self._exam_state.library, self._save_and_refresh),
        )
        letterhead_button.setShortcut("Ctrl+L")
        letterhead_button.setToolTip("Ctrl+L")
        toolbar = create_row_layout(self._version_combo, paper_combo, SPACER, letterhead_button)
        return wrap_layout(create_column_layout(toolbar, self._preview, spacing=6))

    def _set_preview_visible(self, is_visible: bool) -> None:
        self._preview_pane.setVisible(is_visible)
        self._fit_to_reading_room()
        self._save_and_refresh()

    def _fit_to_reading_room(self) -> None:
        """Align with the right edge of the reading room. Only the preview widens the window."""
        self._layout.activate()
        width, reading_room = self.minimumSizeHint().width(), self._reading_room
        if self._preview_checkbox.isChecked():
            width = max(width, min(reading_room.width(), _MAX_WIDTH))
        corner = reading_room.mapToGlobal(QPoint(max(0, reading_room.width() - width), 0))
        self.setGeometry(corner.x(), corner.y(), width, reading_room.height())

    def _activate_reading_room(self) -> None:
        self._reading_room.activateWindow()

    def _schedule_refresh(self) -> None:
        # A running scan signals continually, so restarting the timer would postpone it forever.
        if not self._refresh_timer.isActive():
            self._refresh_timer.start()

    def _handle_edit(self) -> None:
        self._version_combo.setCurrentIndex(0)
        self._debounce_timer.start()

    def _save_form(self) -> None:
        self._debounce_timer.stop()
        exam_state = self._exam_state
        if edits := self.form.get_edits():
            update_report_fields(exam_state.library, exam_state.read, **edits)
        self.form.show_saved(load_report_fields(exam_state.read))

    def _save_and_refresh(self) -> None:
        with dialogs.report_errors(self):
            self._save_form()
        exam_state = self._exam_state
        exam_state.reload_exam()
        self.form.show_ulcers()
        self.form.show_reduced_view()
        self._patient_label.setText(format_patient_heading(exam_state.exam))
        for version in range(
            self._version_combo.count(), len(exam_state.read.list_signed_reports()) + 1
        ):
            self._version_combo.addItem(f"Signed version {version}")
        exam_id, paper = exam_state.exam.id, self._preferences.paper
        pixel_ratio, has_preview = self.devicePixelRatioF(), self._preview_checkbox.isChecked()
        build_report = self._create_report_builder()

        def render_report(library: Library) -> RenderedPreview:
            exam = library.exam(exam_id)
            report = build_report(library, exam)
            if not has_preview:
                return RenderedPreview(report, [], 0)
            with library.images(exam) as store:
                return render_preview(report, store, paper, pixel_ratio)

        if self._preview_future:
            self._preview_future.cancel()
        self._preview_future = self._executor.submit_task(self, render_report, self._show_preview)

    def _create_report_builder(self) -> partial[Report]:
        """Return a function that builds the selected version and may run on the worker thread."""
        return partial(
            _build_report, self._exam_state.read.reader, self._version_combo.currentIndex()
        )

    def _show_preview(self, rendered: RenderedPreview) -> None:
        self.displayed_report = rendered.report
        self._preview.show_pages(rendered)
        self._sign_button.setEnabled(rendered.report.signature is None)
        self.status.setText(rendered.report.status)

    def _set_paper(self, paper: PaperSize) -> None:
        self._preferences.paper = paper
        self._preferences.save_file(self._exam_state.library.directory)
        self._save_and_refresh()

    def _confirm_signing(self) -> None:
        with dialogs.report_errors(self):
            self._save_form()
            # Created first, so that its review does not wait in the queue behind the preview.
            dialog = SigningDialog(
                self, self._executor, self._exam_state.read, self._save_and_refresh
            )
            self._preview_checkbox.setChecked(True)
            self._save_and_refresh()
            dialogs.open_dialog(dialog)

    def _save_as(self) -> None:
        with dialogs.report_errors(self):
            self._save_form()
            self._export_controller.save_report(self._create_report_builder(), self._preferences)

    def _send_to_archive(self) -> None:
        library, read = self._exam_state.library, self._exam_state.read
        with dialogs.report_errors(self):
            self._save_form()
            open_send_dialog(self, library, self._executor, read, self._preferences.paper)

    def _print_report(self) -> None:
        with dialogs.report_errors(self):
            self._save_form()
            self._export_controller.print_report(self._create_report_builder(), self._preferences)


def _build_report(reader: str, version: int, library: Library, exam: Exam) -> Report:
    """Return signed `version` of the report of `reader`, or the current report if it is 0."""
    read = library.read(exam, reader)
    return (
        signing.load_signed_report(read, version)
        if version
        else signing.current_report(library, exam, read)
    )
