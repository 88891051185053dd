"""Run slow library operations, such as reports and exports, outside the GUI thread."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QApplication, QWidget
from shiboken6 import isValid

from wcirs_app.window.dialogs import report_errors
from wcirs_core.errors import EXPECTED_ERRORS, log_traceback
from wcirs_core.library import Library

Result = TypeVar("Result")


class BackgroundExecutor(QObject):
    """Runs tasks in submission order on two threads: one for long tasks, and one for the rest."""

    _finished = Signal(object)

    def __init__(self, window: QWidget, library: Library) -> None:
        super().__init__(window)
        self._window, self._library = window, library
        self._short_task_pool = ThreadPoolExecutor(1, "background")
        self._long_task_pool = ThreadPoolExecutor(1, "background-long")
        self._is_closed = False
        self._pending_count = 0
        self._finished.connect(self._run_delivery, Qt.ConnectionType.QueuedConnection)

    @property
    def is_busy(self) -> bool:
        """Whether the result of a submitted task has not been delivered yet."""
        return self._pending_count > 0

    def submit_task(
        self,
        owner: QWidget,
        task: Callable[[Library], Result],
        on_done: Callable[[Result], object],
        on_error: Callable[[BaseException], object] | None = None,
        is_long: bool = False,
    ) -> Future[Result]:
        """Queue `task`, which receives a `Library` opened on the worker thread.

        `on_done` receives the result on the GUI thread, and `on_error` any exception, unless
        `owner` has been deleted. An exception that they do not receive is shown in a message box.
        `is_long` marks a task, such as an export, for which a preview or a dialog must not wait.
        """
        directory, user = self._library.directory, self._library.user

        def run_with_library() -> Result:
            with Library(directory, user) as library:
                return task(library)

        def deliver_outcome(future: Future[Result]) -> None:
            if future.cancelled():
                return
            if on_error and isValid(owner) and (error := future.exception()):
                if not isinstance(error, EXPECTED_ERRORS):
                    log_traceback(error)
                on_error(error)
                return
            result = future.result()
            if isValid(owner):
                on_done(result)

        self._pending_count += 1
        thread_pool = self._long_task_pool if is_long else self._short_task_pool
        future = thread_pool.submit(run_with_library)
        future.add_done_callback(lambda _: self._finished.emit(partial(deliver_outcome, future)))
        return future

    def close(self) -> None:
        """Wait for the queued tasks, since one may be writing a file that the reader has saved."""
        self._is_closed = True
        self._short_task_pool.shutdown()
        self._long_task_pool.shutdown()

    def _run_delivery(self, deliver_outcome: Callable[[], None]) -> None:
        self._pending_count -= 1
        if not self._is_closed:
            with report_errors(QApplication.activeModalWidget() or self._window):
                deliver_outcome()
