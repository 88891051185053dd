"""The second stage: a teacher that rescores the patches which the first stage finds suspicious.

A transformer's cost is proportional to its patch count, and a lesion covers few patches.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from wcirs_core.domain.architecture import STRIDES, SecondStageArchitecture
from wcirs_core.network.detector import InferenceNetwork, Network
from wcirs_core.network.teacher import Teacher
from wcirs_core.network.tensor_ops import pool_top_logits

PATCH_SIZE = 14
_MARGIN_KERNEL_SIZE = 5  # in cells of the finest level
_EPSILON = 1e-7
_FIRST_SCORE_WEIGHT, _SECOND_SCORE_WEIGHT = 0.5, 0.9
_FIRST_MAP_WEIGHT = 0.5
_FIRST_CLASS_WEIGHT = 0.5
_VOTE_RADIUS = 0.06  # as a fraction of the image's side


class FusedPredictions(NamedTuple):
    """The outputs for each patch. `InferenceNetwork` reads them as it reads a `Network`'s."""

    boxes: Tensor
    lesion_logits: Tensor
    class_logits: Tensor

    def decode_boxes(self) -> Tensor:
        return self.boxes


class SecondStageNetwork(nn.Module):
    """Takes images with the first stage's outputs for them, and combines both stages' logits."""

    def __init__(
        self,
        architecture: SecondStageArchitecture,
        input_size: int,
        class_count: int,
        pretrained: bool = False,
    ) -> None:
        super().__init__()
        self.teacher = Teacher(
            architecture.backbone,
            math.ceil(input_size / PATCH_SIZE) * PATCH_SIZE,
            class_count,
            pretrained,
            architecture.block_count,
        )
        self.architecture, self._input_size = architecture, input_size
        self.patch_count = min(architecture.patch_count, self.teacher.grid_size**2)
        self.offset = nn.Buffer(torch.zeros(()))
        """Added to the combined logit, so that one threshold suits both stages."""

    def compute_heatmap(self, scores: Tensor) -> Tensor:
        """Return a logit for each patch, from the first stage's `scores` for all of its cells.

        The surroundings of a high score are raised too, so that a lesion is read with its margin.
        """
        sides = [self._input_size // stride for stride in STRIDES]
        levels = scores.logit(_EPSILON).split([side**2 for side in sides], 1)
        maps = [
            functional.interpolate(level.reshape(-1, 1, side, side), sides[0])
            for level, side in zip(levels, sides, strict=True)
        ]
        peaks = torch.cat(maps, 1).amax(1, keepdim=True)
        margins = functional.max_pool2d(peaks, _MARGIN_KERNEL_SIZE, 1, _MARGIN_KERNEL_SIZE // 2)
        heatmap: Tensor = functional.interpolate(
            (peaks + margins) / 2, self.teacher.grid_size, mode="bilinear"
        )
        return heatmap.flatten(1)

    def select_patches(self, heatmap: Tensor) -> Tensor:
        """Return the indices of the patches that the second stage reads."""
        return heatmap.topk(self.patch_count).indices

    def forward(
        self, images: Tensor, boxes: Tensor, scores: Tensor, class_scores: Tensor
    ) -> FusedPredictions:
        heatmap = self.compute_heatmap(scores)
        second = self.teacher(images, self.select_patches(heatmap))
        first_logits = scores.logit(_EPSILON)
        image_logits = (
            _FIRST_SCORE_WEIGHT * pool_top_logits(first_logits)
            + _SECOND_SCORE_WEIGHT * pool_top_logits(second.lesion_logits)
            + self.offset
        )
        # The maps decide where the lesion is, and the images' logits how likely it is.
        maps = second.lesion_logits + _FIRST_MAP_WEIGHT * heatmap
        lesion_logits = maps + (image_logits - pool_top_logits(maps))[:, None]

        # The first stage's nearby cells with high scores vote on each patch's class.
        centres = (boxes[..., :2] + boxes[..., 2:]) / self._input_size - 1
        distances = (second.centres[:, None] - centres[:, None]).square().sum(-1)
        votes = (first_logits[:, None] - distances / (8 * _VOTE_RADIUS**2)).softmax(-1)
        return FusedPredictions(
            second.decode_boxes(),
            lesion_logits,
            second.class_logits.lerp(votes @ class_scores.logit(_EPSILON), _FIRST_CLASS_WEIGHT),
        )


class TwoStageNetwork(nn.Module):
    """Runs both stages on every image."""

    def __init__(self, first_stage: Network, second_stage: SecondStageNetwork) -> None:
        super().__init__()
        self.first_stage, self.second_stage = InferenceNetwork(first_stage), second_stage

    def forward(self, images: Tensor) -> FusedPredictions:
        boxes, scores, class_scores, *_ = self.first_stage(images)
        predictions: FusedPredictions = self.second_stage(images, boxes, scores, class_scores)
        return predictions
