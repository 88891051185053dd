"""Read Kvasir-Capsule as published: `metadata.csv`, and images at any depth below it."""

from pathlib import Path

from wcirs_core.datasets.entries import (
    DatasetEntry,
    DatasetIndex,
    RawBox,
    annotate_errors,
    compute_bounding_box,
    format_non_diagnostic_warnings,
    list_files,
    parse_number,
)
from wcirs_core.datasets.labels import LabelMap
from wcirs_core.formatting import format_count
from wcirs_core.tables import has_columns, read_table

KVASIR_CAPSULE = "kvasir-capsule"

_ANNOTATED_IMAGE_SIZE = 336  # pixels; boxes are made relative because resized copies are common
_COLUMNS = ("filename", "video_id", "finding_class")
_CORNER_COLUMNS = tuple(f"{axis}{corner}" for corner in "1234" for axis in "xy")


def is_kvasir_table(table: Path) -> bool:
    return has_columns(table, _COLUMNS)


def read_kvasir(table: Path, labels: LabelMap) -> DatasetIndex:
    """Read the metadata `table`. A frame has one row and one image copy per finding class."""
    images = {path.name.casefold(): path for path in list_files(table.parent)}
    entries: dict[str, DatasetEntry] = {}
    listed_names = set()
    for line_number, row in read_table(table, (*_COLUMNS, *_CORNER_COLUMNS)):
        listed_names.add(name := row["filename"].casefold())
        if labels.is_non_diagnostic(row["finding_class"]):
            continue
        with annotate_errors(f"{table}, line {line_number}") as location:
            label = labels.get_lesion(row["finding_class"])
            is_boxed = any(row[corner] for corner in _CORNER_COLUMNS)
            corners = [
                parse_number(row[corner]) / _ANNOTATED_IMAGE_SIZE
                for corner in _CORNER_COLUMNS
                if is_boxed
            ]
        if name in images:
            video_id = row["video_id"].casefold()
            entry = entries.setdefault(name, DatasetEntry(images[name], KVASIR_CAPSULE, video_id))
            if label:
                entry.lesion_counts[label] += 1
            if label and corners:
                entry.boxes.append(
                    RawBox(label, compute_bounding_box(corners), location, is_relative=True)
                )
    warnings = format_non_diagnostic_warnings(len(listed_names & images.keys()) - len(entries))
    if missing_count := len(listed_names - images.keys()):
        warnings.append(
            f"Left out: {format_count(missing_count, 'frame')} of {table.name} with no image."
        )
    return DatasetIndex(table.parent, list(entries.values()), warnings)
