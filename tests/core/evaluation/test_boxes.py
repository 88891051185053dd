from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from wcirs_core.datasets.frames import LabelledBox, LabelledFrame
from wcirs_core.domain.enums import Split
from wcirs_core.domain.lesion import Detection
from wcirs_core.evaluation.boxes import compute_median_iou, measure_boxes
from wcirs_core.evaluation.scoring import ScoredFrame
from wcirs_core.pixels import Box

LESION_BOX = Box(0, 0, 10, 10)
LABELS = ("erosion", "bleeding", "vein", "erythema")


def create_scored_frame(
    boxes, detections, unboxed_count=0, source="source", absent_labels=frozenset()
):
    lesions = Counter(box.label for box in boxes) + Counter(erosion=unboxed_count)
    frame = LabelledFrame(
        Path("x"), source, "group", Split.TEST, lesions, tuple(boxes), absent_labels
    )
    return ScoredFrame(frame, sorted(detections, key=lambda detection: -detection.score))


def test_measure_boxes_uses_only_expert_boxes_and_normal_frames_of_their_sources():
    expert_boxes, confident_detections = (
        [LabelledBox("erosion", LESION_BOX)],
        [Detection("erosion", 0.99, Box(0, 0, 10, 3))],
    )
    frames = [
        create_scored_frame(expert_boxes, [Detection("erosion", 0.9, LESION_BOX)]),
        create_scored_frame([], [Detection("erosion", 0.8, LESION_BOX)]),
        create_scored_frame(expert_boxes, [Detection("erosion", 0.7, Box(0, 0, 10, 7.2))]),
        create_scored_frame([], confident_detections, unboxed_count=1),
        create_scored_frame(expert_boxes, confident_detections, unboxed_count=1),
        create_scored_frame([], confident_detections, source="another"),
        create_scored_frame([], confident_detections, absent_labels=frozenset({"vein"})),
        create_scored_frame(
            [LabelledBox("erosion", LESION_BOX, model_labelled=True)], confident_detections
        ),
    ]
    metrics = measure_boxes(frames, threshold=0.75)
    # Precision is 1 up to half recall, and 2/3 beyond for the five IoU thresholds up to 0.7.
    lenient_ap, strict_ap = (51 + 50 * 2 / 3) / 101, 51 / 101
    assert (metrics.map50, metrics.map50_95) == pytest.approx(
        (lenient_ap, (lenient_ap + strict_ap) / 2)
    )
    assert (metrics.precision, metrics.recall) == (1 / 2, 1 / 2)
    assert (metrics.precision_at_025, metrics.recall_at_025) == (2 / 3, 1)
    assert compute_median_iou(frames) == pytest.approx(0.3)
    assert measure_boxes(frames[3:], 0.75).map50 is None


def test_measure_boxes_computes_confusion_matrix_and_shared_classes():
    other_box = LESION_BOX.shift_by(50, 0)
    frames = [
        create_scored_frame(
            [LabelledBox("erosion", LESION_BOX)],
            [Detection("bleeding", 0.9, LESION_BOX), Detection("erosion", 0.8, LESION_BOX)],
        ),
        create_scored_frame(
            [LabelledBox("erythema", LESION_BOX), LabelledBox("bleeding", other_box)],
            [Detection("erosion", 0.7, LESION_BOX)],
        ),
    ]
    metrics = measure_boxes(frames, 0.5)
    assert metrics.confusion.labels == ("erosion", "bleeding", "erythema", "none")
    assert metrics.confusion.counts == ((1, 0, 0, 0), (0, 0, 0, 1), (1, 0, 0, 0), (0, 1, 0, 0))
    assert dict(metrics.shared_classes) == {
        "labels": ("erosion", "erythema"),
        "ap50": pytest.approx(0.5),
        "precision": 0.25,
        "recall": 0.5,
    }


def test_measure_boxes_gives_zero_map_for_unpredicted_class():
    frames = [
        create_scored_frame(
            [LabelledBox("vein", LESION_BOX)], [Detection("erosion", 0.9, LESION_BOX)]
        )
    ]
    assert measure_boxes(frames, 0.5).map50 == 0


def create_random_frame(rng):
    corners = rng.uniform(0, 40, (rng.integers(4), 2))
    boxes = [
        LabelledBox(LABELS[rng.integers(3)], Box(x, y, x + 30, y + 20)) for x, y in corners.tolist()
    ]
    detections = [
        Detection(
            label if rng.random() < 0.7 else LABELS[rng.integers(4)],
            round(rng.random(), 2),
            Box(*(box + rng.normal(0, 2, 4)).tolist()),
        )
        for label, box, _ in [*boxes, *boxes[:1], LabelledBox("erosion", Box(5, 5, 40, 40))]
    ]
    return create_scored_frame(boxes, detections)


@pytest.mark.parametrize("seed", range(3))
def test_measure_boxes_matches_pycocotools(seed):
    rng = np.random.default_rng(seed)
    frames = [create_random_frame(rng) for _ in range(60)]

    def create_annotation(image_id, label, box, **fields):
        bbox = [box.x1, box.y1, box.x2 - box.x1, box.y2 - box.y1]
        return {"image_id": image_id, "category_id": LABELS.index(label), "bbox": bbox, **fields}

    expected_boxes = [
        (index, box)
        for index, scored_frame in enumerate(frames)
        for box in scored_frame.frame.boxes
    ]
    ground_truth = COCO()
    ground_truth.dataset = {
        "info": {},
        "images": [{"id": index} for index in range(len(frames))],
        "categories": [{"id": index} for index in range(len(LABELS))],
        "annotations": [
            create_annotation(index, *box[:2], id=annotation_id, area=600, iscrowd=0)
            for annotation_id, (index, box) in enumerate(expected_boxes, 1)
        ],
    }
    ground_truth.createIndex()
    predictions = [
        create_annotation(index, label, box, score=score)
        for index, scored_frame in enumerate(frames)
        for label, score, box in scored_frame.detections
    ]
    reference = COCOeval(ground_truth, ground_truth.loadRes(predictions), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    metrics = measure_boxes(frames, threshold=0)
    assert 0.1 < metrics.map50 < 0.9
    assert (metrics.map50_95, metrics.map50) == pytest.approx(tuple(reference.stats[:2]), abs=1e-12)
    assert [class_metrics.recall for class_metrics in metrics.classes] == reference.eval["recall"][
        0, :3, 0, -1
    ].tolist()
