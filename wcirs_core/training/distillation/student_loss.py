"""The loss terms that match a student's outputs to the teacher's soft targets.

Logits are batch x cells x (classes + 1). The last channel is for any lesion.
"""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from wcirs_core.network.tensor_ops import pool_top_logits
from wcirs_core.training.distillation.targets import LabelledViews

TEMPERATURE = 1.5


class StudentLosses(NamedTuple):
    features: Tensor
    cells: Tensor
    frames: Tensor
    labels: Tensor
    boxes: Tensor


def compute_feature_loss(features: Tensor, views: LabelledViews) -> Tensor:
    """Average over the cells that the teacher read."""
    is_read = views.has_features[..., 0]
    losses = functional.smooth_l1_loss(features, views.features.float(), reduction="none", beta=2.0)
    return (losses.mean(-1) * is_read).sum() / is_read.sum().clamp(min=1)


def compute_cell_loss(logits: Tensor, expected_logits: Tensor) -> Tensor:
    losses = compute_binary_divergence(logits, expected_logits)
    return (losses[..., -1] + 0.4 * losses[..., :-1].sum(-1)).mean()


def compute_frame_loss(logits: Tensor, expected_frame_logits: Tensor) -> Tensor:
    """Compare the pooled `logits` with batch x (classes + 1) `expected_frame_logits`."""
    frame_logits = pool_top_logits(logits)
    losses = compute_binary_divergence(frame_logits, expected_frame_logits)
    # The divergence ignores the order of low scores, which selects the second stage's candidates.
    logit_loss = functional.smooth_l1_loss(frame_logits[:, -1], expected_frame_logits[:, -1])
    return (losses[:, -1] + 0.25 * losses[:, :-1].sum(1)).mean() + 0.03 * logit_loss


def compute_label_loss(logits: Tensor, expected_logits: Tensor, lesion_weights: Tensor) -> Tensor:
    """Return the KL divergence of the class distributions, weighted by `lesion_weights`."""
    losses = functional.kl_div(
        logits[..., :-1].log_softmax(-1),
        expected_logits[..., :-1].log_softmax(-1),
        reduction="none",
        log_target=True,
    )
    return (lesion_weights * losses.sum(-1)).sum()


def compute_lesion_weights(expected_logits: Tensor) -> Tensor:
    """Return batch x cells weights with a sum of at most 1, and equal for each lesion image."""
    weights = expected_logits[..., -1].sigmoid().square()
    weights = weights / weights.sum(1, keepdim=True).clamp(min=1)
    return weights / weights.sum().clamp(min=1)


def compute_binary_divergence(logits: Tensor, expected_logits: Tensor) -> Tensor:
    """Return the elementwise KL divergence of two Bernoulli distributions, at `TEMPERATURE`."""
    logits, expected_logits = logits / TEMPERATURE, expected_logits / TEMPERATURE
    log_partition_gap: Tensor = functional.softplus(logits) - functional.softplus(expected_logits)
    return log_partition_gap - expected_logits.sigmoid() * (logits - expected_logits)
