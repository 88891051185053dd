"""The dialog that estimates a study's sample size from the coordinator's assumptions."""

from PySide6.QtWidgets import QDialogButtonBox, QDoubleSpinBox, QFormLayout, QSpinBox, QWidget

from wcirs_app.window import dialogs
from wcirs_app.window.widgets import create_column_layout, create_label
from wcirs_core.errors import InvalidInputError
from wcirs_core.study.plan import MAX_MARGIN, MAX_READERS, Assumptions
from wcirs_core.study.sample_size import format_sample_size

_DEFAULT_READER_COUNT = 6
_FIELDS = {
    "sensitivity": ("&Unaided sensitivity", 1, 99, " %"),
    "difference": ("Aided &minus unaided", -50, 50, " points"),
    "reader_deviation": ("Its &SD between readers", 0, 50, " points"),
    "arm_correlation": ("Correlation between &arms", 0, 0.99, ""),
    "reader_correlation": ("Correlation &between readers", 0, 0.99, ""),
}
"""The label, minimum, maximum and unit of each field of `Assumptions`."""


def create_margin_field() -> QDoubleSpinBox:
    """Return a field for a non-inferiority margin, in which 0 means none."""
    field = QDoubleSpinBox(maximum=MAX_MARGIN, decimals=1, suffix=" points")
    field.setSpecialValueText("None")
    return field


class SampleSizeDialog(dialogs.Dialog):
    def __init__(self, parent: QWidget, reader_count: int, margin: float) -> None:
        super().__init__(parent, "Sample size")
        self._reader_field = QSpinBox(minimum=2, maximum=MAX_READERS)
        self._reader_field.setValue(reader_count or _DEFAULT_READER_COUNT)
        self._margin_field = create_margin_field()
        self._margin_field.setValue(margin)
        form = QFormLayout()
        form.addRow("&Readers", self._reader_field)
        form.addRow("Non-inferiority mar&gin", self._margin_field)
        self._fields = {}
        for name, (label, minimum, maximum, unit) in _FIELDS.items():
            field = QDoubleSpinBox(minimum=minimum, maximum=maximum, suffix=unit)
            field.setDecimals(1 if unit else 2)
            field.setSingleStep(1 if unit else 0.05)
            field.setValue(getattr(Assumptions, name))
            form.addRow(label, field)
            self._fields[name] = field
        for spin_box in (self._margin_field, *self._fields.values()):
            spin_box.valueChanged.connect(self._show_estimate)
        self._reader_field.valueChanged.connect(self._show_estimate)
        self.estimate_label = create_label(wrap=True)
        self.estimate_label.setMinimumSize(440, 70)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.rejected.connect(self.reject)
        self.setLayout(
            create_column_layout(form, self.estimate_label, buttons, margin=16, spacing=12)
        )
        self._show_estimate()

    def _show_estimate(self) -> None:
        values = {name: field.value() for name, field in self._fields.items()}
        try:
            assumptions = Assumptions(margin=self._margin_field.value() or None, **values)
            text = format_sample_size(assumptions, self._reader_field.value())
        except InvalidInputError as error:
            text = str(error)
        self.estimate_label.setText(text)
