"""Slow work runs outside the GUI thread, and never delays shorter work."""

import threading

import pytest

from wcirs_app.state.scan_queue import ScanQueue, create_resume_job
from wcirs_app.window.report.signing import SigningDialog
from wcirs_core.errors import StorageError
from wcirs_core.reports import signing


def test_executor_runs_short_task_during_long_task(start_window):
    driver, can_finish, results = start_window(), threading.Event(), []
    window = driver.window
    window.executor.submit_task(window, lambda _: can_finish.wait(30), results.append, is_long=True)
    window.executor.submit_task(window, lambda _: "preview", results.append)
    driver.wait_until(lambda: results)
    assert (results, window.executor.is_busy) == (["preview"], True)
    can_finish.set()
    driver.wait_until(lambda: not window.executor.is_busy)
    assert results == ["preview", True]


def test_signing_dialog_signs_on_worker_thread_and_survives_failure(room_driver, monkeypatch):
    threads = []

    def fail_signing(*_):
        threads.append(threading.current_thread())
        raise StorageError("The disk is full.")

    with monkeypatch.context() as patched:
        patched.setattr(signing, "sign", fail_signing)
        room_driver.press_keys("Ctrl+R Alt+G Alt+A")
    dialog = room_driver.dialog
    assert isinstance(dialog, SigningDialog)
    assert (dialog.isEnabled(), dialog._error_label.text()) == (True, "The disk is full.")
    assert [thread is threading.main_thread() for thread in threads] == [False]
    room_driver.press_keys("Alt+A")
    assert len(room_driver.exam_state.read.list_signed_reports()) == 1
    assert not isinstance(room_driver.dialog, SigningDialog)


@pytest.mark.usefixtures("start_window")  # it keeps the detector thread at normal priority
def test_scan_queue_reports_preload_failure_only_with_job(library, exam, tmp_path, qtbot):
    (model_path := tmp_path / "damaged.wcirs").write_bytes(b"not a model")
    queue = ScanQueue(library.directory, model_path)
    queue.preload_scanner()
    queue.enqueue_job(job := create_resume_job(exam))
    qtbot.waitUntil(lambda: job.has_ended, timeout=60_000)
    queue.close()
    assert "damaged.wcirs" in job.error_message
    assert queue.warnings == []
