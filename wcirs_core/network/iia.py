"""IIA_Fusion (Eq. 10-13): reweight three features by channel, position and source, and refine.

The paper gives no formulas for the three attentions. These are the standard forms, each initialised
to 1.
"""

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Conv


class IIAFusion(nn.Module):
    """Takes three features of `width` channels and gives one of three times that."""

    def __init__(self, width: int) -> None:
        super().__init__()
        total_width = 3 * width
        self.squeeze = nn.Conv2d(total_width, total_width // 4, 1)
        self.excite = nn.Conv2d(total_width // 4, total_width, 1)
        self.spatial = nn.Conv2d(2, 1, 7, padding=3)
        self.interaction = nn.Conv2d(total_width, 3, 1)
        self.compress = Conv(total_width, total_width // 4)
        self.expand = nn.Conv2d(total_width // 4, total_width, 3, padding=1)
        for attention in (self.excite, self.spatial, self.interaction):
            for parameter in attention.parameters():
                nn.init.zeros_(parameter)

    def forward(self, first: Tensor, second: Tensor, third: Tensor) -> Tensor:
        features = (first, second, third)
        concatenated = torch.cat(features, 1)  # Eq. 10
        channel_weights = (
            2 * self.excite(self.squeeze(concatenated.mean((2, 3), keepdim=True)).relu()).sigmoid()
        )
        summary = torch.cat(
            [concatenated.mean(1, keepdim=True), concatenated.amax(1, keepdim=True)], 1
        )
        spatial_weights = 2 * self.spatial(summary).sigmoid()
        source_weights = 3 * self.interaction(concatenated).softmax(1)
        # The one-channel maps are multiplied first, so that each feature is passed over only twice.
        spatial_maps = (spatial_weights * source_weights).to(concatenated.dtype).chunk(3, 1)
        weighted = [
            feature * channel_weight * spatial_map  # Eq. 11
            for feature, channel_weight, spatial_map in zip(
                features, channel_weights.chunk(3, 1), spatial_maps, strict=True
            )
        ]
        refined = torch.cat(weighted, 1)  # Eq. 12
        fused: Tensor = self.expand(self.compress(refined)) + refined  # Eq. 13
        return fused
