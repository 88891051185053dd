"""The reading room's header: the patient, the scan's progress, signatures and warnings."""

from collections.abc import Callable

from PySide6.QtWidgets import QProgressBar, QWidget

from wcirs_app.state.scan_queue import ScanJob
from wcirs_app.window.scan_controls import ScanControls
from wcirs_app.window.widgets import (
    SPACER,
    ElidedLabel,
    create_button,
    create_column_layout,
    create_label,
    create_row_layout,
    set_role,
)
from wcirs_core.library import Exam
from wcirs_core.library.reads import is_same_reader
from wcirs_core.reports.coverage import (
    SECOND_STAGE_WARNING,
    format_patient_heading,
    format_scan_coverage,
    list_exam_warnings,
)
from wcirs_core.reports.read_status import ReadStatus, format_read_statuses

_MAX_WARNINGS = 3


class Banner(QWidget):
    def __init__(
        self,
        reader: str,
        is_case: bool,
        scan_controls: ScanControls,
        on_leave: Callable[[], None],
        on_finish: Callable[[], None],
    ) -> None:
        super().__init__()
        self._reader = reader
        self.patient_label, self._details_label = ElidedLabel("heading"), ElidedLabel("muted")
        self.scan_status_label = create_label()
        self._progress_bar = QProgressBar(textVisible=False)
        self._progress_bar.setFixedWidth(120)
        self._pause_button = create_button("Pause", scan_controls.toggle_pause)
        self._stop_button = create_button("Stop", scan_controls.stop_scan)
        self.warning_label = create_label(role="notice", wrap=True)
        self.signature_label = create_label(role="signed", wrap=True)
        back_button = create_button("‹ Studies" if is_case else "‹ Worklist", on_leave)
        finish_button = create_button("Submit…" if is_case else "Report…", on_finish, "primary")
        scan_widgets = (
            self.scan_status_label,
            self._progress_bar,
            self._pause_button,
            self._stop_button,
        )
        top_row = create_row_layout(
            back_button,
            self.patient_label,
            self._details_label,
            SPACER,
            *scan_widgets,
            finish_button,
            margin=6,
            spacing=10,
        )
        self.setLayout(
            create_column_layout(top_row, self.signature_label, self.warning_label, spacing=0)
        )

    def show_exam(self, exam: Exam, job: ScanJob | None) -> None:
        """Show the details and warnings of `exam`. `job` is its queued or running scan."""
        self.patient_label.setText(exam.name if exam.is_case else format_patient_heading(exam))
        date_text = f"Exam of {exam.exam_date}  ·  " if exam.exam_date else ""
        self._details_label.setText(f"{date_text}Reader: {self._reader}")
        idle_status = f"{exam.arm.capitalize()} arm" if exam.arm else format_scan_coverage(exam)
        self.scan_status_label.setText(job.status_text if job else idle_status)
        self._progress_bar.setMaximum(exam.expected_image_count)
        self._progress_bar.setValue(exam.scanned_count)
        self._pause_button.setText("Pause" if job and not job.control.is_paused else "Resume")
        self._progress_bar.setVisible(exam.is_scan_pending)
        is_unfinished = exam.is_scan_pending or exam.is_second_stage_pending
        self._pause_button.setVisible(is_unfinished)
        self._stop_button.setVisible(job is not None and is_unfinished)
        warnings = list_exam_warnings(exam, _MAX_WARNINGS)
        if job and exam.is_second_stage_pending:  # the status shows its progress instead
            warnings.remove(SECOND_STAGE_WARNING)
        self.warning_label.setText("  ".join(warnings))
        self.warning_label.setVisible(bool(warnings))

    def show_signatures(self, statuses: list[ReadStatus]) -> None:
        """Show which reads of the exam are signed, and whether they have changed since."""
        signed_statuses = [status for status in statuses if status.signed_version]
        reader_status = next(
            (status for status in signed_statuses if is_same_reader(status.reader, self._reader)),
            None,
        )
        if reader_status is None:
            advice = "Your decisions are a separate read."
        elif reader_status.has_changed_since_signing:
            advice = "The changes are in no signed report until you sign again (Ctrl+R)."
        else:
            advice = "A change starts an amendment, which needs a new signature."
        self.signature_label.setText(
            f"{format_read_statuses(signed_statuses, self._reader)}. {advice}"
        )
        has_changed = any(status.has_changed_since_signing for status in signed_statuses)
        set_role(self.signature_label, "notice" if has_changed else "signed")
        self.signature_label.setVisible(bool(signed_statuses))
