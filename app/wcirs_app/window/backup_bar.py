"""Back up the library while the window remains usable."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from PySide6.QtWidgets import QWidget

from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.dialogs import ask_new_directory, show_message
from wcirs_app.window.task_progress_bar import TaskProgressBar
from wcirs_core.library import Library
from wcirs_core.library.backup import back_up
from wcirs_core.library.health import Health


class BackupBar(TaskProgressBar):
    """A progress bar with a separate executor, so that a backup never delays a report."""

    def __init__(
        self, window: QWidget, library: Library, show_status: Callable[[str], object]
    ) -> None:
        super().__init__(BackgroundExecutor(window, library))
        self._show_status = show_status

    def prompt_for_backup(self) -> None:
        name = f"wcirs-backup-{datetime.now(UTC):%Y-%m-%d}"
        ask_new_directory(
            self.window(), "Name a new folder for the backup", name, self._start_backup
        )

    def shut_down(self) -> None:
        """Cancel a running backup and wait for its thread."""
        self.cancel_task()
        self._executor.close()

    def _start_backup(self, directory: Path) -> None:
        def show_result(health: Health) -> None:
            self._show_status(message := f"Backed up the library to {directory}.")
            if health.problems:
                show_message(self.window(), "\n\n".join([message, *health.problems]))

        self.run_task(
            "Backing up",
            lambda library: back_up(library, directory, self.report_progress),
            show_result,
        )
