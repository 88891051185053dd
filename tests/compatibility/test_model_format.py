"""Model files of format version 1 load and run, and exports keep their names."""

import gzip
import hashlib
import json

import onnx
import pytest

from tests.compatibility.released import (
    FIXTURE_DIRECTORY,
    MODEL_PATH,
    assert_matches_release,
    find_differences,
    read_archive_documents,
)
from wcirs_core.detection.model import Model
from wcirs_core.detection.torch_engine import load_network
from wcirs_core.domain.architecture import Architecture
from wcirs_core.network.detector import Network


@pytest.mark.parametrize("file_name", ["model.wcirs", "external.wcirs"])
def test_model_save_preserves_members_and_card(tmp_path, file_name):
    path = FIXTURE_DIRECTORY / file_name
    model = Model.load(path)
    assert model.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    model.save(tmp_path / "copy.wcirs")
    documents = read_archive_documents(tmp_path / "copy.wcirs")
    assert list(find_differences(documents, read_archive_documents(path))) == []


def test_load_network_accepts_released_weight_keys():
    weights = load_network(Model.load(MODEL_PATH)).state_dict()
    assert weights["head.levels.0.class_tower.2.weight"].shape == (3, 64, 1, 1)


def test_yolo_network_has_released_weight_keys():
    """This architecture has the modules that `model.wcirs` lacks."""
    network = Network(Architecture(backbone="yolov12", scale="t", parts=("iia",)), 2)
    module_names = {".".join(key.split(".")[:3]): None for key in network.state_dict()}
    assert_matches_release(module_names, "yolo_modules")


def test_model_export_writes_released_onnx_names(run_command, tmp_path):
    run_command("model export --out model.onnx")
    exported = onnx.load(tmp_path / "model.onnx")
    assert [value.name for value in exported.graph.input] == ["pictures"]
    assert [value.name for value in exported.graph.output] == ["boxes", "scores", "class_scores"]
    metadata = {entry.key: entry.value for entry in exported.metadata_props}
    expected_card = read_archive_documents(MODEL_PATH)["card.json"]
    assert list(find_differences(json.loads(metadata["wcirs_card"]), expected_card)) == []


def test_detect_runs_released_onnx_export(run_command, tmp_path, dataset_directory):
    graph = gzip.decompress((FIXTURE_DIRECTORY / "model.onnx.gz").read_bytes())
    (tmp_path / "model.onnx").write_bytes(graph)
    results = run_command("detect --json --model model.onnx", dataset_directory / "test0.png")
    assert_matches_release(results, "detect")


def test_detect_runs_released_external_model(run_command, dataset_directory):
    paths = FIXTURE_DIRECTORY / "external.wcirs", dataset_directory / "test0.png"
    (result,) = run_command("detect --json --model", *paths)
    expected = {"label": "polyp-like", "score": pytest.approx(0.9), "box": [22, 27, 42, 37]}
    assert list(find_differences(result["detections"], [expected])) == []
