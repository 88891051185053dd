"""Tests that need a separate process: the set of imported modules, and recovery from a kill."""

import json
import subprocess
import sys
import time

from tests.support.processes import run_python
from tests.support.videos import write_numbered_video
from wcirs_core.detection.scanner import Scanner
from wcirs_core.library import Library


def test_training_imports_no_qt_library_or_video_module(tmp_path):
    loaded_modules = run_python(
        tmp_path, "-c", "import sys, wcirs_app.cli, wcirs_core.training.run; print(*sys.modules)"
    ).stdout
    assert not {"PySide6", "av", "sqlite_utils", "wcirs_core.library"} & set(loaded_modules.split())


def test_scan_resumes_to_same_result_after_kill(library, tmp_path):
    video = write_numbered_video(tmp_path / "a.mp4", range(500))
    arguments = ["-m", "wcirs_app", "scan", video, "--single-stage"]
    with subprocess.Popen([sys.executable, *arguments]) as process:
        while process.poll() is None and not any(exam.scanned_count for exam in library.exams()):
            time.sleep(0.01)
        process.kill()
    assert not library.exam(1).is_scanned
    resumed = json.loads(run_python(tmp_path, *arguments, "--json").stdout)
    with Library(tmp_path / "reference") as reference_library:
        Scanner(single_stage=True).scan(reference_library, [video])
        for query in (
            "SELECT * FROM detections",
            "SELECT label, first, last, best, score, boxes FROM findings",
        ):
            assert (
                library._db.execute(query).fetchall()
                == reference_library._db.execute(query).fetchall()
                != []
            )
    assert (resumed["scanned"], resumed["problems"]) == (500, [])
