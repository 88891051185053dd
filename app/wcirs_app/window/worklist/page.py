"""The worklist page: every exam with its status, or instructions if the library is empty."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QLineEdit, QStackedWidget, QTableView, QWidget

from wcirs_app.state.preferences import Preferences
from wcirs_app.state.scan_queue import ScanJob, ScanQueue
from wcirs_app.state.worklist_state import Column, ExamFilter, WorklistRow, WorklistState
from wcirs_app.window import dialogs
from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.commands import SEPARATOR, Command, MenuBar, Submenu, create_choice_submenu
from wcirs_app.window.details import open_patient_dialog
from wcirs_app.window.scan_controls import ScanControls
from wcirs_app.window.unit.forms import open_assignee_dialog
from wcirs_app.window.widgets import (
    SPACER,
    ElidedLabel,
    ValueComboBox,
    configure_row_selection,
    create_button,
    create_column_layout,
    create_empty_state,
    create_label,
    create_row_layout,
)
from wcirs_app.window.worklist import table
from wcirs_core.domain.enums import Urgency
from wcirs_core.errors import NotFoundError
from wcirs_core.formatting import format_count
from wcirs_core.library import Exam, Library
from wcirs_core.library.audit import audit_trail, export_audit_trail
from wcirs_core.reports.coverage import format_model_scope, format_patient_heading
from wcirs_core.reports.read_status import list_deletion_losses

_COLUMN_WIDTHS = (135, 90, 92, 92, 100, 92, 115, 170, 90, 140)
_ROW_HEIGHT = 42
"""Fits two lines of text."""
_SCAN_STOP_TIMEOUT_SECONDS = 10
"""How long a deletion waits for the exam's cancelled scan to stop."""


