"""Resize on the device with OpenCV's interpolation weights, so that inputs match training."""

from functools import lru_cache

import torch
from torch import Tensor

from wcirs_core.pixels import compute_resize_weights


def resize_batch(images: Tensor, size: int) -> Tensor:
    """Resize uint8 `images` (batch x height x width x RGB) as `resize_square`, up to rounding."""
    _, height, width, _ = images.shape
    if height == width == size:
        return images
    row_weights, column_weights = _load_resize_weights(height, width, size, images.device)
    planes = row_weights @ images.permute(0, 3, 1, 2).float() @ column_weights.T
    return planes.round_().permute(0, 2, 3, 1).to(torch.uint8).contiguous()


@lru_cache(maxsize=8)
def _load_resize_weights(height: int, width: int, size: int, device: torch.device) -> list[Tensor]:
    return [
        torch.from_numpy(weights).to(device)
        for weights in compute_resize_weights(height, width, size)
    ]
