"""An exam's view quality and suggested landmarks, from the contexts that its scan stored."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from wcirs_core.clinical.landmark_suggestion import SuggestedLandmarks, suggest_landmarks
from wcirs_core.clinical.landmarks import Landmark, Landmarks
from wcirs_core.library.cameras import Cameras, load_cameras
from wcirs_core.library.exams import Exam
from wcirs_core.library.library import Library


@dataclass(frozen=True, eq=False)
class ExamContext:
    """The output of the context head for one snapshot of an exam."""

    exam: Exam
    cameras: Cameras
    image_contexts: NDArray[np.float32]
    """The `CONTEXT_COLUMNS` of each image, or NaN if the image is not scanned."""

    @property
    def view_quality(self) -> NDArray[np.float32]:
        """Each image's quality from 0 to 1, where higher is cleaner. NaN if it is not scanned."""
        return self.image_contexts[:, 0]

    @cached_property
    def is_assessed(self) -> NDArray[np.bool_]:
        """Whether each image is scanned and is outside every damaged range."""
        is_assessed = ~np.isnan(self.view_quality)
        for problem in self.exam.damage:
            is_assessed[problem.first : problem.last + 1] = False
        return is_assessed

    @cached_property
    def suggested_landmarks(self) -> SuggestedLandmarks:
        """The model's proposals. Both are None until the scan has finished."""
        image_indices = np.flatnonzero(self.is_assessed)
        if not (self.exam.is_scanned and len(image_indices)):
            return SuggestedLandmarks()
        probabilities: NDArray[np.floating] = self.image_contexts[image_indices, 1:]
        if self.cameras.count > 1:  # simultaneous images are one observation of the region
            exposure_indices = self.cameras.exposure_indices[image_indices]
            starts = np.flatnonzero(np.diff(exposure_indices, prepend=-1))
            counts = np.diff(starts, append=len(probabilities))
            probabilities = np.add.reduceat(probabilities, starts) / counts[:, None]
            image_indices = image_indices[starts]
        return SuggestedLandmarks._make(
            None if row_index is None else int(image_indices[row_index])
            for row_index in suggest_landmarks(probabilities)
        )

    @property
    def suggested_images(self) -> dict[Landmark, int]:
        """The image index of each suggested landmark, in anatomical order."""
        return Landmarks(None, *self.suggested_landmarks).get_marked_images()


def load_exam_context(
    library: Library, exam: Exam, cameras: Cameras | None = None
) -> ExamContext | None:
    """Return the context from the latest scan of `exam`. `cameras` avoids loading them again.

    The result is None if the scan's model has no context head, and for every study case.
    """
    if exam.is_case or not (exam.scan and exam.scan.card.has_context_head):
        return None
    if cameras is None:
        with library.images(exam) as store:
            cameras = load_cameras(exam, store)
    image_contexts = library.scans.load_contexts(exam.scan.id, 0, exam.image_count)
    image_contexts[exam.scanned_count :] = np.nan  # the scan may have advanced since the snapshot
    return ExamContext(exam, cameras, image_contexts)
