from pathlib import Path

import numpy as np
import pytest

from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.domain.enums import Split
from wcirs_core.domain.lesion import Detection
from wcirs_core.evaluation.flagging import measure_source
from wcirs_core.evaluation.scoring import ScoredFrame
from wcirs_core.pixels import Box


def create_scored_frames(group_count, lesion_group_count):
    """Return 20 frames per group. Only the first `lesion_group_count` groups have lesions."""
    rng, scored_frames = np.random.default_rng(0), []
    for group_index in range(group_count):
        for frame_index in range(20):
            has_lesion = group_index < lesion_group_count and frame_index < 8
            lesions = {"erosion": 1} if has_lesion else {}
            frame = LabelledFrame(Path("x"), "source", str(group_index), Split.TEST, lesions)
            score = rng.uniform(0, 0.7) + 0.25 * has_lesion
            scored_frames.append(ScoredFrame(frame, [Detection("erosion", score, Box(0, 0, 1, 1))]))
    return scored_frames


def test_measure_source_excludes_resamples_without_lesions():
    metrics = measure_source(create_scored_frames(7, 2), threshold=0.5)
    assert metrics.auc_interval == pytest.approx((0.7519245, 0.8267045))
    assert metrics.sensitivity_at_paper_specificity_interval == pytest.approx((0.5, 0.625))


@pytest.mark.parametrize(("group_count", "lesion_group_count"), [(1, 1), (3, 0)])
def test_measure_source_omits_undefined_intervals(group_count, lesion_group_count):
    metrics = measure_source(create_scored_frames(group_count, lesion_group_count), threshold=0.5)
    assert metrics.auc_interval is None
    assert metrics.sensitivity_at_paper_specificity_interval is None
