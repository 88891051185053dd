"""Read the decisions table of this program's YOLO export: data that YOLO cannot represent."""

from pathlib import Path

from wcirs_core.datasets.entries import (
    DatasetEntry,
    RawBox,
    annotate_errors,
    parse_number,
    parse_split,
)
from wcirs_core.datasets.labels import LabelMap
from wcirs_core.datasets.paths import PathResolver
from wcirs_core.domain.enums import Origin, Verdict
from wcirs_core.pixels import Box
from wcirs_core.tables import has_columns, read_table

DECISIONS_TABLE = "annotations.csv"
PARTIAL_DIRECTORY = "partial"
"""Holds partially labelled images: other trainers would treat their unboxed area as background."""

_COLUMNS = ("image", "patient", "label", "decision", "origin", *Box._fields)


def apply_decisions(
    entries: list[DatasetEntry], directory: Path, labels: LabelMap
) -> list[DatasetEntry]:
    """Return `entries` with patients and box origins set, plus the partially labelled images."""
    table = directory / DECISIONS_TABLE
    if not table.is_file() or not has_columns(table, _COLUMNS):
        return entries
    partial_entries: dict[Path, DatasetEntry] = {}
    patients, model_labelled_keys = {}, set()
    resolver = PathResolver(directory)
    for line_number, row in read_table(table, _COLUMNS):
        with annotate_errors(f"{table}, line {line_number}") as location:
            path, label = directory / row["image"], labels.get_lesion(row["label"])
            if label and row["image"].startswith(f"{PARTIAL_DIRECTORY}/"):
                split = parse_split(path.parent.name)
                entry = DatasetEntry(resolver.find_image(row["image"], [directory]), split=split)
                _add_row(partial_entries.setdefault(path, entry), label, row, location)
        patients[path] = row["patient"]
        if (row["decision"], row["origin"]) == (Verdict.CONFIRMED, Origin.MODEL):
            model_labelled_keys.add((path, label))
    entries = [*entries, *partial_entries.values()]
    for entry in entries:
        entry.group = patients.get(entry.path, "")
        entry.boxes = [
            box._replace(model_labelled=(entry.path, box.label) in model_labelled_keys)
            for box in entry.boxes
        ]
    return entries


def _add_row(entry: DatasetEntry, label: str, row: dict[str, str], location: str) -> None:
    if row["decision"] != Verdict.CONFIRMED:
        entry.absent_labels |= {label}
        return
    entry.lesion_counts[label] += 1
    if row["x1"]:
        box = Box(*(parse_number(row[corner]) for corner in Box._fields))
        entry.boxes.append(RawBox(label, box, location))
