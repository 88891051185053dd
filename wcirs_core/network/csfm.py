"""CSFM (Eq. 6-9): merge two levels through a channel gate and a spatial gate."""

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Conv


class CSFM(nn.Module):
    def __init__(self, lateral_channels: int, deep_channels: int, output_channels: int) -> None:
        super().__init__()
        self.channel_gate = nn.Conv2d(
            lateral_channels + deep_channels, lateral_channels + deep_channels, 1
        )
        self.project = Conv(lateral_channels + deep_channels, output_channels)
        self.lateral_gate = nn.Conv2d(lateral_channels, 1, 1)
        self.deep_gate = nn.Conv2d(deep_channels, 1, 1, bias=False)

    def forward(self, lateral: Tensor, deep: Tensor) -> Tensor:
        """Merge two levels. `deep` is already upsampled to the size of `lateral`."""
        concatenated = torch.cat([lateral, deep], 1)
        channel_weights = self.channel_gate(
            concatenated.mean((2, 3), keepdim=True)
        ).sigmoid()  # Eq. 6
        refined: Tensor = self.project(channel_weights * concatenated)  # Eq. 7
        spatial_weights: Tensor = (
            self.lateral_gate(lateral) + self.deep_gate(deep)
        ).sigmoid()  # Eq. 8
        return spatial_weights * refined  # Eq. 9
