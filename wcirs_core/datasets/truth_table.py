"""Read an expert's table of the lesions in whole exams.

A range table has one row per lesion, with one-based image numbers or capsule times, and a label.
A per-image table has the columns `image` and `lesions`, and lists every image of one exam.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wcirs_core.clinical.lesions import READER_LABELS, find_reader_label, is_normal_class
from wcirs_core.clinical.times import parse_time
from wcirs_core.errors import InvalidInputError, WcirsError
from wcirs_core.tables import ColumnAliases, has_columns, read_table

TruthRows: TypeAlias = Sequence[tuple[int, dict[str, str]]]
"""The line number and the cells of each row."""

_COLUMN_ALIASES = {
    "first_image": ("first", "start_image", "from_image", "image_from", "image_start"),
    "last_image": ("last", "end_image", "to_image", "image_to", "image_end"),
    "first_time": ("start_time", "from_time", "time_from", "time_start"),
    "last_time": ("end_time", "to_time", "time_to", "time_end"),
    "start": ("from",),
    "end": ("to",),
    "image": ("images", "image_number", "image_range", "range"),
    "time": ("times", "time_range", "capsule_time"),
    "label": ("lesion", "finding", "diagnosis", "type", "class"),
}
_COLUMN_PAIRS = (("first_image", "last_image"), ("first_time", "last_time"), ("start", "end"))
_LOCATION_COLUMNS = (*_COLUMN_PAIRS, ("image",), ("time",))
"""The columns that can locate a lesion, from the most to the least preferred."""
_LAYOUTS = (
    ("image", "lesions"),
    *((*columns, label) for columns in _LOCATION_COLUMNS for label in ("label", "lesions")),
)
_EMPTY_VALUES = ("", "-", "n/a", "na", "no lesion")
_RANGE_SEPARATOR = re.compile(r"[-\u2013\u2014\u2212]|\.\.|\bto\b", re.I)
_NUMBER_PATTERN = re.compile(r"(\d{1,9})(?:[.,]0{1,2})?|([1-9]\d{0,2}(?:[,.'\s]\d{3}){1,2})")


class Sighting(NamedTuple):
    """A run of images that show the same lesions. Indices are zero-based and inclusive."""

    first: int
    last: int
    labels: tuple[str, ...]


def read_truth_table(
    path: Path, image_count: int, seconds: NDArray[np.float64] | None = None
) -> list[Sighting]:
    """Return the sightings in the table at `path`, which describes one exam of `image_count`.

    `seconds` is the capsule time of each image, or NaN. Only rows with times need it.
    """
    rows = read_truth_rows(path)
    if len(exam_names := {cells.get("exam", "") for _, cells in rows} - {""}) > 1:
        raise InvalidInputError(f"{path} describes {len(exam_names)} exams; expected one.")
    return parse_sightings(path, rows, image_count, seconds)


def read_truth_rows(path: Path, aliases: ColumnAliases | None = None) -> TruthRows:
    """Return the rows of the table at `path`. `aliases` names the caller's further columns."""
    aliases = {**_COLUMN_ALIASES, **(aliases or {})}
    for columns in _LAYOUTS:
        if has_columns(path, columns, aliases):
            return read_table(path, columns, aliases)
    raise InvalidInputError(
        f"{path} has no header with the columns 'first image', 'last image' and 'label'; "
        "'start time', 'end time' and 'label'; or 'image' and 'lesions'."
    )


def is_truth_table(path: Path) -> bool:
    """Return whether the table at `path` locates lesions by number or time, not by file name."""
    try:
        rows = read_truth_rows(path)
    except WcirsError:
        return False
    bounds = (
        bound for _, cells in rows for bound in _RANGE_SEPARATOR.split(cells.get("image", ""))
    )
    return not any(character.isalpha() for bound in bounds for character in bound)


def parse_sightings(
    path: Path, rows: TruthRows, image_count: int, seconds: NDArray[np.float64] | None = None
) -> list[Sighting]:
    """Return the sightings in the `rows` of one exam, in image order. `path` is for messages."""
    if any(cells.get("image") and "lesions" in cells for _, cells in rows):
        return list(_iter_runs(path, rows, image_count))
    sightings = set()
    for line_number, cells in rows:
        with locate_errors(path, line_number):
            label_cell, location = cells.get("label", cells.get("lesions", "")), _find_range(cells)
            if location and not label_cell:
                raise InvalidInputError("The row has no label; write a lesion's name or 'none'.")
            if labels := _parse_labels(label_cell):
                if location is None:
                    raise InvalidInputError(f"'{label_cell}' has no image number or time.")
                sightings.add(Sighting(*_resolve_range(*location, image_count, seconds), labels))
    return sorted(sightings)


