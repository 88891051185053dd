"""The dialogs that show a fine-tuning or a measurement, and change the default model."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHeaderView, QWidget

from wcirs_app.state.model_tasks import LearningOutcome, MeasurementOutcome, ResultText
from wcirs_app.window.dialogs import Dialog
from wcirs_app.window.widgets import (
    SPACER,
    TextTable,
    create_button,
    create_column_layout,
    create_label,
    create_row_layout,
)

_ROW_HEIGHT = 30
_MAX_VISIBLE_ROWS = 12


class _ResultDialog(Dialog):
    """A summary, a table and warnings. Only its primary button accepts it, and Enter does not."""

    def __init__(
        self, parent: QWidget, title: str, text: ResultText, note: str, labels: tuple[str, str]
    ) -> None:
        """`labels` are those of the buttons that accept and reject the dialog."""
        super().__init__(parent, title)
        self.table = TextTable(text.columns, ())
        self.table.show_rows(text.rows)
        self.table.verticalHeader().setDefaultSectionSize(_ROW_HEIGHT)
        header = self.table.horizontalHeader()
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        visible_height = min(len(text.rows), _MAX_VISIBLE_ROWS) * _ROW_HEIGHT
        self.table.setFixedHeight(header.sizeHint().height() + visible_height + 4)
        self.accept_button = create_button(labels[0], self.accept, "primary")
        reject_button = create_button(labels[1], self.reject)
        self.setLayout(
            create_column_layout(
                create_label(text.summary, wrap=True),
                self.table,
                *(create_label(warning, "notice", wrap=True) for warning in text.warnings),
                create_label(note, "muted", wrap=True),
                create_row_layout(SPACER, self.accept_button, reject_button),
                margin=16,
                spacing=12,
            )
        )
        self.resize(760, self.heightForWidth(760))
        reject_button.setFocus()


class ComparisonDialog(_ResultDialog):
    def __init__(
        self, parent: QWidget, outcome: LearningOutcome, on_switch: Callable[[], object]
    ) -> None:
        note = (
            f"The new model is in File > Models as “{outcome.model_name}”. "
            "Switching affects new scans only."
        )
        labels = "&Switch to the new model", "&Keep the old model"
        super().__init__(parent, "The old and the new model", outcome.text, note, labels)
        self.table.setSelectionMode(TextTable.SelectionMode.NoSelection)
        self.accepted.connect(on_switch)


class ThresholdDialog(_ResultDialog):
    def __init__(
        self, parent: QWidget, outcome: MeasurementOutcome, on_select: Callable[[float], object]
    ) -> None:
        note = (
            "To change the threshold of new scans, select a row. A copy of the model with that "
            "threshold becomes the default, and File > Models can restore the original."
        )
        labels = "&Use the selected threshold", "&Close"
        super().__init__(parent, "The model on signed reads", outcome.text, note, labels)
        current_row = outcome.thresholds.index(outcome.current_threshold)
        self.table.currentCellChanged.connect(
            lambda row, *_: self.accept_button.setEnabled(row != current_row)
        )
        self.table.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.table.setCurrentCell(current_row, 0)
        self.table.setFocus()
        self.accepted.connect(lambda: on_select(outcome.thresholds[self.table.currentRow()]))
