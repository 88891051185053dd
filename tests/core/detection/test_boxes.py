import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.exams import create_scripted_scanner
from tests.support.images import add_text_border, create_numbered_image, write_test_image
from wcirs_core.detection.boxes import merge_batch_cells, merge_cells
from wcirs_core.detection.stills import detect_stills


def test_merge_cells_merges_nested_boxes_and_suppresses_outlier_cell():
    small, large, outlier = [10, 10, 20, 20], [0, 0, 60, 60], [80, 80, 99, 99]
    boxes = np.float32([small, small, large, large, large, outlier, [70, 0, 90, 9]])
    scores = np.float32([0.9, 0.9, 0.5, 0.5, 0.2, 0.99, 0.01])
    classes = np.float32([[0.1, 0.8]] * 2 + [[0.6, 0.1]] * 5)
    lesion, outvoted = merge_cells(boxes, scores, classes, ["a", "b"], 0.5)
    assert (lesion.label, lesion.score) == ("b", pytest.approx(0.75))  # odds of 9, 9, 1 and 1
    assert lesion.box == pytest.approx(np.average([small, large], axis=0, weights=[9, 5]), abs=0.01)
    assert outvoted.score == pytest.approx(1 / (1 + 99**0.5), abs=1e-4)


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_merge_cells_detections_do_not_depend_on_min_score(seed, min_score):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 80, (60, 2))
    cells = (
        np.float32(np.hstack([corners, corners + 40])),
        rng.random(60, np.float32),
        rng.random((60, 2), np.float32),
    )
    filtered, unfiltered = (
        merge_cells(*cells, ["a", "b"], threshold) for threshold in (min_score, 0)
    )
    assert filtered[0] == unfiltered[0]
    assert [detection for detection in filtered if detection.score >= min_score] == [
        detection for detection in unfiltered if detection.score >= min_score
    ]


@given(st.integers(0, 10**6), st.floats(0, 1), st.integers(0, 5), st.integers(1, 30))
def test_merge_batch_cells_is_independent_of_batch(seed, min_score, image_count, cell_count):
    rng, shape = np.random.default_rng(seed), (image_count, cell_count)
    corners = rng.uniform(0, 80, (*shape, 2))
    batch = (
        np.float32(np.dstack([corners, corners + 40])),
        rng.random(shape, np.float32),
        rng.random((*shape, 2), np.float32),
    )
    expected = [merge_cells(*cells, ["a", "b"], min_score) for cells in zip(*batch, strict=True)]
    assert merge_batch_cells(*batch, ["a", "b"], min_score) == expected


@pytest.mark.parametrize("min_score", [0, 0.3, 0.6, 0.61])
def test_detect_lesions_matches_predict_images(min_score):
    detector, fields = (
        create_scripted_scanner().detector,
        [create_numbered_image(image_number) for image_number in (1, 20, 30, 40)],
    )
    expected = [prediction.detections for prediction in detector.predict_images(fields, min_score)]
    assert detector.detect_lesions(fields, min_score) == expected


def test_detect_stills_uses_file_coordinates_and_flags_regardless_of_min_score(tmp_path):
    paths = [
        write_test_image(
            tmp_path / f"{image_number}.png", add_text_border(create_numbered_image(image_number))
        )
        for image_number in (20, 30)
    ]
    (tmp_path / "bad.png").write_text("not a picture")
    flagged, unreadable, low_scoring = detect_stills(
        create_scripted_scanner().detector, [paths[0], tmp_path / "bad.png", paths[1]], 0.1
    )
    assert (flagged.flagged, low_scoring.flagged, len(low_scoring.detections)) == (True, False, 1)
    assert flagged.detections[0].box == (32 + 128, 32 + 320, 32 + 256, 32 + 448)
    assert "bad.png" in unreadable.error_message
