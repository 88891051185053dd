"""Loading and running third-party detectors in ONNX."""

import numpy as np
import onnx
import pytest
import torch
from ultralytics import YOLO

from tests.support.external_models import (
    EXTERNAL_CLASS_NAMES,
    build_external_onnx,
    write_external_model,
)
from tests.support.images import create_texture
from wcirs_core.detection.devices import load_detector
from wcirs_core.detection.engine import Device, Graph
from wcirs_core.detection.model import Model
from wcirs_core.errors import DeviceError, ModelFileError

RED = np.full((64, 128, 3), (255, 0, 0), np.uint8)
MEAN_RED = (1 + 114 / 255) / 2  # once letterboxed
# Centre, size, class and score: two that overlap, one of another class there, and a normal one.
RAW_DETECTIONS = [(32, 32, 20, 10, 1, 0.9), (33, 32, 20, 10, 1, 0.8), (32, 32, 20, 10, 3, 0.5)]
RAW_DETECTIONS += [(10, 30, 8, 8, 2, 0.99)]


def create_output(layout):
    rows = np.zeros((20, 4 + len(EXTERNAL_CLASS_NAMES)))
    for row, (*box, class_index, score) in zip(rows, RAW_DETECTIONS, strict=False):
        row[:4], row[4 + class_index] = box, score
    if layout == "Ultralytics":
        return rows.T, {"task": "detect"}
    if layout == "YOLOv5":
        return np.hstack([rows[:, :4], np.full((20, 1), 0.99), rows[:, 4:] / 0.99]), {}
    corner_rows = [
        (x - w / 2, y - h / 2, x + w / 2, y + h / 2, s, k) for x, y, w, h, k, s in RAW_DETECTIONS
    ]
    return [corner_rows[0], *corner_rows[2:]], {"task": "detect", "end2end": True}


def load_graph(directory, graph, labels=None):
    onnx.save(graph, directory / "external.onnx")
    return Model.load(directory / "external.onnx", labels)


@pytest.mark.parametrize("layout", ["Ultralytics", "YOLOv5", "Ultralytics end-to-end"])
def test_detector_decodes_each_layout_to_labels_and_field_coordinates(tmp_path, layout):
    output, metadata = create_output(layout)
    model = load_graph(
        tmp_path, build_external_onnx(output, names=EXTERNAL_CLASS_NAMES, **metadata)
    )
    assert model.card.foreign.layout == layout
    assert model.card.classes == ("bleeding", "polyp-like", "other")
    ((score, (polyp, other)),) = load_detector(model).predict_images([RED], 0.25)
    assert (polyp.label, other.label) == ("polyp-like", "other")
    assert (score, other.score) == pytest.approx((0.9, 0.5))
    assert other.box == (44, 22, 84, 42)
    assert polyp.box.x1 == pytest.approx(44 + 2 * MEAN_RED, abs=0.06), "input is RGB in 0 to 1"


def test_detector_matches_ultralytics_predict_on_real_export(tmp_path):
    torch.manual_seed(0)
    yolo = YOLO("yolov8n.yaml")
    yolo.model.names = {n: f"class {n}" for n in range(80)}
    for module in yolo.model.modules():  # so that an untrained network's cells differ
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    yolo.model.train()(torch.from_numpy(create_texture(96, 1)).permute(2, 0, 1)[None] / 255)
    yolo.save(tmp_path / "best.pt")
    yolo, field = YOLO(tmp_path / "best.pt"), create_texture(128, 2)[:100]
    with pytest.warns():  # tracing
        yolo.export(format="onnx", imgsz=96, dynamic=True, simplify=False)
    model = Model.load(tmp_path / "best.onnx", {"class 0": "erosion"})
    (expected,) = yolo.predict(field[..., ::-1], imgsz=96, conf=1e-9, rect=False, device="cpu")
    ((_, detections),) = load_detector(model).predict_images([field], 0)
    assert detections[0].score == pytest.approx(float(expected.boxes.conf[0]), rel=0.01)
    assert detections[0].box == pytest.approx(expected.boxes.xyxy[0].tolist(), abs=0.5)
    with pytest.raises(ModelFileError, match="format=onnx"):
        Model.load((tmp_path / "best.pt").rename(tmp_path / "best.wcirs"))


@pytest.mark.parametrize(
    "names",
    [
        "['Angiectasia', 'lymph_follicle', 'ULCERS', 'smt']",
        '{"1": "lymph-follicle", "0": "angiodysplasia", "2": "ulcer", "3": "SMT"}',
    ],
)
def test_model_load_accepts_class_name_spellings(tmp_path, names):
    card = load_graph(tmp_path, build_external_onnx(np.zeros((8, 20)), names=names)).card
    assert card.classes == ("angiodysplasia", "lymph follicle", "ulcer", "SMT")


def test_model_load_requires_labels_without_class_names(tmp_path):
    graph = build_external_onnx(np.zeros((20, 7)), input_shape=(64, 96))
    with pytest.raises(ModelFileError, match="--label"):
        load_graph(tmp_path, graph)
    card = load_graph(tmp_path, graph, {"0": "none", "1": "Foreign_Body"}).card
    assert (card.classes, card.foreign.layout, card.input_size) == (("foreign body",), "YOLOv5", 96)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"names": "__import__('pathlib').Path('ran').touch()"}, "cannot be read"),
        ({"names": "!!python/object/apply:os.mkdir [ran]"}, "not that of"),
        ({"names": "[" * 1500}, "cannot be read"),
        ({"names": ["polyp"]}, "not that of an Ultralytics or YOLOv5"),
        ({"names": EXTERNAL_CLASS_NAMES, "task": "segment"}, "not a detector"),
        ({"names": EXTERNAL_CLASS_NAMES, "input_shape": (64, 100_000)}, "up to 2,048"),
    ],
    ids=range(6),
)
def test_model_load_rejects_bad_metadata_without_executing_it(
    tmp_path, monkeypatch, settings, message
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ModelFileError, match=message):
        load_graph(tmp_path, build_external_onnx(np.zeros((8, 20)), **settings))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("is_node_attribute", [False, True])
def test_model_load_rejects_external_weight_files(tmp_path, monkeypatch, is_node_attribute):
    monkeypatch.chdir(tmp_path)
    card = Model.load(write_external_model(tmp_path / "whole.onnx")).card
    graph = build_external_onnx(np.zeros((8, 20)), names=EXTERNAL_CLASS_NAMES)
    if is_node_attribute:
        tensor = graph.graph.initializer.pop(0)
        graph.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["output"], value=tensor))
    onnx.save(graph, "a.onnx", save_as_external_data=True, size_threshold=0, convert_attribute=True)
    with pytest.raises(ModelFileError, match="other files"):
        Model.load(tmp_path / "a.onnx")
    Model(card, b"w", Graph((tmp_path / "a.onnx").read_bytes())).save(tmp_path / "disguised.wcirs")
    with pytest.raises(ModelFileError, match="other files"):
        load_detector(Model.load(tmp_path / "disguised.wcirs"), Device.CPU)


def test_load_detector_rejects_cuda_for_onnx_model(tmp_path):
    with pytest.raises(DeviceError, match="CPU only"):
        load_detector(Model.load(write_external_model(tmp_path / "a.onnx")), Device.CUDA)
