"""Photometric augmentation of a batch: colour, sharpness, noise and compression artefacts."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from wcirs_core.network.tensor_ops import (
    convert_to_planes,
    sample_mask,
    sample_normal,
    sample_uniform,
)
from wcirs_core.training.distillation.frame_tensors import FrameTensors

_RED_LUMA, _GREEN_LUMA, _BLUE_LUMA = 0.299, 0.587, 0.114
_FRAMES_PER_STYLE = 500
_PER_IMAGE = (1, 1, 1)


class StyleTransfer:
    """Samples frames with the mean colour and sharpness of a random source's capsule.

    Most sources have few patients. This makes each source's frames usable for the other sources.
    """

    def __init__(self, frames: FrameTensors) -> None:
        self._frames = frames
        margin = round(frames.images.shape[1] * 0.18)  # excludes the outline of the field of view
        colours, sharpness = [], []
        for source_index in frames.source_indices.unique():
            indices = (frames.source_indices == source_index).nonzero()[:, 0]
            images = frames.images[indices[:: len(indices) // _FRAMES_PER_STYLE + 1]]
            centres = convert_to_planes(images[:, margin:-margin, margin:-margin]) + 1
            colours.append(centres.mean((0, 2, 3)))
            sharpness.append(centres.diff().abs().mean() / centres.mean() + 1e-4)
        self._colours, self._sharpness = torch.stack(colours), torch.stack(sharpness)

    def load_images(self, frame_indices: Tensor) -> Tensor:
        images = convert_to_planes(self._frames.images[frame_indices])
        source = self._frames.source_indices[frame_indices]
        target = torch.randint_like(source, len(self._colours))
        strength = sample_uniform(images, 0.5, 1.1) * sample_mask(images, 0.7)
        gains = (self._colours[target] / self._colours[source]) ** strength[:, None]
        blur = (self._sharpness[source] / self._sharpness[target]).log() * 1.2 * strength
        images = images.lerp(
            _blur_images(_blur_images(images)), blur.clamp(-1, 1).view(-1, 1, 1, 1)
        )
        return (_vary_illumination(images) * gains[..., None, None]).clamp(0, 255)


def apply_colour_jitter(images: Tensor, strength: Tensor) -> Tensor:
    """Vary exposure, gamma, white balance, haze and saturation, by each image's `strength`."""
    strength = strength.view(-1, 1, 1, 1)
    exposure = strength.sqrt() * sample_normal(images, 0.14, *_PER_IMAGE)
    gains = (exposure + strength * sample_normal(images, 0.06, 3, 1, 1)).exp()
    gamma = (strength.sqrt() * sample_normal(images, 0.13, *_PER_IMAGE)).exp()
    jittered = (images / 255).clamp(min=0).pow(gamma) * gains * 255
    haze = sample_uniform(images, -0.2, 0.4, *_PER_IMAGE) * sample_mask(images, 0.4, *_PER_IMAGE)
    haze = strength * haze * (images / 16).clamp(max=1)  # the black border stays black
    jittered = jittered + haze * (1.15 * jittered.mean((2, 3), keepdim=True) - jittered)
    jittered = jittered.clamp(0, 255)
    luma = _compute_luma(jittered)
    saturation = 1 + strength * sample_uniform(images, -0.28, 0.3, *_PER_IMAGE)
    return (luma + saturation * (jittered - luma)).clamp(0, 255)


def degrade_images(images: Tensor) -> Tensor:
    """Apply blur or sharpening, sensor noise, and MPEG's block artefacts and chroma subsampling."""
    blur = sample_uniform(images, -1.2, 1, *_PER_IMAGE) * sample_mask(images, 0.45, *_PER_IMAGE)
    noise = sample_uniform(images, 0, 3, *_PER_IMAGE) * sample_mask(images, 0.25, *_PER_IMAGE)
    images = images.lerp(_blur_images(images), blur)
    images = images + noise * torch.randn_like(images) * (images > 8)

    luma, step = _compute_luma(images), sample_uniform(images, 2, 9)
    chroma = _quantise_blocks(functional.avg_pool2d(images[:, ::2] - luma, 2), step * 1.8)
    red, blue = functional.interpolate(chroma, scale_factor=2.0, mode="bilinear").chunk(2, 1)
    green = -(_RED_LUMA * red + _BLUE_LUMA * blue) / _GREEN_LUMA
    compressed = _quantise_blocks(luma, step) + torch.cat([red, green, blue], 1)
    return torch.where(sample_mask(images, 0.25, *_PER_IMAGE), compressed, images).clamp(0, 255)


def _compute_luma(images: Tensor) -> Tensor:
    red, green, blue = images.chunk(3, 1)
    return _RED_LUMA * red + _GREEN_LUMA * green + _BLUE_LUMA * blue


def _blur_images(images: Tensor) -> Tensor:
    """Convolve with the 3 x 3 binomial kernel."""
    padded = functional.pad(images, (1, 1, 1, 1), "replicate")
    for _ in range(2):  # sums of slices are 20 times as fast as average pooling on a CPU
        padded = padded[..., 1:] + padded[..., :-1]
        padded = padded[..., 1:, :] + padded[..., :-1, :]
    return padded / 16


def _vary_illumination(images: Tensor) -> Tensor:
    """Flatten or deepen the low-frequency brightness of some images."""
    luma = functional.avg_pool2d(_compute_luma(images), 32) + 8
    relative: Tensor = functional.interpolate(
        luma / luma.mean((2, 3), keepdim=True), images.shape[-1], mode="bilinear"
    )
    exponent = sample_uniform(images, -0.5, 0.25, *_PER_IMAGE)
    return images * relative.pow(exponent * sample_mask(images, 0.4, *_PER_IMAGE))


def _quantise_blocks(planes: Tensor, step: Tensor) -> Tensor:
    """Round the DCT of each 8 x 8 block to multiples of `step`, which grows with frequency."""
    index = torch.arange(8.0, device=planes.device)
    basis = (math.pi / 8 * (index + 0.5) * index[:, None]).cos() / 2
    basis[0] /= math.sqrt(2)
    steps = step.view(-1, 1, 1, 1, 1, 1) * (1 + 0.45 * (index + index[:, None]))
    blocks = planes.unflatten(3, (-1, 8)).unflatten(2, (-1, 8)).transpose(3, 4)
    restored: Tensor = basis.T @ ((basis @ blocks @ basis.T / steps).round() * steps) @ basis
    return restored.transpose(3, 4).reshape(planes.shape)
