import threading

import pytest

from tests.support.exams import EXPECTED_FINDINGS, ScriptedEngine, summarise_findings
from tests.support.second_stage import FINAL_FINDINGS
from tests.support.videos import write_numbered_video
from wcirs_app.state.decision_editor import DecisionEditor
from wcirs_app.state.exam_state import ExamState
from wcirs_app.state.scan_queue import create_import_job
from wcirs_core.detection.model_registry import ModelRegistry
from wcirs_core.detection.scanner import Scanner
from wcirs_core.library import Verdict
from wcirs_core.library.findings import sort_findings


@pytest.fixture
def video(library, tmp_path, two_stages):
    registry = ModelRegistry(library.directory)
    registry.set_default(registry.add_model(two_stages.path))
    return write_numbered_video(tmp_path / "a.mp4", range(60))


@pytest.fixture
def pending_exam(library, video, two_stages):
    return Scanner(two_stages.model, defer_second_stage=lambda exam: None).scan(library, [video])


def summarise_list(exam_state):
    return summarise_findings(sort_findings(exam_state.finding_list.findings.values()))


@pytest.mark.parametrize("is_decided", [False, True])
def test_current_finding_stays_until_reader_leaves_it(
    library, pending_exam, two_stages, is_decided
):
    exam_state, messages = ExamState(library, pending_exam, "Ann"), []
    exam_state.message_posted.connect(messages.append)
    erosion, bleeding, *_ = exam_state.read.findings()
    exam_state.navigator.go_to_finding(erosion)
    Scanner(two_stages.model).run_second_stage(library, pending_exam)
    exam_state.reload_exam()
    pinned_findings = [EXPECTED_FINDINGS[0], *FINAL_FINDINGS[1:]]
    assert (exam_state.finding_list.current_finding, exam_state.cursor.image_index) == (erosion, 7)
    assert summarise_list(exam_state) == pinned_findings
    assert "second stage has revised" in messages[0]
    if is_decided:
        DecisionEditor(exam_state).set_verdict(Verdict.CONFIRMED)
    exam_state.navigator.go_to_finding(bleeding)
    exam_state.reload_exam()
    assert summarise_list(exam_state) == (pinned_findings if is_decided else FINAL_FINDINGS)
    exam_state.close()


def test_first_stage_does_not_wait_for_second_stage(
    start_window, library, pending_exam, tmp_path, monkeypatch
):
    run_batch, is_released = ScriptedEngine.run_batch, threading.Event()

    def block_second_stage(engine, images):
        assert engine.batch_size > 2 or is_released.wait(60)
        return run_batch(engine, images)

    monkeypatch.setattr(ScriptedEngine, "run_batch", block_second_stage)
    driver = start_window()
    queue = driver.window.queue
    driver.wait_until(lambda: queue.jobs[0].progress)
    assert queue.jobs[0].status_text == "Second stage 0%"
    queue.enqueue_job(create_import_job([write_numbered_video(tmp_path / "b.mp4", range(10))]))
    driver.wait_until(lambda: [job.is_second_stage for job in queue.jobs] == [True, True])
    assert [exam.is_second_stage_pending for exam in library.exams()] == [True, True]
    is_released.set()
    driver.wait_until(lambda: not queue.jobs)
    assert [exam.is_second_stage_finished for exam in library.exams()] == [True, True]


def test_left_out_second_stage_runs_on_request(start_window, library, video, two_stages):
    Scanner(two_stages.model, single_stage=True).scan(library, [video])
    driver = start_window()
    driver.press_keys("Return")
    status_label = driver.reading_room.banner.scan_status_label
    assert status_label.text() == "60 of 60 images scanned, second stage left out"
    driver.reading_room.scan_controls.run_second_stage()
    driver.wait_until(lambda: status_label.text() == "60 of 60 images scanned in both stages")
    assert summarise_list(driver.exam_state) == FINAL_FINDINGS


def test_opening_files_keeps_another_models_scan(start_window, library, exam, two_stages, video):
    driver = start_window(create_import_job(library.list_source_paths(exam)))
    driver.wait_until(lambda: driver.reading_room and not driver.window.queue.jobs)
    assert library.exams() == [exam]
