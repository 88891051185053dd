import re
from dataclasses import replace

import pytest

from tests.support.exams import create_scripted_scanner
from tests.support.images import (
    add_text_border,
    create_numbered_image,
    has_burned_in_text,
    write_test_image,
)
from wcirs_core.datasets.loading import read_dataset
from wcirs_core.domain.model_card import TrainingData
from wcirs_core.errors import DatasetError
from wcirs_core.evaluation import cost, report
from wcirs_core.evaluation.scorecard import evaluate_detector

SOURCE = "<script>$x"
ROWS = {7: "a,erosion", 20: "b,erosion", 30: "b,erosion", 59: "b,erosion", 1: "a,", 40: "b,"}
DETECTED_BOX, UNDETECTED_BOX = "160,352,288,480", "300,100,340,140"


@pytest.fixture
def evaluate_frames(tmp_path, monkeypatch):
    """Return an evaluator that finds 7, mislabels 20, misses 30 and flags the normal 40."""
    monkeypatch.setattr(cost, "_BENCHMARK_SECONDS", 0.01)
    for image_index in ROWS:
        write_test_image(
            tmp_path / f"{image_index}.png", add_text_border(create_numbered_image(image_index))
        )
    table = "".join(f"{image_index}.png,{SOURCE},test,{row}\n" for image_index, row in ROWS.items())
    (tmp_path / "frames.csv").write_text(f"image,source,split,group,lesions\n{table}")
    boxes = {7: DETECTED_BOX, 20: DETECTED_BOX, 30: UNDETECTED_BOX}
    table = "".join(f"{image_index}.png,erosion,{box}\n" for image_index, box in boxes.items())
    (tmp_path / "boxes.csv").write_text(f"image,label,x1,y1,x2,y2\n{table}")

    def evaluate_frames(split=None, **card_updates):
        detector = create_scripted_scanner().detector
        detector = replace(detector, card=detector.card.model_copy(update=card_updates))
        return evaluate_detector(
            detector, cost.ModelCost(1000, None), read_dataset(tmp_path), split
        )

    return evaluate_frames


def test_evaluate_detector_compares_boxes_in_file_coordinates(evaluate_frames):
    scorecard = evaluate_frames().scorecard
    assert scorecard.map50_95 == pytest.approx(34 / 101)
    assert (scorecard.precision, scorecard.recall) == (1 / 3, 1 / 3)
    assert scorecard.misses.by_kind == {"wrong class": 1, "not flagged": 1}
    assert scorecard.false_boxes.by_kind == {"wrong class": 1, "on a normal frame": 1}
    assert dict(scorecard.misses.by_trait[0]) == {"trait": "small", "boxes": 1, "mistakes": 1}


def test_evaluate_detector_computes_frame_metrics_and_intervals(evaluate_frames):
    (source,) = evaluate_frames().scorecard.sources
    assert (source.auc, source.auc_interval) == (pytest.approx(5 / 8), (0, 1))
    assert (source.specificity, source.false_alarms_per_10000) == (0.5, 5000)
    assert [tuple(dict(class_metrics).values()) for class_metrics in source.classes] == [
        ("erosion", 4, 3 / 4, 1 / 2)
    ]
    assert (source.roc[0], source.roc[49], source.roc[50]) == (1 / 4, 1 / 4, 1)
    assert source.confusion.labels == ("angiodysplasia", "erosion", "bleeding", "none")
    assert source.confusion.counts[1::2] == ((0, 2, 1, 1), (1, 0, 0, 1))


def test_evaluate_detector_warns_of_training_source(evaluate_frames):
    counts = dict.fromkeys(set(TrainingData.model_fields) - {"source", "credit"}, 1)
    training_data = (TrainingData(source=SOURCE.upper(), **counts),)
    assert "not an external validation" in evaluate_frames(data=training_data).scorecard.warnings[0]
    assert "does not say what it was trained on" in evaluate_frames(data=()).scorecard.warnings[0]
    (warning,) = evaluate_frames().scorecard.warnings
    assert "1 lesion frame that experts did not box" in warning


def test_evaluate_detector_rejects_empty_split(evaluate_frames):
    with pytest.raises(DatasetError, match="no frames in val"):
        evaluate_frames("val")
    assert evaluate_frames("all").scorecard.frames == len(ROWS)


def test_write_evaluation_page_is_self_contained_and_omits_burned_in_text(
    evaluate_frames, tmp_path
):
    evaluation = evaluate_frames()
    report.write_evaluation_page(evaluation, tmp_path / "page.html")
    text = (tmp_path / "page.html").read_text(encoding="utf-8")
    uri_types = re.findall(r'(?:src|href)="([^;"]*)', text)
    assert uri_types == ["data:image/svg+xml"] * 4 + ["data:image/jpeg"] * 4
    assert "<b>33.7%</b>mAP50" in text
    assert "<script" not in text
    assert not has_burned_in_text(report._draw_example(evaluation.missed_examples[0], 1))
