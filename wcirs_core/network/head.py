"""YOLOv12's detection head, which RFAHeadDetect extends with receptive fields and objectness."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Conv, DWConv

from wcirs_core.domain.architecture import STRIDES, Architecture, NetworkComponent
from wcirs_core.network.rfa import ReceptiveFieldMix

_PRIOR_LOGIT = -6.0  # nearly every cell is background


class Predictions(NamedTuple):
    """The head's outputs for every cell of every level."""

    class_logits: Tensor  # batch x cells x classes
    objectness_logits: Tensor | None  # batch x cells; only the RFA head has it
    side_logits: Tensor  # batch x cells x 4 x bins: the distance to each box side, in strides
    centres: Tensor  # cells x 2, in input pixels
    strides: Tensor  # cells x 1

    @property
    def lesion_logits(self) -> Tensor:
        """The logits for "any lesion": objectness, or else the maximum over classes."""
        if self.objectness_logits is None:
            return self.class_logits.amax(-1)
        return self.objectness_logits

    def decode_boxes(self) -> Tensor:
        """Return boxes as batch x cells x (x1, y1, x2, y2), in input pixels."""
        # Cells go last: a softmax along a short last axis is several times slower.
        probabilities = self.side_logits.permute(0, 2, 3, 1).softmax(2)
        bins = torch.arange(
            probabilities.shape[2], dtype=probabilities.dtype, device=probabilities.device
        )
        left_top, right_bottom = ((probabilities * bins[:, None]).sum(2) * self.strides.T).chunk(
            2, 1
        )
        return torch.cat([self.centres.T - left_top, self.centres.T + right_bottom], 1).transpose(
            1, 2
        )


class LevelHead(nn.Module):
    """The box and class towers of one level. Objectness is the class tower's last channel."""

    def __init__(
        self, width: int, min_width: int, score_count: int, bin_count: int, has_rfa: bool
    ) -> None:
        super().__init__()
        box_width = max(min_width // 4, 4 * bin_count)
        self.mix = ReceptiveFieldMix(width) if has_rfa else nn.Identity()
        self.box_tower = nn.Sequential(
            Conv(width, box_width, 3),
            Conv(box_width, box_width, 3),
            nn.Conv2d(box_width, 4 * bin_count, 1),
        )
        self.class_tower = nn.Sequential(
            nn.Sequential(DWConv(width, width, 3), Conv(width, min_width)),
            nn.Sequential(DWConv(min_width, min_width, 3), Conv(min_width, min_width)),
            nn.Conv2d(min_width, score_count, 1),
        )
        nn.init.constant_(self.class_tower.get_parameter("2.bias"), _PRIOR_LOGIT)

    def forward(self, x: Tensor) -> Tensor:
        x = self.mix(x)
        return torch.cat([self.box_tower(x), self.class_tower(x)], 1).flatten(2).transpose(1, 2)


class Head(nn.Module):
    def __init__(self, widths: Sequence[int], class_count: int, architecture: Architecture) -> None:
        super().__init__()
        self.class_count = class_count
        self.bin_count = architecture.box_bins
        self.has_rfa = NetworkComponent.RFA in architecture.parts
        self.levels = nn.ModuleList(
            LevelHead(width, widths[0], class_count + self.has_rfa, self.bin_count, self.has_rfa)
            for width in widths
        )

    def forward(self, features: Sequence[Tensor]) -> Predictions:
        per_level = [level(x) for level, x in zip(self.levels, features, strict=True)]
        # Back to fp32 under mixed precision: bf16 cannot represent adjacent pixels above 256.
        cells = torch.cat(per_level, 1).float()
        sides, scores = cells[..., : 4 * self.bin_count], cells[..., 4 * self.bin_count :]
        grids = torch.cat(
            [
                create_cell_grid(level, stride)
                for level, stride in zip(features, STRIDES, strict=True)
            ]
        )
        return Predictions(
            class_logits=scores[..., : self.class_count],
            objectness_logits=scores[..., -1] if self.has_rfa else None,
            side_logits=sides.unflatten(-1, (4, self.bin_count)),
            centres=grids[:, :2],
            strides=grids[:, 2:],
        )


def create_cell_grid(level: Tensor, stride: int) -> Tensor:
    """Return cells x (x, y, stride), built on the device: CUDA graphs cannot copy from the CPU."""
    ys, xs = ((torch.arange(int(n), device=level.device) + 0.5) * stride for n in level.shape[2:])
    y, x = torch.meshgrid(ys, xs, indexing="ij")
    return torch.stack([x, y, torch.full_like(x, stride)], -1).flatten(0, 1)
