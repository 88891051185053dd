"""The training objective: Eq. 19 on fully localised frames, and the frame loss on all frames."""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional
from ultralytics.utils.loss import DFLoss
from ultralytics.utils.metrics import bbox_iou
from ultralytics.utils.tal import TaskAlignedAssigner, bbox2dist

from wcirs_core.domain.architecture import STRIDES, Architecture, NetworkComponent
from wcirs_core.network.frame_loss import compute_frame_loss
from wcirs_core.network.head import Predictions
from wcirs_core.network.sd_loss import compute_scale_dynamic_weights
from wcirs_core.network.targets import Targets

# YOLOv12's gains. Objectness takes the gain of the classes.
SCORE_GAIN = 0.5
IOU_GAIN = 7.5
DFL_GAIN = 1.5
FRAME_GAIN = 1.5


class Losses(NamedTuple):
    """The terms of the objective, which is their sum."""

    classes: Tensor
    objectness: Tensor
    boxes: Tensor
    frames: Tensor


class Objective:
    """Computes the loss terms of a batch from its predictions and targets."""

    def __init__(
        self, architecture: Architecture, class_count: int, with_frame_loss: bool = True
    ) -> None:
        self._frame_gain = FRAME_GAIN if with_frame_loss else 0
        self._uses_sd_loss = NetworkComponent.SD in architecture.parts
        self._assigner = TaskAlignedAssigner(10, class_count, alpha=0.5, stride=list(STRIDES))
        self._distribution_loss = DFLoss(architecture.box_bins)

    def __call__(self, predictions: Predictions, targets: Targets) -> Losses:
        boxes = predictions.decode_boxes()
        _, target_boxes, target_scores, assigned, _ = self._assigner(
            predictions.class_logits.detach().sigmoid(),
            boxes.detach(),
            predictions.centres,
            targets.labels.clamp(min=0)[..., None],
            targets.boxes,
            (targets.labels >= 0)[..., None].float(),
        )
        quality = target_scores.sum(-1)
        # YOLOv12's normaliser, scaled to weight boxed frames by their fraction of the batch.
        quality_per_frame = quality.sum().clamp(min=1) / targets.has_boxes.sum().clamp(min=1)
        normaliser = quality_per_frame.clamp(min=1) * len(boxes)

        def compute_score_loss(logits: Tensor, target: Tensor) -> Tensor:
            is_localised = targets.is_fully_localised
            return SCORE_GAIN * functional.binary_cross_entropy_with_logits(
                logits[is_localised], target[is_localised], reduction="sum"
            )

        objectness = predictions.objectness_logits
        objectness_loss = (
            boxes.new_zeros(()) if objectness is None else compute_score_loss(objectness, quality)
        )
        box_loss = self._compute_box_loss(predictions, boxes, assigned, target_boxes, quality)
        return Losses(
            classes=compute_score_loss(predictions.class_logits, target_scores) / normaliser,
            objectness=objectness_loss / normaliser,
            boxes=box_loss / normaliser,
            frames=self._frame_gain * compute_frame_loss(predictions, targets),
        )

    def _compute_box_loss(
        self,
        predictions: Predictions,
        boxes: Tensor,
        assigned: Tensor,
        target_boxes: Tensor,
        quality: Tensor,
    ) -> Tensor:
        """Return Eq. 17, where L_i is YOLOv12's CIoU and distribution loss for an assigned cell."""
        assigned_targets, weights = target_boxes[assigned], quality[assigned]
        if self._uses_sd_loss:
            weights = compute_scale_dynamic_weights(assigned_targets, weights)
        cell_indices = assigned.nonzero()[:, 1]
        target_distances = (
            bbox2dist(predictions.centres[cell_indices], assigned_targets)
            / predictions.strides[cell_indices]
        )
        complete_iou = bbox_iou(boxes[assigned], assigned_targets, xywh=False, CIoU=True)
        distribution_loss = self._distribution_loss(
            predictions.side_logits[assigned].flatten(0, 1), target_distances
        )
        loss: Tensor = (
            weights * (IOU_GAIN * (1 - complete_iou) + DFL_GAIN * distribution_loss)[:, 0]
        ).sum()
        return loss
