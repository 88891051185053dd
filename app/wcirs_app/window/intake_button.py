"""The status bar's button for the watched directory and its problems."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QPushButton

from wcirs_app.state.intake_state import IntakeState
from wcirs_app.window import dialogs
from wcirs_app.window.widgets import set_role
from wcirs_core.formatting import format_count

_MAX_LISTED_PROBLEMS = 12


class IntakeButton(QPushButton):
    """Visible while a directory is watched. It counts problems instead of opening dialogs."""

    def __init__(self, state: IntakeState) -> None:
        super().__init__()
        self.state = state
        self.hide()
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.clicked.connect(self.show_settings)

    def refresh_view(self) -> None:
        problem_count = len(self.state.list_problems())
        status = format_count(problem_count, "problem") if problem_count else "watching"
        if (text := f"Intake: {status}") != self.text():
            self.setText(text)
            set_role(self, "primary" if problem_count else "")
        self.setVisible(self.state.directory is not None)
        self.state.enqueue_settled_exports()

    def show_settings(self) -> None:
        """Show the watched directory and its problems, or ask for a directory if there is none."""
        if self.state.directory is None:
            self._ask_directory()
            return
        problems = self.state.list_problems()
        if (omitted_count := len(problems) - _MAX_LISTED_PROBLEMS) > 0:
            problems[_MAX_LISTED_PROBLEMS:] = [f"And {omitted_count:,} more."]
        heading = f"Each export in {self.state.directory} is imported once it has finished copying."
        answers: dict[str, Callable[[], object]] = {
            **({"Clear the &list": self.state.clear_problems} if problems else {}),
            "&Another directory…": self._ask_directory,
            "&Stop watching": partial(self.state.set_directory, None),
        }
        dialogs.ask_question(self.window(), "\n\n".join([heading, *problems]), answers)

    def _ask_directory(self) -> None:
        def set_directory(paths: Sequence[Path]) -> None:
            with dialogs.report_errors(self.window()):
                self.state.set_directory(paths[0])

        dialogs.ask_open_paths(self.window(), "Watch a directory for exports", True, set_directory)
