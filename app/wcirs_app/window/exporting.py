"""Ask for the output path of a report or an export, and write it in the background."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeAlias

from PySide6.QtGui import QPagedPaintDevice
from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout, QWidget

from wcirs_app.state.preferences import Preferences
from wcirs_app.window.background import BackgroundExecutor, Result
from wcirs_app.window.dialogs import (
    FormDialog,
    ask_new_directory,
    ask_save_path,
    open_dialog,
    show_message,
)
from wcirs_app.window.widgets import create_label
from wcirs_core.library import Exam, Library
from wcirs_core.reports.content import Report
from wcirs_core.reports.export_format import ExportFormat
from wcirs_core.reports.exports import export_csv, export_images

ReportBuilder: TypeAlias = Callable[[Library, Exam], Report]

_REPORT_FILE_TYPES = {"pdf": "PDF", "html": "HTML page", "dcm": "DICOM Encapsulated PDF"}
_DATASET_FORMATS = {
    "YOLO": ExportFormat.YOLO,
    "COCO": ExportFormat.COCO,
    "CSV for REDCap": ExportFormat.REDCAP,
}


class ExportController:
    """The export commands of one exam."""

    def __init__(
        self,
        parent: QWidget,
        executor: BackgroundExecutor,
        exam: Exam,
        show_status: Callable[[str], object],
    ) -> None:
        self._parent = parent
        self._executor = executor
        self._exam_id = exam.id
        self._show_status = show_status

    def save_report(self, build_report: ReportBuilder, preferences: Preferences) -> None:
        """Save the result of `build_report` as PDF, HTML or DICOM, and remember the directory."""
        from wcirs_app.report_files import format_file_stem, save_report

        def prepare_report(library: Library) -> tuple[Report, Path]:
            report = build_report(library, library.exam(self._exam_id))
            directory = Path()
            # Checked on this thread, because a disconnected network directory is slow to fail.
            with suppress(OSError):
                if preferences.report_directory and preferences.report_directory.is_dir():
                    directory = preferences.report_directory
            return report, directory / format_file_stem(report, self._exam_id)

        def ask_path(report: Report, default_path: Path) -> None:
            def write_output(library: Library, exam: Exam, path: Path, replace: bool) -> None:
                from wcirs_core.library.source import recover_identifiers

                if path.suffix.lower() == ".dcm":
                    exam = recover_identifiers(library, exam)
                identified_report = report.model_copy(update={"identifiers": exam.identifiers})
                with library.images(exam) as store:
                    save_report(identified_report, store, path, preferences.paper, replace)
                preferences.report_directory = path.parent
                preferences.save_file(library.directory)

            start_export = partial(self._start_export, write_output, lambda _: None)
            ask_save_path(
                self._parent, "Save the report", str(default_path), _REPORT_FILE_TYPES, start_export
            )

        self._executor.submit_task(self._parent, prepare_report, lambda result: ask_path(*result))

    def print_report(self, build_report: ReportBuilder, preferences: Preferences) -> None:
        """Ask for a printer, and print the result of `build_report` on it."""
        from wcirs_app.pages import print_pages
        from wcirs_app.window.printer_dialog import ask_printer

        def start_printing(printer: QPagedPaintDevice) -> None:
            def print_on_worker(library: Library) -> None:
                exam = library.exam(self._exam_id)
                with library.images(exam) as store:
                    print_pages(build_report(library, exam), store, preferences.paper, printer)

            self._show_status("Printing…")
            self._executor.submit_task(
                self._parent,
                print_on_worker,
                lambda _: self._show_status("Sent to the printer."),
                is_long=True,
            )

        ask_printer(self._parent, preferences.paper, start_printing)

    def export_table(self, reader: str) -> None:
        """Export the findings, with the decisions of `reader`, as CSV."""
        self.ask_path_and_export(
            "Export the findings",
            "findings",
            {"csv": "CSV table"},
            lambda library, exam, path, replace: export_csv(library, [exam], path, reader, replace),
        )

    def export_images(self, reader: str) -> None:
        """Export the flagged images to a new directory."""
        self.ask_path_and_export(
            "Name a new folder for the flagged images",
            "images",
            {},
            lambda library, exam, path, _: export_images(library, [exam], path, reader),
        )

    def export_annotations(self, reader: str) -> None:
        """Ask for a format and a scope, and export the decisions of `reader` as a data set."""
        format_combo, scope_combo = QComboBox(), QComboBox()
        format_combo.addItems(list(_DATASET_FORMATS))
        scope_combo.addItems(["This exam", "Every exam that you have read"])
        inside_body_checkbox = QCheckBox("No image that I rejected is from &outside the body")
        form = QFormLayout()
        form.addRow(
            create_label("Your decisions leave without names, dates or comments.", wrap=True)
        )
        form.addRow("&Format", format_combo)
        form.addRow("&Exams", scope_combo)
        form.addRow(inside_body_checkbox)

        def submit() -> None:
            export_format = _DATASET_FORMATS[format_combo.currentText()]
            self._export_dataset(
                reader,
                export_format,
                scope_combo.currentIndex() == 1,
                inside_body_checkbox.isChecked(),
            )

        open_dialog(FormDialog(self._parent, "Export annotations", form, submit))

    def _export_dataset(
        self,
        reader: str,
        export_format: ExportFormat,
        includes_all_exams: bool,
        is_inside_body: bool,
    ) -> None:
        def write_output(library: Library, exam: Exam, path: Path, _: bool) -> list[str]:
            from wcirs_core.reports.annotations import export_annotations

            read_exam_ids = library.count_signed_reports(reader)
            exams = (
                [exam for exam in library.exams() if exam.id in read_exam_ids]
                if includes_all_exams
                else [exam]
            )
            return export_annotations(
                library, exams, path, export_format, reader, is_inside_body
            ).warnings

        self.ask_path_and_export(
            "Name a new folder for the data set",
            export_format,
            {},
            write_output,
            self._show_warnings,
        )

    def _show_warnings(self, warnings: list[str]) -> None:
        if warnings:
            show_message(self._parent, "\n\n".join(["The data set is saved.", *warnings]))

    def ask_path_and_export(
        self,
        title: str,
        name: str,
        file_types: dict[str, str],
        write_output: Callable[[Library, Exam, Path, bool], Result],
        on_done: Callable[[Result], object] = lambda result: None,
    ) -> None:
        """Ask for a file, or a new directory if `file_types` is empty, and write it."""

        start_export = partial(self._start_export, write_output, on_done)
        name = f"exam{self._exam_id}-{name}"
        if file_types:
            ask_save_path(self._parent, title, name, file_types, start_export)
        else:
            ask_new_directory(self._parent, title, name, start_export)

    def _start_export(
        self,
        write_output: Callable[[Library, Exam, Path, bool], Result],
        on_done: Callable[[Result], object],
        path: Path,
        replace: bool = False,
    ) -> None:
        def show_result(result: Result) -> None:
            self._show_status(f"Saved {path}.")
            on_done(result)

        self._show_status(f"Writing {path.name}…")
        self._executor.submit_task(
            self._parent,
            lambda library: write_output(library, library.exam(self._exam_id), path, replace),
            show_result,
            is_long=True,
        )