@contextmanager
def locate_errors(path: Path, line_number: int) -> Iterator[None]:
    """Prefix the message of a WcirsError with `path` and `line_number`."""
    try:
        yield
    except WcirsError as error:
        raise InvalidInputError(f"{path}, line {line_number}: {error}") from None


def _iter_runs(path: Path, rows: TruthRows, image_count: int) -> Iterator[Sighting]:
    """Yield the runs of a per-image table. A run also ends where `source_frame` jumps."""
    images = []
    for line_number, cells in rows:
        with locate_errors(path, line_number):
            image_number = _parse_number(cells["image"])
            frame_offset = _parse_number(cells.get("source_frame") or cells["image"]) - image_number
            lesion_text = "".join(cells["lesions"].casefold().split())
            images.append(
                (image_number, _parse_labels(cells["lesions"]), lesion_text, frame_offset)
            )
    images.sort()
    base = min(images[0][0], 1)
    if [image[0] - base for image in images] != list(range(image_count)):
        raise InvalidInputError(
            f"{path} has a 'lesions' column, so it must list each of the exam's {image_count:,} "
            f"images once, but it has {len(images):,} rows, numbered {images[0][0]:,} to "
            f"{images[-1][0]:,}; to list only lesions, head the column 'label' and count from 1."
        )
    for (labels, *_), run in groupby(images, lambda image: image[1:]):
        if labels:
            image_indices = [image[0] - base for image in run]
            yield Sighting(image_indices[0], image_indices[-1], labels)


def _parse_labels(text: str) -> tuple[str, ...]:
    """Parse a cell such as "erosion:2;erythema:1". The counts are ignored."""
    labels = []
    for part in re.split("[;,|]", text):
        name = re.sub(r":\s*\d+$", "", part.strip())
        if label := find_reader_label(name):
            labels.append(label)
        elif name.casefold() not in _EMPTY_VALUES and not is_normal_class(name):
            raise InvalidInputError(
                f"'{name}' is not 'none' or one of the labels {', '.join(READER_LABELS)}."
            )
    return tuple(dict.fromkeys(labels))


def _find_range(cells: dict[str, str]) -> tuple[str, str, bool] | None:
    """Return the text of a row's first and last bound, and whether they are times."""
    for columns in _LOCATION_COLUMNS:
        texts = [cells.get(column, "") for column in columns]
        if texts[0].casefold() not in _EMPTY_VALUES:
            bounds = _RANGE_SEPARATOR.split("-".join(filter(None, texts)))
            if len(bounds) > 2:
                raise InvalidInputError(f"'{texts[0]}' is not one range, such as 120 to 135.")
            is_time = "time" in columns[0] or (columns[0] == "start" and ":" in bounds[0])
            return bounds[0].strip(), bounds[-1].strip(), is_time
    return None


def _resolve_range(
    first_text: str,
    last_text: str,
    is_time: bool,
    image_count: int,
    seconds: NDArray[np.float64] | None,
) -> tuple[int, int]:
    if is_time:
        return _resolve_time_range(first_text, last_text, seconds)
    first, last = _parse_number(first_text) - 1, _parse_number(last_text) - 1
    if not 0 <= first <= last < image_count:
        raise InvalidInputError(
            f"{first_text} to {last_text} does not run forward within images 1 to {image_count:,}."
        )
    return first, last


def _resolve_time_range(
    first_text: str, last_text: str, seconds: NDArray[np.float64] | None
) -> tuple[int, int]:
    """Return the first and last image whose time, in whole seconds, lies within the bounds."""
    start, end = parse_time(first_text), parse_time(last_text)
    if seconds is None or np.isnan(seconds).all():
        raise InvalidInputError(
            f"The exam has no capsule time, so {first_text} cannot be located; give image numbers."
        )
    whole_seconds = np.floor(seconds + 1e-6)
    image_indices = np.flatnonzero((start <= whole_seconds) & (whole_seconds <= end))
    if not len(image_indices):
        raise InvalidInputError(f"No image has a capsule time from {first_text} to {last_text}.")
    first, last = int(image_indices[0]), int(image_indices[-1])
    # One second of slack, because the images of two cameras are not strictly in time order.
    if ((whole_seconds < start - 1) | (whole_seconds > end + 1))[first:last].any():
        raise InvalidInputError(
            f"The time {first_text} occurs in more than one part of the exam; give image numbers."
        )
    return first, last


def _parse_number(text: str) -> int:
    if not (match := _NUMBER_PATTERN.fullmatch(text)):
        raise InvalidInputError(f"'{text}' is not an image number.")
    return int(match[1] or re.sub(r"\D", "", match[2]))
