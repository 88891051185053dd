"""`wcirs evaluate` on whole exams, with the scripted detections of `tests.support.exams`."""

import shutil

import pytest

from tests.support.exams import SCRIPTED_DETECTIONS, ScriptedEngine, create_stub_model
from tests.support.videos import write_numbered_video
from wcirs_core.detection.model_registry import ModelRegistry
from wcirs_core.detection.regrouping import apply_manual_timing
from wcirs_core.domain.lesion import Lesion
from wcirs_core.library import Verdict
from wcirs_core.library.timing import ManualTiming
from wcirs_core.reports.signing import sign

LESION_RANGES = ((6, 7, "erosion"), (30, 31, "erythema"), (41, 42, "angiodysplasia"))
RANGE_TABLE = "first image,last image,label\n" + "".join(
    f"{first + 1},{last + 1},{label}\n" for first, last, label in LESION_RANGES
)
LABELS = {index: label for first, last, label in LESION_RANGES for index in (first, last)}
IMAGE_TABLE = "image,lesions\n" + "".join(f"{i},{LABELS.get(i, '')}\n" for i in range(60))


@pytest.fixture(autouse=True)
def engine(monkeypatch, tmp_path):
    engine = ScriptedEngine(SCRIPTED_DETECTIONS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ModelRegistry, "load_model", lambda *_: create_stub_model())
    monkeypatch.setattr("wcirs_core.detection.devices._create_engine", lambda *_: engine)
    return engine


@pytest.fixture
def video(tmp_path):
    (tmp_path / "exams").mkdir()
    return write_numbered_video(tmp_path / "exams" / "a.mp4", range(60))


def get_counts(document):
    return document["sightings_found"], document["false_findings"]


@pytest.mark.parametrize("table", [RANGE_TABLE, IMAGE_TABLE], ids=["ranges", "images"])
def test_evaluate_counts_sightings_and_false_findings(run_cli, library, video, tmp_path, table):
    (tmp_path / "truth.csv").write_text(table)
    document = run_cli("evaluate", video, "--truth", "truth.csv", "--json").json
    # The finding on images 40 and 43 spans the third sighting, but has no box on it.
    assert (document["sightings"], *get_counts(document)) == (3, 1, 3)
    assert document["false_findings_per_1000"] == pytest.approx(1000 * 3 / 54)
    assert document["sensitivity"] == pytest.approx(1 / 3)
    froc = {point["threshold"]: get_counts(point) for point in document["froc"]}
    assert [froc[threshold] for threshold in (0.99, 0.75, 0.2)] == [(0, 0), (1, 1), (2, 3)]
    assert library.exams() == []
    assert list(library.directory.glob(".wcirs-*")) == []


def test_evaluate_pools_directory_and_reports_unpaired_files(run_cli, video, tmp_path):
    video.with_suffix(".csv").write_text(RANGE_TABLE)
    shutil.copy(video, video.with_name("b.mp4"))
    shutil.copy(video, video.with_name("unpaired.mp4"))
    video.with_name("B.CSV").write_text("image,label\n,none\n")
    result = run_cli("evaluate", video.parent, "--json", "--threshold", 0.15, "--out", "a.html")
    assert [get_counts(exam) for exam in result.json["exams"]] == [(2, 3), (0, 5)]
    assert result.json["false_findings_per_1000"] == pytest.approx(1000 * 8 / 114)
    assert "unpaired.mp4" in result.stderr
    assert "B.CSV lists no lesion" in result.stderr
    assert "FROC curve" in (tmp_path / "a.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "exit_code", "cause"),
    [
        ("exams/a.mp4", 1, "--truth"),
        ("exams/a.mp4 --truth notes.csv", 1, "notes.csv has no header"),
        ("exams/a.mp4 --threshold nan", 1, "got nan"),
        ("exams/a.mp4 --split all", 2, "--split"),
        ("exams/a.mp4 --from-library", 2, "exactly one"),
        ("--from-library", 1, "no signed report"),
    ],
)
def test_evaluate_rejects_input_before_scanning(
    run_cli, engine, tmp_path, arguments, exit_code, cause
):
    (tmp_path / "exams").mkdir()
    (tmp_path / "exams" / "a.mp4").touch()
    (tmp_path / "notes.csv").write_text("a,b\n1,2\n")
    result = run_cli("evaluate", *arguments.split())
    assert (result.exit_code, engine.processed_indices) == (exit_code, [])
    assert cause in result.stderr


def test_evaluate_from_library_uses_unchanged_signed_reads(run_cli, library, exam, engine):
    read = library.read(exam, "A")
    verdicts = (Verdict.CONFIRMED, Verdict.REJECTED, Verdict.UNSURE, Verdict.REJECTED)
    for finding, verdict in zip(read.findings(), verdicts, strict=True):
        read.decide(finding.id, verdict)
    read.add_findings([Lesion("erythema", 30, 30, 30)], verdict=Verdict.CONFIRMED)
    sign(library, read)
    document = run_cli("evaluate", "--from-library", "--json").json
    assert (document["sightings"], *get_counts(document)) == (2, 1, 2)
    assert (document["sensitivity"], document["reader_added"]) == (None, 1)
    assert document["levels"]["most"]["reader_added_found"] == 1
    assert engine.processed_indices == []

    # The scan stored no detection below 0.2, so the model must run again.
    lowered = run_cli("evaluate", "--from-library", "--json", "--threshold", 0.1).json
    assert (get_counts(lowered), len(engine.processed_indices)) == ((2, 2), 60)
    assert library.exam(exam.id) == exam

    assert run_cli("evaluate", "--from-library", "--reader", "B").exit_code == 1
    read.decide(read.findings()[0].id, Verdict.REJECTED)
    assert "changes since signing" in run_cli("evaluate", "--from-library").stderr


def test_evaluate_from_library_groups_by_manual_timing(run_cli, library, exam):
    """At 30 s per image, the detections on images 40 and 43 are separate findings."""
    timing = ManualTiming(None, ((0, 0), (59, 59 * 30)))
    read = library.read(apply_manual_timing(library, exam, timing), "A")
    for finding in read.findings():
        read.decide(finding.id, Verdict.REJECTED)
    sign(library, read)
    assert get_counts(run_cli("evaluate", "--from-library", "--json").json) == (0, 5)
