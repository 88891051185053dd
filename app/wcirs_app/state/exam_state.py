"""The state of an open exam, which follows a running scan and the edits of other processes."""

import numpy as np
from numpy.typing import NDArray
from psygnal import Signal

from wcirs_app.state.cursor import Cursor
from wcirs_app.state.finding_list import FindingList
from wcirs_app.state.finding_navigator import FindingNavigator
from wcirs_app.state.undo_stack import UndoStack
from wcirs_app.state.viewing_progress import ViewingProgress
from wcirs_core.clinical.landmarks import AnatomicalLocation, Landmarks, locate_image
from wcirs_core.library import Exam, Library, Read
from wcirs_core.library.cameras import load_cameras
from wcirs_core.library.exam_context import load_exam_context
from wcirs_core.library.findings import sort_findings
from wcirs_core.library.read_only import view_read
from wcirs_core.library.time_order import compute_time_keys
from wcirs_core.library.timing import Clock
from wcirs_core.reports.inputs import ReportInputs, create_report_inputs, load_report_inputs
from wcirs_core.reports.read_status import ReadStatusCache


def _format_revision(previous_ids: set[int], finding_list: FindingList) -> str:
    if previous_ids == finding_list.findings.keys():
        return "The second stage has finished, and changed no finding."
    return (
        f"The second stage has revised the undecided findings: the list had {len(previous_ids):,} "
        f"and now has {len(finding_list.findings):,}."
    )


