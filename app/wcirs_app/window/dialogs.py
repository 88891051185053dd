"""Modal dialogs that return immediately and deliver their result to a callback."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from psygnal import EmitLoopError
from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QApplication,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QLayout,
    QLineEdit,
    QMessageBox,
    QWidget,
)

from wcirs_app.window.widgets import create_column_layout, create_label
from wcirs_core.errors import EXPECTED_ERRORS, format_error


def open_dialog(dialog: QDialog) -> None:
    """Show `dialog` as window-modal, and delete it when it closes."""
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    if owner := dialog.parentWidget():
        # Without a window manager, as on a kiosk, keyboard focus does not return by itself.
        dialog.finished.connect(
            lambda: (QApplication.activeModalWidget() or owner).activateWindow()
        )
    dialog.open()


def create_message_box(parent: QWidget | None, text: str) -> QMessageBox:
    """Return a message box that shows `text` literally, never as markup."""
    message_box = QMessageBox(QMessageBox.Icon.NoIcon, "WCIRS Reader", text, parent=parent)
    message_box.setTextFormat(Qt.TextFormat.PlainText)
    return message_box


def show_message(parent: QWidget, message: str) -> None:
    open_dialog(create_message_box(parent, message))


def show_error(parent: QWidget, error: BaseException) -> None:
    """Show `error`, or its cause if psygnal has wrapped it."""
    while isinstance(error, EmitLoopError) and error.__cause__:
        error = error.__cause__
    show_message(parent, format_error(error))


@contextmanager
def report_errors(parent: QWidget) -> Iterator[None]:
    """Show any of `EXPECTED_ERRORS` in a message box instead of propagating it."""
    try:
        yield
    except EXPECTED_ERRORS as error:
        show_error(parent, error)


def ask_question(
    parent: QWidget, question: str, answers: Mapping[str, Callable[[], object]]
) -> None:
    """Ask `question`, with one button for each label and callback in `answers`.

    Enter and Escape both cancel, so that an answer is always deliberate.
    """
    message_box = create_message_box(parent, question)
    callbacks = {
        message_box.addButton(text, QMessageBox.ButtonRole.AcceptRole): callback
        for text, callback in answers.items()
    }
    message_box.setDefaultButton(message_box.addButton(QMessageBox.StandardButton.Cancel))

    def handle_answer() -> None:
        with report_errors(parent):
            for button, callback in callbacks.items():
                if button is message_box.clickedButton():
                    callback()

    message_box.finished.connect(handle_answer)
    open_dialog(message_box)


class Dialog(QDialog):
    """A dialog with a title."""

    def __init__(self, parent: QWidget, title: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)


class FormDialog(Dialog):
    """An OK/Cancel dialog that stays open and shows the error if `submit` raises one."""

    def __init__(
        self, parent: QWidget, title: str, form: QLayout, submit: Callable[[], object]
    ) -> None:
        super().__init__(parent, title)
        self._submit = submit
        self._error_label = create_label(role="notice", wrap=True)
        self._error_label.hide()
        standard_button = QDialogButtonBox.StandardButton
        self.button_box = QDialogButtonBox(standard_button.Ok | standard_button.Cancel)
        self.button_box.accepted.connect(self.accept)
        self.button_box.rejected.connect(self.reject)
        self.setLayout(
            create_column_layout(form, self._error_label, self.button_box, margin=16, spacing=12)
        )
        self.setMinimumWidth(440)

    def accept(self) -> None:
        try:
            self._submit()
        except EXPECTED_ERRORS as error:
            self.show_error(error)
        else:
            self._error_label.hide()
            self.close_after_submit()

    def show_error(self, error: BaseException) -> None:
        self._error_label.setText(format_error(error))
        self._error_label.show()

    def close_after_submit(self) -> None:
        """Close the dialog. A subclass whose `submit` is asynchronous overrides this."""
        super().accept()


def ask_text(
    parent: QWidget,
    title: str,
    prompt: str,
    submit: Callable[[str], object],
    initial_text: str = "",
) -> None:
    """Ask for one line of text, and pass it to `submit`."""
    field = QLineEdit(initial_text)
    field.selectAll()
    open_dialog(
        FormDialog(
            parent,
            title,
            create_column_layout(create_label(prompt, wrap=True), field),
            lambda: submit(field.text()),
        )
    )
    field.setFocus()


def ask_save_path(
    parent: QWidget,
    title: str,
    default_name: str,
    file_types: Mapping[str, str],
    on_path: Callable[[Path, bool], object],
) -> None:
    """Ask for an output file. `file_types` maps each suffix to its description.

    `on_path` receives the path and whether the reader agreed to overwrite it. This function asks
    for that confirmation, because a native dialog may check the name before its suffix is added.
    """

    def confirm_overwrite(path: Path) -> None:
        if path.is_file():
            question = f"{path.name} already exists. Replace it?"
            ask_question(parent, question, {"&Replace": lambda: on_path(path, True)})
        else:
            on_path(path, False)

    _ask_output_path(parent, title, default_name, file_types, confirm_overwrite)


def ask_new_directory(
    parent: QWidget, title: str, default_name: str, on_path: Callable[[Path], object]
) -> None:
    """Ask for the path of a directory to create."""
    _ask_output_path(parent, title, default_name, {}, on_path)


def _ask_output_path(
    parent: QWidget,
    title: str,
    default_name: str,
    file_types: Mapping[str, str],
    on_path: Callable[[Path], object],
) -> None:
    suffix_by_filter = {
        f"{description} (*.{suffix})": suffix for suffix, description in file_types.items()
    }
    dialog = QFileDialog(parent, title)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)
    dialog.setNameFilters(list(suffix_by_filter))
    dialog.setDefaultSuffix(next(iter(file_types), ""))
    dialog.selectFile(default_name)
    dialog.filterSelected.connect(
        lambda name_filter: dialog.setDefaultSuffix(suffix_by_filter[name_filter])
    )
    dialog.accepted.connect(lambda: on_path(Path(dialog.selectedFiles()[0])))
    open_dialog(dialog)


def ask_open_paths(
    parent: QWidget, title: str, is_directory: bool, on_paths: Callable[[Sequence[Path]], object]
) -> None:
    """Ask for existing files, or for one existing directory if `is_directory`."""
    dialog = QFileDialog(parent, title)
    dialog.setFileMode(
        QFileDialog.FileMode.Directory if is_directory else QFileDialog.FileMode.ExistingFiles
    )
    dialog.filesSelected.connect(lambda paths: on_paths([Path(path) for path in paths]))
    open_dialog(dialog)
