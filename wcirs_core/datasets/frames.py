"""An image of a data set, with its lesion labels and boxes."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from wcirs_core.domain.enums import Split
from wcirs_core.media.field import FieldOfView, find_field
from wcirs_core.pixels import Box, RgbArray, read_image


class ContextLabel(StrEnum):
    """The labels of `context.csv` from which a context head learns."""

    PYLORUS = "pylorus"
    VALVE = "ileocecal valve"
    REDUCED_VIEW = "reduced mucosal view"


class LabelledBox(NamedTuple):
    label: str
    box: Box
    model_labelled: bool = False


@dataclass(frozen=True)
class LabelledFrame:
    """An image file and its ground truth. The image is decoded on demand."""

    path: Path
    source: str
    group: str
    """The patient, or the best proxy for one."""
    split: Split
    lesions: Mapping[str, int]
    """The number of lesions per label."""
    boxes: tuple[LabelledBox, ...] = ()
    """In the file's pixels. A lesion frame may have none."""
    absent_labels: frozenset[str] = frozenset()
    """If not empty, the labels are partial: these classes are absent, and any other is unknown."""
    context_label: ContextLabel | None = None
    _cached_field: FieldOfView | None = dataclasses.field(
        default=None, init=False, repr=False, compare=False
    )

    @property
    def is_normal(self) -> bool:
        return not self.lesions and not self.absent_labels

    @property
    def is_model_labelled(self) -> bool:
        return any(box.model_labelled for box in self.boxes)

    @property
    def has_expert_boxes(self) -> bool:
        """Whether every lesion has an expert's box. Model-labelled boxes are not ground truth."""
        return 0 < len(self.boxes) == sum(self.lesions.values()) and not self.is_model_labelled

    @property
    def field(self) -> FieldOfView:
        """The field of view of the image. It is computed once."""
        return self._cached_field or self._cache_field(read_image(self.path))

    def read_field_pixels(self) -> RgbArray:
        """Return the image cropped to its field of view, as in a scan."""
        image = read_image(self.path)
        return (self._cached_field or self._cache_field(image)).crop_image(image)

    def map_box_to_field(self, box: Box) -> Box:
        """Map `box` from file coordinates to those of the cropped field of view."""
        return box.shift_by(-self.field.x, -self.field.y)

    def map_box_to_input(self, box: Box, size: int) -> Box:
        """Map `box` from file coordinates to the field of view resized to `size` × `size`."""
        return self.map_box_to_field(box).scale_by(
            size / self.field.width, size / self.field.height
        )

    def map_box_from_input(self, box: Box, size: int) -> Box:
        """Map `box` back to file coordinates; the inverse of `map_box_to_input`."""
        field = self.field
        return box.scale_by(field.width / size, field.height / size).shift_by(field.x, field.y)

    def _cache_field(self, image: RgbArray) -> FieldOfView:
        field = find_field(image)
        object.__setattr__(self, "_cached_field", field)  # the dataclass is frozen
        return field
