import numpy as np
import onnx
import pytest

from tests.support.external_models import write_external_model
from tests.support.images import add_text_border, create_numbered_image, write_test_image
from wcirs_core.detection.model import Model
from wcirs_core.detection.torch_engine import load_network
from wcirs_core.evaluation.cost import compute_model_cost
from wcirs_core.media.synthetic import write_synthetic_exam
from wcirs_core.pixels import read_image
from wcirs_core.training.export import export_model


@pytest.fixture
def still_path(tmp_path):
    return write_test_image(tmp_path / "a.png", add_text_border(create_numbered_image(5)))


def test_external_model_runs_by_path_name_and_default(run_cli, tmp_path, still_path):
    model_path = write_external_model(tmp_path / "best.onnx")
    expected = run_cli("detect", still_path, "--model", model_path, "--json").json
    assert expected[0]["detections"][0]["label"] == "polyp-like"
    add_result = run_cli(
        "model", "add", model_path, "--name", "external", "--label", "worm=foreign body"
    )
    assert "worm as foreign body" in add_result.stdout
    assert run_cli("detect", still_path, "--model", "external", "--json").json == expected
    assert run_cli("detect", still_path, "--json").json != expected
    run_cli("model", "default", "external")
    assert run_cli("detect", still_path, "--json").json == expected
    entries = run_cli("model", "list", "--json").json
    assert [(entry["name"], entry["default"]) for entry in entries] == [
        ("bundled", 0),
        ("external", 1),
    ]
    run_cli("model", "export", "--out", tmp_path / "again.onnx")
    exported_card = run_cli("model", "card", "--model", tmp_path / "again.onnx", "--json").json
    assert exported_card["classes"] == ["bleeding", "polyp-like", "foreign body"]
    assert "no weights" in run_cli("explain", still_path, "--out", tmp_path / "why.png").stderr


def test_model_export_preserves_card_and_results(run_cli, tmp_path, still_path):
    bundled, native_path, onnx_path = Model.load(), tmp_path / "a.wcirs", tmp_path / "a.onnx"
    export_model(load_network(bundled), bundled.card).save(native_path)
    assert run_cli("model", "export", "--out", onnx_path).exit_code == 0
    onnx.checker.check_model(onnx_path)
    assert Model.load(onnx_path).card == bundled.card.remove_second_stage()
    expected, actual = (
        run_cli(
            "detect", still_path, "--model", model, "--json", "--min-score", 0, "--device", "cpu"
        ).json
        for model in (native_path, onnx_path)
    )
    assert expected == actual
    costs = [compute_model_cost(Model.load(model)).gflops for model in (native_path, onnx_path)]
    assert costs[0] == pytest.approx(costs[1], rel=0.01)


def test_explain_peaks_inside_box_for_finding_and_still(run_cli, library, tmp_path):
    write_synthetic_exam(tmp_path / "a.mp4", image_count=160)
    findings = run_cli("scan", tmp_path / "a.mp4", "--json").json["findings"]
    finding = max(findings, key=lambda finding: finding["score"])
    with library.images(library.exam(1)) as store:
        field = store.pixels(finding["best"])
    for subject in ([1, finding["id"]], [write_test_image(tmp_path / "a.png", field)]):
        result = run_cli(
            "explain", *subject, "--out", tmp_path / "why.png", "--overwrite", "--json"
        )
        assert result.json["label"] == finding["label"]
        heatmap = read_image(tmp_path / "why.png")
        peak_index = np.abs(heatmap - np.array([253, 231, 37])).sum(-1).argmin()
        y, x = np.unravel_index(peak_index, heatmap.shape[:2])
        x1, y1, x2, y2 = result.json["box"]
        assert x1 <= x <= x2
        assert y1 <= y <= y2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("model add best.pt", "format=onnx"),
        ("detect a.png --model best.pt", "format=onnx"),
        ("model add a.png", "not a model file"),
        ("model add best.onnx --label cat=erosion", "has no class cat"),
        ("model add best.onnx --label worm=cat", "cat is not a label"),
        ("model default best", "no model called best"),
        ("model remove bundled", "cannot be removed"),
        ("model export --out best.onnx", "already exists"),
        ("model export --out a.bin", "must end in .onnx"),
        ("explain a.png --out a.gif", "must end in .png"),
        ("explain a.png --out a.png", "already exists"),
        ("explain a.png --out b.png --detection 99", "has only"),
        ("explain 1 99 --out b.png", "no finding 99"),
        ("explain 1 1 --out b.png", "not in the library"),
    ],
)
def test_model_commands_print_one_line_error(
    run_cli, exam, still_path, tmp_path, monkeypatch, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    write_external_model(tmp_path / "best.onnx")
    exit_code, stdout, stderr = run_cli(*arguments.split())
    assert (exit_code, stdout, stderr.count("\n")) == (1, "", 1)
    assert cause in stderr


def test_model_threshold_makes_copy_the_default(run_cli, monkeypatch):
    monkeypatch.setattr("wcirs_core.detection.model_registry.load_detector", lambda *_: None)
    original_card = run_cli("model", "card", "--json").json
    assert run_cli("model", "threshold", 50).exit_code == 1
    for threshold in (0.02, 0.9):
        assert run_cli("model", "threshold", threshold).exit_code == 0
    entries = run_cli("model", "list", "--json").json
    assert [(entry["name"], entry["default"]) for entry in entries] == [
        ("bundled", False),
        ("bundled-at-0-020", False),
        ("bundled-at-0-900", True),
    ]
    assert entries[0]["card"] == original_card
    assert entries[2]["card"]["thresholds"] == original_card["thresholds"] | {"flag": 0.9}
    assert {metrics["sensitivity"] for metrics in entries[2]["card"]["results"]} == {None}
    card_text = run_cli("model", "card").stdout
    assert (
        f"0.900, chosen by a user; otherwise this is the model {original_card['sha256'][:12]}"
        in card_text
    )
