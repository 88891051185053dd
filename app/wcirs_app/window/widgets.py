"""Reusable widgets and layout builders."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QTableView,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

SPACER = None
"""A stretchable gap in `create_row_layout` or `create_column_layout`."""
WHEEL_STEP_ANGLE = 120
"""One notch of a mouse wheel, in eighths of a degree."""


def create_label(text: str = "", role: str = "", wrap: bool = False) -> QLabel:
    """Return a plain-text label, so that markup in users' text is not interpreted.

    `role` selects a rule of the style sheet.
    """
    label = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    label.setProperty("role", role)
    return label


def set_role(widget: QWidget, role: str) -> None:
    """Change the style sheet role of a `widget` that may already be visible."""
    if widget.property("role") != role:
        widget.setProperty("role", role)
        widget.style().unpolish(widget)
        widget.style().polish(widget)


class ElidedLabel(QLabel):
    """A one-line label that elides its text, so that a long name cannot widen the window."""

    def __init__(self, role: str = "") -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self.setProperty("role", role)

    def minimumSizeHint(self) -> QSize:
        return QSize(40, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        text = self.fontMetrics().elidedText(
            self.text(), Qt.TextElideMode.ElideRight, self.width() + 1
        )
        with QPainter(self) as painter:
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, text)


def create_button(text: str, on_click: Callable[[], object], role: str = "") -> QPushButton:
    """Return a button that calls `on_click` without arguments."""
    button = QPushButton(text, autoDefault=False)
    button.setProperty("role", role)
    button.clicked.connect(lambda: on_click())
    return button


class ValueComboBox(QComboBox):
    """A combo box of Python values. Qt's item data would convert a `StrEnum` to a string."""

    def __init__(self, options: Mapping[Any, str], on_select: Callable[[Any], object]) -> None:
        super().__init__()
        self._values = list(options)
        self.addItems(list(options.values()))
        self.setMaxVisibleItems(20)
        self.activated.connect(lambda index: on_select(self._values[index]))

    def get_value(self) -> Any:
        return self._values[self.currentIndex()]

    def set_value(self, value: object) -> None:
        """Select `value`, or clear the selection if it is not one of the options."""
        self.setCurrentIndex(self._values.index(value) if value in self._values else -1)


class WheelAccumulator:
    """Converts wheel events to whole steps. A touchpad sends fractions of a step."""

    def __init__(self) -> None:
        self._remaining_angle = 0

    def take_steps(self, event: QWheelEvent) -> int:
        """Return the signed number of completed steps, retaining the remainder."""
        self._remaining_angle += event.angleDelta().y()
        step_count = int(self._remaining_angle / WHEEL_STEP_ANGLE)
        self._remaining_angle -= step_count * WHEEL_STEP_ANGLE
        return step_count


def configure_row_selection(view: QTableView, column_widths: Sequence[int]) -> None:
    """Make `view` read-only with single-row selection. Its last column fills the width left."""
    view.setShowGrid(False)
    view.setTabKeyNavigation(False)
    view.setEditTriggers(QTableView.EditTrigger.NoEditTriggers)
    view.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
    view.setSelectionMode(QTableView.SelectionMode.SingleSelection)
    view.verticalHeader().hide()
    view.verticalHeader().setDefaultSectionSize(38)
    header = view.horizontalHeader()
    header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
    header.setHighlightSections(False)
    header.setStretchLastSection(True)
    for index, width in enumerate(column_widths):
        header.resizeSection(index, width)


class TextTable(QTableWidget):
    """A table of plain text that takes no focus, so that key presses go to its page."""

    def __init__(self, headers: Sequence[str], column_widths: Sequence[int]) -> None:
        super().__init__(0, len(headers))
        self.setWordWrap(False)
        self.setHorizontalHeaderLabels(headers)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        configure_row_selection(self, column_widths)
        self.rows: list[tuple[str, ...]] = []

    def show_rows(self, rows: Sequence[Sequence[object]]) -> None:
        """Display `rows` as strings, updating only those that have changed."""
        previous_rows, self.rows = self.rows, [tuple(map(str, cells)) for cells in rows]
        self.setRowCount(len(rows))
        for row, cells in enumerate(self.rows):
            if [cells] != previous_rows[row : row + 1]:
                for column, text in enumerate(cells):
                    cell = QTableWidgetItem(text)
                    cell.setFlags(cell.flags() & ~Qt.ItemFlag.ItemIsEditable)
                    self.setItem(row, column, cell)

    def get_cell(self, row: int, column: int) -> QTableWidgetItem:
        return cast(QTableWidgetItem, self.item(row, column))


def create_row_layout(
    *children: QWidget | QLayout | None, margin: int = 0, spacing: int = 8
) -> QBoxLayout:
    return _populate_layout(QHBoxLayout(), children, margin, spacing)


def create_column_layout(
    *children: QWidget | QLayout | None, margin: int = 0, spacing: int = 8
) -> QBoxLayout:
    return _populate_layout(QVBoxLayout(), children, margin, spacing)


def wrap_layout(layout: QLayout) -> QWidget:
    """Return a widget that contains `layout`."""
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def create_text_form(
    rows: Iterable[tuple[str, str]], spacing: int, wrap: bool = False
) -> QFormLayout:
    """Return a form of (name, text) `rows` whose text can be selected."""
    form = QFormLayout(verticalSpacing=spacing, horizontalSpacing=16)
    for name, text in rows:
        value_label = create_label(text, wrap=wrap)
        value_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        form.addRow(create_label(name, "muted"), value_label)
    return form


def create_empty_state(title: str, hints: Sequence[str], *extra_layouts: QLayout) -> QWidget:
    """Return the centred title and hints of a page that has no content yet."""
    labels = [create_label(title, "title"), *(create_label(hint, "muted") for hint in hints)]
    for label in labels:
        label.setAlignment(Qt.AlignmentFlag.AlignCenter)
    return wrap_layout(create_column_layout(SPACER, *labels, *extra_layouts, SPACER, spacing=14))


def disable_child_focus(page: QWidget) -> None:
    """Prevent the children of `page` from taking keyboard focus when clicked."""
    for widget in page.findChildren(QWidget):
        if widget.window() is page:
            widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)


def _populate_layout(
    layout: QBoxLayout, children: tuple[QWidget | QLayout | None, ...], margin: int, spacing: int
) -> QBoxLayout:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for child in children:
        if child is SPACER:
            layout.addStretch()
        elif isinstance(child, QLayout):
            layout.addLayout(child)
        else:
            layout.addWidget(child)
    return layout
