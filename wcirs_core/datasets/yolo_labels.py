"""Read YOLO label files: one text file for each image, with a row for each object."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from wcirs_core.datasets.entries import (
    RawBox,
    annotate_errors,
    compute_bounding_box,
    list_files,
    parse_integer,
    parse_number,
)
from wcirs_core.datasets.labels import LabelMap
from wcirs_core.datasets.paths import PathResolver
from wcirs_core.errors import DatasetError
from wcirs_core.pixels import Box
from wcirs_core.tables import read_text

IMAGE_DIRECTORY_NAMES = ("images", "jpegimages")
_CLASS_LIST_NAMES = ("classes.txt", "labels.txt", "_darknet.labels")
_MAX_OVERSHOOT = 0.1  # annotation tools let a box extend slightly past the edge
_VISIBILITY_FLAGS = {0, 1, 2}


class YoloLabelReader:
    """Reads box, polygon and pose rows. A pose row has `keypoint_value_count` extra values."""

    def __init__(
        self, class_names: Mapping[int, str], labels: LabelMap, keypoint_value_count: int = 0
    ) -> None:
        self._class_names, self._labels = class_names, labels
        self._keypoint_value_count = keypoint_value_count
        self._pose_like_location = ""
        self._has_certain_polygon = False

    def read_boxes(self, file: Path) -> list[RawBox]:
        """Return the lesions in `file`. As in Ultralytics, a repeated row counts once."""
        boxes: dict[tuple[float, ...], RawBox] = {}
        for line_number, text in enumerate(read_text(file).split("\n"), 1):
            if not (cells := text.split()):
                continue
            with annotate_errors(f"{file}, line {line_number}") as location:
                class_index = parse_integer(cells[0], "a class number")
                if class_index not in self._class_names:
                    raise ValueError(f"there is no class {class_index}")
                values = [parse_number(cell) for cell in cells[1:]]
                box = self._parse_box(values, location)
                if label := self._labels.get_lesion(self._class_names[class_index]):
                    raw_box = RawBox(label, box, location, is_relative=True)
                    boxes.setdefault((class_index, *values), raw_box)
        return list(boxes.values())

    def check_polygons(self) -> None:
        """Raise if every polygon read so far is also a valid pose row with visibility flags."""
        if self._pose_like_location and not self._has_certain_polygon:
            raise DatasetError(
                f"{self._pose_like_location}: the rows look like boxes with keypoints; "
                "state kpt_shape in data.yaml."
            )

    def _parse_box(self, values: Sequence[float], location: str) -> Box:
        if self._keypoint_value_count and len(values) != 4:
            if len(values) != (expected_count := 4 + self._keypoint_value_count):
                raise ValueError(
                    f"kpt_shape requires {expected_count} values after the class; got {len(values)}"
                )
            values = values[:4]
        if len(values) < 4 or len(values) % 2:
            raise ValueError(
                "a box needs a class, then its centre's x and y, its width and its height; "
                "keypoints need kpt_shape in data.yaml"
            )
        if len(values) > 4:
            if len(values) % 3 == 1 and set(values[6::3]) <= _VISIBILITY_FLAGS:
                self._pose_like_location = self._pose_like_location or location
            else:
                self._has_certain_polygon = True
        if not all(-_MAX_OVERSHOOT <= value <= 1 + _MAX_OVERSHOOT for value in values):
            raise ValueError("coordinates must be fractions of the image size, from 0 to 1")
        if len(values) > 4:
            return compute_bounding_box(list(values))
        x, y, width, height = values
        if max(abs(x - 0.5), abs(y - 0.5)) > 0.51:  # Ultralytics' tolerance
            raise ValueError(f"the box's centre ({x}, {y}) is outside the image")
        return Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)


def find_label_file(image: Path, resolver: PathResolver) -> Path | None:
    """Return the file under `labels` instead of the last `images` directory, or beside `image`."""
    file_name = f"{image.stem}.txt"
    # Ultralytics resolves symbolic links to a split's directory before it substitutes the name.
    for directory in dict.fromkeys([image.parent.absolute(), image.parent.resolve()]):
        for parent in (directory, *directory.parents):
            if parent.name.casefold() in IMAGE_DIRECTORY_NAMES:
                parts = ["labels", *directory.relative_to(parent).parts, file_name]
                if file := resolver.find_path(parent.parent, parts):
                    return file
                break
    return resolver.find_path(image.parent.absolute(), [file_name])


def is_class_list(file: Path) -> bool:
    return file.name.casefold() in _CLASS_LIST_NAMES or file.suffix.casefold() == ".names"


def read_class_list(root: Path) -> dict[int, str]:
    """Return the class names in `classes.txt` or its equivalent below `root`; empty if none."""
    files = list(filter(is_class_list, list_files(root, (".txt", ".names", ".labels"))))
    class_lists = [
        {index: line.strip() for index, line in enumerate(read_text(file).strip().split("\n"))}
        for file in files
    ]
    for file, class_list in zip(files, class_lists, strict=True):
        if class_list != class_lists[0]:
            raise DatasetError(f"{files[0]} and {file} list different classes; keep one of them.")
    return class_lists[0] if class_lists else {}
