"""Copy-paste augmentation of a batch: blend boxed lesions into other frames."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from wcirs_core.network.tensor_ops import create_grid, sample_normal, sample_uniform
from wcirs_core.training.distillation.frame_tensors import FrameTensors
from wcirs_core.training.distillation.photometry import StyleTransfer

_MIN_BOX_SIZE, _MAX_BOX_SIZE = 0.04, 1.1
_MAX_BORDER_RED = 24


class CopyPaste:
    """Pastes lesions, and patches of normal tissue so that a seam does not predict a lesion."""

    def __init__(self, frames: FrameTensors, styles: StyleTransfer) -> None:
        self._styles = styles
        sizes = frames.boxes[..., 2:] - frames.boxes[..., :2]
        has_usable_size = (sizes.amin(-1) > _MIN_BOX_SIZE) & (sizes.amax(-1) < _MAX_BOX_SIZE)
        is_donor = (frames.labels >= 0) & has_usable_size
        self._frame_indices = is_donor.nonzero()[:, 0]
        self._boxes, self._labels = frames.boxes[is_donor], frames.labels[is_donor]
        weights = frames.weights[self._frame_indices]
        class_weights = weights.new_zeros(len(frames.classes)).index_add(0, self._labels, weights)
        self._donor_weights = weights / class_weights[self._labels].sqrt()
        self._normal_weights = frames.weights * frames.is_normal
        self._is_enabled = bool(is_donor.any() and frames.is_normal.any())

    def paste_patches(
        self, images: Tensor, gets_lesion: Tensor, gets_decoy: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the images, and the box and class index (or -1) of the lesion pasted into each.

        `gets_lesion` and `gets_decoy` select the images that receive each kind of patch.
        """
        boxes = _sample_decoy_boxes(images)
        if not self._is_enabled:
            return images, boxes, torch.full_like(gets_lesion, -1, dtype=torch.long)
        donors = torch.multinomial(self._donor_weights, len(images), replacement=True)
        normal_indices = torch.multinomial(self._normal_weights, len(images), replacement=True)
        frame_indices = torch.where(gets_lesion, self._frame_indices[donors], normal_indices)
        images, boxes, is_pasted = _blend_patches(
            images,
            self._styles.load_images(frame_indices),
            torch.where(gets_lesion[:, None], self._boxes[donors], boxes),
            gets_lesion | gets_decoy,
        )
        return images, boxes, torch.where(is_pasted & gets_lesion, self._labels[donors], -1)


def _sample_decoy_boxes(images: Tensor) -> Tensor:
    log_size = sample_uniform(images, math.log(0.1), math.log(0.45), 1)
    half_size = (log_size + sample_normal(images, 0.15, 2)).exp()
    centre = sample_uniform(images, -0.8, 0.8, 2) * (1 - half_size)
    return torch.cat([centre - half_size, centre + half_size], 1)


def _blend_patches(
    hosts: Tensor, sources: Tensor, boxes: Tensor, is_selected: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Blend `boxes` of `sources` into random positions of the selected `hosts`.

    Return the images, the new boxes, and which images received a patch. A patch is left out if
    it would cover the border, or if the host is much darker or brighter there.
    """
    zoom = sample_uniform(hosts, -0.45, 0.2, 1).exp()
    angle = sample_uniform(hosts, 0, 2 * math.pi)
    distance = sample_uniform(hosts, 0, 1, 1).sqrt() * 0.72
    centre = torch.stack([angle.cos(), angle.sin()], 1) * distance
    half_size = (boxes[:, 2:] - boxes[:, :2]) / 2 * zoom
    offsets = create_grid(hosts.shape[-1], hosts.device) - centre[:, None, None]
    source_grid = ((boxes[:, :2] + boxes[:, 2:]) / 2)[:, None, None] + offsets / zoom[:, None, None]
    patches = functional.grid_sample(sources, source_grid, "bicubic", align_corners=False)
    patches = patches.clamp(0, 255)

    radius = (offsets / (half_size * 1.45 + 0.03)[:, None, None]).pow(4).sum(-1).pow(0.25)[:, None]
    opacity = ((1 - radius) / 0.35).clamp(0, 1) * _compute_tissue_mask(patches)
    rim = opacity * (radius > 0.65)
    gains = (hosts * rim).sum((2, 3)) / ((patches + 1) * rim).sum((2, 3)).clamp(min=1)
    visible_opacity = opacity * _compute_tissue_mask(hosts)
    coverage = visible_opacity.sum((1, 2, 3)) / opacity.sum((1, 2, 3)).clamp(min=1)
    is_pasted = is_selected & (gains[:, 0] > 0.55) & (gains[:, 0] < 1.8) & (coverage > 0.9)
    images = hosts.lerp(
        (patches * gains[..., None, None]).clamp(0, 255),
        visible_opacity * is_pasted[:, None, None, None],
    )
    return images, torch.cat([centre - half_size, centre + half_size], 1), is_pasted


def _compute_tissue_mask(images: Tensor) -> Tensor:
    """Return 1 inside the lit field of view and 0 outside it, with a soft edge."""
    is_border = (images[:, :1] <= _MAX_BORDER_RED).float()
    return functional.avg_pool2d(1 - functional.max_pool2d(is_border, 5, 1, 2), 5, 1, 2)
