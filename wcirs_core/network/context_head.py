"""A linear head that estimates view quality and anatomical region from the detector's features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_STATISTIC_COUNT = 2
_FINE_LEVEL_COUNT = 2


def pool_features(levels: Sequence[Tensor]) -> Tensor:
    """Return the spatial mean and standard deviation of each channel, as batch x features."""
    statistics = []
    for level in levels:
        values = level.float()  # squares can overflow in fp16
        mean = values.mean((2, 3), keepdim=True)
        centred = values - mean
        statistics += [mean.flatten(1), (centred * centred).mean((2, 3)).sqrt()]
    return torch.cat(statistics, 1)


class ContextHead(nn.Module):
    """Maps the result of `pool_features` to batch x `CONTEXT_COLUMNS`."""

    def __init__(self, widths: Sequence[int]) -> None:
        """`widths` is the number of channels of each pooled level, the stride-8 levels first."""
        super().__init__()
        feature_count = _STATISTIC_COUNT * sum(widths)
        self.mean = nn.Buffer(torch.zeros(feature_count))
        self.deviation = nn.Buffer(torch.ones(feature_count))
        # With the coarser levels, view quality generalises less well to other patients.
        self.quality = nn.Linear(_STATISTIC_COUNT * sum(widths[:_FINE_LEVEL_COUNT]), 1)
        self.region = nn.Linear(feature_count, 3)

    def standardise_features(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.deviation

    def forward(self, features: Tensor) -> Tensor:
        features = self.standardise_features(features)
        quality = self.quality(features[:, : self.quality.in_features]).float()
        region = self.region(features).float()
        return torch.cat([quality.sigmoid(), region.softmax(1)], 1)
