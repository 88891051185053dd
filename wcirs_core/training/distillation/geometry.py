"""Geometric augmentation of a batch."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from wcirs_core.network.tensor_ops import create_grid, sample_mask, sample_uniform

_EXACT_SYMMETRY_PROBABILITY = 0.33


def warp_images(
    images: Tensor, boxes: Tensor, zoom: Tensor, shift: Tensor
) -> tuple[Tensor, Tensor]:
    """Rotate and flip each image at random, apply `zoom` and `shift`, and move its `boxes` too.

    Resampling softens an image, so some get only a symmetry of the square and stay as sharp as
    the images of a scan.
    """
    is_exact = sample_mask(images, _EXACT_SYMMETRY_PROBABILITY)
    angle = sample_uniform(images, 0, 2 * math.pi)
    angle = torch.where(is_exact, (angle / (math.pi / 2)).floor() * (math.pi / 2), angle)
    zoom, shift = torch.where(is_exact, 1.0, zoom), shift * ~is_exact[:, None]
    flip, cos, sin = sample_mask(images, 0.5) * 2.0 - 1, angle.cos(), angle.sin()
    rotation = torch.stack([cos * flip, -sin, sin * flip, cos], 1).view(-1, 2, 2)
    grid = create_grid(images.shape[-1], images.device)
    offsets = (grid - shift[:, None, None]) / zoom[:, None, None, None]
    # Elementwise, because a TF32 matrix product would displace pixels.
    source_grid = (offsets[..., None] * rotation[:, None, None]).sum(-2)
    warped = functional.grid_sample(images, source_grid, "bicubic", align_corners=False)

    linear = rotation * zoom[:, None, None]
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2 @ linear.mT + shift[:, None]
    # Rotating the corners would inflate a box by up to 41%, so rotate its inscribed ellipse.
    radii = (((boxes[..., 2:] - boxes[..., :2]) / 2).square() @ linear.square().mT).sqrt()
    return warped.clamp(0, 255), torch.cat([centres - radii, centres + radii], -1).clamp(-1, 1)


def apply_outline_mask(images: Tensor) -> Tensor:
    """Give each image a round or an octagonal field of view, whichever capsule recorded it."""
    grid = create_grid(images.shape[-1], images.device).abs()
    octagon_distance = torch.maximum(grid.amax(-1), grid.sum(-1) / math.sqrt(2))
    distance = torch.where(sample_mask(images, 0.5, 1, 1), octagon_distance, grid.norm(dim=-1))
    is_inside: Tensor = distance < sample_uniform(images, 1.06, 1.3, 1, 1)
    return images * is_inside[:, None]
