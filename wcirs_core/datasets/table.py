"""Read tables of frame labels or of boxes, with an optional `boxes.csv` and `context.csv`."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from wcirs_core.datasets.entries import (
    DatasetEntry,
    DatasetIndex,
    RawBox,
    annotate_errors,
    find_split,
    fold_name,
    format_file_warning,
    format_non_diagnostic_warnings,
    parse_integer,
    parse_number,
    parse_split,
)
from wcirs_core.datasets.labels import LabelMap
from wcirs_core.datasets.paths import PathResolver
from wcirs_core.domain.enums import Origin, Split
from wcirs_core.errors import DatasetError, WcirsError
from wcirs_core.pixels import Box
from wcirs_core.tables import has_columns, read_table

TABLE_SUFFIXES = (".csv", ".tsv")
_BOX_TABLE, _CONTEXT_TABLE = "boxes.csv", "context.csv"
_COLUMNS = ("image", "lesions")
_ALIASES = {
    "image": ("image_path", "path", "file_name", "filename", "file", "image_name", "image_id"),
    "lesions": ("labels", "label", "class", "class_name"),
    "group": ("patient", "patient_id", "exam", "exam_id", "video", "video_id"),
    "x1": ("xmin", "x_min", "left"),
    "y1": ("ymin", "y_min", "top"),
    "x2": ("xmax", "x_max", "right"),
    "y2": ("ymax", "y_max", "bottom"),
}
_UNREAD_BOX_COLUMNS = {*Box._fields, "x", "y", "bbox", "bbox_x", "box", "cx", "x_center"}
Row = Mapping[str, str]


def select_label_tables(tables: Sequence[Path]) -> list[Path]:
    """Return those of `tables` that label frames or, if there are none, those that list boxes."""
    candidates = [
        table
        for table in tables
        if table.name.casefold() != _CONTEXT_TABLE and has_columns(table, _COLUMNS, _ALIASES)
    ]
    frame_tables = [table for table in candidates if not _has_corners(table)]
    return frame_tables or [table for table in candidates if not _has_decisions(table)]


def read_label_tables(root: Path, tables: Sequence[Path], labels: LabelMap) -> DatasetIndex:
    """Read one table, or one for each split, of the data set in the directory `root`."""
    reader = _TableReader(root, labels)
    for table in tables:
        split = find_split(table.relative_to(root).with_suffix("").parts)
        if len(tables) > 1 and not split:
            other_table = next(candidate for candidate in tables if candidate != table)
            raise DatasetError(f"Both {table} and {other_table} may hold the labels; give one.")
        reader.add_frames(table, split if len(tables) > 1 or table.parent != root else None)
    unread_box_tables = []
    is_frame_table = not _has_corners(tables[0])
    for table in sorted(set(root.iterdir()) - set(tables)):
        if table.name.casefold() == _BOX_TABLE and is_frame_table:
            reader.add_boxes(table, tables[0].name)
        elif table.name.casefold() == _CONTEXT_TABLE:
            reader.add_hard_negatives(table)
        elif table.suffix.lower() in TABLE_SUFFIXES and is_frame_table:
            with suppress(WcirsError, OSError):  # an unrelated file need not be a readable table
                unread_box_tables += [table] if _has_corners(table) else []
    dataset_index = reader.build_index()
    dataset_index.warnings += format_file_warning(
        "Ignored", unread_box_tables, "box table", f"not named {_BOX_TABLE}"
    )
    return dataset_index


class _TableReader:
    """Accumulates the entries of several tables."""

    def __init__(self, root: Path, labels: LabelMap) -> None:
        self._labels, self._resolver = labels, PathResolver(root)
        self._entries: dict[Path, DatasetEntry] = {}
        self._hard_negatives: dict[Path, DatasetEntry] = {}
        self._group_splits: dict[str, Split | None] = {}
        self._spellings: dict[tuple[str, str], str] = {}
        self._non_diagnostic_names: set[str] = set()
        self._warnings: list[str] = []

    def build_index(self) -> DatasetIndex:
        warnings = format_non_diagnostic_warnings(len(self._non_diagnostic_names)) + self._warnings
        return DatasetIndex(
            self._resolver.root,
            list(self._entries.values()),
            warnings + self._resolver.list_warnings(),
            list(self._hard_negatives.values()),
        )

    def add_frames(self, table: Path, default_split: Split | None) -> None:
        """Add a table with a row for each frame or, if it has corner columns, for each box."""
        rows, has_corners = read_table(table, _COLUMNS, _ALIASES), _has_corners(table)
        if has_corners and _has_decisions(table):
            raise DatasetError(f"{table} lists readers' decisions; give the export's directory.")
        if rows and not has_corners and (columns := _UNREAD_BOX_COLUMNS & rows[0][1].keys()):
            self._warnings.append(
                f"Ignored: the column {min(columns)} of {table.name}; boxes need x1, y1, x2 and y2."
            )
        has_splits = any(row.get("split") for _, row in rows)
        for line_number, row in rows:
            if not has_corners and self._is_non_diagnostic(row["lesions"]):
                self._non_diagnostic_names.add(row["image"])
                continue
            with annotate_errors(f"{table}, line {line_number}") as location:
                split = _parse_split(row) if has_splits else default_split
                entry = self._create_entry(table, row, split)
                if entry.group and self._group_splits.setdefault(entry.group, split) != split:
                    both_splits = f"{self._group_splits[entry.group]} and {split}"
                    raise ValueError(f"the group {entry.group} is in both {both_splits}")
                stored_entry = self._entries.setdefault(entry.path, entry)
                if stored_entry is not entry and not (has_corners and stored_entry.split == split):
                    raise ValueError(f"{row['image']} is listed twice")
                if not has_corners or not any(row[corner] for corner in Box._fields):
                    stored_entry.lesion_counts += self._parse_counts(row["lesions"])
                elif box := self._parse_box(row, location):
                    stored_entry.lesion_counts[box.label] += 1
                    _add_box(stored_entry, box, row)

    def add_boxes(self, table: Path, frame_table_name: str) -> None:
        """Add the boxes in `table` to the frames read from the table named `frame_table_name`."""
        aliases = _ALIASES | {"lesions": ()}  # the column is `label` here
        aliases["label"] = ("lesions", *_ALIASES["lesions"])
        for line_number, row in read_table(table, ("image", "label", *Box._fields), aliases):
            with annotate_errors(f"{table}, line {line_number}") as location:
                if not (box := self._parse_box(row | {"lesions": row["label"]}, location)):
                    continue
                if (entry := self._entries.get(self._find_image(table, row))) is None:
                    raise ValueError(f"{row['image']} is not in {frame_table_name}")
                _add_box(entry, box, row)

    def add_hard_negatives(self, table: Path) -> None:
        """Add the `train` rows of `table` as normal frames, unless another table has the image."""
        if not has_columns(table, ("image", "split"), _ALIASES):
            self._warnings.append(f"Left out: {table.name}, which has no image and split columns.")
            return
        for line_number, row in read_table(table, ("image", "split"), _ALIASES):
            with annotate_errors(f"{table}, line {line_number}"):
                if _parse_split(row) != Split.TRAIN:
                    continue
                if self._parse_counts(row.get("lesions", "")):
                    raise ValueError(f"a hard negative cannot have the lesion '{row['lesions']}'")
                entry = self._create_entry(table, row, Split.TRAIN)
                entry.context_label = self._labels.get_context_label(row.get("lesions", ""))
            if entry.path not in self._entries:
                self._hard_negatives[entry.path] = entry

    def _create_entry(self, table: Path, row: Row, split: Split | None) -> DatasetEntry:
        path = self._find_image(table, row, split)
        return DatasetEntry(
            path, self._get_name(row, "source"), self._get_name(row, "group"), split
        )

    def _get_name(self, row: Row, column: str) -> str:
        """Return the first spelling of the cell's value in `column`, so that "P1" is "p1"."""
        name = row.get(column, "")
        return self._spellings.setdefault((column, fold_name(name).rstrip(".")), name)

    def _find_image(self, table: Path, row: Row, split: Split | None = None) -> Path:
        directories = [table.parent, table.parent / "images"]
        return self._resolver.find_image(row["image"], directories, split)

    def _is_non_diagnostic(self, text: str) -> bool:
        lesions = _split_lesions(text)
        return bool(lesions) and all(self._labels.is_non_diagnostic(name) for name, _ in lesions)

    def _parse_counts(self, text: str) -> Counter[str]:
        counts: Counter[str] = Counter()
        for name, count in _split_lesions(text):
            if label := self._labels.get_lesion(name):
                counts[label] += parse_integer(count or "1", "a count of lesions")
        return +counts

    def _parse_box(self, row: Row, location: str) -> RawBox | None:
        """Return the box in `row`, or None if its class is not a lesion."""
        if not row["lesions"]:
            raise ValueError("the box has no label")
        if not (label := self._labels.get_lesion(row["lesions"])):
            return None
        if row.get("x3") or parse_number(row.get("rotation") or row.get("angle") or "0"):
            raise ValueError("a table cannot hold a rotated box; export it as COCO or Pascal VOC")
        box = Box(*(parse_number(row[corner]) for corner in Box._fields))
        if box.x2 <= box.x1 or box.y2 <= box.y1:
            raise ValueError("x2 and y2 must be greater than x1 and y1")
        labelled_by = row.get("labelled_by", "").casefold()
        if labelled_by not in ("", "expert", Origin.MODEL):
            raise ValueError(f"labelled_by must be expert or model, not '{labelled_by}'")
        return RawBox(label, box, location, labelled_by == Origin.MODEL)


def _add_box(entry: DatasetEntry, raw_box: RawBox, row: Row) -> None:
    """Append `raw_box`. `width` and `height` are the image size unless they match the box size."""
    entry.boxes.append(raw_box)
    width, height = (parse_number(row.get(column) or "0") for column in ("width", "height"))
    box = raw_box.box
    is_box_size = max(abs(box.x2 - box.x1 - width), abs(box.y2 - box.y1 - height)) <= 1
    if width and height and not is_box_size:
        entry.size = round(width), round(height)


def _has_corners(table: Path) -> bool:
    return has_columns(table, Box._fields, _ALIASES)


def _has_decisions(table: Path) -> bool:
    return has_columns(table, ("decision",))


def _parse_split(row: Row) -> Split:
    if not (split := parse_split(row["split"])):
        raise ValueError(f"the split '{row['split']}' is not train, val or test")
    return split


def _split_lesions(text: str) -> list[tuple[str, str]]:
    """Parse "erosion:2;bleeding" into names and counts. A missing count is ""."""
    terms = (term.partition(":") for term in re.split("[;,|]", text) if term.strip())
    return [(name.strip(), count.strip()) for name, _, count in terms]
