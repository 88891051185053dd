import pytest

from tests.support.exams import create_scripted_scanner
from tests.support.videos import write_numbered_video
from wcirs_core.detection.regrouping import apply_manual_timing
from wcirs_core.library import Verdict
from wcirs_core.library.timing import ManualTiming

DETECTIONS = dict.fromkeys((2, 9), ("erosion", 0.8))
TYPED_TIMING = ManualTiming(typed=((2, 100), (9, 161)))


def scan_exam(library, directory):
    video = write_numbered_video(directory / "a.mp4", range(12))
    return create_scripted_scanner(DETECTIONS).scan(library, [video])


def list_ranges(library, exam):
    lesions = (finding.lesion for finding in library.read(exam, "A").findings())
    return [(lesion.first, lesion.last) for lesion in lesions]


@pytest.mark.parametrize("timing", [ManualTiming(images_per_second=0.1), TYPED_TIMING])
def test_apply_manual_timing_splits_finding_until_cleared(library, tmp_path, timing):
    exam = apply_manual_timing(library, scan_exam(library, tmp_path), timing)
    assert list_ranges(library, exam) == [(2, 2), (9, 9)]
    exam = apply_manual_timing(library, exam, ManualTiming())
    assert list_ranges(library, exam) == [(2, 9)]


def test_apply_manual_timing_retains_grouping_without_long_gap(library, tmp_path):
    exam = scan_exam(library, tmp_path)
    timed_exam = apply_manual_timing(library, exam, ManualTiming(images_per_second=2))
    assert timed_exam.scan.grouping_id == exam.scan.grouping_id


def test_apply_manual_timing_retains_decided_finding(library, tmp_path):
    exam = scan_exam(library, tmp_path)
    read = library.read(exam, "A")
    read.decide(read.findings()[0].id, Verdict.CONFIRMED)
    assert (2, 9) in list_ranges(library, apply_manual_timing(library, exam, TYPED_TIMING))


def test_resume_scan_groups_by_manual_timing(library, tmp_path):
    exam = scan_exam(library, tmp_path)
    library.set_manual_timing(exam, TYPED_TIMING)
    exam = create_scripted_scanner(DETECTIONS, sha256="b" * 64).resume_scan(library, exam)
    assert list_ranges(library, exam) == [(2, 2), (9, 9)]
