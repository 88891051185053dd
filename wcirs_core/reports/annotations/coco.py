"""Write an export in COCO format. Partly labelled images use keys that COCO tools ignore."""

import json
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from wcirs_core.clinical.lesions import DATASET_LABELS
from wcirs_core.datasets.decisions import PARTIAL_DIRECTORY
from wcirs_core.reports.annotations.images import ExportedImage


def list_coco_image_paths(images: Sequence[ExportedImage]) -> list[str]:
    """Return the path of each of `images`, relative to the export directory."""
    return [
        f"{'images' if image.consensus.is_boxed else PARTIAL_DIRECTORY}/{image.name}.jpg"
        for image in images
    ]


def write_coco(directory: Path, images: Sequence[ExportedImage]) -> None:
    """Write annotations.json for `images`, whose files are already in `directory`."""
    sections: dict[str, list[dict[str, object]]] = {
        name: [] for name in ("images", "annotations", "partial_images", "partial_annotations")
    }
    annotation_ids = count(1)
    for image_id, image in enumerate(images, 1):
        consensus = image.consensus
        prefix = "" if consensus.is_boxed else "partial_"
        unboxed_labels = (
            annotation.label for annotation in consensus.confirmed if not annotation.box
        )
        sections[f"{prefix}images"].append(
            {
                "id": image_id,
                "file_name": image.file,
                "width": image.size[0],
                "height": image.size[1],
                "patient": image.patient,
                "exam": image.exam,
                "camera": image.camera + 1,
                "neg_category_ids": _list_category_ids(consensus.rejected_labels),
                "not_exhaustive_category_ids": _list_category_ids(unboxed_labels),
            }
        )
        sections[f"{prefix}annotations"] += [
            {
                "id": next(annotation_ids),
                "image_id": image_id,
                "category_id": DATASET_LABELS.index(annotation.label) + 1,
                "bbox": [box.x1, box.y1, round(box.x2 - box.x1, 2), round(box.y2 - box.y1, 2)],
                "area": round(box.area, 2),
                "iscrowd": 0,
                "origin": annotation.origin,
            }
            for annotation in consensus.confirmed
            if (box := annotation.box)
        ]
    document = {
        "info": {"description": "Readers' decisions from WCIRS Reader; see about.txt."},
        "categories": [
            {"id": category_id, "name": name} for category_id, name in enumerate(DATASET_LABELS, 1)
        ],
        **sections,
    }
    (directory / "annotations.json").write_text(json.dumps(document), encoding="utf-8")


def _list_category_ids(labels: Iterable[str]) -> list[int]:
    return sorted({DATASET_LABELS.index(label) + 1 for label in labels})
