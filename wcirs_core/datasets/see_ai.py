"""Read SEE-AI as published: `imageNNNNN.jpg`, YOLO boxes in `imageNNNNN.txt`, and counts."""

import re
from collections import Counter
from pathlib import Path

from wcirs_core.clinical.lesions import MODEL_LABELS, normalise_name
from wcirs_core.datasets.entries import (
    IMAGE_SUFFIXES,
    DatasetEntry,
    DatasetIndex,
    annotate_errors,
    list_files,
    parse_integer,
)
from wcirs_core.datasets.labels import LabelMap
from wcirs_core.datasets.yolo_labels import YoloLabelReader
from wcirs_core.formatting import format_count
from wcirs_core.tables import has_columns, read_table

_SOURCE = "see-ai"
_COLUMNS = {re.sub("[ -]", "_", label.casefold()): label for label in MODEL_LABELS}
_SUMMARY_ROW_NAMES = ("annotationclassnumber", "annotationsum")


def is_see_ai_table(table: Path) -> bool:
    return has_columns(table, ("image_number", *_COLUMNS))


def has_see_ai_boxes(directory: Path) -> bool:
    return bool(_index_numbered_files(directory, (".txt",)))


def read_see_ai(path: Path, labels: LabelMap) -> DatasetIndex:
    """Read SEE-AI from its count table, or from a directory of only images and label files."""
    directory = path if path.is_dir() else path.parent
    images, label_files = (
        _index_numbered_files(directory, IMAGE_SUFFIXES),
        _index_numbered_files(directory, (".txt",)),
    )
    counts = {} if path.is_dir() else _read_counts(path, labels)
    labelled_indices = counts.keys() | label_files.keys()
    reader = YoloLabelReader(dict(enumerate(MODEL_LABELS)), labels)
    entries = [
        DatasetEntry(
            images[image_index],
            _SOURCE,
            lesion_counts=counts.get(image_index, Counter()),
            boxes=reader.read_boxes(label_files[image_index]) if image_index in label_files else [],
        )
        for image_index in sorted(labelled_indices & images.keys())
    ]
    warnings = [
        f"Left out: {format_count(len(skipped_indices), 'frame')} of SEE-AI with no {missing}."
        for missing, skipped_indices in (
            ("image", labelled_indices - images.keys()),
            ("label", images.keys() - labelled_indices),
        )
        if skipped_indices
    ]
    if path.is_dir():
        warnings.append("The files are named as SEE-AI's, so its order of classes is assumed.")
    return DatasetIndex(directory, entries, warnings)


def _read_counts(table: Path, labels: LabelMap) -> dict[int, Counter[str]]:
    counts: dict[int, Counter[str]] = {}
    column_labels = {column: labels.get_lesion(name) for column, name in _COLUMNS.items()}
    for line_number, row in read_table(table, ("image_number", *_COLUMNS)):
        if normalise_name(row.get("annotation_class_name", "")) in _SUMMARY_ROW_NAMES:
            continue
        with annotate_errors(f"{table}, line {line_number}"):
            image_index = parse_integer(row["image_number"], "an image number")
            if image_index in counts:
                raise ValueError(f"image {image_index} is listed twice")
            counts[image_index] = Counter()
            for column, label in column_labels.items():
                if (count := parse_integer(row[column], "a count of lesions")) and label:
                    counts[image_index][label] += count
    return counts


def _index_numbered_files(directory: Path, suffixes: tuple[str, ...]) -> dict[int, Path]:
    """Return the files named `imageNNNNN` below `directory`, keyed by that number."""
    return {
        int(match[1]): path
        for path in list_files(directory, suffixes)
        if (match := re.fullmatch(r"image(\d{5})", path.stem, re.IGNORECASE))
    }
