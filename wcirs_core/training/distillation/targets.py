"""Generate augmented views of the training frames, with the teacher's outputs as soft targets."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from wcirs_core.domain.architecture import STRIDES
from wcirs_core.network.teacher import TeacherPredictions
from wcirs_core.network.tensor_ops import (
    convert_to_bytes,
    convert_to_planes,
    resample_cells,
    sample_mask,
    sample_normal,
    sample_uniform,
)
from wcirs_core.training.distillation.copy_paste import CopyPaste
from wcirs_core.training.distillation.frame_tensors import FrameTensors
from wcirs_core.training.distillation.geometry import apply_outline_mask, warp_images
from wcirs_core.training.distillation.photometry import (
    StyleTransfer,
    apply_colour_jitter,
    degrade_images,
)

TeacherFunction = Callable[[Tensor], TeacherPredictions]
"""Returns features for every cell, which are zero in the cells that the teacher did not read."""

FEATURE_COMPONENTS = 256
_MIN_COVERAGE = 0.5  # the fraction of a cell that must be read for it to have features
_VIEWS_FOR_PROJECTION = 768
_DECOY_PASTE_PROBABILITY, _STRONG_WARP_PROBABILITY = 0.07, 0.45
_CUTMIX_PROBABILITY, _MIXUP_PROBABILITY = 0.15, 0.13
_STUDENT_JITTER = 0.25


class LabelledViews(NamedTuple):
    """Images with their soft targets. Every field is batch x rows x columns x channels."""

    images: Tensor
    """RGB bytes."""
    maps: Tensor
    """At stride 8: the logits of each class and of any lesion, then the four box distances."""
    features: Tensor
    """At stride 16: the principal components of the teacher's features, or zero if unread."""

    @property
    def has_features(self) -> Tensor:
        """Whether the teacher read each cell of `features`, with one channel."""
        return (self.features != 0).any(-1, keepdim=True)

    def jitter_images(self) -> Tensor:
        """Return `images` as floats, with a colour jitter too slight to change the targets."""
        planes = convert_to_planes(self.images)
        planes = apply_colour_jitter(planes, sample_uniform(planes, 0, _STUDENT_JITTER))
        return planes.permute(0, 2, 3, 1).contiguous()


class ViewLabeller:
    """The teacher labels the augmented view itself, so any crop or blend has a correct target."""

    def __init__(
        self,
        teacher: TeacherFunction,
        frames: FrameTensors,
        batch_size: int,
        paste_probability: float,
    ) -> None:
        """`paste_probability` is the fraction of the sampled frames that receive a lesion."""
        self.batch_size, self._paste_probability = batch_size, paste_probability
        self._teacher, self._frames, self.frame_count = teacher, frames, len(frames.images)
        self._styles = StyleTransfer(frames)
        self._copy_paste = CopyPaste(frames, self._styles)
        self.projection = self._fit_projection()
        """Checkpoints store it, because the signs of principal axes are arbitrary."""

    @torch.no_grad()
    def label_views(self) -> LabelledViews:
        views = self._run_teacher()
        components = (views.features - self.projection["mean"]) @ self.projection["axes"]
        return LabelledViews(
            views.images, views.maps.half(), (components * views.has_features).half()
        )

    def _run_teacher(self) -> LabelledViews:
        images = self._sample_views()
        features, logits, distances, size = self._teacher(images)
        features, coverage = (
            resample_cells(cells, size // STRIDES[1])
            for cells in (features, (features != 0).any(-1, keepdim=True).float())
        )
        return LabelledViews(
            images,
            resample_cells(torch.cat([logits, distances], -1), size // STRIDES[0]),
            torch.where(coverage > _MIN_COVERAGE, features / coverage, 0),
        )

    @torch.no_grad()
    def _fit_projection(self) -> nn.ParameterDict:
        batch_count = min(_VIEWS_FOR_PROJECTION, self.frame_count) // self.batch_size + 1
        batches = [self._run_teacher() for _ in range(batch_count)]
        views = LabelledViews(*map(torch.cat, zip(*batches, strict=True)))
        # The mean is for each cell, since it encodes only the cell's position.
        mean = views.features.sum(0) / views.has_features.sum(0).clamp(min=1)
        centred_features = (views.features - mean)[views.has_features[..., 0]]
        variances, axes = torch.linalg.eigh(centred_features.T.cov())
        deviations = variances[-FEATURE_COMPONENTS:].clamp(min=1e-6).sqrt()
        # Half-way whitening, so that the first few components do not dominate the loss.
        axes = axes[:, -FEATURE_COMPONENTS:] / (deviations * deviations.mean()).sqrt()
        return nn.ParameterDict({"mean": mean, "axes": axes}).requires_grad_(False)

    def _sample_views(self) -> Tensor:
        first_images = self._sample_warped_frames()
        second_images = first_images.roll(1, 0)
        choice = sample_uniform(first_images, 0, 1, 1, 1, 1)
        noise = functional.interpolate(
            sample_normal(first_images, 1, 1, 3, 3), first_images.shape[-1], mode="bicubic"
        )
        mixup = (choice > 1 - _MIXUP_PROBABILITY) * sample_uniform(first_images, 0, 0.5, 1, 1, 1)
        blend = torch.where(choice < _CUTMIX_PROBABILITY, (noise * 10).sigmoid(), mixup)
        images = first_images.lerp(second_images, blend)
        images = apply_colour_jitter(images, sample_uniform(images, 0.2, 1.3))
        return convert_to_bytes(degrade_images(apply_outline_mask(images)))

    def _sample_warped_frames(self) -> Tensor:
        indices = torch.multinomial(self._frames.weights, self.batch_size, replacement=True)
        images = self._styles.load_images(indices)
        choice = sample_uniform(images, 0, 1)
        images, boxes, _ = self._copy_paste.paste_patches(
            images, choice < self._paste_probability, choice > 1 - _DECOY_PASTE_PROBABILITY
        )
        is_strong = sample_mask(images, _STRONG_WARP_PROBABILITY)
        zoom = torch.where(
            is_strong, sample_uniform(images, -0.3, 0.45).exp(), sample_uniform(images, 0.92, 1.12)
        )
        shift = sample_uniform(images, -1, 1, 2) * torch.where(is_strong, 0.35, 0.04)[:, None]
        return warp_images(images, boxes[:, None], zoom, shift)[0]
