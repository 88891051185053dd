"""Fine-tune or measure the model while the window remains usable."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TypeAlias

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QProgressBar, QWidget

from wcirs_app.state.model_tasks import (
    LearningOutcome,
    MeasurementOutcome,
    ModelTaskInput,
    learn_from_decisions,
    measure_on_signed_reads,
)
from wcirs_app.state.scan_queue import ScanQueue
from wcirs_app.state.worker_process import ProgressCallback, WorkerProcess
from wcirs_app.window import dialogs
from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.commands import Command
from wcirs_app.window.model_results import ComparisonDialog, ThresholdDialog
from wcirs_app.window.widgets import SPACER, create_button, create_label, create_row_layout
from wcirs_core.detection.devices import require_torch
from wcirs_core.files import remove_stale_scratch

_Outcome: TypeAlias = LearningOutcome | MeasurementOutcome
_Task: TypeAlias = Callable[[ModelTaskInput, ProgressCallback], _Outcome]


class ModelTaskBar(QWidget):
    """Shows the progress of one task, and holds its result until the reader can look at it."""

    def __init__(
        self, queue: ScanQueue, executor: BackgroundExecutor, show_status: Callable[[str], object]
    ) -> None:
        super().__init__(visible=False)
        self._queue, self._executor, self._show_status = queue, executor, show_status
        self._registry = queue.model_registry
        self._worker: WorkerProcess[_Outcome] | None = None
        self._title = ""
        self._default_change: Future[str] | None = None
        self._stage_label, self._progress_bar = create_label(), QProgressBar(textVisible=False)
        self._progress_bar.setFixedWidth(120)
        self._stop_button = create_button("Stop…", self._confirm_stop)
        self._stop_button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setLayout(
            create_row_layout(
                SPACER, self._stage_label, self._progress_bar, self._stop_button, spacing=12
            )
        )

    def create_commands(self) -> list[Command]:
        return [
            Command("Lear&n from decisions…", partial(self._run_command, self._confirm_learning)),
            Command(
                "Measure the model on si&gned reads",
                partial(self._run_command, self._start_measurement),
            ),
        ]

    def refresh_view(self, can_show_result: bool) -> None:
        """Poll the task. A result waits for `can_show_result`, so that it interrupts no read."""
        if worker := self._worker:
            worker.poll_messages()
            stage, fraction = worker.progress or (self._title, 0)
            self._stage_label.setText(
                stage if worker.is_running else f"{self._title} has ended: see the worklist"
            )
            self._progress_bar.setMaximum(100 if worker.progress else 0)
            self._progress_bar.setValue(round(100 * fraction))
            self._progress_bar.setVisible(worker.is_running)
            self._stop_button.setVisible(worker.is_running)
            if not worker.is_running and can_show_result and not QApplication.activeModalWidget():
                self._show_result(worker)
        self.setVisible(self._worker is not None)

    def stop_task(self) -> None:
        """Terminate a running task, and delete the images that it had exported."""
        if self._worker and self._worker.is_running:
            self._worker.terminate_process()
            self._worker = None
            remove_stale_scratch(self._registry.library_directory)
            self._show_status(f"{self._title} was stopped.")

    def _run_command(self, start: Callable[[], None]) -> None:
        """Call `start`, unless there is a task to stop or a result to show."""
        if self._default_change and not self._default_change.done():
            dialogs.show_message(self.window(), "The default model is being changed; try again.")
        elif self._worker is None:
            start()
        elif self._worker.is_running:
            self._confirm_stop()
        else:
            self._show_result(self._worker)

    def _confirm_stop(self) -> None:
        question = f"{self._title} is in progress. Stop it, and lose that progress?"
        dialogs.ask_question(self.window(), question, {"&Stop": self.stop_task})

    def _confirm_learning(self) -> None:
        require_torch()
        question = (
            f"Fine-tune the model “{self._queue.model_name}” on the confirmed and rejected "
            "findings in this library?\n\nYou can read while it runs, but closing the window "
            "stops it. You then compare the old and the new model, and choose whether to switch."
        )
        start = partial(self._start_task, "Learning", learn_from_decisions)
        dialogs.ask_question(self.window(), question, {"&Learn": start})

    def _start_measurement(self) -> None:
        self._start_task("Measuring", measure_on_signed_reads)

    def _start_task(self, title: str, task: _Task) -> None:
        model_path = self._registry.resolve_path(self._queue.model)
        task_input = ModelTaskInput(
            self._registry.library_directory, model_path, self._queue.device
        )
        self._title, self._worker = title, WorkerProcess(partial(task, task_input))
        self.refresh_view(can_show_result=False)

    def _show_result(self, worker: WorkerProcess[_Outcome]) -> None:
        self._worker, outcome = None, worker.result
        if isinstance(outcome, LearningOutcome):
            switch = partial(self._set_default_model, lambda: outcome.model_name)
            dialogs.open_dialog(ComparisonDialog(self.window(), outcome, switch))
        elif isinstance(outcome, MeasurementOutcome):

            def set_threshold(threshold: float) -> None:
                self._set_default_model(
                    partial(self._registry.add_threshold_copy, threshold, outcome.model_path)
                )

            dialogs.open_dialog(ThresholdDialog(self.window(), outcome, set_threshold))
        elif worker.error_message:
            dialogs.show_message(self.window(), worker.error_message)

    def _set_default_model(self, get_name: Callable[[], str]) -> None:
        """Call `get_name` in the background, and make the model of that name the default."""

        def set_default(_: object) -> str:
            self._registry.set_default(name := get_name())
            self._queue.model = None
            return name

        self._show_status("Changing the default model…")
        self._default_change = self._executor.submit_task(
            self, set_default, lambda name: self._show_status(f"The default model is “{name}”.")
        )
