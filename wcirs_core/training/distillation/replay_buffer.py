"""A ring buffer of labelled views, so that the student reuses each of the teacher's passes."""

import torch
from torch import Tensor

from wcirs_core.training.distillation.targets import LabelledViews

_FLIP_COLUMNS, _FLIP_ROWS, _TRANSPOSE = 1, 2, 4
_SYMMETRY_COUNT = 8


class ReplayBuffer:
    def __init__(self, first_batch: LabelledViews, capacity: int) -> None:
        """`capacity` counts views. It is rounded down to whole batches, and at least one."""
        batch_size = len(first_batch.images)
        self.capacity = max(1, capacity // batch_size) * batch_size
        self._views = LabelledViews(
            *(field.new_empty(self.capacity, *field.shape[1:]) for field in first_batch)
        )
        self.appended_count = 0
        # A tensor, so that a CUDA graph of `sample_views` reads the current value.
        self._stored_count = first_batch.images.new_zeros((), dtype=torch.long)
        self.append_views(first_batch)

    def append_views(self, batch: LabelledViews) -> None:
        start = self.appended_count % self.capacity
        for stored_field, field in zip(self._views, batch, strict=True):
            stored_field[start : start + len(field)] = field
        self.appended_count += len(batch.images)
        self._stored_count.fill_(min(self.appended_count, self.capacity))

    def sample_views(self, count: int) -> LabelledViews:
        """Draw `count` views at random, giving each eighth of them one symmetry of the square."""
        indices = torch.randint(2**40, (count,), device=self._stored_count.device)
        chunks = [
            apply_symmetry(LabelledViews(*(field[chunk] for field in self._views)), symmetry)
            for symmetry, chunk in enumerate((indices % self._stored_count).chunk(_SYMMETRY_COUNT))
        ]
        return LabelledViews(
            *(torch.cat(field).contiguous() for field in zip(*chunks, strict=True))
        )


def apply_symmetry(views: LabelledViews, symmetry: int) -> LabelledViews:
    """Flip and transpose the views as the bits of `symmetry`, from 0 to 7, specify."""
    left, top, right, bottom = views.maps[..., -4:].split(1, -1)
    if symmetry & _FLIP_COLUMNS:
        left, right = right, left
    if symmetry & _FLIP_ROWS:
        top, bottom = bottom, top
    if symmetry & _TRANSPOSE:
        left, top, right, bottom = top, left, bottom, right
    maps = torch.cat([views.maps[..., :-4], left, top, right, bottom], -1)
    axes = [axis for bit, axis in ((_FLIP_COLUMNS, 2), (_FLIP_ROWS, 1)) if symmetry & bit]

    def transform_field(field: Tensor) -> Tensor:
        flipped = field.flip(axes) if axes else field
        return flipped.transpose(1, 2) if symmetry & _TRANSPOSE else flipped

    return LabelledViews(*map(transform_field, views._replace(maps=maps)))
