"""The training frames and their labels as tensors on the training device."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.pixels import resize_square
from wcirs_core.threads import map_with_prefetch
from wcirs_core.training.batches import compute_balanced_weights, get_complete_boxes

MAX_BOXES = 6
"""A frame with more boxes than this is used as labelled only."""


class FrameTensors(NamedTuple):
    classes: tuple[str, ...]
    images: Tensor  # frames x height x width x RGB bytes
    counts: Tensor  # frames x (classes + 1); the last column counts lesions of any class
    is_known: Tensor  # frames x (classes + 1): false where a partial label leaves a count open
    boxes: Tensor  # frames x MAX_BOXES x (x1, y1, x2, y2)
    labels: Tensor  # frames x MAX_BOXES: class indices, padded with -1
    weights: Tensor  # frames: sampling probabilities
    source_indices: Tensor  # frames

    @property
    def is_normal(self) -> Tensor:
        return (self.counts[:, -1] == 0) & self.is_known[:, -1]

    @property
    def is_located(self) -> Tensor:
        """Whether everything outside a frame's boxes is known to be background."""
        return self.is_normal | (self.labels >= 0).any(1) & self.is_known.all(1)


def load_frame_tensors(
    frames: Sequence[LabelledFrame], classes: tuple[str, ...], size: int, device: torch.device
) -> FrameTensors:
    """Decode each frame once, and resize its field of view to `size` x `size` pixels."""
    images = torch.empty(len(frames), size, size, 3, dtype=torch.uint8)
    boxes = torch.zeros(len(frames), MAX_BOXES, 4)
    labels = torch.full((len(frames), MAX_BOXES), -1)

    def load_image(frame: LabelledFrame) -> NDArray[np.uint8]:
        return resize_square(frame.read_field_pixels(), size)

    for index, (frame, image) in enumerate(
        zip(frames, map_with_prefetch(load_image, frames), strict=True)
    ):
        images[index] = torch.from_numpy(image)
        frame_boxes = get_complete_boxes(frame, classes)
        for rank, (label, box, _) in enumerate(
            frame_boxes if len(frame_boxes) <= MAX_BOXES else ()
        ):
            boxes[index, rank] = torch.tensor(frame.map_box_to_input(box, size)) / size * 2 - 1
            labels[index, rank] = classes.index(label)
    counts = [
        [*(frame.lesions.get(label, 0) for label in classes), sum(frame.lesions.values())]
        for frame in frames
    ]
    is_known = [
        [
            *(
                not frame.absent_labels or label in frame.absent_labels or label in frame.lesions
                for label in classes
            ),
            bool(frame.lesions) or frame.is_normal,
        ]
        for frame in frames
    ]
    weights = compute_balanced_weights(frames).astype(np.float32)
    _, source_indices = np.unique([frame.source for frame in frames], return_inverse=True)
    columns = (images, counts, is_known, boxes, labels, weights, source_indices)
    return FrameTensors(classes, *(torch.as_tensor(column).to(device) for column in columns))
