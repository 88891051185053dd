import cv2
import pytest

from tests.support.images import create_numbered_image
from tests.support.second_stage import FINAL_FINDINGS
from tests.support.videos import write_numbered_video
from wcirs_core.detection.rescoring import rescore_exam


@pytest.fixture
def video(tmp_path):
    return write_numbered_video(tmp_path / "a.mp4", range(60))


def test_rescore_completes_single_stage_scan(run_cli, video, two_stages):
    options = "--model", two_stages.path, "--json"
    assert run_cli("scan", video, "--single-stage", *options).json["second_stage"] == "left out"
    assert "Second stage left out" in run_cli("exams").stdout
    video.unlink()
    document = run_cli("rescore", 1, *options).json
    assert document["second_stage"] == "finished"
    assert [finding["best"] for finding in document["findings"]] == [
        best for *_, best in FINAL_FINDINGS
    ]


def test_scan_each_runs_every_first_stage_before_second_stages(
    run_cli, video, two_stages, library, monkeypatch
):
    exam_counts = []

    def record_exam_count(*arguments):
        exam_counts.append(len(library.exams()))
        rescore_exam(*arguments)

    monkeypatch.setattr("wcirs_core.detection.scanner.rescore_exam", record_exam_count)
    other_video = write_numbered_video(video.with_name("b.mp4"), range(10))
    result = run_cli("scan", "--each", video, other_video, "--model", two_stages.path, "--json")
    assert exam_counts == [2, 2]
    assert [document["second_stage"] for document in result.json] == ["finished", "finished"]


def test_scan_keeps_another_models_scan_unless_model_is_chosen(run_cli, video, two_stages):
    document = run_cli("scan", video, "--model", two_stages.path, "--json").json
    result = run_cli("scan", video, "--json")
    assert (result.exit_code, result.json) == (0, document)
    assert "--model bundled" in result.stderr
    assert run_cli("scan", video, "--model", "bundled", "--json").json["model"] != document["model"]


@pytest.mark.parametrize(("options", "is_flagged"), [([], True), (["--single-stage"], False)])
def test_detect_uses_both_stages_by_default(run_cli, two_stages, tmp_path, options, is_flagged):
    cv2.imwrite(str(path := tmp_path / "a.png"), create_numbered_image(30)[..., ::-1])
    (result,) = run_cli("detect", path, "--model", two_stages.path, "--json", *options).json
    assert result["flagged"] is is_flagged


@pytest.mark.parametrize(("options", "found_count"), [([], 1), (["--single-stage"], 0)])
def test_evaluate_uses_both_stages_by_default(run_cli, video, two_stages, options, found_count):
    video.with_suffix(".csv").write_text("first_image,last_image,label\n29,32,erythema\n")
    scorecard = run_cli("evaluate", video, "--model", two_stages.path, "--json", *options).json
    assert scorecard["sightings_found"] == found_count
    assert ("left out" in " ".join(scorecard["warnings"])) is bool(options)
