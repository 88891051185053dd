"""Each command's `--json` output has the released keys, and the released values where fixed."""

import shutil

import pytest

from tests.compatibility.released import MODEL_PATH, VIDEO_PATH, assert_matches_release

STORED_DATA_COMMANDS = {
    "exams": "exams",
    "show_video": "show 1",
    "show_reader": "show 2 --reader 'Reader B'",
    "show_images": "show 3 --images",
    "show_damaged": "show 4 --images",
    "decide": "decide 4 8 confirmed --reader 'Reader B'",
    "audit": "audit",
    "audit_study": "audit --study 1",
    "model_card": "model card",
    "study_list": "study list",
    "study_show": "study show 1",
    "study_disputes": "study disputes 1 --all",
    "study_create": "study create Second 1 2 --reader A --reader B --seed 3",
    "doctor": "doctor",
}


@pytest.mark.parametrize(("name", "command_line"), STORED_DATA_COMMANDS.items())
def test_command_json_matches_release(run_command, name, command_line):
    assert_matches_release(run_command(f"{command_line} --json"), name)


def test_model_list_json_matches_release(run_command):
    models = {model["name"]: model for model in run_command("model list --json")}
    assert models.pop("bundled")["default"] is False
    assert_matches_release(models, "model_list")


def test_scan_json_recognises_stored_exam(run_command):
    assert_matches_release(run_command("scan --json", VIDEO_PATH), "show_video")


def test_scan_json_matches_release(run_command):
    exams = run_command("scan --json --each --library new --model", MODEL_PATH, VIDEO_PATH)
    assert_matches_release(exams, "scan")
    assert exams[0]["findings"][0]["boxes"] == [pytest.approx([25, 25, 52, 52], abs=4)]


def test_detect_json_matches_release(run_command, dataset_directory):
    results = run_command("detect --json", dataset_directory / "test0.png")
    assert_matches_release(results, "detect")
    assert results[0]["detections"][0]["box"] == pytest.approx([15, 23, 33, 41], abs=3)


def test_explain_json_matches_release(run_command):
    assert_matches_release(run_command("explain 1 1 --out heatmap.png --json"), "explain")


def test_evaluate_json_matches_release(run_command, dataset_directory):
    assert_matches_release(run_command("evaluate --json", dataset_directory), "evaluate")


def test_train_from_library_json_matches_release(run_command, monkeypatch):
    monkeypatch.setattr(
        "wcirs_core.learning.feedback.fine_tune_model", lambda model, *_, **__: model
    )
    output = run_command("train --from-library --epochs 1 --out tuned.wcirs --json")
    assert_matches_release(output, "train_from_library")


def test_ablate_json_matches_release(run_command, dataset_directory, monkeypatch):
    def copy_released_model(frames, output_path, *args, **kwargs):
        shutil.copyfile(MODEL_PATH, output_path)

    monkeypatch.setattr("wcirs_core.training.ablation.train", copy_released_model)
    output = run_command("ablate --out runs --variants WCIRS --seeds 1 --json", dataset_directory)
    assert_matches_release(output, "ablate")
