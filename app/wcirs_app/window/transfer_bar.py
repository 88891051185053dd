"""Export and import exam files while the window remains usable."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QCheckBox, QFormLayout, QLineEdit, QWidget

from wcirs_app.window import dialogs
from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.task_progress_bar import TaskProgressBar
from wcirs_app.window.widgets import create_label
from wcirs_core.errors import InvalidInputError
from wcirs_core.files import format_file_name
from wcirs_core.library import Exam, Library
from wcirs_core.transfer.file_names import EXAM_SUFFIX

if TYPE_CHECKING:
    from wcirs_core.transfer.importing import ImportResult


class TransferBar(TaskProgressBar):
    """A progress bar with a separate executor, so that a transfer never delays a report.

    It imports the transfer modules on first use, because they load the video libraries.
    """

    def __init__(
        self, window: QWidget, library: Library, show_status: Callable[[str], object]
    ) -> None:
        super().__init__(BackgroundExecutor(window, library))
        self._library, self._show_status = library, show_status

    def prompt_for_export(self, exam: Exam) -> None:
        """Ask for a passphrase and an output file, and then export `exam`."""
        from wcirs_core.transfer.exporting import export_exam, require_transferable

        def start_export(passphrase: str | None, path: Path, replace: bool) -> None:
            self.run_task(
                "Exporting the exam",
                lambda library: export_exam(
                    library, exam, path, passphrase, replace, self.report_progress
                ),
                lambda _: self._show_status(f"Saved {path}."),
            )

        def ask_path(passphrase: str | None) -> None:
            file_types = {EXAM_SUFFIX: "Transferred exam"}
            on_path = partial(start_export, passphrase)
            dialogs.ask_save_path(
                self.window(), "Export the exam", f"exam-{exam.id}", file_types, on_path
            )

        with dialogs.report_errors(self.window()):
            require_transferable(self._library, exam.id)
            _ask_new_passphrase(self.window(), ask_path)

    def prompt_for_import(self) -> None:
        dialogs.ask_open_paths(self.window(), "Import a transferred exam", False, self.import_files)

    def import_files(self, paths: Sequence[Path]) -> None:
        """Import `paths` in order, up to the first that fails or is cancelled."""
        from wcirs_core.transfer.container import is_encrypted

        with dialogs.report_errors(self.window()):
            if is_encrypted(paths[0]):
                _ask_passphrase(self.window(), paths[0], partial(self._start_import, paths))
            else:
                self._start_import(paths, None)

    def shut_down(self) -> None:
        """Cancel a running transfer and wait for its thread."""
        self.cancel_task()
        self._executor.close()

    def _start_import(self, paths: Sequence[Path], passphrase: str | None) -> None:
        def run_import(library: Library) -> "ImportResult":
            from wcirs_core.transfer.importing import import_exam_file

            return import_exam_file(library, paths[0], passphrase, self.report_progress)

        def show_result(result: "ImportResult") -> None:
            self._show_status(result.summary)
            if result.conflicts:
                dialogs.show_message(
                    self.window(), "\n\n".join([result.summary, *result.conflicts])
                )
            if paths[1:]:
                self.import_files(paths[1:])

        self.run_task("Importing the exam", run_import, show_result)


def _create_passphrase_field() -> QLineEdit:
    return QLineEdit(echoMode=QLineEdit.EchoMode.Password)


def _ask_new_passphrase(parent: QWidget, on_passphrase: Callable[[str | None], object]) -> None:
    """Ask for a passphrase twice. `on_passphrase` receives None if encryption is turned off."""
    from wcirs_core.transfer.container import validate_passphrase

    checkbox = QCheckBox("&Encrypt the file")
    checkbox.setChecked(True)
    field, repeat_field = _create_passphrase_field(), _create_passphrase_field()
    explanation = (
        "The file holds the patient's details, images and reports.\n"
        "Send the passphrase separately. A lost one cannot be recovered."
    )
    form = QFormLayout()
    form.addRow(create_label(explanation))
    form.addRow(checkbox)
    form.addRow("&Passphrase", field)
    form.addRow("&Repeat it", repeat_field)
    checkbox.toggled.connect(field.setEnabled)
    checkbox.toggled.connect(repeat_field.setEnabled)

    def validate_fields() -> None:
        if checkbox.isChecked():
            validate_passphrase(field.text())
            if field.text() != repeat_field.text():
                raise InvalidInputError("The two passphrases differ.")

    dialog = dialogs.FormDialog(parent, "Export the exam", form, validate_fields)
    dialog.accepted.connect(lambda: on_passphrase(field.text() if checkbox.isChecked() else None))
    dialogs.open_dialog(dialog)
    field.setFocus()


def _ask_passphrase(parent: QWidget, path: Path, on_passphrase: Callable[[str], object]) -> None:
    field, form = _create_passphrase_field(), QFormLayout()
    form.addRow(create_label(f"{format_file_name(path)} is encrypted.", wrap=True))
    form.addRow("&Passphrase", field)
    dialog = dialogs.FormDialog(parent, "Import a transferred exam", form, lambda: None)
    dialog.accepted.connect(lambda: on_passphrase(field.text()))
    dialogs.open_dialog(dialog)
    field.setFocus()
