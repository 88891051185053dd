"""Match detections to lesions as COCO does, at an IoU of 0.5."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pydantic import BaseModel

from wcirs_core.clinical.lesions import MODEL_LABELS
from wcirs_core.datasets.frames import LabelledBox
from wcirs_core.domain.lesion import Detection
from wcirs_core.evaluation.scoring import ScoredFrame

MIN_MATCH_IOU = 0.5
BACKGROUND_LABEL = "none"


class BoxMatch(NamedTuple):
    """A matched lesion and detection, or either one alone if it is unmatched."""

    scored_frame: ScoredFrame
    lesion: LabelledBox | None
    detection: Detection | None

    @property
    def labels(self) -> tuple[str, str]:
        """The true and predicted labels, which differ for a miss or a false positive."""
        return (
            self.lesion.label if self.lesion else BACKGROUND_LABEL,
            self.detection.label if self.detection else BACKGROUND_LABEL,
        )

    @property
    def is_true_positive(self) -> bool:
        return self.labels[0] == self.labels[1]


class ConfusionMatrix(BaseModel, frozen=True):
    labels: tuple[str, ...]
    counts: tuple[tuple[int, ...], ...]
    """A row for each true label, and a column for each predicted label."""

    @classmethod
    def count_outcomes(cls, outcomes: Iterable[tuple[str, str]]) -> "ConfusionMatrix":
        """Return the matrix of `outcomes`, which are pairs of true and predicted label."""
        counts = Counter(outcomes)
        labels = (
            *sort_labels({label for pair in counts for label in pair} - {BACKGROUND_LABEL}),
            BACKGROUND_LABEL,
        )
        rows = (
            tuple(counts[true_label, predicted_label] for predicted_label in labels)
            for true_label in labels
        )
        return cls(labels=labels, counts=tuple(rows))


def sort_labels(labels: Iterable[str]) -> list[str]:
    """Return the distinct `labels`: model classes in their order, then others alphabetically."""
    label_set = set(labels)
    return [label for label in MODEL_LABELS if label in label_set] + sorted(
        label_set - {*MODEL_LABELS}
    )


def match_boxes(scored_frames: Sequence[ScoredFrame], threshold: float) -> list[BoxMatch]:
    """Match each frame's lesions to its detections that score at least `threshold`."""
    return [
        match for scored_frame in scored_frames for match in _match_frame(scored_frame, threshold)
    ]


def _match_frame(scored_frame: ScoredFrame, threshold: float) -> Iterator[BoxMatch]:
    """Match greedily by descending score: first within each class, then across classes."""
    lesions = list(scored_frame.frame.boxes)
    detections = [
        detection for detection in scored_frame.detections if detection.score >= threshold
    ]
    for ignores_class in (False, True):
        for detection in detections.copy():
            candidates = [
                (lesion.box.compute_iou(detection.box), index)
                for index, lesion in enumerate(lesions)
                if ignores_class or lesion.label == detection.label
            ]
            iou, index = max(candidates, default=(0, 0))
            if iou >= MIN_MATCH_IOU:
                detections.remove(detection)
                yield BoxMatch(scored_frame, lesions.pop(index), detection)
    yield from (BoxMatch(scored_frame, lesion, None) for lesion in lesions)
    yield from (BoxMatch(scored_frame, None, detection) for detection in detections)
