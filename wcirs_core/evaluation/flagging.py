"""Frame-level metrics, which need no boxes: Eq. 26-28, and Tables 4 and 5 of the paper."""

import math
import warnings
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.stats import DegenerateDataWarning, bootstrap

from wcirs_core.domain.model_card import SplitMetrics
from wcirs_core.evaluation.matching import BACKGROUND_LABEL, ConfusionMatrix, sort_labels
from wcirs_core.evaluation.scoring import (
    ScoredFrame,
    Scores,
    compute_auc_and_sensitivity,
    compute_split_metrics,
    split_scores_by_class,
)

RESAMPLE_COUNT = 500

Interval = tuple[float, float]


class ClassFrameMetrics(BaseModel, frozen=True):
    label: str
    frames: int
    flagged: float
    """The fraction of the class's frames that are flagged with any class."""
    named: float
    """The fraction of the class's frames that are flagged with this class."""


class SourceMetrics(SplitMetrics, frozen=True):
    groups: int
    auc_interval: Interval | None
    sensitivity_at_paper_specificity_interval: Interval | None
    false_positive_rate: float | None
    false_alarms_per_10000: float | None
    rejected_frames: int
    rejected_frames_flagged: int
    """The number of frames flagged with a class that a reader rejected on that frame."""
    classes: tuple[ClassFrameMetrics, ...]
    confusion: ConfusionMatrix
    roc: tuple[float, ...]
    """The sensitivity at false positive rates of 0, 0.01 ... 1."""


def measure_source(scored_frames: Sequence[ScoredFrame], threshold: float) -> SourceMetrics:
    """Return the frame-level metrics of `scored_frames`, which must be from one source."""
    split_metrics = compute_split_metrics(scored_frames, threshold)
    false_positive_rate = (
        None if split_metrics.specificity is None else 1 - split_metrics.specificity
    )  # Eq. 27
    groups = defaultdict(list)
    for scored_frame in scored_frames:
        groups[scored_frame.frame.group].append(scored_frame)
    auc_interval, sensitivity_interval = _compute_intervals(
        [split_scores_by_class(group_frames) for group_frames in groups.values()]
    )
    labels = sort_labels(
        label for scored_frame in scored_frames for label in scored_frame.frame.lesions
    )
    rejected_frames = [
        scored_frame for scored_frame in scored_frames if scored_frame.frame.absent_labels
    ]
    return SourceMetrics(
        **split_metrics.model_dump(),
        groups=len(groups),
        auc_interval=auc_interval,
        sensitivity_at_paper_specificity_interval=sensitivity_interval,
        false_positive_rate=false_positive_rate,
        false_alarms_per_10000=None
        if false_positive_rate is None
        else false_positive_rate * 10_000,  # Eq. 28
        rejected_frames=len(rejected_frames),
        rejected_frames_flagged=sum(
            bool(scored_frame.frame.absent_labels & _get_flagged_labels(scored_frame, threshold))
            for scored_frame in rejected_frames
        ),
        classes=tuple(_measure_class(scored_frames, label, threshold) for label in labels),
        confusion=_compute_confusion_matrix(scored_frames, threshold),
        roc=_compute_roc(*split_scores_by_class(scored_frames)),
    )


def _get_flagged_labels(scored_frame: ScoredFrame, threshold: float) -> set[str]:
    return {
        detection.label for detection in scored_frame.detections if detection.score >= threshold
    }


def _measure_class(
    scored_frames: Sequence[ScoredFrame], label: str, threshold: float
) -> ClassFrameMetrics:
    flagged_label_sets = [
        _get_flagged_labels(scored_frame, threshold)
        for scored_frame in scored_frames
        if label in scored_frame.frame.lesions
    ]
    return ClassFrameMetrics(
        label=label,
        frames=len(flagged_label_sets),
        flagged=sum(map(bool, flagged_label_sets)) / len(flagged_label_sets),
        named=sum(label in labels for labels in flagged_label_sets) / len(flagged_label_sets),
    )


def _compute_confusion_matrix(
    scored_frames: Sequence[ScoredFrame], threshold: float
) -> ConfusionMatrix:
    """Compare true and top labels. A frame with several true labels is excluded."""
    return ConfusionMatrix.count_outcomes(
        (
            next(iter(scored_frame.frame.lesions), BACKGROUND_LABEL),
            scored_frame.detections[0].label
            if scored_frame.score >= threshold
            else BACKGROUND_LABEL,
        )
        for scored_frame in scored_frames
        if scored_frame.frame.is_normal or len(scored_frame.frame.lesions) == 1
    )


def _compute_roc(lesion_scores: Scores, normal_scores: Scores) -> tuple[float, ...]:
    if not len(lesion_scores) or not len(normal_scores):
        return ()
    thresholds = np.quantile(normal_scores, np.linspace(1, 0, 101)[:-1], method="inverted_cdf")
    return (*(lesion_scores > thresholds[:, None]).mean(axis=1).round(4).tolist(), 1.0)


def _compute_intervals(
    groups: Sequence[tuple[Scores, Scores]],
) -> tuple[Interval | None, Interval | None]:
    """Return the 95% bootstrap percentile intervals of the AUC and of the sensitivity.

    `groups` holds the lesion and normal scores of each patient. Whole groups are resampled, because
    one patient's frames are strongly correlated. A resample that lacks lesion or normal frames is
    excluded.
    """
    if len(groups) < 2:
        return None, None

    def compute_statistics(group_indices: NDArray[np.intp]) -> tuple[float, float]:
        lesion_scores, normal_scores = zip(*(groups[index] for index in group_indices), strict=True)
        statistics = compute_auc_and_sensitivity(
            np.concatenate(lesion_scores), np.concatenate(normal_scores)
        )
        return statistics or (math.nan, math.nan)

    # SciPy's interval is NaN, with a warning, if any resample is undefined, so it is not used.
    with warnings.catch_warnings(action="ignore", category=DegenerateDataWarning):
        distribution = bootstrap(
            (np.arange(len(groups)),),
            compute_statistics,
            n_resamples=RESAMPLE_COUNT,
            method="percentile",
            rng=np.random.default_rng(0),
        ).bootstrap_distribution
    if np.isnan(distribution).all():
        return None, None
    low, high = np.nanpercentile(distribution, (2.5, 97.5), axis=1).tolist()
    return (low[0], high[0]), (low[1], high[1])
