"""The same patient's earlier exam, whose position follows the cursor of the open exam."""

from typing import NamedTuple

from psygnal import Signal

from wcirs_app.state.exam_state import ExamState
from wcirs_core.clinical.alignment import Alignment, ExamAxis
from wcirs_core.clinical.landmarks import Landmarks
from wcirs_core.errors import NotFoundError
from wcirs_core.library import Exam, Finding, Library, Verdict
from wcirs_core.library.cameras import Cameras, load_cameras
from wcirs_core.library.earlier_exams import is_placeholder_id, is_same_patient, list_earlier_exams
from wcirs_core.library.reads import is_same_reader
from wcirs_core.library.timing import Clock


class EarlierExam(NamedTuple):
    exam: Exam
    clock: Clock
    cameras: Cameras
    landmarks: Landmarks
    confirmed_findings: list[Finding]


def load_earlier_exam(
    library: Library, exam: Exam, reader: str, shown_id: int | None
) -> EarlierExam:
    """Load the earlier exam that follows `shown_id` in a cycle from the latest to the earliest.

    Its landmarks are those of the read that has most, preferring the read of `reader`.
    """
    if is_placeholder_id(exam.patient.identifier):
        raise NotFoundError(
            "Earlier exams are found by patient ID, and this exam's ID is empty or a placeholder; "
            "enter it with Ctrl+I."
        )
    candidates = list_earlier_exams(exam, library.exams())
    if not candidates:
        raise NotFoundError(
            "No earlier exam has this patient ID without a different name or birth date."
        )
    candidate_ids = [candidate.id for candidate in candidates]
    position = candidate_ids.index(shown_id) + 1 if shown_id in candidate_ids else 0
    earlier = candidates[position % len(candidates)]
    reads = sorted(
        library.list_reads(earlier), key=lambda read: not is_same_reader(read.reader, reader)
    )
    landmarks = max(
        (read.get_entry(Landmarks) for read in reads),
        key=lambda landmarks: len(landmarks.get_marked_images()),
        default=Landmarks(),
    )
    with library.images(earlier) as store:
        cameras = load_cameras(earlier, store)
    findings = library.list_findings(earlier)
    confirmed = [finding for finding in findings if finding.verdict is Verdict.CONFIRMED]
    return EarlierExam(earlier, library.clock(earlier), cameras, landmarks, confirmed)


class ComparisonState:
    changed = Signal()

    def __init__(self, exam_state: ExamState) -> None:
        self._exam_state = exam_state
        self.earlier: EarlierExam | None = None
        self.offset = 0
        """The number of images by which the reader has moved the earlier exam."""
        exam_state.changed.connect(self._update_alignment)

    def set_earlier_exam(self, earlier: EarlierExam | None) -> None:
        """Compare with `earlier`, or end the comparison if it is None."""
        self.earlier, self.offset = earlier, 0
        self._update_alignment()

    def shift_offset(self, step_count: int) -> None:
        """Move the earlier exam by `step_count` time steps, stopping at its ends."""
        if self.earlier:
            target_index = self.compute_image_index() + step_count * self.earlier.cameras.count
            if 0 <= target_index < self.earlier.exam.image_count:
                self._go_to(target_index)

    def go_to_next_finding(self) -> None:
        """Move the earlier exam to its next confirmed finding, wrapping around at the end."""
        if not (self.earlier and self.earlier.confirmed_findings):
            self._exam_state.message_posted.emit(
                "No earlier exam with a confirmed finding is open."
            )
            return
        best_indices = sorted(finding.lesion.best for finding in self.earlier.confirmed_findings)
        image_index = self.compute_image_index()
        self._go_to(next((best for best in best_indices if best > image_index), best_indices[0]))

    def compute_image_index(self) -> int:
        """Return the index of the earlier exam's image to show beside the current image."""
        last_index = self.earlier.exam.image_count - 1 if self.earlier else 0
        return max(0, min(self._compute_aligned_index() + self.offset, last_index))

    def _go_to(self, image_index: int) -> None:
        self.offset = image_index - self._compute_aligned_index()
        self.changed.emit()

    def _compute_aligned_index(self) -> int:
        """Return the image at the cursor's position, from the same camera if there is one."""
        if not self.earlier:
            return 0
        cursor = self._exam_state.cursor
        aligned_index = self.alignment.map_image(cursor.image_index)
        simultaneous = self.earlier.cameras.get_simultaneous_images(aligned_index)
        return simultaneous[cursor.cameras.get_camera(cursor.image_index) % len(simultaneous)]

    def _update_alignment(self) -> None:
        exam_state = self._exam_state
        if self.earlier and not is_same_patient(exam_state.exam, self.earlier.exam):
            self.earlier = None  # the patient's details have been corrected
        if self.earlier:
            self.alignment = Alignment(
                ExamAxis(exam_state.landmarks, exam_state.clock.seconds),
                ExamAxis(self.earlier.landmarks, self.earlier.clock.seconds),
            )
        self.changed.emit()
