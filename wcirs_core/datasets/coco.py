"""Read COCO JSON: one file for the data set, or one file per split."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import AliasChoices, AliasPath, BaseModel, Field, FiniteFloat, ValidationError

from wcirs_core.datasets.entries import (
    DatasetEntry,
    DatasetIndex,
    RawBox,
    annotate_errors,
    enclose_rotated_box,
    format_file_warning,
    format_validation_error,
    is_hidden,
    parse_split,
)
from wcirs_core.datasets.labels import LabelMap
from wcirs_core.datasets.paths import PathResolver
from wcirs_core.domain.enums import Origin, Split
from wcirs_core.errors import DatasetError
from wcirs_core.pixels import Box
from wcirs_core.tables import read_text

CocoId = int | str
_GROUP_KEYS = AliasChoices("group", "patient", "patient_id", "exam", "exam_id", "video_id")
_ROTATION_KEYS = AliasChoices(AliasPath("attributes", "rotation"), "rotation")


class _Image(BaseModel):
    id: CocoId
    file_name: str
    width: int | None = None
    height: int | None = None
    group: Annotated[CocoId | None, Field(validation_alias=_GROUP_KEYS)] = None


class _PartialImage(_Image):
    """A partially labelled image in this program's export. The field names are those of LVIS."""

    neg_category_ids: list[CocoId] = []
    not_exhaustive_category_ids: list[CocoId] = []


class _Annotation(BaseModel):
    id: CocoId | None = None
    image_id: CocoId
    category_id: CocoId
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool = False
    origin: object = None
    rotation: Annotated[FiniteFloat | None, Field(validation_alias=_ROTATION_KEYS)] = None
    """In degrees about the centre of `bbox`, as CVAT writes it."""


class _Category(BaseModel):
    id: CocoId
    name: str


class _Document(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation] = []
    categories: list[_Category] = []
    partial_images: list[_PartialImage] = []
    partial_annotations: list[_Annotation] = []


def find_coco_files(directory: Path) -> list[Path]:
    """Return the COCO files in `directory` and in its `annotations` and split directories."""
    subdirectories = [
        path
        for path in directory.glob("*/")
        if path.name.casefold() == "annotations" or parse_split(path.name)
    ]
    files = sorted(file for path in (directory, *subdirectories) for file in path.glob("*.json"))
    files = [
        file for file in files if not is_hidden(file.name) and b'"images"' in file.read_bytes()
    ]
    # Captions and keypoints describe the same images as the instances file of their split.
    covered_splits = {_find_file_split(file) for file in files if file.name.startswith("instances")}
    return [
        file
        for file in files
        if not file.name.startswith(("captions", "person_keypoints"))
        or _find_file_split(file) not in covered_splits
    ]


def read_coco(files: Sequence[Path], labels: LabelMap) -> DatasetIndex:
    """Read the COCO `files`. If there are several, the path of each must name its split."""
    splits = [_find_file_split(file) for file in files]
    if len(files) > 1 and not all(splits):
        file_without_split = files[splits.index(None)]
        raise DatasetError(
            f"{file_without_split} is one of several COCO files, and its name gives no split."
        )
    dataset_index = DatasetIndex(_find_root(files[0]))
    unannotated_images = []
    for file in files:
        document = _parse_document(file)
        if document.images and not document.annotations:
            dataset_index.warnings.append(
                f"Left out: the images of {file}, which has no annotations."
            )
            document.images = []
        resolver = PathResolver(_find_root(file))
        entries = _read_entries(file, document, resolver, labels)
        annotated_ids = {annotation.image_id for annotation in document.annotations}
        unannotated_images += [
            entries[image.id].path for image in document.images if image.id not in annotated_ids
        ]
        dataset_index.entries += entries.values()
        dataset_index.warnings += resolver.list_warnings()
    dataset_index.warnings += format_file_warning(
        "Taken as normal", unannotated_images, "image", "with no annotation"
    )
    return dataset_index


