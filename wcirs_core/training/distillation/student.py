"""The student: a WCIRS network with the losses that match it to the teacher's soft targets."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from wcirs_core.domain.architecture import CELLS_PER_LESION, STRIDES
from wcirs_core.network.detector import Network
from wcirs_core.network.head import Predictions
from wcirs_core.network.tensor_ops import compute_giou, decode_boxes, pool_top_logits
from wcirs_core.training.distillation.student_loss import (
    StudentLosses,
    compute_cell_loss,
    compute_feature_loss,
    compute_frame_loss,
    compute_label_loss,
    compute_lesion_weights,
)
from wcirs_core.training.distillation.targets import LabelledViews
from wcirs_core.training.optimisation import find_pretrained_parameters
from wcirs_core.training.recipe import Recipe

_PROJECTION_WIDTH = 512
_ADAMW_RATE_FACTOR = 0.6


class Student(nn.Module):
    """Wraps a network with a projection of its neck onto the teacher's features."""

    def __init__(self, network: Network, component_count: int, uses_bf16: bool) -> None:
        super().__init__()
        self.network, self._uses_bf16 = network, uses_bf16
        fine_width, middle_width, coarse_width = network.neck.widths
        self.fine = nn.Conv2d(4 * fine_width, _PROJECTION_WIDTH, 1)
        self.middle = nn.Conv2d(middle_width, _PROJECTION_WIDTH, 1)
        self.coarse = nn.Conv2d(coarse_width, _PROJECTION_WIDTH, 1)
        self.projection = nn.Conv2d(_PROJECTION_WIDTH, component_count, 1)
        self.to(memory_format=torch.channels_last)

    def create_parameter_groups(self, recipe: Recipe) -> list[dict[str, Any]]:
        """Return Muon groups for the dense convolutions, and one AdamW group for all else."""
        pretrained = find_pretrained_parameters(self) if recipe.pretrained else set()
        new_kernels, pretrained_kernels, other_parameters = [], [], []
        for parameter in self.parameters():
            # Gates and output layers have too few channels to gain from orthogonal updates.
            if parameter.ndim < 4 or parameter.shape[0] <= 12 or parameter.shape[1] <= 3:
                other_parameters.append(parameter)
            elif parameter in pretrained:
                pretrained_kernels.append(parameter)
            else:
                new_kernels.append(parameter)
        rate, decay = recipe.learning_rate, recipe.weight_decay
        return [
            {"params": new_kernels, "peak": rate, "weight_decay": decay},
            {
                "params": pretrained_kernels,
                "peak": rate * recipe.backbone_rate,
                "weight_decay": decay,
            },
            {"params": other_parameters, "peak": rate * _ADAMW_RATE_FACTOR, "use_muon": False},
        ]

    def forward(self, views: LabelledViews) -> Tensor:
        """Return the weighted terms of `StudentLosses`, stacked."""
        images = views.jitter_images()
        # A CUDA graph would outlive autocast's cached copies of the weights.
        with torch.autocast(
            images.device.type, torch.bfloat16, self._uses_bf16, cache_enabled=False
        ):
            fine, middle, coarse = levels = self.network.neck(self.network.extract_features(images))
            predictions = self.network.head(levels)
            merged = self.fine(functional.pixel_unshuffle(fine, 2)) + self.middle(middle)
            merged = merged + functional.interpolate(self.coarse(coarse), scale_factor=2.0)
            features = self.projection(functional.silu(merged)).permute(0, 2, 3, 1)
        return torch.stack(list(compute_student_losses(predictions, features.float(), views)))


def compute_student_losses(
    predictions: Predictions, features: Tensor, views: LabelledViews
) -> StudentLosses:
    fine_maps = views.maps.float().permute(0, 3, 1, 2)
    level_maps = [functional.avg_pool2d(fine_maps, stride // STRIDES[0]) for stride in STRIDES]
    expected = torch.cat([level.flatten(2) for level in level_maps], 2).mT
    distances = expected[..., -4:] * views.images.shape[1] / 2
    sides, last_bin = distances / predictions.strides, predictions.side_logits.shape[-1] - 1
    # Lower the target where the box exceeds the level's bins, so a coarser level predicts it.
    expected_logits = expected[..., :-4] - 2 * (sides.amax(-1, keepdim=True) - last_bin).clamp(0, 1)
    logits = torch.cat([predictions.class_logits, predictions.lesion_logits[..., None]], -1)

    bins = torch.arange(last_bin + 1, device=sides.device)
    bin_weights = (1 - (sides.clamp(max=last_bin)[..., None] - bins).abs()).clamp(min=0)
    distribution_losses = -(bin_weights * predictions.side_logits.log_softmax(-1)).sum(-1).mean(-1)
    overlaps = compute_giou(
        predictions.decode_boxes(), decode_boxes(distances, predictions.centres)
    )
    # About two cells of the fine map cover one of the teacher's, so twice as many are pooled.
    frame_logits = pool_top_logits(fine_maps[:, :-4].flatten(2).mT, 2 * CELLS_PER_LESION)
    lesion_weights = compute_lesion_weights(expected_logits)
    return StudentLosses(
        features=24 * compute_feature_loss(features, views),
        cells=30 * compute_cell_loss(logits, expected_logits),
        frames=3 * compute_frame_loss(logits, frame_logits),
        labels=0.4 * compute_label_loss(logits, expected_logits, lesion_weights),
        boxes=0.6 * (lesion_weights * (1 - overlaps + 0.25 * distribution_losses)).sum(),
    )
