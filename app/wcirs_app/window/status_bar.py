"""The status bar: the latest message, and the progress of the tasks that outlast a page."""

from PySide6.QtWidgets import QStatusBar, QWidget

from wcirs_app.state.intake_state import IntakeState
from wcirs_app.state.scan_queue import ScanQueue
from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.backup_bar import BackupBar
from wcirs_app.window.intake_button import IntakeButton
from wcirs_app.window.model_task_bar import ModelTaskBar
from wcirs_app.window.transfer_bar import TransferBar
from wcirs_app.window.widgets import create_label
from wcirs_core.formatting import DISCLAIMER
from wcirs_core.library import Library


class StatusBar(QStatusBar):
    def __init__(
        self, window: QWidget, library: Library, queue: ScanQueue, executor: BackgroundExecutor
    ) -> None:
        super().__init__()
        self.backup_bar = BackupBar(window, library, self.showMessage)
        self.transfer_bar = TransferBar(window, library, self.showMessage)
        self.intake_button = IntakeButton(IntakeState(library, queue))
        self.model_task_bar = ModelTaskBar(queue, executor, self.showMessage)
        for widget in (self.backup_bar, self.transfer_bar, self.intake_button, self.model_task_bar):
            self.addPermanentWidget(widget)
        self.addPermanentWidget(create_label(DISCLAIMER, "muted"))

    def refresh_view(self, can_show_result: bool) -> None:
        """Poll the tasks. The result of a model's task waits for `can_show_result`."""
        self.backup_bar.refresh_view()
        self.transfer_bar.refresh_view()
        self.model_task_bar.refresh_view(can_show_result)
        self.intake_button.refresh_view()

    def shut_down(self) -> None:
        """Cancel the tasks and wait for their threads."""
        self.backup_bar.shut_down()
        self.transfer_bar.shut_down()
        self.intake_button.state.close()
        self.model_task_bar.stop_task()
