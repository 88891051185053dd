"""Box-level metrics: Eq. 20-23, and Tables 3 and 9 of the paper."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean, median
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster
from numpy.typing import NDArray
from pydantic import BaseModel

from wcirs_core.evaluation.matching import BoxMatch, ConfusionMatrix, match_boxes, sort_labels
from wcirs_core.evaluation.scoring import ScoredFrame, compute_fraction
from wcirs_core.pixels import Box

PAPER_THRESHOLD = 0.25
SHARED_CLASSES = (
    *("angiodysplasia", "erosion", "lymphangiectasia"),
    *("polyp-like", "erythema", "foreign body"),
)
"""The classes of Table 3, which both SEE-AI and Kvasir-Capsule have."""


class ClassBoxMetrics(BaseModel, frozen=True):
    label: str
    lesions: int
    ap50: float
    ap50_95: float
    precision: float | None
    recall: float | None
    curve: tuple[float, ...]
    """The precision at recalls of 0, 0.01 ... 1, at an IoU of 0.5."""


class SharedClassMetrics(BaseModel, frozen=True):
    labels: tuple[str, ...]
    """The `SHARED_CLASSES` that occur in the frames. The metrics are means over these classes."""
    ap50: float
    precision: float
    recall: float


class BoxMetrics(BaseModel, frozen=True):
    """The box-level metrics of a set of frames. All are None or empty without expert boxes."""

    map50: float | None = None
    map50_95: float | None = None
    precision: float | None = None
    recall: float | None = None
    precision_at_025: float | None = None
    recall_at_025: float | None = None
    boxed_sources: tuple[str, ...] = ()
    classes: tuple[ClassBoxMetrics, ...] = ()
    shared_classes: SharedClassMetrics | None = None
    confusion: ConfusionMatrix | None = None


def select_localised_frames(scored_frames: Sequence[ScoredFrame]) -> list[ScoredFrame]:
    """Return the frames with expert boxes, and the normal frames of the same sources.

    A lesion frame without boxes is not background, and a source without boxes could add only false
    positives.
    """
    sources = {
        scored_frame.frame.source
        for scored_frame in scored_frames
        if scored_frame.frame.has_expert_boxes
    }
    return [
        scored_frame
        for scored_frame in scored_frames
        if scored_frame.frame.has_expert_boxes
        or (scored_frame.frame.is_normal and scored_frame.frame.source in sources)
    ]


def measure_boxes(scored_frames: Sequence[ScoredFrame], threshold: float) -> BoxMetrics:
    """Return the box-level metrics. `threshold` applies to all of them except average precision."""
    if not (frames := select_localised_frames(scored_frames)):
        return BoxMetrics()
    lesion_counts = Counter(
        box.label for scored_frame in frames for box in scored_frame.frame.boxes
    )
    labels, matches = sort_labels(lesion_counts), match_boxes(frames, threshold)
    precisions = _compute_coco_precisions(frames, labels)
    classes = tuple(
        ClassBoxMetrics(
            label=label,
            lesions=lesion_counts[label],
            ap50=precisions[0, :, index].mean(),  # Eq. 23
            ap50_95=precisions[:, :, index].mean(),  # Eq. 22
            precision=compute_precision(matches, label),
            recall=compute_recall(matches, label),
            curve=precisions[0, :, index].round(4).tolist(),
        )
        for index, label in enumerate(labels)
    )
    paper_matches = match_boxes(frames, PAPER_THRESHOLD)
    return BoxMetrics(
        map50=fmean(class_metrics.ap50 for class_metrics in classes),
        map50_95=fmean(class_metrics.ap50_95 for class_metrics in classes),
        precision=compute_precision(matches),
        recall=compute_recall(matches),
        precision_at_025=compute_precision(paper_matches),
        recall_at_025=compute_recall(paper_matches),
        boxed_sources=tuple(sorted({scored_frame.frame.source for scored_frame in frames})),
        classes=classes,
        shared_classes=_compute_shared_metrics(
            [class_metrics for class_metrics in classes if class_metrics.label in SHARED_CLASSES]
        ),
        confusion=ConfusionMatrix.count_outcomes(match.labels for match in matches),
    )


def compute_precision(matches: Sequence[BoxMatch], label: str | None = None) -> float | None:
    """Return the precision (Eq. 20) for the class `label`, or for all classes pooled."""
    outcomes = [
        match.is_true_positive
        for match in matches
        if match.detection and label in (None, match.detection.label)
    ]
    return compute_fraction(sum(outcomes), len(outcomes))


def compute_recall(matches: Sequence[BoxMatch], label: str | None = None) -> float | None:
    """Return the recall (Eq. 21) for the class `label`, or for all classes pooled."""
    outcomes = [
        match.is_true_positive
        for match in matches
        if match.lesion and label in (None, match.lesion.label)
    ]
    return compute_fraction(sum(outcomes), len(outcomes))


def compute_median_iou(scored_frames: Sequence[ScoredFrame]) -> float | None:
    """Return the median IoU of the top detection with the closest model-labelled box.

    This measures agreement between models, not accuracy.
    """
    ious = [
        max(
            scored_frame.detections[0].box.compute_iou(labelled_box.box)
            for labelled_box in scored_frame.frame.boxes
        )
        for scored_frame in scored_frames
        if scored_frame.frame.is_model_labelled
    ]
    return median(ious) if ious else None


def _compute_shared_metrics(classes: Sequence[ClassBoxMetrics]) -> SharedClassMetrics | None:
    """Return the means over `classes`. A class with no predictions counts as precision 0."""
    if not classes:
        return None
    return SharedClassMetrics(
        labels=tuple(class_metrics.label for class_metrics in classes),
        ap50=fmean(class_metrics.ap50 for class_metrics in classes),
        precision=fmean(class_metrics.precision or 0 for class_metrics in classes),
        recall=fmean(class_metrics.recall or 0 for class_metrics in classes),
    )


def _compute_coco_precisions(
    frames: Sequence[ScoredFrame], labels: Sequence[str]
) -> NDArray[np.float64]:
    """Return COCO's interpolated precision, with shape IoU thresholds × recalls × classes."""

    def create_annotation(image_index: int, label: str, box: Box) -> dict[str, Any]:
        geometry = {"bbox": [box.x1, box.y1, box.x2 - box.x1, box.y2 - box.y1], "area": box.area}
        return {
            "image_id": image_index,
            "category_id": labels.index(label),
            "iscrowd": 0,
            **geometry,
        }

    def create_coco(annotations: list[dict[str, Any]]) -> COCO:
        return COCO(
            {
                "images": [{"id": image_index} for image_index in range(len(frames))],
                "categories": [{"id": index, "name": name} for index, name in enumerate(labels)],
                "annotations": [
                    annotation | {"id": annotation_id}
                    for annotation_id, annotation in enumerate(annotations, 1)
                ],
            }
        )

    ground_truth = [
        create_annotation(image_index, labelled_box.label, labelled_box.box)
        for image_index, scored_frame in enumerate(frames)
        for labelled_box in scored_frame.frame.boxes
    ]
    predictions = [
        create_annotation(image_index, label, box) | {"score": score}
        for image_index, scored_frame in enumerate(frames)
        for label, score, box in scored_frame.detections
        if label in labels
    ]
    evaluator = COCOeval_faster(create_coco(ground_truth), create_coco(predictions), "bbox")
    evaluator.evaluate()
    evaluator.accumulate()
    # The last two indices select all box sizes and up to 100 detections per frame.
    return np.asarray(evaluator.eval["precision"][..., 0, -1], np.float64)
