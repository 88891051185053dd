"""The dialog that chooses the source of a study's reference standard."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QFormLayout, QLineEdit, QStackedWidget, QWidget

from wcirs_app.window import dialogs
from wcirs_app.window.widgets import (
    SPACER,
    ValueComboBox,
    create_button,
    create_column_layout,
    create_label,
    create_row_layout,
    wrap_layout,
)
from wcirs_core.errors import InvalidInputError
from wcirs_core.library.reads import normalise_reader_name
from wcirs_core.study.reference import save_expert_reference
from wcirs_core.study.reference_import import import_expert_reads, import_truth_table
from wcirs_core.study.studies import Study

_TABLE_HINT = "A CSV with the columns exam, first image, last image and label, or with times."
_EXPERT_HINT = (
    "A reader of this study, who is then left out of the analysis, "
    "or someone who has signed a report of every case."
)
_CONSENSUS_HINT = "The model is given a sensitivity only over cases that have an unaided read."
_SOURCE_NAMES = {
    "table": "An expert's table",
    "expert": "An expert's reads",
    "consensus": "The adjudicated consensus of the reads",
}


class ReferenceDialog(dialogs.FormDialog):
    """Passes `on_submit` a function that stores the chosen reference in a study."""

    def __init__(
        self, parent: QWidget, on_submit: Callable[[Callable[[Study], object]], object]
    ) -> None:
        self._path_field = QLineEdit(placeholderText="File")
        self._name_field = QLineEdit(placeholderText="Name")
        self._unlisted_box = QCheckBox("A case with no row is &normal")
        self._aided_box = QCheckBox("Its author saw the &model's findings")
        browse_button = create_button(
            "&Browse…", lambda: dialogs.ask_open_paths(self, "Truth table", False, self._set_path)
        )
        table_options = wrap_layout(
            create_column_layout(
                create_label(_TABLE_HINT, "muted", True),
                create_row_layout(self._path_field, browse_button),
                self._unlisted_box,
                self._aided_box,
            )
        )
        expert_options = wrap_layout(
            create_column_layout(
                create_label(_EXPERT_HINT, "muted", True), self._name_field, SPACER
            )
        )
        consensus_options = create_label(_CONSENSUS_HINT, "muted", True)
        stack = QStackedWidget()
        for options in (table_options, expert_options, consensus_options):
            stack.addWidget(options)
        self._source_combo = ValueComboBox(_SOURCE_NAMES, lambda _: None)
        self._source_combo.currentIndexChanged.connect(stack.setCurrentIndex)
        source_form = QFormLayout()
        source_form.addRow("&Source", self._source_combo)
        form = create_column_layout(source_form, stack, spacing=12)
        super().__init__(parent, "Reference standard", form, lambda: on_submit(self._build_task()))
        self.setMinimumWidth(600)
        self.setTabOrder(self._source_combo, self._name_field)
        self._path_field.setFocus()

    def _set_path(self, paths: Sequence[Path]) -> None:
        self._path_field.setText(str(paths[0]))

    def _build_task(self) -> Callable[[Study], object]:
        source = self._source_combo.get_value()
        if source == "expert":
            expert = normalise_reader_name(self._name_field.text())
            return lambda study: import_expert_reads(study, expert)
        if source == "consensus":
            return lambda study: save_expert_reference(study, None)
        if not self._path_field.text():
            raise InvalidInputError("Choose the table's file.")
        path = Path(self._path_field.text())
        is_aided, unlisted_are_normal = self._aided_box.isChecked(), self._unlisted_box.isChecked()
        return lambda study: import_truth_table(study, path, is_aided, unlisted_are_normal)
