"""The dialog that fills in an exam's patient from a modality worklist."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QLineEdit, QWidget

from wcirs_app.window import dialogs
from wcirs_app.window.archive.destinations import DestinationPicker
from wcirs_app.window.archive.requests import RequestRunner
from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.widgets import (
    SPACER,
    TextTable,
    create_button,
    create_column_layout,
    create_label,
    create_row_layout,
)
from wcirs_core.archive.destinations import Service
from wcirs_core.archive.orders import (
    ORDER_COLUMNS,
    Order,
    OrderQuery,
    apply_order,
    find_orders,
    format_patient,
    is_other_patient,
)
from wcirs_core.clinical.times import parse_date
from wcirs_core.formatting import format_count
from wcirs_core.library import Exam, Library
from wcirs_core.reports.coverage import format_patient_heading

_COLUMN_WIDTHS = (200, 110, 100, 120, 100, 80)


class OrderDialog(dialogs.Dialog):
    """Searches only on request, and asks before it copies an order to the exam."""

    def __init__(
        self, parent: QWidget, library: Library, executor: BackgroundExecutor, exam: Exam
    ) -> None:
        self._picker = DestinationPicker(library, executor, Service.WORKLIST)
        super().__init__(parent, "Look up the patient")
        self._library, self._exam = library, exam
        self._orders: list[Order] = []
        self.runner = RequestRunner(executor, self._refresh_buttons)
        self._name_field = QLineEdit(placeholderText="Family name")
        self._identifier_field = QLineEdit(exam.patient.identifier, placeholderText="Patient ID")
        self._accession_field = QLineEdit(placeholderText="Accession number")
        self._date_field = QLineEdit(placeholderText="Scheduled, YYYY-MM-DD")
        fields = (self._name_field, self._identifier_field, self._accession_field, self._date_field)
        for field in fields:
            field.setAccessibleName(field.placeholderText())
            field.returnPressed.connect(self._start_search)
        self.table = TextTable(list(ORDER_COLUMNS.values()), _COLUMN_WIDTHS)
        self.table.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.table.itemSelectionChanged.connect(self._refresh_buttons)
        self.table.doubleClicked.connect(self._confirm_order)
        for key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            shortcut = QShortcut(QKeySequence(key), self.table, self._confirm_order)
            shortcut.setContext(Qt.ShortcutContext.WidgetShortcut)
        self._search_button = create_button("&Search", self._start_search)
        self._use_button = create_button("&Use this order…", self._confirm_order, "primary")
        self._picker.list_changed.connect(self._refresh_buttons)
        self.setLayout(
            create_column_layout(
                create_label(format_patient_heading(exam), "heading", wrap=True),
                self._picker,
                create_row_layout(*fields, self._search_button),
                self.table,
                self.runner.label,
                create_row_layout(SPACER, self._use_button, create_button("Close", self.reject)),
                margin=16,
                spacing=12,
            )
        )
        self.resize(960, 520)
        self._refresh_buttons()
        self._name_field.setFocus()

    def _get_selected_order(self) -> Order | None:
        indices = self.table.selectionModel().selectedRows()
        return self._orders[indices[0].row()] if indices else None

    def _refresh_buttons(self) -> None:
        self._search_button.setEnabled(self._picker.destination is not None)
        self._use_button.setEnabled(self._get_selected_order() is not None)

    def _start_search(self) -> None:
        if not (destination := self._picker.destination) or self.runner.is_busy:
            return
        with dialogs.report_errors(self):
            query = OrderQuery(
                self._name_field.text(),
                self._identifier_field.text(),
                self._accession_field.text(),
                scheduled_date=parse_date(self._date_field.text()),
            )
            self._show_orders([])
            self.runner.start_request(
                f"Searching {destination}…",
                lambda _: find_orders(destination, query),
                self._show_orders,
            )

    def _show_orders(self, orders: list[Order]) -> None:
        self.table.clearSelection()
        self._orders = orders
        self.table.show_rows([[value or "" for value in order.list_values()] for order in orders])
        self.runner.show_status(f"Found {format_count(len(orders), 'order')}.")
        if orders:
            self.table.selectRow(0)
            self.table.setFocus()

    def _confirm_order(self) -> None:
        if not (order := self._get_selected_order()):
            return
        with dialogs.report_errors(self):
            exam = self._library.exam(self._exam.id)
            accession_number = order.identifiers.accession_number
            description = f"Order {accession_number} is for {format_patient(order.patient)}."
            if replace_patient := is_other_patient(exam, order):
                answer = "&Replace"
                question = f"The exam is of {format_patient(exam.patient)}. Replace its patient?"
            else:
                answer, question = "&Use", f"Use it for {exam.name}?"
            use_order = partial(self._use_order, order, replace_patient)
            dialogs.ask_question(self, f"{description}\n\n{question}", {answer: use_order})

    def _use_order(self, order: Order, replace_patient: bool) -> None:
        apply_order(self._library, self._exam, order, replace_patient)
        self.accept()
