import threading

import pytest

from tests.support.exams import (
    EXPECTED_FINDINGS,
    SCRIPTED_DETECTIONS,
    create_scripted_scanner,
    summarise_findings,
)
from tests.support.videos import write_numbered_video
from wcirs_core.control import CancelledError, Control
from wcirs_core.detection.regrouping import regroup_findings
from wcirs_core.domain.model_card import SensitivityLevel
from wcirs_core.errors import WcirsError
from wcirs_core.library import Library, Verdict, importer


@pytest.fixture
def video(tmp_path):
    return write_numbered_video(tmp_path / "a.mp4", range(60))


def scan_until(library, video, image_count):
    control = Control()

    def cancel_at_count(progress):
        if progress.exam.scanned_count >= image_count:
            control.cancel()

    with pytest.raises(CancelledError):
        create_scripted_scanner().scan(library, [video], control, cancel_at_count)
    return library.exams()[0]


def test_scan_processes_each_image_once_and_commits_findings_incrementally(library, video):
    scanner, finding_counts = create_scripted_scanner(), []
    exam = scanner.scan(
        library,
        [video],
        on_progress=lambda progress: finding_counts.append(
            len(library.list_findings(progress.exam))
        ),
    )
    assert sorted(scanner.detector.engine.processed_indices) == list(range(60))
    assert summarise_findings(library.list_findings(exam)) == EXPECTED_FINDINGS
    assert library.list_findings(exam)[1].lesion.boxes == ((20, (24, 60, 48, 84)),)
    assert sorted(set(finding_counts)) == [0, 1, 2, 3]
    assert (exam.frame_count, exam.image_count, exam.scanned_count, exam.problems) == (
        60,
        60,
        60,
        [],
    )


@pytest.mark.parametrize("stop", [0, 7, 14, 21, 42, 56])
def test_resumed_scan_matches_uninterrupted_scan(library, video, stop):
    stopped = scan_until(library, video, stop)
    assert stopped.problems[0] == (stopped.scanned_count, 59, "the scan has not finished")
    scanner = create_scripted_scanner()
    exam = scanner.scan(library, [video])
    assert sorted(scanner.detector.engine.processed_indices) == list(range(stop, 60))
    assert (summarise_findings(library.list_findings(exam)), exam.problems) == (
        EXPECTED_FINDINGS,
        [],
    )


def test_scan_skips_finished_exam_under_another_file_name(library, video):
    first = create_scripted_scanner().scan(library, [video])
    scanner = create_scripted_scanner()
    assert scanner.scan(library, [video.rename(video.with_name("b.mp4"))]) == first
    assert scanner.detector.engine.processed_indices == []


def test_resume_scan_needs_no_source_after_import(library, video):
    scan_until(library, video, 14)
    exam = create_scripted_scanner().scan(library, [video])
    video.unlink()
    rescanned = create_scripted_scanner(sha256="b" * 64).resume_scan(library, exam)
    assert summarise_findings(library.list_findings(rescanned)) == EXPECTED_FINDINGS


def test_scan_reports_and_resumes_failed_import(library, tmp_path, monkeypatch):
    video, checks = write_numbered_video(tmp_path / "long.mp4", range(300)), iter(range(2))

    def fill_disk(directory, size):
        if next(checks, None) is None:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patched, pytest.raises(OSError, match="No space"):  # noqa: PT012
        patched.setattr(importer, "require_free_space", fill_disk)
        create_scripted_scanner().scan(library, [video])
    (partial,) = library.exams()
    assert (partial.image_count, partial.scanned_count, partial.is_scanned) == (64, 64, False)
    assert "import has not finished" in partial.problems[0].message

    moved = video.rename(tmp_path / "moved.mp4")
    with pytest.raises(WcirsError, match="have moved"):
        create_scripted_scanner().resume_scan(library, partial)
    scanner = create_scripted_scanner()
    exam = scanner.scan(library, [moved])
    assert sorted(scanner.detector.engine.processed_indices) == list(range(64, 300))
    assert (exam.id, exam.image_count, exam.problems) == (partial.id, 300, [])


def test_paused_scan_waits_and_retains_exam_lock(library, video):
    control, paused, scanner = Control(), threading.Event(), create_scripted_scanner()

    def pause_once(progress):
        if progress.exam.scanned_count == 7:
            control.set_paused(True)
            paused.set()

    def run_scan():
        with Library() as thread_library:
            scanner.scan(thread_library, [video], control, pause_once)

    thread = threading.Thread(target=run_scan)
    thread.start()
    try:
        assert paused.wait(20)
        thread.join(0.3)
        assert library.exam(1).scanned_count == 7
        with pytest.raises(WcirsError, match="being scanned"):
            create_scripted_scanner().scan(library, [video])
    finally:
        control.set_paused(False)
        thread.join()
    assert library.exam(1).is_scanned


def test_scan_ends_findings_at_clip_boundaries(library, tmp_path):
    clips = [
        write_numbered_video(tmp_path / "1.mp4", range(7)),
        write_numbered_video(tmp_path / "2.mp4", range(7, 12)),
    ]
    exam = create_scripted_scanner().scan(library, clips)
    expected = [("erosion", 5, 6, 5), ("erosion", 7, 8, 7)]
    assert summarise_findings(library.list_findings(exam)) == expected
    assert (
        summarise_findings(
            library.list_findings(regroup_findings(library, exam, SensitivityLevel.MORE))
        )
        == expected
    )


def test_rescan_replaces_undecided_findings_and_retains_decided(library, exam):
    read = library.read(exam, "A")
    decided = read.decide(read.findings()[1].id, Verdict.CONFIRMED)
    create_scripted_scanner(
        {20: SCRIPTED_DETECTIONS[20], 33: ("erosion", 0.9)}, "b" * 64
    ).resume_scan(library, exam)
    assert summarise_findings(read.findings()) == [EXPECTED_FINDINGS[1], ("erosion", 33, 33, 33)]
    assert read.findings()[0] == decided
    assert read.findings()[1].id > 4, "IDs are never reused"


def test_regroup_findings_retains_decisions(library, exam):
    read = library.read(exam, "A")
    read.decide(read.findings()[1].id, Verdict.REJECTED)
    assert (
        regroup_findings(library, exam, SensitivityLevel.MOST).sensitivity_level
        is SensitivityLevel.MOST
    )
    assert summarise_findings(read.findings()) == [
        *EXPECTED_FINDINGS[:2],
        ("erythema", 30, 30, 30),
        *EXPECTED_FINDINGS[2:],
    ]
    regroup_findings(library, exam, SensitivityLevel.FEWEST)
    assert summarise_findings(read.findings()) == [("erosion", 7, 7, 7), EXPECTED_FINDINGS[1]]
    assert read.findings()[1].verdict is Verdict.REJECTED
    assert summarise_findings(library.read(exam, "B").findings()) == [("erosion", 7, 7, 7)]
