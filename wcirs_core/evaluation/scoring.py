"""Score labelled frames with the same inference path as a scan, and choose thresholds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wcirs_core.clinical.lesions import find_reader_label, parse_dataset_label
from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.detection.boxes import MAX_DETECTIONS
from wcirs_core.detection.detector import Detector, map_to_image_coordinates
from wcirs_core.domain.lesion import Detection
from wcirs_core.domain.model_card import ModelCard, SplitMetrics, Thresholds
from wcirs_core.threads import iter_chunks, map_with_prefetch

ALL_SPLITS = "all"
PAPER_SPECIFICITY = 0.9547
MIN_SOURCE_SPECIFICITY, _MIN_SOURCE_NORMAL_COUNT = 0.93, 100
KEEP_SPECIFICITY = 0.80
SENSITIVITY_WITHOUT_NORMAL_FRAMES = 0.9
_MIN_EXTRA_SCORE = 0.001  # an external detector gives hundreds of boxes per frame below this

Scores = NDArray[np.float64]


class ScoredFrame(NamedTuple):
    frame: LabelledFrame
    detections: list[Detection]
    """In descending order of score, in file coordinates. The list is never empty."""

    @property
    def score(self) -> float:
        return self.detections[0].score


def score_frames(
    detector: Detector,
    frames: Sequence[LabelledFrame],
    on_progress: Callable[[int], object] = lambda scored_count: None,
) -> list[ScoredFrame]:
    """Run `detector` on `frames`. `on_progress` receives the number of frames scored so far."""

    def score_batch(batch: Sequence[LabelledFrame]) -> list[ScoredFrame]:
        results = detector.predict_images(
            [frame.read_field_pixels() for frame in batch], min_score=0
        )
        return [
            _create_scored_frame(frame, detections)
            for frame, (_, detections) in zip(batch, results, strict=True)
        ]

    scored_frames = []
    for batch in map_with_prefetch(score_batch, iter_chunks(frames, detector.engine.batch_size)):
        scored_frames += batch
        on_progress(len(scored_frames))
    return scored_frames


def _create_scored_frame(frame: LabelledFrame, raw_detections: Sequence[Detection]) -> ScoredFrame:
    detections = [
        detection._replace(label=normalise_dataset_label(detection.label))
        for rank, detection in enumerate(raw_detections)
        if rank < MAX_DETECTIONS or detection.score >= _MIN_EXTRA_SCORE
    ]
    return ScoredFrame(frame, map_to_image_coordinates(detections, frame.field))


def normalise_dataset_label(label: str) -> str:
    """Map a detector's `label` as data set labels are mapped, such as ulcer to erosion."""
    return parse_dataset_label(label) if find_reader_label(label) else label


def compute_threshold(specificity: float, scored_frames: Sequence[ScoredFrame]) -> float:
    """Return the lowest threshold that reaches `specificity` on the normal frames."""
    return _compute_score_threshold(specificity, split_scores_by_class(scored_frames)[1])


def choose_thresholds(scored_frames: Sequence[ScoredFrame]) -> Thresholds:
    """Choose thresholds by specificity, or by sensitivity if there are no normal frames.

    Each large source must reach `MIN_SOURCE_SPECIFICITY` too. Otherwise a source with easy normal
    frames would hide another's false positives.
    """
    lesion_scores, normal_scores = split_scores_by_class(scored_frames)
    if not len(normal_scores):
        flag_threshold = float(
            np.quantile(lesion_scores, 1 - SENSITIVITY_WITHOUT_NORMAL_FRAMES, method="lower")
        )
        return Thresholds(flag=flag_threshold, keep=flag_threshold / 2)
    flag_thresholds = [compute_threshold(PAPER_SPECIFICITY, scored_frames)]
    for source in {scored_frame.frame.source for scored_frame in scored_frames}:
        _, source_scores = split_scores_by_class(
            [scored_frame for scored_frame in scored_frames if scored_frame.frame.source == source]
        )
        if len(source_scores) >= _MIN_SOURCE_NORMAL_COUNT:
            flag_thresholds.append(_compute_score_threshold(MIN_SOURCE_SPECIFICITY, source_scores))
    return Thresholds(
        flag=max(flag_thresholds),
        keep=compute_threshold(KEEP_SPECIFICITY, scored_frames),
    )


