"""Read Pascal VOC: one XML file of boxes for each image."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from wcirs_core.datasets.entries import (
    DatasetEntry,
    DatasetIndex,
    RawBox,
    annotate_errors,
    enclose_rotated_box,
    format_file_warning,
    list_files,
    parse_number,
    parse_split,
)
from wcirs_core.datasets.labels import LabelMap
from wcirs_core.datasets.paths import PathResolver
from wcirs_core.domain.enums import Split
from wcirs_core.errors import DatasetError
from wcirs_core.pixels import Box
from wcirs_core.tables import read_text

_CORNER_TAGS = ("xmin", "ymin", "xmax", "ymax")


def list_voc_files(root: Path) -> list[Path]:
    return list(filter(_is_voc_file, list_files(root, (".xml",))))


def find_voc_file(image: Path, resolver: PathResolver) -> Path | None:
    """Return the Pascal VOC file beside `image`, if there is one."""
    file = resolver.find_path(image.parent, [f"{image.stem}.xml"])
    return file if file and _is_voc_file(file) else None


def read_voc(root: Path, files: Sequence[Path], labels: LabelMap) -> DatasetIndex:
    """Read the VOC `files` below `root`. Splits come from `ImageSets` or from directory names."""
    resolver, listed_splits = PathResolver(root), _read_image_sets(root)
    entries: dict[Path, DatasetEntry] = {}
    for file in files:
        annotation = _parse_annotation(file)
        with annotate_errors(str(file)):
            image = _match_image(file, annotation.findtext("filename", ""), resolver)
            if image in entries:
                raise ValueError(f"another XML file also describes {image}")
        split = resolver.get_split(image) or resolver.get_split(file)
        entries[image] = DatasetEntry(image, split=listed_splits.get(file.stem.casefold(), split))
        _add_objects(entries[image], annotation, file, labels)
    unlabelled_images = [image for image in list_files(root) if image not in entries]
    warnings = format_file_warning("Left out", unlabelled_images, "image", "with no XML file")
    return DatasetIndex(root, list(entries.values()), warnings)


def add_voc_boxes(dataset_index: DatasetIndex, labels: LabelMap) -> None:
    """Give each entry without boxes those of the Pascal VOC file beside its image."""
    resolver = PathResolver(dataset_index.root)
    for entry in dataset_index.entries:
        if not entry.boxes and (file := find_voc_file(entry.path, resolver)):
            _add_objects(entry, _parse_annotation(file), file, labels)


def _is_voc_file(file: Path) -> bool:
    content = file.read_bytes().replace(b"\0", b"")  # UTF-16 is valid XML
    return b"<annotation>" in content or b"<annotation " in content


def _parse_annotation(file: Path) -> ElementTree.Element:
    try:
        # Expat loads no external entity, and limits entity expansion.
        return ElementTree.parse(file).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DatasetError(f"{file} is not valid XML: {error}.") from None


def _match_image(file: Path, stated_name: str, resolver: PathResolver) -> Path:
    """Return the image with the stem of `file`, or else `stated_name`, in the closest directory."""
    stated_name, split = PureWindowsPath(stated_name.strip()).name, resolver.get_split(file)
    directory_names = set(file.parent.parts)
    ranks = {
        image: (
            image.parent == file.parent,
            len(directory_names.intersection(image.parent.parts)),
            image.name == stated_name,
            image.parent.name == "JPEGImages",  # segmentation masks have the same stem
        )
        for image in resolver.list_images(file.stem) or resolver.list_images(stated_name)
        if not split or resolver.get_split(image) in (None, split)
    }
    if not ranks:
        raise ValueError(f"there is no image '{stated_name or file.stem}'")
    best_rank = max(ranks.values())
    image, *ties = (image for image, rank in ranks.items() if rank == best_rank)
    if ties:
        raise ValueError(f"it matches both {image} and {ties[0]}")
    return image


def _add_objects(
    entry: DatasetEntry, annotation: ElementTree.Element, file: Path, labels: LabelMap
) -> None:
    with annotate_errors(f"{file}, size"):
        width, height = (
            round(parse_number(annotation.findtext(f"size/{tag}") or "0"))
            for tag in ("width", "height")
        )
    if width > 0 and height > 0:
        entry.size = width, height
    for object_number, element in enumerate(annotation.iter("object"), 1):
        with annotate_errors(f"{file}, object {object_number}") as location:
            if label := labels.get_lesion(element.findtext("name", "")):
                entry.boxes.append(RawBox(label, _parse_box(element), location))


def _parse_box(element: ElementTree.Element) -> Box:
    corners = [element.findtext(f"bndbox/{tag}", "") for tag in _CORNER_TAGS]
    if not all(corners):
        raise ValueError(f"it needs a bndbox with {', '.join(_CORNER_TAGS)}")
    rotation = element.findtext("attributes/attribute[name='rotation']/value")  # written by CVAT
    return enclose_rotated_box(Box(*map(parse_number, corners)), parse_number(rotation or "0"))


def _read_image_sets(root: Path) -> dict[str, Split]:
    """Return the split of each case-folded stem that a file in `ImageSets` lists."""
    splits: dict[str, Split] = {}
    trainval_stems = []
    for file in list_files(root, (".txt",)):
        directory = file.parent.parent if file.parent.name.casefold() == "main" else file.parent
        split = parse_split(file.stem)
        if directory.name.casefold() != "imagesets" or not (split or file.stem == "trainval"):
            continue
        for name in filter(None, map(str.strip, read_text(file).casefold().split("\n"))):
            stem = PureWindowsPath(name).name
            if not split:
                trainval_stems.append(stem)
            elif splits.setdefault(stem, split) != split:
                raise DatasetError(f"{file} lists '{name}', which is also in {splits[stem]}.")
    return dict.fromkeys(trainval_stems, Split.TRAIN) | splits
