"""A progress bar for long background tasks, such as copying a package."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from PySide6.QtWidgets import QProgressBar, QWidget

from wcirs_app.window.background import BackgroundExecutor, Result
from wcirs_app.window.dialogs import show_message
from wcirs_app.window.widgets import create_button, create_label, create_row_layout
from wcirs_core.errors import InvalidStateError
from wcirs_core.library import Library


class TaskProgressBar(QWidget):
    """Runs one task at a time. The worker thread sets the progress, and the window polls it."""

    def __init__(self, executor: BackgroundExecutor) -> None:
        super().__init__(visible=False)
        self._executor = executor
        self._future: Future[Any] | None = None
        self._fraction: float | None = None
        self._is_cancelled = False
        self._title_label, self._progress_bar = create_label(), QProgressBar(textVisible=False)
        self._stop_button = create_button("Stop", self.cancel_task)
        self.setLayout(
            create_row_layout(self._title_label, self._progress_bar, self._stop_button, spacing=12)
        )

    @property
    def is_busy(self) -> bool:
        return self._future is not None and not self._future.done()

    def run_task(
        self,
        title: str,
        task: Callable[[Library], Result],
        on_done: Callable[[Result], object] = lambda result: None,
    ) -> None:
        """Submit `task` to the executor, or show a message if another task is running."""
        if self.is_busy:
            show_message(self, f"{self._title_label.text()} must end first.")
            return
        self._fraction, self._is_cancelled = None, False
        self._title_label.setText(title)
        self._future = self._executor.submit_task(self, task, on_done, is_long=True)
        self.refresh_view()

    def report_progress(self, done_count: int, total_count: int) -> None:
        """Record progress from the worker thread, or raise if the task has been cancelled.

        Only a task that calls this can be cancelled.
        """
        if self._is_cancelled:
            raise InvalidStateError("Stopped. Nothing half-copied was kept.")
        self._fraction = done_count / total_count

    def cancel_task(self) -> None:
        """Make the task's next `report_progress` call raise."""
        self._is_cancelled = True

    def refresh_view(self) -> None:
        self.setVisible(self.is_busy)
        self._stop_button.setVisible(self._fraction is not None)
        self._progress_bar.setMaximum(0 if self._fraction is None else 100)
        self._progress_bar.setValue(round(100 * (self._fraction or 0)))
