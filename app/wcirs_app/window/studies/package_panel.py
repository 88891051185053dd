"""The panel for a reader's package: list its cases, open the next one and save the results."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from wcirs_app.window import dialogs
from wcirs_app.window.commands import SEPARATOR, Command, MenuItems, create_command_button
from wcirs_app.window.task_progress_bar import TaskProgressBar
from wcirs_app.window.widgets import (
    SPACER,
    ElidedLabel,
    TextTable,
    create_column_layout,
    create_label,
    create_row_layout,
)
from wcirs_core.clinical.times import format_local_time, format_time
from wcirs_core.domain.enums import Arm
from wcirs_core.formatting import format_count
from wcirs_core.library import Exam, Read
from wcirs_core.study.file_names import RESULTS_SUFFIX, build_file_name
from wcirs_core.study.packages import Package

_INSTRUCTIONS = {
    Arm.UNAIDED: "Unaided arm: add each lesion that you see.",
    Arm.AIDED: "Aided arm: decide on the model's proposals, and add any lesion that it missed.",
}


class PackagePanel(QWidget):
    def __init__(
        self,
        package: Package,
        task_bar: TaskProgressBar,
        open_case: Callable[[Exam], object],
        show_status: Callable[[str], object],
    ) -> None:
        super().__init__()
        self._package, self._task_bar, self._show_status = package, task_bar, show_status
        read_command = Command(
            "&Read the next case", lambda: open_case(package.open_next_case()), "Return Enter"
        )
        save_command = Command("&Save the results…", self._save_results, "Ctrl+S")
        remove_command = Command("Remo&ve…", self._confirm_removal)
        self.commands: MenuItems = [read_command, save_command, SEPARATOR, remove_command]
        self._read_button, self._save_button = (
            create_command_button(self, read_command, "primary"),
            create_command_button(self, save_command),
        )
        self.warning_label = create_label(role="notice", wrap=True)
        self.table = TextTable(("Case", "Images", "Active time", "State"), (170, 110, 120))
        title_label = ElidedLabel("title")
        title_label.setText(package.manifest.study_name)
        instruction = _INSTRUCTIONS[package.manifest.arm]
        self.setLayout(
            create_column_layout(
                title_label,
                create_label(
                    f"{instruction} Cases open one at a time, in this order.", "muted", True
                ),
                self.warning_label,
                self.table,
                create_row_layout(
                    self._read_button,
                    self._save_button,
                    SPACER,
                    create_command_button(self, remove_command),
                ),
                spacing=12,
            )
        )

    def refresh_view(self) -> None:
        package = self._package
        cases, submitted_count = package.list_cases(), len(package.list_submitted_reads())
        self.table.show_rows([_format_row(*case) for case in cases])
        self.table.selectRow(min(submitted_count, len(cases) - 1))
        washout_end, is_finished = package.get_washout_end(), submitted_count == len(cases)
        self._read_button.setEnabled(not (washout_end or is_finished))
        self._save_button.setEnabled(bool(submitted_count))
        warning = ""
        if washout_end:
            warning = (
                f"The washout after your first round lasts until {format_local_time(washout_end)}."
            )
        elif is_finished:
            instruction = (
                "Save the results, and send"
                if package.count_unsaved_reads()
                else "The results are saved; send"
            )
            warning = f"Every case is submitted. {instruction} that file to the coordinator."
        self.warning_label.setText(warning)
        self.warning_label.setVisible(bool(warning))

    def _save_results(self) -> None:
        def save_file(path: Path, replace: bool) -> None:
            self._task_bar.run_task(
                "Saving the results",
                lambda library: Package(library, self._package.id).save_results(path, replace),
                lambda read_count: self._show_status(
                    f"Saved {format_count(read_count, 'read')} in {path}."
                ),
            )

        manifest = self._package.manifest
        name = build_file_name(
            manifest.study_name, manifest.reader, manifest.arm, suffix=RESULTS_SUFFIX
        )
        dialogs.ask_save_path(
            self, "Save the results", name, {RESULTS_SUFFIX: "Results"}, save_file
        )

    def _confirm_removal(self) -> None:
        question = (
            f"Remove {self._package}?\n\nIts images and your reads go with it, for good. "
            "Wait until the coordinator has merged your results."
        )
        remove_package = partial(
            self._task_bar.run_task,
            "Removing the package",
            lambda library: Package(library, self._package.id).remove_from_library(),
        )
        dialogs.ask_question(self, question, {"&Remove": remove_package})


def _format_row(case: Exam, read: Read | None) -> tuple[str, ...]:
    if read is None:
        state = "Not started"
    else:
        state = "Submitted" if read.get_submission_time() else "In progress"
    return (
        case.name,
        f"{case.image_count:,}",
        format_time(read.get_active_seconds()) if read else "",
        state,
    )