def summarise_splits(scored_frames: Sequence[ScoredFrame], threshold: float) -> list[SplitMetrics]:
    """Return the metrics of each source and split.

    Sources are not pooled, because pooled metrics would reward recognising the capsule model.
    """
    keys = sorted(
        {(scored_frame.frame.source, scored_frame.frame.split) for scored_frame in scored_frames}
    )
    return [
        compute_split_metrics(
            [
                scored_frame
                for scored_frame in scored_frames
                if (scored_frame.frame.source, scored_frame.frame.split) == key
            ],
            threshold,
        )
        for key in keys
    ]


def compute_split_metrics(scored_frames: Sequence[ScoredFrame], threshold: float) -> SplitMetrics:
    """Return the pooled metrics of `scored_frames`, named after the first frame's source."""
    lesion_scores, normal_scores = split_scores_by_class(scored_frames)
    auc, sensitivity = compute_auc_and_sensitivity(lesion_scores, normal_scores) or (None, None)
    splits = {scored_frame.frame.split for scored_frame in scored_frames}
    flagged_frames = [
        scored_frame
        for scored_frame in scored_frames
        if scored_frame.frame.lesions and scored_frame.score >= threshold
    ]
    return SplitMetrics(
        source=scored_frames[0].frame.source,
        split=splits.pop() if len(splits) == 1 else ALL_SPLITS,
        lesion_frames=len(lesion_scores),
        normal_frames=len(normal_scores),
        auc=auc,
        sensitivity_at_paper_specificity=sensitivity,
        sensitivity=compute_fraction((lesion_scores >= threshold).sum(), len(lesion_scores)),
        specificity=compute_fraction(
            (normal_scores < threshold).sum(), len(normal_scores)
        ),  # Eq. 26
        top_label_right=compute_fraction(
            sum(
                scored_frame.detections[0].label in scored_frame.frame.lesions
                for scored_frame in flagged_frames
            ),
            len(flagged_frames),
        ),
    )


def split_scores_by_class(scored_frames: Sequence[ScoredFrame]) -> tuple[Scores, Scores]:
    """Return the scores of the lesion frames and those of the normal frames.

    A frame that has only `absent_labels` is in neither array.
    """
    return (
        np.array(
            [scored_frame.score for scored_frame in scored_frames if scored_frame.frame.lesions]
        ),
        np.array(
            [scored_frame.score for scored_frame in scored_frames if scored_frame.frame.is_normal]
        ),
    )


def compute_auc_and_sensitivity(
    lesion_scores: Scores, normal_scores: Scores
) -> tuple[float, float] | None:
    """Return the AUC and the sensitivity at `PAPER_SPECIFICITY`; None if an array is empty."""
    if not len(lesion_scores) or not len(normal_scores):
        return None
    normal_scores = np.sort(normal_scores)
    # The AUC is the probability that a lesion frame outscores a normal one; a tie counts half.
    doubled_ranks = normal_scores.searchsorted(lesion_scores, "left") + normal_scores.searchsorted(
        lesion_scores, "right"
    )
    is_flagged = lesion_scores >= _compute_score_threshold(PAPER_SPECIFICITY, normal_scores)
    return float(doubled_ranks.mean() / (2 * len(normal_scores))), float(is_flagged.mean())


def compute_fraction(numerator: int | np.integer, denominator: int) -> float | None:
    """Return the quotient, or None if `denominator` is 0."""
    return int(numerator) / denominator if denominator else None


def _compute_score_threshold(specificity: float, normal_scores: Scores) -> float:
    highest_unflagged = np.quantile(normal_scores, specificity, method="inverted_cdf")
    return min(float(np.nextafter(np.float32(highest_unflagged), np.float32(2))), 1.0)


def list_stage_warnings(card: ModelCard, single_stage: bool) -> list[str]:
    """Return a warning if `single_stage` leaves out a second stage that `card` has."""
    is_left_out = single_stage and card.second_stage is not None
    return ["The second stage was left out, so these are the first stage's results."] * is_left_out
