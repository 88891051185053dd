"""Map an image of one exam to the image at the same anatomical position in another."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wcirs_core.clinical.landmarks import Landmark, Landmarks


class AlignmentBasis(StrEnum):
    """The quantity whose elapsed fraction between two landmarks is equal in both exams."""

    TIME = "capsule time"
    IMAGES = "image count"


class ExamAxis(NamedTuple):
    landmarks: Landmarks
    seconds: NDArray[np.float64]
    """The capsule time of each image, or NaN if it is unknown."""


class Alignment:
    """A piecewise linear map through both ends and the landmarks that both exams have."""

    def __init__(self, source: ExamAxis, target: ExamAxis) -> None:
        marked_images = [axis.landmarks.get_marked_images() for axis in (source, target)]
        self.shared_landmarks = [name for name in marked_images[0] if name in marked_images[1]]
        anchors = [
            [0, *(marked[name] for name in self.shared_landmarks), len(axis.seconds) - 1]
            for marked, axis in zip(marked_images, (source, target), strict=True)
        ]
        source_times = _fill_times(source.seconds, anchors[0][1:-1])
        target_times = _fill_times(target.seconds, anchors[1][1:-1])
        if source_times is None or target_times is None:
            self.basis = AlignmentBasis.IMAGES
            self._source_positions = np.arange(len(source.seconds), dtype=np.float64)
            self._target_positions = np.arange(len(target.seconds), dtype=np.float64)
        else:
            self.basis = AlignmentBasis.TIME
            self._source_positions, self._target_positions = source_times, target_times
        self._source_anchors = self._source_positions[anchors[0]]
        self._target_anchors = self._target_positions[anchors[1]]

    @property
    def description(self) -> str:
        if Landmark.DUODENAL not in self.shared_landmarks:
            return "Not aligned: mark the first duodenal image in both exams"
        end = "caecum" if Landmark.CAECAL in self.shared_landmarks else "last image"
        return f"Aligned from duodenum to {end} by {self.basis}"

    def map_image(self, image_index: int) -> int:
        """Return the index of the target's image that is nearest to the source's `image_index`."""
        position = np.interp(
            self._source_positions[image_index], self._source_anchors, self._target_anchors
        )
        next_index = int(np.searchsorted(self._target_positions[:-1], position))
        return min(
            (next_index, max(next_index - 1, 0)),
            key=lambda index: abs(self._target_positions[index] - position),
        )


def _fill_times(
    seconds: NDArray[np.float64], landmark_indices: list[int]
) -> NDArray[np.float64] | None:
    """Return a strictly increasing time for each image.

    Return None if a landmark has no time, or if time does not run forward.
    """
    timed_indices = np.flatnonzero(~np.isnan(seconds))
    steps = np.diff(seconds[timed_indices])
    if not steps.any() or (steps < 0).any() or np.isnan(seconds[landmark_indices]).any():
        return None
    image_indices = np.arange(len(seconds))
    # A burned-in clock has whole seconds, so images that share one are spread over that second.
    tick_indices = timed_indices[np.r_[True, steps > 0]]
    return np.interp(image_indices, tick_indices, seconds[tick_indices]) + 1e-6 * image_indices
