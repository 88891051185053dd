from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from tests.support.contexts import (
    FIRST_CAECAL,
    FIRST_DUODENAL,
    IMAGE_COUNT,
    create_context_scanner,
    create_contexts,
    scan_context_exam,
)
from tests.support.exams import create_scripted_scanner
from tests.support.second_stage import TwoStageModel
from tests.support.studies import create_test_study, transfer_package
from tests.support.transfers import transfer_exam
from tests.support.videos import write_numbered_video
from wcirs_core.control import CancelledError, Control
from wcirs_core.detection.engine import Device
from wcirs_core.detection.scanner import Scanner
from wcirs_core.library import Library
from wcirs_core.library.backup import back_up
from wcirs_core.library.cameras import Cameras
from wcirs_core.library.exam_context import ExamContext, load_exam_context
from wcirs_core.media.clip import Problem
from wcirs_core.study.plan import StudyDesign

EXPECTED_CONTEXTS = create_contexts(range(IMAGE_COUNT))


@pytest.fixture
def context_exam(library, tmp_path):
    return scan_context_exam(library, tmp_path)


def assert_has_expected_context(library):
    context = load_exam_context(library, library.exams()[-1])
    np.testing.assert_array_equal(context.image_contexts, EXPECTED_CONTEXTS)
    assert context.suggested_landmarks == (FIRST_DUODENAL, FIRST_CAECAL)


def list_context_rows(library, scan_id):
    query = "SELECT first, contexts FROM image_contexts WHERE scan = ? ORDER BY first"
    return library._db.execute(query, [scan_id]).fetchall()


def test_stored_rows_are_independent_of_batches(library, exam):
    rng = np.random.default_rng(0)
    contexts = rng.random((1600, 4), np.float32)
    stored_rows = []
    for batch_starts in ([0], [0, 1, 499, 500, 501, 1501], [0, *sorted(rng.choice(1600, 9))]):
        library.scans.begin_scan(exam.id, exam.scan.card, exam.scan.model_sha256, "stub")
        scan_id = library.exam(exam.id).scan.id
        for start, stop in pairwise([*map(int, batch_starts), 1600]):
            library.scans.add_contexts(scan_id, start, contexts[start:stop])
        stored_rows.append(list_context_rows(library, scan_id))
    assert stored_rows[0] == stored_rows[1] == stored_rows[2]
    assert sum(len(blob) for _, blob in stored_rows[0]) == 8 * 1600
    np.testing.assert_allclose(library.scans.load_contexts(scan_id, 0, 1600), contexts, atol=3e-4)


def test_unfinished_scan_suggests_nothing_and_resumes_to_same_result(library, tmp_path):
    def cancel_in_colon(progress):
        if progress.exam.scanned_count > IMAGE_COUNT - 20:
            control.cancel()

    control = Control()
    with pytest.raises(CancelledError):
        scan_context_exam(library, tmp_path, control=control, on_progress=cancel_in_colon)
    (exam,) = library.exams()
    assert load_exam_context(library, exam).suggested_landmarks == (None, None)
    create_context_scanner().resume_scan(library, exam)
    assert_has_expected_context(library)
    is_scanned = ~np.isnan(load_exam_context(library, exam).view_quality)  # the earlier snapshot
    assert is_scanned.sum() == exam.scanned_count < IMAGE_COUNT


def test_context_follows_latest_scan_and_is_deleted_with_exam(library, context_exam):
    exam = create_scripted_scanner().resume_scan(library, context_exam)
    assert load_exam_context(library, exam) is None
    create_context_scanner().resume_scan(library, exam)
    assert_has_expected_context(library)
    library.delete_exam(exam)
    assert library._db.table("image_contexts").count == 0


def test_backup_and_transfer_carry_context(library, context_exam, tmp_path):
    back_up(library, tmp_path / "backup")
    with Library(tmp_path / "backup") as backup, Library(tmp_path / "laptop") as laptop:
        assert_has_expected_context(backup)
        transfer_exam(library, laptop)
        assert_has_expected_context(laptop)
        transfer_exam(laptop, library)
    assert_has_expected_context(library)


def test_second_stage_retains_contexts_of_first_stage(library, tmp_path, monkeypatch):
    scanner = Scanner(TwoStageModel(tmp_path / "two.wcirs", monkeypatch).model, Device.CPU)
    scan = scanner.scan(library, [write_numbered_video(tmp_path / "two.mp4", range(60))]).scan
    library.scans.add_contexts(scan.first_stage_id, 0, EXPECTED_CONTEXTS[:60])
    with Library(tmp_path / "laptop") as laptop:
        transferred_scan = transfer_exam(library, laptop).exam.scan
        contexts = laptop.scans.load_contexts(transferred_scan.id, 0, 60)
    np.testing.assert_array_equal(contexts, EXPECTED_CONTEXTS[:60])


@pytest.mark.parametrize("design", [StudyDesign.UNAIDED, StudyDesign.AIDED])
def test_study_case_has_no_context(library, context_exam, tmp_path, design):
    study = create_test_study(library, [context_exam], design)
    with Library(tmp_path / "reader") as reader_library:
        case = transfer_package(study, reader_library, tmp_path).open_next_case()
        assert load_exam_context(reader_library, case) is None
        assert reader_library._db.table("image_contexts").count == 0


def test_suggestions_average_simultaneous_cameras(exam):
    contexts = EXPECTED_CONTEXTS.repeat(2, axis=0)
    contexts[1::2, 1:] = 0.25 + 0.25 * contexts[1::2, 1:]
    context = ExamContext(exam, Cameras(np.tile([0, 1], IMAGE_COUNT), 2), contexts)
    assert context.suggested_landmarks == (2 * FIRST_DUODENAL, 2 * FIRST_CAECAL)


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [(65, 74, (75, FIRST_CAECAL)), (0, IMAGE_COUNT - 1, (None, None))],
)
def test_suggestions_avoid_damaged_images(exam, first, last, expected):
    damaged_exam = replace(exam, damage=(Problem(first, last, "damaged"),))
    cameras = Cameras(np.zeros(IMAGE_COUNT, np.int64), 1)
    assert ExamContext(damaged_exam, cameras, EXPECTED_CONTEXTS).suggested_landmarks == expected