class ExamState:
    changed = Signal()
    """Emitted when the exam, its clock or its landmarks change."""
    edited_externally = Signal()
    """Emitted when other code or another process changes the read, patient or capsule time."""
    message_posted = Signal(str)

    def __init__(
        self, library: Library, exam: Exam, reader: str, is_read_only: bool = False
    ) -> None:
        self.library = library
        self.read = view_read(library, exam, reader) if is_read_only else library.read(exam, reader)
        with library.open_snapshot():
            self.exam = exam = self.read.load_exam()
            self.finding_list = FindingList(self.read.findings())
            self._external_change_count = self.read.count_external_changes()
            self._manual_timing = library.get_manual_timing(exam)
        self._load_clock()
        self.store = library.images(exam)
        self.cameras = load_cameras(exam, self.store)
        self._pinned_ids: set[int] = set()
        """First-stage findings that stay listed, after the second stage, while they are active."""
        self._status_cache = ReadStatusCache(library)
        self._load_statuses()
        self.read.attach_clock(self._get_current_clock)
        self.landmarks = self.read.get_entry(Landmarks)
        self.colours = self._read_colours(0, exam.image_count)
        """The mean colour of each image, as 0xRRGGBB."""
        self.undo_stack = UndoStack()
        self.context = load_exam_context(library, exam, self.cameras)
        self.cursor = Cursor(
            self.read.get_displayed_mask(exam.image_count), self.read.get_position(), self.cameras
        )
        self._max_finding_id = max(self.finding_list.findings, default=0)
        self.viewing_progress = ViewingProgress(self.read, self.cursor, self.finding_list, exam)
        self.navigator = FindingNavigator(self.cursor, self.finding_list)

    def close(self) -> None:
        """Stop playback, close the image store and save the viewing progress."""
        self.cursor.set_playback(0)
        self.store.close()
        self.viewing_progress.activity_timer.record_activity()
        self.viewing_progress.save_progress()

    def reload_exam(self) -> None:
        """Load the changes made by the import, the scan and other processes."""
        previous_exam, previous_statuses = self.exam, self.read_statuses
        previous_inputs = self._manual_timing, self._external_change_count
        self._load_changes()
        self._load_statuses()
        status_changed = self.read_statuses != previous_statuses
        if status_changed:
            self.changed.emit()
        if (
            status_changed
            or (self._manual_timing, self._external_change_count) != previous_inputs
            or (self.exam.patient, self.exam.exam_date)
            != (previous_exam.patient, previous_exam.exam_date)
        ):
            self.edited_externally.emit()

    def locate_image(self, image_index: int) -> AnatomicalLocation:
        clock = self.clock
        return locate_image(image_index, self.landmarks, clock.time_of, clock.last_timed_image)

    def _load_changes(self) -> None:
        """Bring the exam, its images and its findings up to date, and signal any change."""
        with self.library.open_snapshot():
            previous_exam, exam = self.exam, self.read.load_exam()
            external_change_count = self.read.count_external_changes()
            changed_externally = external_change_count != self._external_change_count
            manual_timing = self.library.get_manual_timing(exam)
            clock_changed = manual_timing != self._manual_timing
            is_rescored = previous_exam.can_run_second_stage and exam.is_second_stage_finished
            active_ids = self.finding_list.active_ids
            pinned_ids = active_ids if is_rescored else self._pinned_ids & active_ids
            findings_changed = changed_externally or pinned_ids != self._pinned_ids
            if not (exam != previous_exam or clock_changed or findings_changed):
                return
            is_regrouped = (exam.scan and exam.scan.grouping_id) != (
                previous_exam.scan and previous_exam.scan.grouping_id
            )
            reloads_all_findings = is_regrouped or findings_changed
            loaded_findings = self.read.findings(
                0 if reloads_all_findings else self._max_finding_id, pinned_ids
            )
            self.landmarks = self.read.get_entry(Landmarks)
        self.exam, self._external_change_count = exam, external_change_count
        self._manual_timing, self._pinned_ids = manual_timing, pinned_ids
        previous_ids = set(self.finding_list.findings) if is_rescored else set()
        if exam.image_count > previous_exam.image_count:
            new_colours = self._read_colours(previous_exam.image_count, exam.image_count)
            self.colours = np.concatenate([self.colours, new_colours])
            self.cursor.extend_image_count(exam.image_count)
        sequence_changed = (
            exam.image_count != previous_exam.image_count
            or exam.view_mode != previous_exam.view_mode
        )
        if sequence_changed:
            reusable_cameras = self.cameras if exam.view_mode == previous_exam.view_mode else None
            self.cameras = load_cameras(exam, self.store, reusable_cameras)
            self.cursor.set_cameras(self.cameras)
        if exam != previous_exam:
            self.context = load_exam_context(self.library, exam, self.cameras)
        if clock_changed or sequence_changed or exam.recorded_clock != previous_exam.recorded_clock:
            self._load_clock()
        self._max_finding_id = max(
            [self._max_finding_id, *(finding.id for finding in loaded_findings)]
        )
        if loaded_findings or reloads_all_findings:
            self.finding_list.update_findings(
                loaded_findings,
                removed=list(self.finding_list.findings) if reloads_all_findings else (),
            )
        self.changed.emit()
        if is_rescored:
            self.message_posted.emit(_format_revision(previous_ids, self.finding_list))

    def _load_statuses(self) -> None:
        with self.library.open_snapshot():
            (self.read_statuses,) = self._status_cache.list_statuses(
                [self.exam], self._get_report_inputs
            )

    def _get_report_inputs(self, library: Library, exam: Exam, read: Read) -> ReportInputs:
        """Like `load_report_inputs`, but use the findings and clock in memory if current."""
        if (
            read.id != self.read.id
            or self._pinned_ids
            or self.read.count_external_changes() != self._external_change_count
            or not self._is_exam_current(read.load_exam())
        ):
            return load_report_inputs(library, exam, read)
        findings = sort_findings(self.finding_list.findings.values())
        return create_report_inputs(exam, read, findings, self.clock, self.cameras)

    def _get_current_clock(self, stored_exam: Exam) -> Clock:
        return self.clock if self._is_exam_current(stored_exam) else self.library.clock(stored_exam)

    def _is_exam_current(self, stored_exam: Exam) -> bool:
        """Return whether `stored_exam` and its stored timing equal those in memory."""
        stored_timing = self.library.get_manual_timing(stored_exam)
        return (stored_exam, stored_timing) == (self.exam, self._manual_timing)

    def _read_colours(self, start: int, stop: int) -> NDArray[np.uint32]:
        return self.store.read_column("colour", start, stop).astype(np.uint32)

    def _load_clock(self) -> None:
        self.clock = self.library.clock(self.exam)
        self.finding_list.set_time_keys(compute_time_keys(self.clock))
