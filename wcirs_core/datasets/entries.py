"""The output of a format reader: labels as stated in the files, before any image is decoded."""

import math
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from natsort import natsorted
from pydantic import ValidationError

from wcirs_core.datasets.frames import ContextLabel
from wcirs_core.domain.enums import Split
from wcirs_core.errors import DatasetError
from wcirs_core.formatting import format_count
from wcirs_core.media.stills import STILL_SUFFIXES
from wcirs_core.pixels import Box

IMAGE_SUFFIXES = (*STILL_SUFFIXES, ".mpo", ".avif", ".jp2", ".heic", ".heif", ".dng")
"""Includes all that Ultralytics reads: one that OpenCV cannot decode is an error, never skipped."""

_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), Split.TRAIN),
    **dict.fromkeys(("val", "valid", "validation"), Split.VAL),
    **dict.fromkeys(("test", "testing"), Split.TEST),
}


class RawBox(NamedTuple):
    """A box as the data set states it."""

    label: str
    box: Box
    location: str
    """The file and line that define the box, for error messages."""
    model_labelled: bool = False
    is_relative: bool = False
    """Whether the coordinates are fractions of the image size instead of pixels."""
    is_mostly_clipped: bool = False
    """Whether clipping to the image removed more than half of its area."""


@dataclass
class DatasetEntry:
    """One image and its labels. `group` and `split` are empty if the data set omits them."""

    path: Path
    source: str = ""
    """Empty unless the data set states it."""
    group: str = ""
    split: Split | None = None
    lesion_counts: Counter[str] = field(default_factory=Counter)
    """The stated number of lesions per label. These lesions may also be in `boxes`."""
    boxes: list[RawBox] = field(default_factory=list)
    absent_labels: frozenset[str] = frozenset()
    size: tuple[int, int] | None = None
    """The width and height that the boxes were drawn at, where the format states them."""
    context_label: ContextLabel | None = None

    @property
    def lesions(self) -> Counter[str]:
        """The number of lesions per label: the larger of the stated count and the box count."""
        return self.lesion_counts | Counter(box.label for box in self.boxes)


@dataclass
class DatasetIndex:
    """The entries of a data set, and the warnings from reading them."""

    root: Path
    """The data set's directory, whose name is the default source."""
    entries: list[DatasetEntry] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    hard_negatives: list[DatasetEntry] = field(default_factory=list)
    """Normal frames for `train` only. They have no effect on how `entries` are split."""


@contextmanager
def annotate_errors(location: str) -> Iterator[str]:
    """Convert a ValueError into a DatasetError whose message starts with `location`."""
    try:
        yield location
    except ValueError as error:
        raise DatasetError(f"{location}: {error}.") from None


def format_validation_error(error: ValidationError) -> str:
    """Return a clause that names the first invalid field of `error` and the reason."""
    first_error = error.errors(include_input=False)[0]
    location = ".".join(map(str, first_error["loc"]))
    return f"{location or 'its content'} is wrong ({first_error['msg']})"


def list_files(directory: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    """Return the non-hidden files with one of `suffixes`, recursively and in natural order."""
    files, visited_paths = [], set()
    for parent, directories, names in os.walk(directory, followlinks=True):
        if (real_path := os.path.realpath(parent)) in visited_paths:
            directories.clear()
            continue
        visited_paths.add(real_path)
        directories[:] = sorted(name for name in directories if not is_hidden(name))
        files += [
            Path(parent, name)
            for name in names
            if name.lower().endswith(suffixes) and not is_hidden(name)
        ]
    return natsorted(files, key=Path.as_posix)


def is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))


def parse_split(name: str) -> Split | None:
    """Return the split that `name` denotes, such as `Split.VAL` for "Valid", or None."""
    return _SPLIT_NAMES.get(name.casefold())


def fold_name(name: str) -> str:
    """Return `name` without differences of letter case or Unicode form, such as macOS's accents."""
    return unicodedata.normalize("NFKC", name).casefold()


def find_split(names: Iterable[str]) -> Split | None:
    """Return the split named in the last of `names` that has one, as "obj_train_data" does."""
    for name in reversed(list(names)):
        splits = {parse_split(word) for word in re.findall("[A-Za-z]+", name)} - {None}
        if len(splits) == 1:
            return splits.pop()
    return None


def format_file_warning(outcome: str, files: Sequence[Path], noun: str, reason: str) -> list[str]:
    """Return one warning that counts `files` and names the first, or none if there are no files."""
    if not files:
        return []
    return [f"{outcome}: {format_count(len(files), noun)} {reason}, such as {files[0]}."]


def format_non_diagnostic_warnings(frame_count: int) -> list[str]:
    """Return one warning for `frame_count` skipped frames, or none if it is 0."""
    warning = (
        f"Left out: {format_count(frame_count, 'frame')} labelled "
        "only as anatomy or as a reduced view."
    )
    return [warning] if frame_count else []


def parse_number(text: str) -> float:
    """Return the finite number in `text`, which may have a decimal comma."""
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"'{text}' is not a number")
    return value


def parse_integer(text: str, expected_description: str) -> int:
    """Return the non-negative integer in `text`.

    Exporters also write 2 as "2.0" or "2e+00". "2.000" is rejected because it may mean 2000.
    `expected_description` completes the error message "'x' is not ...".
    """
    with suppress(ValueError):
        value = parse_number(text)
        if value >= 0 and value.is_integer() and not re.fullmatch(r"\d+[.,]\d{3}", text):
            return int(value)
    raise ValueError(f"'{text}' is not {expected_description}")


def compute_bounding_box(coordinates: list[float]) -> Box:
    """Return the bounding box of the points in `coordinates`, given as x0, y0, x1, y1 and so on."""
    xs, ys = coordinates[::2], coordinates[1::2]
    return Box(min(xs), min(ys), max(xs), max(ys))


def enclose_rotated_box(box: Box, degrees: float) -> Box:
    """Return the smallest axis-aligned box around `box` rotated by `degrees` about its centre."""
    width, height = box.x2 - box.x1, box.y2 - box.y1
    if not degrees or width <= 0 or height <= 0:  # rotation must not hide an invalid box
        return box
    cosine, sine = (abs(function(math.radians(degrees))) for function in (math.cos, math.sin))
    x_margin = round((width * cosine + height * sine - width) / 2, 4)
    y_margin = round((width * sine + height * cosine - height) / 2, 4)
    return Box(box.x1 - x_margin, box.y1 - y_margin, box.x2 + x_margin, box.y2 + y_margin)
