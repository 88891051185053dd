"""The ground truth of a batch of frames."""

from typing import NamedTuple

from torch import Tensor


class Targets(NamedTuple):
    counts: Tensor  # batch x classes: lesions of each class
    unknown: Tensor  # batch x classes: classes that a rejection does not rule out
    lesions: Tensor  # batch: lesions of any kind, including kinds that the model does not learn
    boxes: Tensor  # batch x max boxes x (x1, y1, x2, y2) in input pixels, padded with zeros
    labels: Tensor  # batch x max boxes: class indices, padded with -1

    @property
    def has_boxes(self) -> Tensor:
        """A mask of the frames with boxes. Such a frame has a box for each of its lesions."""
        return (self.labels >= 0).any(1)

    @property
    def is_fully_localised(self) -> Tensor:
        """A mask of the frames that can supply background cells: boxed frames and normal frames."""
        return self.has_boxes | ((self.lesions == 0) & ~self.unknown.any(1))
