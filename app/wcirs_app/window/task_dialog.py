"""A form whose slow work runs outside the GUI thread."""

from collections.abc import Callable

from PySide6.QtWidgets import QDialogButtonBox, QLayout, QWidget

from wcirs_app.window.background import BackgroundExecutor, Result
from wcirs_app.window.dialogs import FormDialog
from wcirs_core.library import Library


class TaskDialog(FormDialog):
    """A form whose `submit` calls `submit_task`. It stays open until that task has succeeded.

    The dialog is modal, so the reader cannot change the task's input while the task runs.
    """

    def __init__(
        self,
        parent: QWidget,
        title: str,
        form: QLayout,
        submit: Callable[[], object],
        executor: BackgroundExecutor,
    ) -> None:
        super().__init__(parent, title, form, submit)
        self._executor = executor
        self.is_busy = False
        self.ok_button = self.button_box.button(QDialogButtonBox.StandardButton.Ok)

    def submit_task(
        self, status: str, task: Callable[[Library], Result], on_done: Callable[[Result], object]
    ) -> None:
        """Ignore input and show `status` while `task` runs. Then close, or show its error."""
        focus_widget, button_text = self.focusWidget(), self.ok_button.text()

        def finish_task(result: Result) -> None:
            self.is_busy = False
            self.close_after_submit()
            on_done(result)

        def show_failure(error: BaseException) -> None:
            self.is_busy = False
            self.setEnabled(True)
            self.ok_button.setText(button_text)
            self.show_error(error)
            if focus_widget:
                focus_widget.setFocus()

        self.is_busy = True
        self.setEnabled(False)
        self.ok_button.setText(status)
        self._executor.submit_task(self, task, finish_task, show_failure)

    def close_after_submit(self) -> None:
        if not self.is_busy:
            super().close_after_submit()
