"""Dialogs that list an exam's reads, and the differences between two of them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHeaderView, QWidget

from wcirs_app.window import dialogs
from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.widgets import (
    SPACER,
    TextTable,
    create_button,
    create_column_layout,
    create_label,
    create_row_layout,
)
from wcirs_core.errors import NotFoundError
from wcirs_core.formatting import format_count, format_sentence_case
from wcirs_core.library import Exam, Library, Read
from wcirs_core.library.read_only import view_read
from wcirs_core.reports.coverage import format_patient_heading
from wcirs_core.reports.differences import ReadComparison, compare_reads, export_differences
from wcirs_core.reports.read_status import list_read_statuses


class ReadsDialog(dialogs.Dialog):
    """Lists the reads of an exam, with a button for each of `actions`. Enter runs the first."""

    def __init__(
        self,
        parent: QWidget,
        library: Library,
        exam: Exam,
        actions: Mapping[str, Callable[[Read], object]],
    ) -> None:
        statuses = list_read_statuses(library, exam)
        if not statuses:
            raise NotFoundError("Nobody has read this exam yet.")
        super().__init__(parent, "Reads")
        self._owner = parent
        self._reads = [library.list_reads(exam, status.reader)[0] for status in statuses]
        rows = [
            (
                status.reader,
                format_sentence_case(status.format_text(status.reader)),
                status.taken_over_by or "",
            )
            for status in statuses
        ]
        self.table = _create_table(("Reader", "State", "Taken over by"), (190, 290), rows)
        callbacks = {text: partial(self._run_action, action) for text, action in actions.items()}
        self.table.activated.connect(lambda: next(iter(callbacks.values()))())
        buttons = [create_button(text, callback) for text, callback in callbacks.items()]
        self.setLayout(
            create_column_layout(
                create_label(format_patient_heading(exam), "heading", wrap=True),
                self.table,
                create_row_layout(*buttons, SPACER, create_button("Close", self.reject)),
                margin=16,
                spacing=12,
            )
        )
        self.resize(720, 320)

    def _run_action(self, action: Callable[[Read], object]) -> None:
        read = self._reads[self.table.currentRow()]
        self.accept()
        with dialogs.report_errors(self._owner):
            action(read)


class DifferencesDialog(dialogs.Dialog):
    """Lists the differences between `read` and its pre-read or its successor."""

    def __init__(self, parent: QWidget, read: Read, executor: BackgroundExecutor) -> None:
        super().__init__(parent, "Differences")
        self._heading_label = create_label("Comparing the reads…", "heading", wrap=True)
        self._button_row = create_row_layout(SPACER, create_button("Close", self.reject))
        self._layout = create_column_layout(
            self._heading_label, SPACER, self._button_row, margin=16, spacing=12
        )
        self.setLayout(self._layout)
        self.resize(960, 520)
        exam, reader = read.load_exam(), read.reader
        executor.submit_task(
            self,
            lambda library: compare_reads(library, view_read(library, exam, reader)),
            self._show_comparison,
            partial(self._show_failure, parent),
        )

    def _show_failure(self, parent: QWidget, error: BaseException) -> None:
        self.reject()
        dialogs.show_error(parent, error)

    def _show_comparison(self, comparison: ReadComparison) -> None:
        def save_table(path: Path, replace: bool) -> None:
            with dialogs.report_errors(self):
                export_differences(comparison, path, replace)

        pre_reader, reader, differences = comparison
        self._heading_label.setText(
            f"{format_count(len(differences), 'difference')} between the pre-read by {pre_reader} "
            f"and the read by {reader}"
        )
        table = _create_table(
            ("Subject", "Field", pre_reader, reader), (250, 150, 250), differences
        )
        self._layout.insertWidget(1, table, stretch=1)
        table.setFocus()
        ask_path = partial(
            dialogs.ask_save_path, self, "Save", "differences", {"csv": "CSV table"}, save_table
        )
        self._button_row.insertWidget(1, create_button("&Save as…", ask_path))


def _create_table(
    headers: Sequence[str], column_widths: Sequence[int], rows: Sequence[Sequence[object]]
) -> TextTable:
    table = TextTable(headers, column_widths)
    table.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    table.setWordWrap(True)
    table.show_rows(rows)
    table.verticalHeader().setMinimumSectionSize(34)
    table.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
    table.selectRow(0)
    return table
