"""Run one long task in another process, which reports its progress and can be terminated.

Importing torch in the window's process would hold the GIL, and freeze the window, for seconds.
"""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from wcirs_core.errors import EXPECTED_ERRORS, format_error, log_traceback

Result = TypeVar("Result")
ProgressCallback: TypeAlias = Callable[[str, float], None]


class TaskProgress(NamedTuple):
    stage: str
    fraction: float


class _TaskFailure(NamedTuple):
    message: str


class WorkerProcess(Generic[Result]):
    """Starts `task`, which receives a progress callback. It and its result must be picklable."""

    def __init__(self, task: Callable[[ProgressCallback], Result]) -> None:
        context = multiprocessing.get_context("spawn")
        self._receiver, sender = context.Pipe(duplex=False)
        self._process = context.Process(target=_run_task, args=(task, sender), daemon=True)
        with sender:  # closed in this process, so that the worker's exit ends the pipe
            self._process.start()
        self.progress: TaskProgress | None = None
        self.result: Result | None = None
        self.error_message: str | None = None

    @property
    def is_running(self) -> bool:
        return not self._receiver.closed

    def poll_messages(self) -> None:
        """Update `progress`, and when the task has ended, `result` or `error_message`."""
        try:
            while self.is_running and self._receiver.poll():
                message = self._receiver.recv()
                if isinstance(message, TaskProgress):
                    self.progress = message
                    continue
                if isinstance(message, _TaskFailure):
                    self.error_message = message.message
                else:
                    self.result = message
                self.terminate_process()
        except (EOFError, OSError):
            self.terminate_process()
            self.error_message = (
                f"The worker process ended with exit code {self._process.exitcode}, before it had "
                "a result. The computer may have run out of memory."
            )

    def terminate_process(self) -> None:
        self._process.terminate()
        self._process.join()
        self._receiver.close()


def _run_task(task: Callable[[ProgressCallback], object], sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl+C, the window terminates this process
    # The parent still terminates this process at exit, but a data loader can now start workers.
    multiprocessing.current_process().daemon = False
    if sys.platform != "win32":
        os.nice(5)
    try:
        # If the window's process has ended, `send` raises, which ends the task too.
        outcome = task(lambda stage, fraction: sender.send(TaskProgress(stage, fraction)))
    except Exception as error:  # noqa: BLE001 - the window reports it
        outcome = _TaskFailure(format_error(error))
        if not isinstance(error, EXPECTED_ERRORS):
            log_traceback(error)
    with suppress(BrokenPipeError):
        sender.send(outcome)
