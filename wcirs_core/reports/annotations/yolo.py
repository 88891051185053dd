"""Write an export in Ultralytics' YOLO format, split by patient."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from wcirs_core.clinical.lesions import DATASET_LABELS
from wcirs_core.datasets.decisions import PARTIAL_DIRECTORY
from wcirs_core.datasets.splits import split_groups
from wcirs_core.domain.enums import Split
from wcirs_core.pixels import Box
from wcirs_core.reports.annotations.images import ExportedImage


def list_yolo_image_paths(images: Sequence[ExportedImage]) -> list[str]:
    """Return the path of each of `images`, relative to the export directory.

    Only patients with boxes are split, so that no split consists of partly labelled images.
    """
    patient_labels = [
        (image.patient, {annotation.label for annotation in image.consensus.confirmed})
        for image in images
        if image.consensus.is_boxed
    ]
    splits = split_groups(patient_labels) if patient_labels else {}
    return [
        f"{'images' if image.consensus.is_boxed else PARTIAL_DIRECTORY}/"
        f"{splits.get(image.patient, Split.TRAIN)}/{image.name}.jpg"
        for image in images
    ]


def write_yolo(directory: Path, images: Sequence[ExportedImage]) -> None:
    """Write data.yaml and the label files for `images`, whose files are already in `directory`."""
    has_test_split = (directory / "images" / Split.TEST).exists()
    splits = list(Split) if has_test_split else [Split.TRAIN, Split.VAL]
    for split in splits:
        for subdirectory in ("images", "labels"):
            (directory / subdirectory / split).mkdir(parents=True, exist_ok=True)
    for image in images:
        if image.consensus.is_boxed:
            lines = (
                format_yolo_line(DATASET_LABELS.index(annotation.label), annotation.box, image.size)
                for annotation in image.consensus.confirmed
                if annotation.box
            )
            label_path = Path("labels", *Path(image.file).parts[1:]).with_suffix(".txt")
            (directory / label_path).write_text("".join(lines), encoding="utf-8")
    split_paths = {split.value: f"images/{split}" for split in splits}
    config = split_paths | {"names": dict(enumerate(DATASET_LABELS))}
    (directory / "data.yaml").write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")


def format_yolo_line(class_index: int, box: Box, image_size: tuple[int, int]) -> str:
    """Return the label line for `box`, which is in pixels. `image_size` is (width, height)."""
    x1, y1, x2, y2 = box.scale_by(1 / image_size[0], 1 / image_size[1])
    return f"{class_index} {(x1 + x2) / 2:.6f} {(y1 + y2) / 2:.6f} {x2 - x1:.6f} {y2 - y1:.6f}\n"
