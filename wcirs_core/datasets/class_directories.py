"""Read frame labels from one directory per class, optionally inside one directory per split."""

from collections import Counter
from pathlib import Path

from wcirs_core.datasets.entries import (
    IMAGE_SUFFIXES,
    DatasetEntry,
    DatasetIndex,
    annotate_errors,
    format_file_warning,
    format_non_diagnostic_warnings,
    list_files,
    parse_split,
)
from wcirs_core.datasets.labels import LabelMap
from wcirs_core.datasets.paths import PathResolver
from wcirs_core.datasets.voc import find_voc_file
from wcirs_core.datasets.yolo_labels import (
    YoloLabelReader,
    find_label_file,
    is_class_list,
    read_class_list,
)


def read_class_directories(root: Path, labels: LabelMap) -> DatasetIndex:
    """Return an entry for each image below `root`, labelled by its class directory."""
    entries, non_diagnostic_count = [], 0
    for path in list_files(root):
        directories = list(path.relative_to(root).parent.parts)
        split = parse_split(directories[0]) if directories else None
        with annotate_errors(str(path)):
            if len(directories) == bool(split):
                raise ValueError("it is not inside a directory that names its class")
            class_name, *subdirectories = directories[bool(split) :]
            if labels.is_non_diagnostic(class_name):
                non_diagnostic_count += 1
                continue
            label = labels.get_lesion(class_name)
        # A name with a digit, such as "patient 12", identifies an exam; "extra" does not.
        group = next(
            (
                subdirectory
                for subdirectory in subdirectories
                if any(map(str.isdecimal, subdirectory))
            ),
            "",
        )
        entries.append(DatasetEntry(path, "", group, split, Counter([label] if label else [])))
    dataset_index = DatasetIndex(
        root, entries, format_non_diagnostic_warnings(non_diagnostic_count)
    )
    _add_yolo_boxes(dataset_index, labels)
    return dataset_index


def has_class_directories(root: Path, labels: LabelMap) -> bool:
    """Return whether `root` or one of its split directories has a directory for a known class."""
    return any(
        labels.is_known(directory.name)
        for directory in (*root.glob("*/"), *root.glob("*/*/"))
        if directory.parent == root or parse_split(directory.parent.name)
    )


def _add_yolo_boxes(dataset_index: DatasetIndex, labels: LabelMap) -> None:
    """Read the label files of the images, and warn of files in any other annotation format."""
    resolver, class_names = PathResolver(dataset_index.root), read_class_list(dataset_index.root)
    reader, used_files = YoloLabelReader(class_names, labels), set()
    for entry in dataset_index.entries:
        if class_names and (file := find_label_file(entry.path, resolver)):
            entry.boxes = reader.read_boxes(file)
            used_files.add(file)
        if file := find_voc_file(entry.path, resolver):  # `add_voc_boxes` reads it
            used_files.add(file.absolute())
    reader.check_polygons()
    unread_files = [
        file
        for file in list_files(dataset_index.root, ("",))
        if not file.name.lower().endswith(IMAGE_SUFFIXES)
        and (file.parent != dataset_index.root or file.suffix.lower() in (".xml", ".json"))
        and file.absolute() not in used_files
        and not is_class_list(file)
    ]
    dataset_index.warnings += format_file_warning(
        "Ignored", unread_files, "file", "in no supported image or annotation format"
    )
