"""Group detections over time, so that a reader judges each lesion once."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain

from wcirs_core.domain.image_origin import ImageOrigin
from wcirs_core.domain.lesion import Detection, ImageBox, Lesion, Proposal

MAX_GAP_IMAGES = 8
"""The most consecutive images without a detection that one finding can span."""
MAX_GAP_SECONDS = 60
"""The longest capsule time between two detections of one finding."""
MAX_RUN_IMAGES = 500
"""The length at which a run closes, so that one decision cannot cover minutes of an exam."""
MIN_TRACKING_IOU = 0.2
"""The minimum IoU at which boxes on consecutive images belong to one lesion."""


_UNKNOWN_ORIGIN = ImageOrigin()


@dataclass
class _Run:
    """An open sequence of detections that becomes one proposal."""

    first: int
    origin: ImageOrigin
    """The origin of the last image with a known capsule time, or else of the first image."""
    last: int = 0
    best: int = 0
    score: float = -1
    boxes: list[ImageBox] = field(default_factory=list)
    votes: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    @property
    def label(self) -> str:
        return max(self.votes, key=self.votes.__getitem__)

    def is_continued_by(self, image_index: int, detection: Detection) -> bool:
        """Return whether `detection` overlaps this run's box in the camera's next image.

        Labels may differ, except that bleeding is never merged with a milder label.
        """
        return (
            0 < image_index - self.last <= self.origin.camera_count
            and (self.label == "bleeding") == (detection.label == "bleeding")
            and self.boxes[-1].box.compute_iou(detection.box) >= MIN_TRACKING_IOU
        )

    def has_expired(self, image_index: int) -> bool:
        stride = self.origin.camera_count
        return (
            image_index - self.last > (MAX_GAP_IMAGES + 1) * stride
            or image_index - self.first >= MAX_RUN_IMAGES * stride
        )

    def has_time_gap(self, origin: ImageOrigin) -> bool:
        return abs(origin.seconds - self.origin.seconds) > MAX_GAP_SECONDS

    def add_detection(self, image_index: int, detection: Detection, origin: ImageOrigin) -> None:
        self.last = image_index
        if not math.isnan(origin.seconds):
            self.origin = origin
        self.boxes.append(ImageBox(image_index, detection.box))
        self.votes[detection.label] += detection.score
        if detection.score > self.score:
            self.best, self.score = image_index, detection.score

    def create_proposal(self) -> Proposal:
        lesion = Lesion(self.label, self.first, self.last, self.best, tuple(self.boxes))
        return Proposal(lesion, self.score)


class Grouper:
    """Groups the detections that reach `threshold` into proposals, image by image.

    A detection joins a run of the same camera that has its label, or else one that it overlaps. A
    single image is enough for a run.
    """

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._runs: list[_Run] = []

    def add_image(
        self,
        image_index: int,
        detections: Iterable[Detection],
        is_cut: bool = False,
        origin: ImageOrigin = _UNKNOWN_ORIGIN,
    ) -> list[Proposal]:
        """Add the detections of the next image, and return the proposals of runs that closed.

        `is_cut` marks a discontinuity before this image, which closes every run. Images without
        detections or cuts can be skipped: the same runs close, only later.
        """
        flagged = [detection for detection in detections if detection.score >= self._threshold]
        closed, runs, self._runs = [], self._runs, []
        for run in runs:
            if is_cut or run.has_expired(image_index) or (flagged and run.has_time_gap(origin)):
                closed.append(run.create_proposal())
            else:
                self._runs.append(run)
        for detection in flagged:
            self._select_run(image_index, detection, origin).add_detection(
                image_index, detection, origin
            )
        return closed

    def close_runs(self) -> list[Proposal]:
        """Close all open runs, and return their proposals."""
        closed, self._runs = [run.create_proposal() for run in self._runs], []
        return closed

    def _select_run(self, image_index: int, detection: Detection, origin: ImageOrigin) -> _Run:
        camera_runs = [run for run in self._runs if run.origin.camera == origin.camera]
        same_label = (run for run in camera_runs if run.label == detection.label)
        overlapping = (run for run in camera_runs if run.is_continued_by(image_index, detection))
        if run := next(chain(same_label, overlapping), None):
            return run
        self._runs.append(_Run(image_index, origin))
        return self._runs[-1]
