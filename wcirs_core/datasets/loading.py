"""Read a data set in any supported format into labelled frames, without modifying it."""

import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wcirs_core.datasets.class_directories import has_class_directories, read_class_directories
from wcirs_core.datasets.coco import find_coco_files, read_coco
from wcirs_core.datasets.duplicates import Fingerprint, compute_fingerprint, find_duplicates
from wcirs_core.datasets.entries import DatasetEntry, DatasetIndex, RawBox, is_hidden, parse_split
from wcirs_core.datasets.frames import LabelledBox, LabelledFrame
from wcirs_core.datasets.kvasir import is_kvasir_table, read_kvasir
from wcirs_core.datasets.labels import LabelMap
from wcirs_core.datasets.see_ai import has_see_ai_boxes, is_see_ai_table, read_see_ai
from wcirs_core.datasets.splits import (
    assign_groups,
    assign_splits,
    drop_leaked_entries,
    fill_sources,
)
from wcirs_core.datasets.table import TABLE_SUFFIXES, read_label_tables, select_label_tables
from wcirs_core.datasets.voc import add_voc_boxes, list_voc_files, read_voc
from wcirs_core.datasets.yolo import read_yolo, read_yolo_directory
from wcirs_core.datasets.yolo_labels import IMAGE_DIRECTORY_NAMES, is_class_list, read_class_list
from wcirs_core.domain.enums import Split
from wcirs_core.errors import DatasetError
from wcirs_core.formatting import format_count
from wcirs_core.pixels import Box, decode_image

_MIN_BOX_SIZE = 0.5  # pixels

_YAML_SUFFIXES = (".yaml", ".yml")
_YOLO_KEYS = re.compile(rb"""\b(names|nc)["']? *:""")


class LabelledDataset(NamedTuple):
    frames: list[LabelledFrame]
    warnings: list[str]
    """Messages for the user about input that was skipped, assumed or split."""


def read_dataset(
    path: Path, labels: Mapping[str, str] | None = None, should_split: bool = True
) -> LabelledDataset:
    """Read the data set at `path`. The same files always give the same splits.

    `labels` maps class names of the data set to lesion labels, or to "none" for no lesion. If
    `should_split` is false, every frame is retained, and one with no stated split is in `train`.
    """
    label_map = LabelMap(labels or {})
    dataset_index = read_dataset_index(path, label_map)
    add_voc_boxes(dataset_index, label_map)
    fill_sources(
        [*dataset_index.entries, *dataset_index.hard_negatives], dataset_index.root.resolve().name
    )
    entries, warnings = dataset_index.entries, dataset_index.warnings
    warnings += label_map.list_warnings()
    if not entries:
        raise DatasetError(" ".join([f"{path} has no labelled images.", *warnings]))
    with ThreadPoolExecutor() as executor:
        fingerprints = list(executor.map(_inspect_image, entries))
        cluster_ids = find_duplicates(np.stack(fingerprints))
        has_block_groups = assign_groups(entries)
        if should_split:
            warnings += assign_splits(entries, cluster_ids, has_block_groups)
        for entry in entries:
            entry.split = entry.split or Split.TRAIN
        if hard_negatives := _select_hard_negatives(dataset_index):
            entries = [*entries, *hard_negatives]
            fingerprints += executor.map(_inspect_image, hard_negatives)
            cluster_ids = find_duplicates(np.stack(fingerprints))
    if clipped_boxes := [box for entry in entries for box in entry.boxes if box.is_mostly_clipped]:
        warnings.append(
            f"Clipped by more than half: {len(clipped_boxes):,} of the boxes, such as "
            f"{clipped_boxes[0].location}. Check their coordinate format and image size."
        )
    if should_split:
        entries, leak_warnings = drop_leaked_entries(entries, cluster_ids)
        warnings += leak_warnings
    return LabelledDataset([_create_frame(entry) for entry in entries], warnings)


def _select_hard_negatives(dataset_index: DatasetIndex) -> list[DatasetEntry]:
    """Return the hard negatives whose group is in neither `val` nor `test`."""
    assign_groups(dataset_index.hard_negatives)
    held_out_groups = {entry.group for entry in dataset_index.entries if entry.split != Split.TRAIN}
    selected = [
        entry for entry in dataset_index.hard_negatives if entry.group not in held_out_groups
    ]
    if excluded_count := len(dataset_index.hard_negatives) - len(selected):
        dataset_index.warnings.append(
            f"Left out: {format_count(excluded_count, 'hard negative')} from exams in val or test."
        )
    return selected


def _inspect_image(entry: DatasetEntry) -> Fingerprint:
    """Decode the entry's image once, to convert its boxes to pixels and return its fingerprint."""
    image = decode_image(entry.path.read_bytes(), str(entry.path))
    height, width = image.shape[:2]
    if entry.size and entry.size != (width, height):
        raise DatasetError(
            f"{entry.path} is {width} × {height} pixels, but its labels are for "
            f"{entry.size[0]} × {entry.size[1]}."
        )
    entry.boxes = [_resolve_box(box, width, height) for box in entry.boxes]
    return compute_fingerprint(image)


