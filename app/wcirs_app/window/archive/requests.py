"""Run a dialog's network request outside the GUI thread."""

from collections.abc import Callable
from typing import TypeVar

from PySide6.QtWidgets import QLabel

from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.widgets import create_label, set_role
from wcirs_core.errors import format_error
from wcirs_core.library import Library

Result = TypeVar("Result")


class RequestRunner:
    """Runs one request at a time, and shows its state in `label`."""

    def __init__(self, executor: BackgroundExecutor, on_finished: Callable[[], object]) -> None:
        """`on_finished` is called after each request, whether or not it has succeeded."""
        self._executor, self._on_finished = executor, on_finished
        self.label: QLabel = create_label(role="muted", wrap=True)
        self.is_busy = False

    def show_status(self, text: str, is_error: bool = False) -> None:
        self.label.setText(text)
        set_role(self.label, "notice" if is_error else "muted")

    def start_request(
        self,
        status: str,
        request: Callable[[Library], Result],
        on_success: Callable[[Result], object],
    ) -> None:
        """Queue `request` unless one is running. Its failure is shown even if the dialog closes."""
        if self.is_busy:
            return

        def show_outcome(show: Callable[[], object]) -> None:
            self.is_busy = False
            show()
            self._on_finished()

        self.is_busy = True
        self.show_status(status)
        self._executor.submit_task(
            self.label,
            request,
            lambda result: show_outcome(lambda: on_success(result)),
            lambda error: show_outcome(
                lambda: self.show_status(format_error(error), is_error=True)
            ),
            is_long=True,
        )
