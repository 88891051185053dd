import pytest

from tests.support.external_models import write_external_model
from tests.support.images import create_texture, write_test_image
from wcirs_core.library import Verdict
from wcirs_core.tables import read_table


def test_export_reports_written_and_withheld_images(run_cli, library, exam, tmp_path):
    library.read(exam, "A").decide(1, Verdict.CONFIRMED)
    library.read(exam, "A").decide(2, Verdict.REJECTED)
    result = run_cli("export", 1, "--format", "COCO", "--out", tmp_path / "out")
    assert result.stdout.startswith("Wrote 5 annotations and 4 images to ")
    assert "Listed without pictures: 1 rejected image" in result.stderr
    inside_body_result = run_cli(
        "export", 1, "--format", "yolo", "--out", tmp_path / "all", "--inside-body"
    )
    assert inside_body_result.stdout.startswith("Wrote 5 annotations and 5 images to ")
    evaluation_result = run_cli(
        "evaluate", tmp_path / "all", "--split", "all", "--out", tmp_path / "a.html"
    )
    assert "Most of these lesions were found by a model" in evaluation_result.stderr


def test_evaluate_runs_external_model_on_yolo_dataset(run_cli, tmp_path, monkeypatch):
    """The model's only box is an ulcer, which counts as the data set's erosion."""
    monkeypatch.chdir(tmp_path)
    write_test_image(tmp_path / "val" / "a.png", create_texture(64))
    (tmp_path / "val" / "a.txt").write_text(f"0 0.5 0.5 {20 / 64} {10 / 64}")
    (tmp_path / "data.yaml").write_text("val: val\nnames: [erosion]")
    model = write_external_model(tmp_path / "external.onnx", {0: "polyp", 1: "ulcer"})
    scorecard = run_cli("evaluate", "data.yaml", "--model", model, "--json").json
    assert (scorecard["map50"], scorecard["split"]) == (pytest.approx(1), "val")
    assert (scorecard["parameters"], scorecard["gflops"]) == (2 * 6 * 20, 0)
    assert not list(tmp_path.glob("*.html"))
    (tmp_path / "evaluation.html").write_text("existing")
    assert "mAP50 1.000" in run_cli("evaluate", ".", "--model", model).stdout
    assert (tmp_path / "evaluation.html").read_text() == "existing"
    assert "external on val" in (tmp_path / "evaluation-2.html").read_text(encoding="utf-8")


def test_evaluate_maps_unknown_class_with_label_option(run_cli, tmp_path):
    write_test_image(tmp_path / "data" / "test" / "worm" / "a.png", create_texture(64))
    model = write_external_model(tmp_path / "external.onnx")
    arguments = ("evaluate", tmp_path / "data", "--model", model, "--json")
    (source,) = run_cli(*arguments, "--label", "worm=foreign body").json["sources"]
    assert [(row["label"], row["frames"]) for row in source["classes"]] == [("foreign body", 1)]


def test_evaluate_writes_predictions_for_unsplit_data(run_cli, tmp_path, monkeypatch):
    for index, name in enumerate(("erosion/a.png", "normal/b.png", "normal/c.png")):
        write_test_image(tmp_path / "data" / name, create_texture(64, index))
    monkeypatch.chdir(tmp_path / "data")
    model = write_external_model(tmp_path / "external.onnx", {0: "polyp", 1: "ulcer"})
    arguments = ("evaluate", ".", "--model", model, "--split", "all")
    assert "was split" not in run_cli(*arguments).stderr
    result = run_cli(*arguments, "--threshold", 1, "--json", "--predictions", "strict.csv")
    (source,) = result.json["sources"]
    assert (result.json["threshold"], source["sensitivity"], source["split"]) == (1, 0, "all")
    for name, flagged in (("evaluation-predictions.csv", "true"), ("strict.csv", "false")):
        rows = [row for _, row in read_table(tmp_path / "data" / name, ["frame_path"])]
        assert [(row["true_lesions"], row["top_label"], row["flagged"]) for row in rows] == [
            (label, "erosion", flagged) for label in ("erosion", "none", "none")
        ]
