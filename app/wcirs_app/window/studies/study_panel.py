"""The coordinator's panel: a study's protocol, its readers' progress and its commands."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from wcirs_app.window import dialogs
from wcirs_app.window.background import Result
from wcirs_app.window.commands import SEPARATOR, Command, MenuItems, create_command_button
from wcirs_app.window.studies.reference_dialog import ReferenceDialog
from wcirs_app.window.task_progress_bar import TaskProgressBar
from wcirs_app.window.widgets import (
    SPACER,
    ElidedLabel,
    TextTable,
    create_column_layout,
    create_label,
    create_row_layout,
    create_text_form,
)
from wcirs_core.formatting import format_count, format_sentence_case
from wcirs_core.library.audit import export_audit_trail
from wcirs_core.reports.export_format import ExportFormat
from wcirs_core.study.adjudication import Adjudication
from wcirs_core.study.analysis import Analysis
from wcirs_core.study.analysis_export import ANALYSIS_PAGE_FILE, write_analysis
from wcirs_core.study.merging import merge_results
from wcirs_core.study.packing import write_key, write_packages
from wcirs_core.study.reference import format_reference, load_expert_reference
from wcirs_core.study.release import RELEASE_FORMATS, release_lesions
from wcirs_core.study.studies import Study

_CSV_FILE_TYPES = {"csv": "CSV table"}


class StudyPanel(QWidget):
    def __init__(
        self,
        study: Study,
        task_bar: TaskProgressBar,
        open_adjudication: Callable[[Adjudication], object],
        show_status: Callable[[str], object],
    ) -> None:
        super().__init__()
        self._study, self._task_bar = study, task_bar
        self._open_adjudication, self._show_status = open_adjudication, show_status
        workflow_commands = [
            Command("Write &packages…", self._write_packages),
            Command("&Merge results…", self._ask_result_files),
            Command("&Reference…", self._ask_reference),
            Command("Ad&judicate", self._start_adjudication),
            Command("&Analyse…", self._export_analysis),
        ]
        record_commands = [
            Command("Re&lease lesions…", self._ask_release_format),
            Command("&Key…", self._export_key),
            Command("A&udit trail…", self._export_audit_trail),
            Command("&Delete…", self._confirm_deletion),
        ]
        self.commands: MenuItems = [*workflow_commands, SEPARATOR, *record_commands]
        self.table = TextTable(("Reader", "Round", "Arm", "State"), (220, 80, 110))
        title_label = ElidedLabel("title")
        title_label.setText(study.protocol.plan.name)
        button_rows = (
            create_row_layout(*(create_command_button(self, command) for command in row), SPACER)
            for row in (workflow_commands, record_commands)
        )
        protocol_form = create_text_form(study.protocol.format_rows(), spacing=5, wrap=True)
        self.reference_label = create_label(wrap=True)
        protocol_form.addRow(create_label("Reference", "muted"), self.reference_label)
        self.setLayout(
            create_column_layout(title_label, protocol_form, self.table, *button_rows, spacing=12)
        )

    def refresh_view(self) -> None:
        reference = load_expert_reference(self._study)
        self.reference_label.setText(format_sentence_case(format_reference(reference)))
        self.table.show_rows(
            [
                (
                    status.assignment.reader,
                    status.assignment.round,
                    status.assignment.arm.capitalize(),
                    status,
                )
                for status in self._study.list_assignment_statuses()
            ]
        )

    def merge_result_files(self, paths: Sequence[Path]) -> None:
        """Merge the results files at `paths` in the background, and show a summary of each."""
        self._run_task(
            "Merging",
            lambda study: merge_results(study, paths),
            lambda merge_summaries: dialogs.show_message(
                self, "\n".join(map(str, merge_summaries))
            ),
        )

    def _run_task(
        self, title: str, task: Callable[[Study], Result], on_done: Callable[[Result], object]
    ) -> None:
        """Run `task` in the background, on the study loaded from the worker thread's library."""
        self._task_bar.run_task(
            title, lambda library: task(Study(library, self._study.id)), on_done
        )

    def _write_packages(self) -> None:
        def start_packing(directories: Sequence[Path]) -> None:
            self._run_task(
                "Writing the packages",
                lambda study: write_packages(
                    study, directories[0], on_progress=self._task_bar.report_progress
                ),
                lambda paths: self._show_status(
                    f"{format_count(len(paths), 'package')} to send in {directories[0]}."
                ),
            )

        dialogs.ask_open_paths(
            self, "Choose a folder for each reader's next package", True, start_packing
        )

    def _ask_result_files(self) -> None:
        dialogs.ask_open_paths(self, "Choose the readers' results", False, self.merge_result_files)

    def _ask_reference(self) -> None:
        def start_import(set_reference: Callable[[Study], object]) -> None:
            self._run_task("Setting the reference", set_reference, lambda _: self.refresh_view())

        dialogs.open_dialog(ReferenceDialog(self, start_import))

    def _ask_release_format(self) -> None:
        question = (
            "Export the lesions of the reference as a data set for training?\n\n"
            "A model that is trained on them cannot be fairly tested on this study's cases."
        )
        answers = {
            f"&{export_format.upper()}": partial(self._release_lesions, export_format)
            for export_format in RELEASE_FORMATS
        }
        dialogs.ask_question(self, question, answers)

    def _release_lesions(self, export_format: ExportFormat) -> None:
        def start_export(directory: Path) -> None:
            self._run_task(
                "Exporting the lesions",
                lambda study: release_lesions(study, directory, export_format),
                lambda export: self._show_status(f"Saved {export} in {directory}."),
            )

        name = f"study{self._study.id}-{export_format}"
        dialogs.ask_new_directory(self, "Name a new folder for the data set", name, start_export)

    def _start_adjudication(self) -> None:
        def show_adjudication(adjudication: Adjudication) -> None:
            adjudication.study = self._study  # the worker thread's library is closed
            self._open_adjudication(adjudication)

        self._run_task("Matching the findings", Adjudication, show_adjudication)

    def _export_analysis(self) -> None:
        def start_analysis(directory: Path) -> None:
            self._run_task(
                "Analysing",
                lambda study: write_analysis(Analysis(study), directory),
                lambda _: self._show_status(
                    f"Saved {directory / ANALYSIS_PAGE_FILE}, and the tables beside it."
                ),
            )

        name = f"study{self._study.id}-analysis"
        dialogs.ask_new_directory(self, "Name a new folder for the analysis", name, start_analysis)

    def _export_key(self) -> None:
        title = "Save the key, which names the patients"
        self._export_table(title, "key", write_key)

    def _export_audit_trail(self) -> None:
        self._export_table(
            "Export the audit trail",
            "audit",
            lambda study, path, replace: export_audit_trail(
                study.load_audit_trail(), path, replace
            ),
        )

    def _export_table(
        self, title: str, name: str, write_table: Callable[[Study, Path, bool], None]
    ) -> None:
        def save_table(path: Path, replace: bool) -> None:
            self._run_task(
                "Saving",
                lambda study: write_table(study, path, replace),
                lambda _: self._show_status(f"Saved {path}."),
            )

        dialogs.ask_save_path(
            self, title, f"study{self._study.id}-{name}", _CSV_FILE_TYPES, save_table
        )

    def _confirm_deletion(self) -> None:
        question = (
            f"Delete {self._study.protocol.plan.name}?\n\nIts key, merged reads, rulings and audit "
            "trail go with it, for good. Its exams stay."
        )
        dialogs.ask_question(self, question, {"&Delete": self._study.delete_from_library})
