"""The dialog that asks for a new study's plan and cases."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QFormLayout,
    QLineEdit,
    QPlainTextEdit,
    QSpinBox,
    QTableWidget,
    QWidget,
)
from shiboken6 import isValid

from wcirs_app.window import dialogs
from wcirs_app.window.names import SENSITIVITY_LEVEL_NAMES
from wcirs_app.window.studies.sample_size_dialog import SampleSizeDialog, create_margin_field
from wcirs_app.window.widgets import (
    SPACER,
    TextTable,
    ValueComboBox,
    create_button,
    create_column_layout,
    create_label,
    create_row_layout,
)
from wcirs_core.errors import InvalidInputError, WcirsError
from wcirs_core.formatting import format_sentence_case
from wcirs_core.library import Library
from wcirs_core.reports.coverage import format_patient_heading
from wcirs_core.study import case_list
from wcirs_core.study.plan import MAX_TOLERANCE, MAX_WASHOUT_DAYS, Plan, StudyDesign
from wcirs_core.study.ranges import format_ranges, parse_ranges

_COLUMNS = ("Exam", "Patient", "Images", "Leave out")
_EXCLUSION_COLUMN = _COLUMNS.index("Leave out")
_CHECK_STATES = {True: Qt.CheckState.Checked, False: Qt.CheckState.Unchecked}
_HINT = (
    "Tick the cases. Under “Leave out”, type any images taken outside the body, such as "
    "1-140; 51200-end. Nothing here can be changed once the study is made."
)


class ProtocolDialog(dialogs.FormDialog):
    """Passes `on_submit` the plan, the cases and a function that closes the dialog."""

    def __init__(
        self,
        parent: QWidget,
        library: Library,
        on_submit: Callable[[Plan, list[case_list.Choice], Callable[[], None]], object],
    ) -> None:
        self._library, self._exams = library, library.exams()
        self.name = QLineEdit()
        self.readers = QPlainTextEdit(placeholderText="One on each line", tabChangesFocus=True)
        self.readers.setFixedHeight(160)
        designs = {design: format_sentence_case(design.description) for design in StudyDesign}
        self.design = ValueComboBox(designs, self._enable_two_arm_fields)
        self.margin = create_margin_field()
        self.washout = QSpinBox(maximum=MAX_WASHOUT_DAYS, value=Plan.washout_days, suffix=" days")
        self._seed_field = QSpinBox(maximum=2**31 - 1, value=Plan.seed)
        self._sensitivity_combo = ValueComboBox(SENSITIVITY_LEVEL_NAMES, lambda _: None)
        self._sensitivity_combo.set_value(Plan.amount)
        self._tolerance_field = QSpinBox(
            maximum=MAX_TOLERANCE, value=Plan.tolerance, suffix=" images apart"
        )
        left_form, right_form = QFormLayout(), QFormLayout()
        left_form.addRow("&Name", self.name)
        left_form.addRow("&Readers", self.readers)
        right_form.addRow("&Design", self.design)
        right_form.addRow("&Washout", self.washout)
        right_form.addRow("Non-inferiority mar&gin", self.margin)
        right_form.addRow("&Model", self._sensitivity_combo)
        right_form.addRow("Match &up to", self._tolerance_field)
        right_form.addRow("&Seed", self._seed_field)
        self.table = self._create_table()
        selection_buttons = create_row_layout(
            create_button("Tick &all", lambda: self._set_checked_rows(range(len(self._exams)))),
            create_button(
                "From a &CSV…",
                lambda: dialogs.ask_open_paths(self, "Case list", False, self.load_case_list),
            ),
            SPACER,
            create_button("Sample si&ze…", self._show_sample_size),
        )
        form = create_column_layout(
            create_row_layout(create_column_layout(left_form, SPACER), right_form, spacing=24),
            create_label(_HINT, "muted", True),
            self.table,
            selection_buttons,
            spacing=12,
        )
        super().__init__(
            parent,
            "New study",
            form,
            lambda: on_submit(self._build_plan(), self._build_choices(), self._close_dialog),
        )
        self.resize(900, 640)
        self.name.setFocus()

    def load_case_list(self, paths: Sequence[Path]) -> None:
        """Check the exams listed in the CSV file `paths[0]`, and fill in their excluded ranges."""
        with dialogs.report_errors(self):
            excluded_ranges = {
                exam.id: ranges
                for exam, ranges in case_list.read_case_list(self._library, paths[0])
            }
            rows = [row for row, exam in enumerate(self._exams) if exam.id in excluded_ranges]
            self._set_checked_rows(rows)
            for row in rows:
                self.table.get_cell(row, _EXCLUSION_COLUMN).setText(
                    format_ranges(excluded_ranges[self._exams[row].id])
                )

    def close_after_submit(self) -> None:
        """Stay open until the study has been created, so that an error loses no input."""

    def _close_dialog(self) -> None:
        if isValid(self):
            super().close_after_submit()

    def _enable_two_arm_fields(self, design: StudyDesign) -> None:
        for field in (self.washout, self.margin):
            field.setEnabled(len(design.arms) > 1)

    def _show_sample_size(self) -> None:
        reader_count = len(self._list_readers())
        dialogs.open_dialog(SampleSizeDialog(self, reader_count, self.margin.value()))

    def _list_readers(self) -> tuple[str, ...]:
        return tuple(filter(str.strip, self.readers.toPlainText().splitlines()))

    def _create_table(self) -> TextTable:
        table = TextTable(_COLUMNS, (90, 380, 90))
        table.show_rows(
            [
                (exam.id, format_patient_heading(exam), f"{exam.image_count:,}", "")
                for exam in self._exams
            ]
        )
        table.setEditTriggers(QTableWidget.EditTrigger.AllEditTriggers)
        table.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        for row in range(len(self._exams)):
            table.get_cell(row, 0).setCheckState(Qt.CheckState.Unchecked)
            cell = table.get_cell(row, _EXCLUSION_COLUMN)
            cell.setFlags(cell.flags() | Qt.ItemFlag.ItemIsEditable)
        return table

    def _set_checked_rows(self, rows: Sequence[int]) -> None:
        for row in range(len(self._exams)):
            self.table.get_cell(row, 0).setCheckState(_CHECK_STATES[row in rows])

    def _build_plan(self) -> Plan:
        return Plan(
            name=self.name.text(),
            readers=self._list_readers(),
            design=self.design.get_value(),
            washout_days=self.washout.value(),
            seed=self._seed_field.value(),
            amount=self._sensitivity_combo.get_value(),
            tolerance=self._tolerance_field.value(),
            margin=(self.margin.value() or None) if self.margin.isEnabled() else None,
        )

    def _build_choices(self) -> list[case_list.Choice]:
        self.table.setCurrentCell(-1, -1)  # commits a cell that is still being edited
        choices = []
        for row, exam in enumerate(self._exams):
            if self.table.get_cell(row, 0).checkState() is Qt.CheckState.Checked:
                try:
                    ranges = parse_ranges(
                        self.table.get_cell(row, _EXCLUSION_COLUMN).text(), exam.image_count
                    )
                except WcirsError as error:
                    raise InvalidInputError(f"Exam {exam.id}: {error}") from None
                choices.append(case_list.Choice(exam, ranges))
        return choices
