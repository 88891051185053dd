"""A lesion in an exam: its label, its range of images and its boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from wcirs_core.errors import InvalidInputError
from wcirs_core.pixels import Box


class ImageBox(NamedTuple):
    image_index: int
    box: Box
    """In the pixel coordinates of that image's field of view."""


@dataclass(frozen=True)
class Lesion:
    label: str
    first: int
    last: int
    """The index of the last image, inclusive."""
    best: int
    """The index of the image that represents the lesion in lists and reports."""
    boxes: tuple[ImageBox, ...] = ()

    def __post_init__(self) -> None:
        if not 0 <= self.first <= self.best <= self.last:
            raise InvalidInputError(
                "A finding's best image must lie within its range; got image indices "
                f"first={self.first}, best={self.best}, last={self.last}."
            )

    def get_boxes(self, image_index: int) -> list[Box]:
        return [box for box_image_index, box in self.boxes if box_image_index == image_index]

    def replace_boxes(self, image_index: int, boxes: Sequence[Box]) -> "Lesion":
        """Return a copy in which `boxes` replace the boxes on `image_index`."""
        other_boxes = [
            image_box for image_box in self.boxes if image_box.image_index != image_index
        ]
        return replace(
            self, boxes=tuple(sorted(other_boxes + [ImageBox(image_index, box) for box in boxes]))
        )

    def split_at_image(self, image_index: int) -> tuple["Lesion", "Lesion"]:
        """Return two lesions, the second of which starts at `image_index`."""
        if not self.first < image_index <= self.last:
            raise InvalidInputError("To split a finding, go to one of its images after the first.")
        return self._slice_range(self.first, image_index - 1), self._slice_range(
            image_index, self.last
        )

    def _slice_range(self, first: int, last: int) -> "Lesion":
        boxes = tuple(
            image_box for image_box in self.boxes if first <= image_box.image_index <= last
        )
        candidates = [image_box.image_index for image_box in boxes] or [first]
        best = min(candidates, key=lambda image_index: abs(image_index - self.best))
        return Lesion(
            self.label, first, last, self.best if first <= self.best <= last else best, boxes
        )


def merge_lesions(lesions: Sequence[Lesion]) -> Lesion:
    """Return one lesion that spans `lesions`, with the label and best image of the first."""
    return replace(
        lesions[0],
        first=min(lesion.first for lesion in lesions),
        last=max(lesion.last for lesion in lesions),
        boxes=tuple(sorted({image_box for lesion in lesions for image_box in lesion.boxes})),
    )


class Detection(NamedTuple):
    """A box that a model predicts on one image."""

    label: str
    score: float
    box: Box


class Proposal(NamedTuple):
    """A lesion that a model proposes, with the score of its top detection."""

    lesion: Lesion
    score: float
