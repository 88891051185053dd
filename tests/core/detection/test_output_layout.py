"""Identification and decoding of the output layouts of external detectors."""

import numpy as np
import onnx
import pytest

from tests.support.external_models import build_external_onnx
from wcirs_core.detection.devices import load_detector
from wcirs_core.detection.external_decoding import Letterbox
from wcirs_core.detection.model import Model
from wcirs_core.detection.output_layout import infer_output_layout
from wcirs_core.domain.model_card import OutputLayout
from wcirs_core.errors import ModelFileError

NAMES = ["polyp", "bleeding", "erosion"]
BLACK_FIELD = np.zeros((100, 200, 3), np.uint8)
NORMALISED_BOX = [0.5, 0.25, 0.25, 0.1]
PIXEL_BOX = [20, 20, 30, 30]
CELL_COUNT = 84  # of a 64 x 64 input at strides 8, 16 and 32


def create_rows(first_row, row_count=30):
    rows = np.zeros((row_count, len(first_row)), np.float32)
    rows[0] = first_row
    return rows


def load_rt_detr(directory, scores, class_count, **metadata):
    rows = create_rows([*NORMALISED_BOX, *scores])
    graph = build_external_onnx(
        rows, (64, 96), task="detect", names=NAMES[:class_count], **metadata
    )
    onnx.save(graph, directory / "rt_detr.onnx")
    return Model.load(directory / "rt_detr.onnx")


def assert_detects_bleeding(model):
    ((_, (detection,)),) = load_detector(model).predict_images([BLACK_FIELD], 0.25)
    assert (detection.label, detection.box) == ("bleeding", (75, 20, 125, 30))
    assert detection.score == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("scores", "class_count", "metadata"),
    [
        ([0.9, 1], 2, {"head": "RTDETRDecoder", "end2end": False}),
        ([0.9, 1], 3, {}),
        ([0.01, 0.9], 2, {"description": "Ultralytics rtdetr-l model"}),
        ([0.01, 0.9], 2, {"description": "Ultralytics best model"}),
        ([0.01, 0.9, 0.02], 3, {}),
    ],
)
def test_detector_decodes_rt_detr(tmp_path, scores, class_count, metadata):
    model = load_rt_detr(tmp_path, scores, class_count, **metadata)
    assert_detects_bleeding(model)
    assert not Letterbox(BLACK_FIELD, model.card.foreign).create_input_image().any(), (
        "no grey padding"
    )


def test_model_load_migrates_rt_detr_stored_as_end_to_end(tmp_path):
    model = load_rt_detr(tmp_path, [0.01, 0.9], 2)
    external_spec = model.card.foreign.model_copy(update={"layout": OutputLayout.END_TO_END})
    released_card = model.card.model_copy(update={"foreign": external_spec})
    Model(released_card, b"", model.graph).save(tmp_path / "released.wcirs")
    assert_detects_bleeding(Model.load(tmp_path / "released.wcirs"))


@pytest.mark.parametrize(
    ("rows", "metadata", "class_count", "expected"),
    [
        (np.zeros((30, 6)), {"task": "detect"}, 1, (OutputLayout.END_TO_END, 1)),
        (create_rows([*PIXEL_BOX, 0.9, 1], 3 * CELL_COUNT), {}, 0, (OutputLayout.YOLOV5, 1)),
        (np.tile([*PIXEL_BOX, 1, 0.2, 0.1], (CELL_COUNT, 1)), {}, 0, (OutputLayout.YOLOV5, 2)),
        (create_rows([*PIXEL_BOX, 0.9, 0.1], CELL_COUNT).T, {}, 0, (OutputLayout.ULTRALYTICS, 2)),
    ],
    ids=["empty NMS output", "one-class YOLOv5", "YOLOv6", "Ultralytics without metadata"],
)
def test_infer_output_layout_accepts_supported_output(rows, metadata, class_count, expected):
    assert infer_output_layout(rows[None], (64, 64), metadata, class_count, "a.onnx") == expected


UNSUPPORTED_OUTPUTS = {
    "end-to-end without metadata": (create_rows([*PIXEL_BOX, 0.9, 1]), {}, 0),
    "RT-DETR without metadata": (create_rows([*NORMALISED_BOX, 0.9, 0.1, 0.1]), {}, 0),
    "RT-DETR in pixels": (create_rows([*PIXEL_BOX, 0.9, 1]), {"head": "RTDETRDecoder"}, 2),
    "normalised columns": (create_rows([*NORMALISED_BOX, 0.9, 0.1]).T, {"task": "detect"}, 2),
    "logits": (create_rows([*PIXEL_BOX, 3, -4]).T, {"task": "detect"}, 2),
    "class before score": (create_rows([*PIXEL_BOX, 1, 0.9]), {"task": "detect"}, 2),
    "class out of range": (create_rows([*PIXEL_BOX, 0.9, 2]), {"task": "detect"}, 2),
    "sizes instead of corners": (create_rows([40, 40, 9, 9, 0.9, 1]), {"task": "detect"}, 2),
    "anchor-free rows": (create_rows([*PIXEL_BOX, 0.9, 0.1, 0.2], CELL_COUNT), {}, 0),
    "five columns": (create_rows([*PIXEL_BOX, 0.9]), {}, 0),
}


@pytest.mark.parametrize("case", UNSUPPORTED_OUTPUTS)
def test_infer_output_layout_rejects_unsupported_output(case):
    rows, metadata, class_count = UNSUPPORTED_OUTPUTS[case]
    with pytest.raises(ModelFileError, match=r"a\.onnx"):
        infer_output_layout(rows[None], (64, 64), metadata, class_count, "a.onnx")
