"""YOLOv12's neck, with CSFM and IIA_Fusion (Eq. 14) at its two top-down merges."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from ultralytics.nn.modules import A2C2f, C3k2, Conv

from wcirs_core.domain.architecture import Architecture, NetworkComponent
from wcirs_core.network.csfm import CSFM
from wcirs_core.network.iia import IIAFusion


class TopDownMerge(nn.Module):
    """Merges a deeper level into a shallower one. Without CSFM and IIA it is a concatenation."""

    def __init__(
        self,
        lateral_width: int,
        deep_width: int,
        width: int,
        components: Collection[NetworkComponent],
    ) -> None:
        super().__init__()
        half_width = width // 2
        has_iia = NetworkComponent.IIA in components
        self.csfm = (
            CSFM(lateral_width, deep_width, half_width if has_iia else width)
            if NetworkComponent.CSFM in components
            else None
        )
        self.iia = IIAFusion(half_width) if has_iia else None
        merged_width = half_width if self.csfm else lateral_width + deep_width
        if self.iia:
            self.project_lateral = Conv(lateral_width, half_width)
            self.project_deep = Conv(deep_width, half_width)
            self.project_merged = nn.Identity() if self.csfm else Conv(merged_width, half_width)
        fused_width = 3 * half_width if self.iia else width if self.csfm else merged_width
        self.block = A2C2f(fused_width, width, 1, False)

    def forward(self, lateral: Tensor, deep: Tensor) -> Tensor:
        upsampled = _upsample_features(deep)
        merged = self.csfm(lateral, upsampled) if self.csfm else torch.cat([upsampled, lateral], 1)
        if self.iia:
            # Projecting before upsampling gives the same values for a quarter of the work.
            merged = self.iia(
                self.project_lateral(lateral),
                _upsample_features(self.project_deep(deep)),
                self.project_merged(merged),
            )
        features: Tensor = self.block(merged)
        return features


class Neck(nn.Module):
    def __init__(self, input_widths: Sequence[int], architecture: Architecture) -> None:
        super().__init__()
        in3, in4, in5 = input_widths
        self.widths = p3, p4, p5 = architecture.scale.widths[2:]
        self.merge4 = TopDownMerge(in4, in5, p4, architecture.parts)
        self.merge3 = TopDownMerge(in3, p4, p3, architecture.parts)
        self.down3 = Conv(p3, p3, 3, 2)
        self.block4 = A2C2f(p3 + p4, p4, 1, False)
        self.down4 = Conv(p4, p4, 3, 2)
        self.block5 = C3k2(p4 + in5, p5, 1, True)

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        in3, in4, in5 = levels
        middle = self.merge4(in4, in5)
        p3 = self.merge3(in3, middle)
        p4 = self.block4(torch.cat([self.down3(p3), middle], 1))
        return [p3, p4, self.block5(torch.cat([self.down4(p4), in5], 1))]


def _upsample_features(x: Tensor) -> Tensor:
    upsampled: Tensor = functional.interpolate(x, scale_factor=2.0, mode="nearest")
    return upsampled
