"""The teacher's objective, for any mix of boxed, labelled and normal frames."""

import math
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from wcirs_core.domain.architecture import CELLS_PER_LESION
from wcirs_core.network.frame_loss import pool_top_cells
from wcirs_core.network.teacher import TeacherPredictions
from wcirs_core.network.tensor_ops import compute_giou, decode_boxes

# Distances from a box's centre, in units of its half size.
_POSITIVE_RADIUS, _REGRESSION_RADIUS, _BACKGROUND_RADIUS = 0.8, 1.1, 1.6
_NEGATIVE_TARGET, _POSITIVE_TARGET = 0.003, 0.973


class TeacherTargets(NamedTuple):
    """The labels of a batch. The first four fields are rows of `FrameTensors`."""

    counts: Tensor
    is_known: Tensor
    boxes: Tensor
    labels: Tensor
    is_located: Tensor
    """Whether everything outside an image's boxes is known to be background."""


def compute_teacher_losses(
    predictions: TeacherPredictions, targets: TeacherTargets
) -> dict[str, Tensor]:
    """Return the weighted terms of the loss, by name."""
    return _compute_frame_losses(predictions, targets) | _compute_cell_losses(predictions, targets)


def _compute_frame_losses(
    predictions: TeacherPredictions, targets: TeacherTargets
) -> dict[str, Tensor]:
    """Multiple-instance terms: the highest cells must predict the frame's labels."""
    is_present = targets.counts > 0
    presence_losses = targets.is_known * functional.binary_cross_entropy_with_logits(
        pool_top_cells(predictions.logits, targets.counts),
        _NEGATIVE_TARGET + is_present * (_POSITIVE_TARGET - _NEGATIVE_TARGET),
        reduction="none",
    )
    has_class = is_present[:, :-1]
    peak_weights = (predictions.lesion_logits.detach() * 2).softmax(1)
    correct_probability = (predictions.class_logits.softmax(-1) * has_class[:, None]).sum(-1)
    label_losses = -(peak_weights * correct_probability.clamp(min=1e-5).log()).sum(1)
    return {
        "frames": (0.7 * presence_losses[:, :-1].sum(1) + 2 * presence_losses[:, -1]).mean(),
        "labels": 0.5 * (label_losses * has_class.any(1)).mean(),
    }


def _compute_cell_losses(
    predictions: TeacherPredictions, targets: TeacherTargets
) -> dict[str, Tensor]:
    """Dense terms: the core of a box is positive, its margin is ignored, and the rest negative."""
    boxes, labels, logits = targets.boxes, targets.labels, predictions.logits
    centres = predictions.centres
    half_sizes = ((boxes[..., 2:] - boxes[..., :2]) / 2).clamp(min=1.2 / math.isqrt(len(centres)))
    box_centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    radii = ((centres[None, :, None] - box_centres[:, None]) / half_sizes[:, None]).norm(dim=-1)
    radius, nearest_box = radii.masked_fill(labels[:, None] < 0, math.inf).min(-1)
    box_count = (labels >= 0).sum().clamp(min=4)

    def average_by_box(losses: Tensor, weights: Tensor) -> Tensor:
        """Give every box the same total weight, whatever its number of cells."""
        totals = weights.new_zeros(labels.shape).scatter_add(1, nearest_box, weights)
        return (losses * weights / totals.gather(1, nearest_box).clamp(min=1e-3)).sum() / box_count

    cell_labels = labels.gather(1, nearest_box).clamp(min=0)
    positive_losses = (
        functional.softplus(-logits.gather(2, cell_labels[..., None])[..., 0])
        + functional.softplus(-predictions.lesion_logits)
        + functional.cross_entropy(predictions.class_logits.mT, cell_labels, reduction="none")
    )
    positive_loss = average_by_box(positive_losses, (1 - radius / _POSITIVE_RADIUS).clamp(min=0))

    is_background = (radius > _BACKGROUND_RADIUS) & targets.is_located[:, None]
    focal_losses = (functional.softplus(logits) * logits.sigmoid().detach()).sum(-1)
    negative_loss = (focal_losses * is_background).sum() / (len(logits) * 4 * CELLS_PER_LESION)

    expected_boxes = boxes.gather(1, nearest_box[..., None].expand(-1, -1, 4))
    overlaps = compute_giou(decode_boxes(predictions.distances, centres), expected_boxes)
    confidence = 0.1 + predictions.lesion_logits.sigmoid().detach()
    box_loss = average_by_box(1 - overlaps, (_REGRESSION_RADIUS - radius).clamp(min=0) * confidence)
    return {"cells": 0.12 * positive_loss + 0.25 * negative_loss, "boxes": 1.5 * box_loss}
