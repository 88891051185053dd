"""Every call in the Python API documentation of commit c217d87, under its documented name.

`test_resume_format.py` calls `train`, `Recipe` and `read_frames`.
"""

from pathlib import Path

import numpy as np
import pytest

from tests.compatibility.released import MODEL_PATH, RESULTS_PATH, VIDEO_PATH, read_csv_rows
from wcirs_app.report_files import save_report
from wcirs_core.control import Control
from wcirs_core.detection.boxes import merge_cells
from wcirs_core.detection.devices import load_detector
from wcirs_core.detection.engine import Device
from wcirs_core.detection.model import Model
from wcirs_core.detection.scanner import Scanner
from wcirs_core.detection.stills import detect_stills
from wcirs_core.errors import WcirsError
from wcirs_core.learning.feedback import learn
from wcirs_core.library import Exam, Library, Verdict
from wcirs_core.library.audit import audit_trail
from wcirs_core.library.backup import back_up
from wcirs_core.reports.annotations import export_annotations
from wcirs_core.reports.export_format import ExportFormat
from wcirs_core.reports.exports import export_csv
from wcirs_core.reports.html import render_html
from wcirs_core.reports.signing import current_report, sign
from wcirs_core.study.adjudication import Adjudication
from wcirs_core.study.analysis import Analysis
from wcirs_core.study.case_list import Choice
from wcirs_core.study.creating import create_study
from wcirs_core.study.merging import merge_results
from wcirs_core.study.packing import write_packages
from wcirs_core.study.plan import Plan
from wcirs_core.study.studies import Study
from wcirs_core.study.unpacking import open_package


@pytest.fixture(scope="module")
def scanner():
    return Scanner(Model.load(MODEL_PATH), Device.CPU)


def test_released_example_writes_csv_and_reports(scanner, tmp_path, monkeypatch, qapp):
    monkeypatch.chdir(tmp_path)
    with Library("my-library") as library:
        exam = scanner.scan(library, [str(VIDEO_PATH)])
        read = library.read(exam, "Reader One")
        strongest = max(read.findings(), key=lambda finding: finding.score)
        read.decide(strongest.id, Verdict.CONFIRMED)

        export_csv(library, [exam], Path("findings.csv"))
        report = current_report(library, exam, read)
        with library.images(exam) as store:
            html = render_html(report, store)
            save_report(report, store, Path("report.pdf"))
        assert library.clock(exam).time_of(0) is None

    decisions = [row["decision"] for row in read_csv_rows(Path("findings.csv"))]
    assert sorted(decisions) == ["", "", "", "confirmed"]
    assert "Confirmed findings (1)" in html
    assert Path("report.pdf").read_bytes().startswith(b"%PDF")


def test_scan_accepts_control_and_on_progress(scanner, tmp_path):
    control, updates = Control(), []
    control.set_paused(True)
    control.set_paused(False)
    with Library(folder=tmp_path / "new", user="operator") as library:
        exam = scanner.scan(library, [VIDEO_PATH], control=control, on_progress=updates.append)
        assert library.exam(exam.id).problems == []
    assert "40 of 40 images" in str(updates[-1])


def test_scan_raises_after_cancel(scanner, library):
    control = Control()
    control.cancel()
    with pytest.raises(WcirsError):
        scanner.scan(library, [VIDEO_PATH], control=control)
    assert library.exams() == []


def test_scanner_default_arguments_reject_missing_file(library):
    with pytest.raises(WcirsError, match=r"missing\.mp4"):
        Scanner().scan(library, ["missing.mp4"])


def test_enums_have_released_members():
    assert (Device.AUTO, Device.CPU, Device.CUDA) == ("auto", "cpu", "cuda")
    verdicts = Verdict.CONFIRMED, Verdict.REJECTED, Verdict.UNSURE, Verdict.CLEARED
    assert verdicts == ("confirmed", "rejected", "unsure", "cleared")


def test_exam_lists_problems(released_library):
    assert [exam.id for exam in released_library.exams()] == [1, 2, 3, 4]
    exam = released_library.exam(4)
    assert isinstance(exam, Exam)
    assert [problem.message for problem in exam.problems] == ["3.png could not be read"]


def test_detect_stills_runs_default_detector(dataset_directory):
    path = dataset_directory / "test0.png"
    (result,) = detect_stills(load_detector(), [path])
    assert result.path == path
    assert 0 <= result.score <= 1
    assert result.flagged == bool(result.detections)


def test_merge_cells_returns_one_detection_per_lesion():
    boxes = np.float32([[10, 20, 30, 40]] * 4)
    scores, class_scores = np.float32([0.9] * 4), np.float32([[0.1, 0.9]] * 4)
    (detection,) = merge_cells(boxes, scores, class_scores, ["erosion", "bleeding"], 0.5)
    assert detection.label == "bleeding"
    assert (detection.score, *detection.box) == pytest.approx((0.9, 10, 20, 30, 40))


def test_sign_returns_first_version(released_library):
    read = released_library.read(released_library.exam(2), "Reader A")
    assert sign(released_library, read).signature.version == 1


def test_back_up_copies_exams_and_audit_trail(released_library, tmp_path):
    back_up(released_library, tmp_path / "backup")
    with Library(tmp_path / "backup") as backup:
        assert [exam.id for exam in backup.exams()] == [1, 2, 3, 4]
        events = audit_trail(backup, backup.exam(1))
    assert events == audit_trail(released_library, released_library.exam(1))
    assert "Amended conclusion" in [event.after for event in events]


def test_export_annotations_writes_coco(released_library, tmp_path):
    exams = released_library.exams()
    export_annotations(released_library, exams, tmp_path / "coco", ExportFormat.COCO)
    assert (tmp_path / "coco" / "annotations.json").exists()


def test_create_study_records_user_and_writes_packages(library_directory, tmp_path):
    with Library(library_directory, user="operator") as library:
        study = create_study(library, Plan("Second", ("A",)), [Choice(library.exam(2))])
        (path,) = write_packages(study, tmp_path / "packages")
        assert audit_trail(library)[-1].by == "operator"
    with Library(tmp_path / "reader") as library:
        assert open_package(library, path).manifest.study_name == "Second"


def test_merge_results_adds_reads_to_adjudication(released_library):
    study = Study(released_library, 1)
    assert Analysis(study).figures
    assert len(Adjudication(study).reads) == 6
    merge_results(study, [RESULTS_PATH])
    assert len(Adjudication(study).reads) == 8


def test_learn_rejects_library_without_decisions(library, tmp_path):
    """`test_python_page.py` runs this call to completion on the released library."""
    with pytest.raises(WcirsError):
        learn(library, Model.load(MODEL_PATH), tmp_path / "tuned.wcirs")
    assert not (tmp_path / "tuned.wcirs").exists()