def _resolve_box(raw_box: RawBox, width: int, height: int) -> RawBox:
    """Return `raw_box` in pixels and clipped to the image. Reject a box that is too small."""
    box = raw_box.box
    if raw_box.is_relative:
        box = Box(*(round(corner, 4) for corner in box.scale_by(width, height)))
    unclipped_area, box = box.area, box.clip_to_image(width, height)
    if box.x2 <= box.x1 or box.y2 <= box.y1:
        raise DatasetError(
            f"{raw_box.location}: the box covers none of its image of {width} × {height} pixels."
        )
    shorter_side, longer_side = sorted((box.x2 - box.x1, box.y2 - box.y1))
    if shorter_side < _MIN_BOX_SIZE or longer_side <= 1:
        hint = "" if raw_box.is_relative else "; coordinates must be pixels, not fractions"
        raise DatasetError(
            f"{raw_box.location}: a box of {box.x2 - box.x1:.2g} × {box.y2 - box.y1:.2g} pixels is "
            f"too small to be a lesion{hint}."
        )
    return raw_box._replace(
        box=box, is_relative=False, is_mostly_clipped=box.area < unclipped_area / 2
    )


def _create_frame(entry: DatasetEntry) -> LabelledFrame:
    assert entry.split, "read_dataset gives every entry a split"
    lesions = entry.lesions
    boxes = tuple(
        LabelledBox(raw_box.label, raw_box.box, raw_box.model_labelled) for raw_box in entry.boxes
    )
    absent_labels = frozenset() if lesions else entry.absent_labels
    return LabelledFrame(
        entry.path,
        entry.source,
        entry.group,
        entry.split,
        lesions,
        boxes,
        absent_labels,
        entry.context_label,
    )


def read_dataset_index(path: Path, labels: LabelMap) -> DatasetIndex:
    """Read the labels of the data set whose directory or description file is `path`."""
    if path.is_dir():
        return _read_directory(path, labels)
    if not path.exists():
        raise DatasetError(f"There is no data set at {path}.")
    if path.suffix.lower() in _YAML_SUFFIXES:
        return read_yolo(path, labels)
    if path.suffix.lower() == ".json":
        return read_coco([path], labels)
    if is_class_list(path) and not select_label_tables([path]):
        return read_yolo_directory(path.parent, read_class_list(path.parent), labels)
    if path.suffix.lower() in (*TABLE_SUFFIXES, ".txt"):
        if reader := _find_published_reader(path):
            return reader(path, labels)
        return read_label_tables(path.parent, [path], labels)
    raise DatasetError(
        f"{path} is not a data set; give its directory, or its CSV, YAML or JSON file."
    )


def _read_directory(root: Path, labels: LabelMap) -> DatasetIndex:
    children = _list_children(root)
    for file in children:
        if file.name.casefold() in ("frames.csv", "data.yaml"):
            return read_dataset_index(file, labels)
    yaml_files = [file for file in children if file.suffix.lower() in _YAML_SUFFIXES]
    if descriptions := [file for file in yaml_files if _YOLO_KEYS.search(file.read_bytes())]:
        return read_yolo(_require_single_file(descriptions), labels)
    if coco_files := find_coco_files(root):
        return read_coco(coco_files, labels)
    return _read_tables(root, labels) or _read_per_image_labels(root, labels)


def _read_per_image_labels(root: Path, labels: LabelMap) -> DatasetIndex:
    """Read a data set that has a class directory or an annotation file for each image."""
    children = _list_children(root)
    has_classes = has_class_directories(root, labels)
    if has_classes and not _has_image_directory(root):
        return read_class_directories(root, labels)
    if len(children) == 1 and children[0].is_dir() and not parse_split(children[0].name):
        return _read_directory(children[0], labels)  # an unpacked archive's top directory
    if class_names := read_class_list(root):
        return read_yolo_directory(root, class_names, labels)
    if voc_files := list_voc_files(root):
        return read_voc(root, voc_files, labels)
    if has_classes:
        return read_class_directories(root, labels)
    if has_see_ai_boxes(root):
        return read_see_ai(root, labels)
    raise DatasetError(
        f"{root} is not a data set: it has no table of labels, data.yaml, classes.txt, COCO or "
        "Pascal VOC file, or directory named for a lesion; map other names with --label."
    )


def _read_tables(root: Path, labels: LabelMap) -> DatasetIndex | None:
    """Read the tables in `root` or else in its split directories; None if they hold no labels."""
    tables = _list_tables(root)
    indices = [
        reader(table, labels) for table in tables if (reader := _find_published_reader(table))
    ]
    if indices:
        return DatasetIndex(
            root,
            [entry for dataset_index in indices for entry in dataset_index.entries],
            [warning for dataset_index in indices for warning in dataset_index.warnings],
        )
    label_tables = select_label_tables(tables) or select_label_tables(
        [table for directory in _list_split_directories(root) for table in _list_tables(directory)]
    )
    return read_label_tables(root, label_tables, labels) if label_tables else None


def _has_image_directory(root: Path) -> bool:
    return any(
        child.name.casefold() in IMAGE_DIRECTORY_NAMES
        for directory in (root, *_list_split_directories(root))
        for child in _list_children(directory)
    )


def _list_children(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if not is_hidden(path.name))


def _list_split_directories(root: Path) -> list[Path]:
    return [path for path in _list_children(root) if path.is_dir() and parse_split(path.name)]


def _list_tables(directory: Path) -> list[Path]:
    return [path for path in _list_children(directory) if path.suffix.lower() in TABLE_SUFFIXES]


def _find_published_reader(table: Path) -> Callable[[Path, LabelMap], DatasetIndex] | None:
    """Return the reader for `table` if it is SEE-AI's or Kvasir-Capsule's, or else None."""
    if is_see_ai_table(table):
        return read_see_ai
    return read_kvasir if is_kvasir_table(table) else None


def _require_single_file(files: list[Path]) -> Path:
    if len(files) > 1:
        raise DatasetError(f"Both {files[0]} and {files[1].name} may hold the labels; give one.")
    return files[0]
