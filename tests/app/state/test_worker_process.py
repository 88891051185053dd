import multiprocessing
import os
import time

from wcirs_app.state.worker_process import WorkerProcess


def start_child_process(on_progress):
    on_progress("Starting", 0.5)
    child = multiprocessing.Process(target=abs, args=(0,))
    child.start()
    child.join()
    return child.exitcode, os.getpid()


def exit_abruptly(on_progress):
    os._exit(9)


def run_to_end(task):
    worker = WorkerProcess(task)
    while worker.is_running:
        time.sleep(0.02)
        worker.poll_messages()
    return worker


def test_worker_process_runs_task_that_starts_processes():
    worker = run_to_end(start_child_process)
    assert (worker.progress, worker.error_message) == (("Starting", 0.5), None)
    assert worker.result[0] == 0
    assert worker.result[1] != os.getpid()


def test_worker_process_reports_exit_without_result():
    worker = run_to_end(exit_abruptly)
    assert worker.result is None
    assert "before it had a result" in worker.error_message
