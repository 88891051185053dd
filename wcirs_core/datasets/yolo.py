"""Read YOLO data sets, described by a YAML file or only by a list of class names."""

import math
import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import yaml
from pydantic import BaseModel, Field, PositiveInt, TypeAdapter, ValidationError

from wcirs_core.datasets.decisions import apply_decisions
from wcirs_core.datasets.entries import (
    DatasetEntry,
    DatasetIndex,
    annotate_errors,
    format_file_warning,
    format_validation_error,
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
from wcirs_core.domain.enums import Split
from wcirs_core.errors import DatasetError
from wcirs_core.tables import read_text

_SPLIT_SOURCES: TypeAdapter[dict[str, str | list[str]]] = TypeAdapter(dict[str, str | list[str]])


class _Description(BaseModel, coerce_numbers_to_str=True):
    """The YAML keys other than the splits. Unknown keys are ignored; `download` contains code."""

    names: list[str] | dict[int, str] | None = None
    nc: Annotated[int, Field(ge=0, le=10_000)] | None = None
    path: str | None = None
    kpt_shape: tuple[PositiveInt, PositiveInt] | None = None


def read_yolo(file: Path, labels: LabelMap) -> DatasetIndex:
    """Read the data set that the YAML `file` describes."""
    description, sources_by_key = _read_description(file)
    resolver, warnings = PathResolver(file.parent), []
    images_by_split: dict[Split | None, list[Path]] = {}
    for split in Split:
        # As in Ultralytics, `val` takes precedence over `validation`.
        keys = sorted((key for key in sources_by_key if parse_split(key) == split), key=len)
        if not keys:
            continue
        warnings += [f"Ignored: '{key}' in {file.name}, which has '{keys[0]}'." for key in keys[1:]]
        stated_sources = sources_by_key[keys[0]]
        names = [stated_sources] if isinstance(stated_sources, str) else stated_sources
        sources = [_find_source(description.path or ".", name, resolver) for name in names]
        if not any(sources):
            warnings.append(f"Left out: the {split} split, as there is no directory '{names[0]}'.")
        elif None in sources:
            missing_name = names[sources.index(None)]
            raise DatasetError(f"{file}, {split}: there is no directory or list '{missing_name}'.")
        else:
            images_by_split[split] = [
                image
                for source in filter(None, sources)
                for image in _list_images(source, resolver)
            ]
    keypoint_value_count = math.prod(description.kpt_shape or [0])
    reader = YoloLabelReader(_get_class_names(description, file), labels, keypoint_value_count)
    dataset_index = _read_splits(images_by_split, reader, resolver)
    dataset_index.entries = apply_decisions(dataset_index.entries, file.parent, labels)
    dataset_index.warnings[:0] = warnings
    return dataset_index


def read_yolo_directory(
    root: Path, class_names: Mapping[int, str], labels: LabelMap
) -> DatasetIndex:
    """Read a data set without YAML. Its splits are lists such as `train.txt`, or directories."""
    resolver = PathResolver(root)
    images_by_split: dict[Split | None, list[Path]] = defaultdict(list)
    for file in sorted(root.iterdir()):
        if file.suffix.casefold() == ".txt" and (split := parse_split(file.stem)):
            images_by_split[split] += _list_images(file, resolver)
    if not images_by_split:
        for image in list_files(root):
            images_by_split[resolver.get_split(image)].append(image)
    return _read_splits(images_by_split, YoloLabelReader(class_names, labels), resolver)


def _read_splits(
    images_by_split: Mapping[Split | None, Sequence[Path]],
    reader: YoloLabelReader,
    resolver: PathResolver,
) -> DatasetIndex:
    dataset_index = DatasetIndex(resolver.root)
    unlabelled_images: list[Path] = []
    used_label_files: set[Path] = set()
    for split, images in images_by_split.items():
        label_files = {image: find_label_file(image, resolver) for image in images}
        images_without_labels = [
            image
            for image, file in label_files.items()
            if not file and not find_voc_file(image, resolver)
        ]
        if images_without_labels and len(images_without_labels) == len(label_files):
            subset = f"the {split} split" if split else "the set of images outside any split"
            dataset_index.warnings.append(f"Left out: {subset}, which has no label files.")
            continue
        unlabelled_images += images_without_labels
        used_label_files.update(filter(None, label_files.values()))
        dataset_index.entries += [
            DatasetEntry(image, split=split, boxes=reader.read_boxes(file) if file else [])
            for image, file in label_files.items()
        ]
    reader.check_polygons()
    orphan_files = _list_orphan_label_files(used_label_files)
    dataset_index.warnings += [
        *resolver.list_warnings(),
        *format_file_warning("Taken as normal", unlabelled_images, "image", "with no label file"),
        *format_file_warning("Left out", orphan_files, "label file", "with no image in any split"),
    ]
    return dataset_index


def _list_orphan_label_files(used_files: Collection[Path]) -> list[Path]:
    """Return the other label files in the directories of `used_files`."""
    return sorted(
        file
        for directory in {file.parent for file in used_files}
        for file in directory.glob("[!.]*.txt")
        if file not in used_files and not is_class_list(file) and not parse_split(file.stem)
    )


def _read_description(file: Path) -> tuple[_Description, dict[str, str | list[str]]]:
    """Return the settings in `file`, and the value of each key that names a split."""
    try:
        document = yaml.safe_load(read_text(file))
        description = _Description.model_validate(document)
        return description, _SPLIT_SOURCES.validate_python(
            {key: value for key, value in document.items() if value and parse_split(str(key))}
        )
    except ValidationError as error:
        raise DatasetError(
            f"{file} is not a YOLO data set: {format_validation_error(error)}."
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise DatasetError(f"{file}{line}: this is not plain YAML.") from None


def _get_class_names(description: _Description, file: Path) -> dict[int, str]:
    if names := description.names:
        return names if isinstance(names, dict) else dict(enumerate(names))
    numbered_names = {index: str(index) for index in range(description.nc or 0)}
    if not (names := read_class_list(file.parent) or numbered_names):
        raise DatasetError(f"{file} is not a YOLO data set: it has neither 'names' nor 'nc'.")
    return names


def _find_source(stated_root: str, name: str, resolver: PathResolver) -> Path | None:
    """Return a split's directory or list file. Roboflow starts `name` with a stray "../"."""
    stated_root, name = stated_root.replace("\\", "/"), name.replace("\\", "/")
    for directory in (resolver.root / stated_root, resolver.root):
        names = [name, name.removeprefix("../")]
        # Without `path`, a "../" that resolves outside the data set is a coincidence.
        for candidate in names[::-1] if directory == resolver.root else names:
            if os.path.exists(directory / candidate):  # noqa: PTH110  (Path.exists can raise)
                return directory / candidate
    return resolver.find_split_source(f"{stated_root}/{name}")


def _list_images(source: Path, resolver: PathResolver) -> list[Path]:
    """Return the images in the directory `source`, or those that the text file `source` lists."""
    if source.is_dir():
        return list_files(source)
    images = []
    for line_number, name in enumerate(read_text(source).split("\n"), 1):
        if name.strip():
            with annotate_errors(f"{source}, line {line_number}"):
                images.append(resolver.find_image(name.strip(), [source.parent, resolver.root]))
    return images