def _parse_document(file: Path) -> _Document:
    try:
        return _Document.model_validate_json(read_text(file))
    except ValidationError as error:
        raise DatasetError(
            f"{file} is not a COCO data set: {format_validation_error(error)}."
        ) from None


def _read_entries(
    file: Path, document: _Document, resolver: PathResolver, labels: LabelMap
) -> dict[CocoId, DatasetEntry]:
    """Return the entry of each image id in `document`."""
    names = _get_category_names(file, document)

    def get_label(category_id: CocoId) -> str | None:
        if category_id not in names:
            raise ValueError(f"there is no category {category_id}")
        return labels.get_lesion(names[category_id])

    directories, split = _list_image_directories(file), _find_file_split(file)
    entries: dict[CocoId, DatasetEntry] = {}
    for image in (*document.images, *document.partial_images):
        with annotate_errors(f"{file}, image {image.id}"):
            if image.id in entries:
                raise ValueError("another image has the same id")
            entries[image.id] = DatasetEntry(
                resolver.find_image(image.file_name, directories, split),
                group="" if image.group is None else str(image.group),
                split=split,
                size=(image.width, image.height) if image.width and image.height else None,
            )
            if isinstance(image, _PartialImage):
                _add_partial_labels(entries[image.id], image, get_label)
    for annotation_number, annotation in enumerate(
        (*document.annotations, *document.partial_annotations), 1
    ):
        with annotate_errors(
            f"{file}, annotation {annotation.id or annotation_number}"
        ) as location:
            if annotation.image_id not in entries:
                raise ValueError(f"there is no image {annotation.image_id}")
            if label := get_label(annotation.category_id):
                _add_lesion(entries[annotation.image_id], label, annotation, location)
    return entries


def _get_category_names(file: Path, document: _Document) -> dict[CocoId, str]:
    names: dict[CocoId, str] = {}
    for category in document.categories:
        if names.setdefault(category.id, category.name) != category.name:
            raise DatasetError(f"{file} has two categories with the id {category.id}.")
    return names


def _add_partial_labels(
    entry: DatasetEntry, image: _PartialImage, get_label: Callable[[CocoId], str | None]
) -> None:
    absent_labels, unboxed_labels = (
        [label for category in categories if (label := get_label(category))]
        for categories in (image.neg_category_ids, image.not_exhaustive_category_ids)
    )
    if not absent_labels and not unboxed_labels:
        raise ValueError("a partial image must name a class that it has or lacks")
    entry.absent_labels = frozenset(absent_labels)
    entry.lesion_counts.update(unboxed_labels)


def _add_lesion(entry: DatasetEntry, label: str, annotation: _Annotation, location: str) -> None:
    entry.lesion_counts[label] += 1
    if not annotation.iscrowd:
        x, y, width, height = annotation.bbox
        box = enclose_rotated_box(Box(x, y, x + width, y + height), annotation.rotation or 0)
        entry.boxes.append(RawBox(label, box, location, annotation.origin == Origin.MODEL))


def _find_file_split(file: Path) -> Split | None:
    """Return the split in a name such as instances_val2017.json, or else in its directory name."""
    words = (*re.findall("[A-Za-z]+", file.stem), file.parent.name)
    return next(filter(None, map(parse_split, words)), None)


def _find_root(file: Path) -> Path:
    name = file.resolve().parent.name
    is_subdirectory = name.casefold() == "annotations" or parse_split(name)
    return file.resolve().parents[1] if is_subdirectory else file.parent


def _list_image_directories(file: Path) -> list[Path]:
    """Return the image directories of COCO, CVAT, Roboflow and FiftyOne, split-specific first."""
    root, subset_name, split = (
        _find_root(file),
        file.stem.removeprefix("instances_"),
        _find_file_split(file),
    )
    split_directories = [
        directory
        for parent in (root, root / "images")
        for directory in sorted(parent.glob("*/"))
        if directory.name == subset_name or (split and parse_split(directory.name) == split)
    ]
    adjacent_directories = [file.parent / name for name in (".", "images", "data")]
    return [*split_directories, *adjacent_directories, root / "images", root]
