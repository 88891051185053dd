from pathlib import Path

import pytest

from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.domain.enums import Split
from wcirs_core.domain.lesion import Detection
from wcirs_core.evaluation.scoring import (
    ScoredFrame,
    choose_thresholds,
    compute_threshold,
    summarise_splits,
)
from wcirs_core.pixels import Box


def create_scored_frame(score, lesion=None, label="erosion", source="source"):
    frame = LabelledFrame(Path("x"), source, "group", Split.VAL, {lesion: 1} if lesion else {})
    return ScoredFrame(frame, [Detection(label, score, Box(0, 0, 1, 1))])


def test_compute_threshold_reaches_specificity():
    assert (
        0.75
        < compute_threshold(0.75, [create_scored_frame(rank / 4) for rank in (1, 2, 3, 4)])
        < 0.7501
    )


def test_choose_thresholds_uses_sensitivity_without_normal_frames():
    thresholds = choose_thresholds(
        [create_scored_frame(rank / 32, "erosion") for rank in range(25)]
    )
    assert (thresholds.flag, thresholds.keep) == (2 / 32, 1 / 32)


@pytest.mark.parametrize(("hard_count", "expected_flag"), [(100, 92 / 128), (99, 49 / 128)])
def test_choose_thresholds_limits_false_positives_of_each_large_source(hard_count, expected_flag):
    easy_frames = [create_scored_frame(0.0, source="easy")] * 1000
    hard_frames = [create_scored_frame(rank / 128, source="hard") for rank in range(hard_count)]
    assert choose_thresholds(easy_frames + hard_frames).flag == pytest.approx(expected_flag)


def test_summarise_splits_matches_known_values():
    normal_frames = [
        create_scored_frame(0.125),
        create_scored_frame(0.25),
        create_scored_frame(0.625),
    ]
    lesion_frames = [
        create_scored_frame(0.1875, "erosion"),
        create_scored_frame(0.5, "bleeding"),
        create_scored_frame(0.75, "erosion"),
        create_scored_frame(0.875, "erosion"),
    ]
    (metrics,) = summarise_splits(normal_frames + lesion_frames, threshold=0.5)
    assert metrics.auc == pytest.approx((1 + 2 + 3 + 3) / 12)
    assert (metrics.sensitivity, metrics.sensitivity_at_paper_specificity) == (0.75, 0.5)
    assert (metrics.specificity, metrics.top_label_right) == pytest.approx((2 / 3, 2 / 3))
