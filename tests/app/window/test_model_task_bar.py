import multiprocessing
from dataclasses import replace

import pytest

from tests.support.exams import create_scripted_scanner, create_stub_model, scan_numbered_exam
from wcirs_app.state.worker_process import TaskProgress
from wcirs_app.window.model_results import ComparisonDialog, ThresholdDialog
from wcirs_core.detection.model_registry import ModelRegistry
from wcirs_core.library import Verdict
from wcirs_core.reports.signing import sign


class InlineWorker:
    """Runs the task in the test's process, where its stubs apply."""

    def __init__(self, task):
        self.result, self.progress = task(lambda *_: None), TaskProgress("Learning", 0.5)
        self.is_running, self.error_message = True, None

    def poll_messages(self):
        self.is_running = False


@pytest.fixture
def signed_exams(library, tmp_path, monkeypatch):
    model = create_stub_model()
    monkeypatch.setattr("wcirs_app.window.model_task_bar.WorkerProcess", InlineWorker)
    monkeypatch.setattr(ModelRegistry, "load_model", lambda *_: model)
    monkeypatch.setattr("wcirs_core.detection.model_registry.load_detector", lambda *_: None)
    for image_count in (21, 22):
        (directory := tmp_path / str(image_count)).mkdir()
        read = library.read(scan_numbered_exam(library, directory, image_count), "A")
        verdicts = Verdict.CONFIRMED, Verdict.REJECTED
        for finding, verdict in zip(read.findings(), verdicts, strict=True):
            read.decide(finding.id, verdict)
        sign(library, read)


def test_learning_waits_for_worklist_then_switches_model(start_window, signed_exams, monkeypatch):
    monkeypatch.setattr(
        "wcirs_core.learning.feedback.fine_tune_model", lambda model, *_: replace(model, sha256="")
    )
    monkeypatch.setattr(
        "wcirs_core.learning.feedback.load_detector", lambda *_: create_scripted_scanner().detector
    )
    driver = start_window()
    driver.window.open_exam(driver.library.exam(1))
    driver.press_keys("Alt+F N Alt+L")
    driver.window.status_bar.model_task_bar.refresh_view(can_show_result=False)
    assert (driver.dialog, driver.window.status_bar.model_task_bar.isVisible()) == (None, True)
    driver.window.show_worklist()
    driver.wait_until(lambda: isinstance(driver.dialog, ComparisonDialog))
    assert driver.dialog.table.rows[0] == ("Old", "0.500", "1", "1")
    assert driver.dialog.table.rows[2] == ("New, at the old sensitivity", "0.950", "1", "0")
    assert ModelRegistry().get_default_name() == "bundled"
    driver.press_keys("Alt+S")
    driver.wait_until(lambda: ModelRegistry().get_default_name() == "tuned")


def test_measurement_sets_selected_threshold(start_window, signed_exams):
    driver = start_window()
    driver.press_keys("Alt+F G")
    driver.wait_until(lambda: isinstance(driver.dialog, ThresholdDialog))
    table = driver.dialog.table
    assert table.rows[table.currentRow()][:4] == ("0.500", "usual", "2", "2")
    assert not driver.dialog.accept_button.isEnabled()
    driver.press_keys("Up Up Alt+U")
    driver.wait_until(lambda: ModelRegistry().get_default_name() == "bundled-at-0-700")
    assert ModelRegistry().list_models()[1].card.thresholds.flag == 0.7


def test_learning_stops_its_process(start_window):
    driver = start_window()
    initial_processes = set(multiprocessing.active_children())
    driver.press_keys("Alt+F N Alt+L")
    (process,) = set(multiprocessing.active_children()) - initial_processes
    driver.press_keys("Alt+F N Alt+S")
    assert (process.is_alive(), driver.dialog) == (False, None)
    assert "stopped" in driver.window.statusBar().currentMessage()
