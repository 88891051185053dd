"""Random values, layout conversions and box geometry on batches of tensors."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from wcirs_core.domain.architecture import CELLS_PER_LESION


def sample_uniform(batch: Tensor, low: float, high: float, *shape: int) -> Tensor:
    """Return uniform values of `shape` for each element of `batch`, on its device."""
    return torch.rand(len(batch), *shape, device=batch.device) * (high - low) + low


def sample_normal(batch: Tensor, deviation: float, *shape: int) -> Tensor:
    """Return zero-mean normal values of `shape` for each element of `batch`, on its device."""
    return torch.randn(len(batch), *shape, device=batch.device) * deviation


def sample_mask(batch: Tensor, probability: float, *shape: int) -> Tensor:
    """Return Booleans of `shape` for each element of `batch`, each true with `probability`."""
    return sample_uniform(batch, 0, 1, *shape) < probability


def convert_to_planes(images: Tensor) -> Tensor:
    """Convert batch x height x width x RGB bytes to batch x RGB x height x width floats."""
    return images.permute(0, 3, 1, 2).contiguous().float()


def convert_to_bytes(images: Tensor) -> Tensor:
    """Invert `convert_to_planes`."""
    return images.clamp(0, 255).round().to(torch.uint8).permute(0, 2, 3, 1).contiguous()


def create_grid(size: int, device: torch.device) -> Tensor:
    """Return the centres of `size` x `size` cells, as rows x columns x (x, y)."""
    axis = (torch.arange(size, device=device) + 0.5) / size * 2 - 1
    return torch.stack(torch.meshgrid(axis, axis, indexing="xy"), -1)


def resample_cells(cells: Tensor, size: int) -> Tensor:
    """Resample batch x cells x channels, a square grid, to batch x `size` x `size` x channels."""
    grid_size = math.isqrt(cells.shape[1])
    planes = cells.mT.unflatten(2, (grid_size, grid_size))
    resampled: Tensor = functional.interpolate(
        planes, size, mode="bilinear", antialias=grid_size > size
    )
    return resampled.permute(0, 2, 3, 1)


def gather_cells(cells: Tensor, indices: Tensor) -> Tensor:
    """Return the rows of batch x cells x channels `cells` at batch x count `indices`."""
    return cells.gather(1, indices[..., None].expand(-1, -1, int(cells.shape[2])))


def pool_top_logits(logits: Tensor, cell_count: int = CELLS_PER_LESION) -> Tensor:
    """Return the mean of the `cell_count` highest cells of batch x cells (x channels) `logits`."""
    return logits.movedim(1, -1).topk(cell_count).values.mean(-1)


def decode_boxes(distances: Tensor, centres: Tensor) -> Tensor:
    """Convert distances to the left, top, right and bottom sides into (x1, y1, x2, y2)."""
    return torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], -1)


def compute_giou(first_boxes: Tensor, second_boxes: Tensor) -> Tensor:
    """Return the generalised IoU of corresponding boxes, broadcasting the leading dimensions."""

    def compute_area(low: Tensor, high: Tensor) -> Tensor:
        sides = (high - low).clamp(min=0)
        return sides[..., 0] * sides[..., 1]

    (low1, high1), (low2, high2) = first_boxes.chunk(2, -1), second_boxes.chunk(2, -1)
    intersection = compute_area(low1.maximum(low2), high1.minimum(high2))
    union = compute_area(low1, high1) + compute_area(low2, high2) - intersection + 1e-6
    hull = compute_area(low1.minimum(low2), high1.maximum(high2)) + 1e-6
    return intersection / union - (hull - union) / hull
