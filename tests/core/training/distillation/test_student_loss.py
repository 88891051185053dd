from functools import partial

import pytest
import torch

from wcirs_core.network.tensor_ops import pool_top_logits
from wcirs_core.training.distillation.student_loss import (
    compute_cell_loss,
    compute_frame_loss,
    compute_label_loss,
    compute_lesion_weights,
)


def sample_logits(seed):
    return 3 * torch.randn(5, 20, 4, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("seed", range(5))
def test_losses_are_zero_only_at_expected_logits(seed):
    expected, other = sample_logits(seed), sample_logits(seed + 100)
    for compute_loss, target in (
        (compute_cell_loss, expected),
        (partial(compute_label_loss, lesion_weights=compute_lesion_weights(expected)), expected),
        (compute_frame_loss, pool_top_logits(expected)),
    ):
        assert compute_loss(expected, target) == pytest.approx(0, abs=1e-6)
        assert compute_loss(other, target) > 0.01


def test_frame_loss_distinguishes_low_scores():
    logits = torch.full((2, 20, 4), -14.0)
    assert compute_frame_loss(logits, pool_top_logits(logits) + 3) > 0.05


@pytest.mark.parametrize("lesion_cell_count", [2, 7, 20])
def test_lesion_weights_of_image_do_not_depend_on_lesion_size(lesion_cell_count):
    logits = torch.full((3, 20, 4), -20.0)
    logits[0, :2] = logits[1, :lesion_cell_count] = 20
    totals = compute_lesion_weights(logits).sum(1)
    assert totals.tolist() == pytest.approx([0.5, 0.5, 0], abs=1e-6)