class Worklist(QWidget):
    exam_selected = Signal(object)
    reads_requested = Signal(object)
    open_files_requested = Signal()
    demo_requested = Signal()
    studies_requested = Signal()
    message_posted = Signal(str)

    def __init__(
        self,
        library: Library,
        queue: ScanQueue,
        executor: BackgroundExecutor,
        preferences: Preferences,
    ) -> None:
        super().__init__()
        self._library, self._queue = library, queue
        self._executor, self._preferences = executor, preferences
        self._displayed_state: object = None
        self.state = WorklistState(library)
        self._table_model = table.ExamTableModel(library, self.state, queue.find_job)
        self.view = self._create_view()
        self.search = QLineEdit(placeholderText="Search (Ctrl+F)", clearButtonEnabled=True)
        self.search.setFixedWidth(260)
        self.search.textChanged.connect(self._set_search_text)
        self.search.returnPressed.connect(self.view.setFocus)
        self._reader_label, self._count_label = ElidedLabel("muted"), create_label(role="muted")
        self._filter_combo = ValueComboBox(
            {exam_filter: exam_filter.value for exam_filter in ExamFilter}, self._set_filter
        )
        self._scope_label = create_label(role="muted", wrap=True)
        self._body = QStackedWidget()
        self._body.addWidget(self.view)
        self._body.addWidget(self._create_empty_state())
        open_button = create_button("Open files…", self.open_files_requested.emit, "primary")
        tools = (
            self._count_label,
            self._filter_combo,
            self.search,
            create_button("Studies", self.studies_requested.emit),
            open_button,
        )
        heading = create_row_layout(
            create_label("Worklist", "title"), self._reader_label, SPACER, *tools, spacing=16
        )
        self.setLayout(
            create_column_layout(heading, self._body, self._scope_label, margin=20, spacing=14)
        )
        self.view.selectionModel().selectionChanged.connect(self._show_model_scope)
        self.setFocusProxy(self.view)

    def create_menus(self) -> MenuBar:
        filter_commands = [
            Command(exam_filter.value, partial(self._set_filter, exam_filter), f"Ctrl+{number}")
            for number, exam_filter in enumerate(ExamFilter, 1)
        ]
        return {
            "&File": [Command("Export the &audit trail…", self._export_audit_trail)],
            "E&xam": [
                self._create_exam_command("&Read\tEnter", self.exam_selected.emit),
                self._create_exam_command("A&ll reads…", self.reads_requested.emit, "F9"),
                self._create_exam_command("P&atient and referral…", self._edit_patient, "Ctrl+I"),
                self._create_exam_command("Assi&gn…", self._edit_assignee, "Ctrl+K"),
                self._create_exam_command("&Urgent or routine", self._toggle_urgency, "Ctrl+G"),
                SEPARATOR,
                Command("S&earch", self.search.setFocus, "Ctrl+F"),
                Submenu("Sho&w", filter_commands),
                create_choice_submenu(
                    "Sort &by",
                    {column: column.value for column in Column},
                    lambda: self.state.sort_column,
                    self._sort_by_column,
                ),
                SEPARATOR,
                *ScanControls(self, self._queue, self._get_selection).create_commands(),
                SEPARATOR,
                self._create_exam_command("&Delete…", self._confirm_deletion, "Del"),
            ],
        }

    def refresh_view(self) -> None:
        """Rebuild the rows if the library, the reader or a job's status has changed."""
        reader, jobs = self._preferences.reader, self._queue.jobs
        state = (self._library.get_revision(), reader, [(job, job.status_text) for job in jobs])
        if state == self._displayed_state:
            return
        self._displayed_state = state
        self._reader_label.setText(reader and f"Reading as {reader}")
        self.state.reader = reader
        self.state.cache.update_entries()
        self._body.setCurrentIndex(not (self.state.cache.entries or jobs))
        self._show_rows()

    def apply_to_selected_exam(self, action: Callable[[Exam], object]) -> None:
        if exam := self._get_selection()[0]:
            action(exam)

    def _show_rows(self, keep_selection: bool = True) -> None:
        """Show the matching rows, and select the same exam again or else the first row."""
        row = self._get_selected_row() if keep_selection else None
        selected_key = row and (row.exam_id or row)
        self._table_model.set_rows(self.state.list_rows(self._queue.jobs))
        row_keys = self._table_model.row_keys
        if not (row and self._get_selected_row()):
            self.view.selectRow(row_keys.index(selected_key) if selected_key in row_keys else 0)
        self._count_label.setText(format_count(len(row_keys), "exam") if row_keys else "")
        self._show_model_scope()

    def _show_model_scope(self) -> None:
        """State the classes of the model that scanned the selected exam."""
        exam = None
        with suppress(NotFoundError):  # another process deleted it after the last refresh
            exam = self._get_selection()[0]
        self._scope_label.setText(format_model_scope(exam.scan.card) if exam and exam.scan else "")

    def _get_selected_row(self) -> WorklistRow | None:
        # `selectedRows` is avoided because it calls into the model for every column.
        selection = self.view.selectionModel().selection()
        return None if selection.isEmpty() else self._table_model.rows[selection.first().top()]

    def _get_selection(self) -> tuple[Exam | None, ScanJob | None]:
        row = self._get_selected_row()
        if row is None or isinstance(row, ScanJob):
            return None, row
        return self._library.exam(row.exam_id), self._queue.find_job(row.exam_id)

    def _set_search_text(self, text: str) -> None:
        self.state.search_text = text
        self._show_rows()

    def _set_filter(self, exam_filter: ExamFilter) -> None:
        self.state.exam_filter = exam_filter
        self._filter_combo.set_value(exam_filter)
        self._show_rows()
        self.view.setFocus()

    def _sort_by_column(self, column: Column) -> None:
        """Sort ascending by `column`, or descending if that is already the order."""
        is_descending = self.state.sort_column is column and not self.state.is_descending
        order = Qt.SortOrder.DescendingOrder if is_descending else Qt.SortOrder.AscendingOrder
        self.view.horizontalHeader().setSortIndicator(table.COLUMNS.index(column), order)

    def _set_sort_order(self, column_index: int, order: Qt.SortOrder) -> None:
        self.state.sort_column = table.COLUMNS[column_index]
        self.state.is_descending = order is Qt.SortOrder.DescendingOrder
        self._show_rows(keep_selection=False)

    def _create_exam_command(
        self, text: str, action: Callable[[Exam], object], keys: str = ""
    ) -> Command:
        return Command(text, lambda: self.apply_to_selected_exam(action), keys)

    def _edit_assignee(self, exam: Exam) -> None:
        open_assignee_dialog(self, self._library, exam, self.refresh_view)

    def _toggle_urgency(self, exam: Exam) -> None:
        is_urgent = exam.urgency is Urgency.URGENT
        self._library.set_urgency(exam, Urgency.ROUTINE if is_urgent else Urgency.URGENT)
        self.refresh_view()

    def _edit_patient(self, exam: Exam) -> None:
        open_patient_dialog(self, self._library, exam, self.refresh_view)

    def _export_audit_trail(self) -> None:
        def save_table(path: Path, replace: bool) -> None:
            self._executor.submit_task(
                self,
                lambda library: export_audit_trail(audit_trail(library), path, replace),
                lambda _: self.message_posted.emit(f"Saved {path}."),
                is_long=True,
            )

        dialogs.ask_save_path(
            self, "Export the audit trail", "audit", {"csv": "CSV table"}, save_table
        )

    def _confirm_deletion(self, exam: Exam) -> None:
        def delete_exam() -> None:
            self._queue.cancel_jobs(exam.id)
            self._executor.submit_task(
                self,
                lambda library: library.delete_exam(exam, _SCAN_STOP_TIMEOUT_SECONDS),
                lambda _: self.refresh_view(),
                is_long=True,
            )

        losses = ["Its images and findings", *list_deletion_losses(self._library, exam)]
        question = (
            f"Delete the exam of {format_patient_heading(exam)}?\n\nThis permanently erases:"
            + "".join(f"\n•  {loss}" for loss in losses)
            + "\n\nThe files that it came from stay."
        )
        dialogs.ask_question(self, question, {"&Delete": delete_exam})

    def _create_view(self) -> QTableView:
        view = QTableView()
        view.setModel(self._table_model)
        configure_row_selection(view, _COLUMN_WIDTHS)
        view.verticalHeader().setDefaultSectionSize(_ROW_HEIGHT)
        view.setItemDelegateForColumn(
            table.COLUMNS.index(Column.SCAN), table.ProgressDelegate(view)
        )
        header = view.horizontalHeader()
        header.setSortIndicatorShown(True)
        header.setSortIndicator(table.COLUMNS.index(Column.PRIORITY), Qt.SortOrder.AscendingOrder)
        header.sortIndicatorChanged.connect(self._set_sort_order)
        # Otherwise a click on a heading selects the column, which is every row.
        header.sectionPressed.disconnect()
        header.sectionEntered.disconnect()
        view.activated.connect(lambda: self.apply_to_selected_exam(self.exam_selected.emit))
        return view

    def _create_empty_state(self) -> QWidget:
        hints = (
            "A video, several clips, a folder of stills, or DICOM files.",
            "You can read while the model scans. Nothing leaves this computer.",
        )
        open_button = create_button("Open files…", self.open_files_requested.emit, "primary")
        demo_button = create_button("Try the synthetic demo", self.demo_requested.emit)
        return create_empty_state(
            "Drop a capsule exam here",
            hints,
            create_row_layout(SPACER, open_button, demo_button, SPACER),
        )
