"""The shortcut sheet, the model card and the About box."""

from PySide6.QtWidgets import QDialogButtonBox, QFrame, QLayout, QScrollArea, QWidget

from wcirs_app.window.commands import MenuBar, list_shortcuts
from wcirs_app.window.dialogs import Dialog, open_dialog, show_message
from wcirs_app.window.widgets import (
    SPACER,
    create_column_layout,
    create_label,
    create_row_layout,
    create_text_form,
    wrap_layout,
)
from wcirs_core import __version__
from wcirs_core.domain.model_card import ModelCard, format_card_rows
from wcirs_core.formatting import DISCLAIMER

_SHORTCUT_COLUMN_COUNT = 4


def show_shortcuts(parent: QWidget, menu_bar: MenuBar) -> None:
    """Show the shortcuts of each menu, in columns of similar height."""
    columns = [create_column_layout(spacing=6) for _ in range(_SHORTCUT_COLUMN_COUNT)]
    line_counts = [0] * _SHORTCUT_COLUMN_COUNT
    groups = {
        menu_title.replace("&", ""): list_shortcuts(menu_items)
        for menu_title, menu_items in menu_bar.items()
    }
    for menu_title, shortcuts in sorted(groups.items(), key=lambda group: -len(group[1])):
        column_index = line_counts.index(min(line_counts))
        line_counts[column_index] += len(shortcuts) + 2
        columns[column_index].addWidget(create_label(menu_title, "heading"))
        columns[column_index].addLayout(create_text_form(shortcuts, spacing=2))
    _show_scrollable_dialog(
        parent,
        "Shortcuts",
        create_row_layout(
            *(create_column_layout(column, SPACER) for column in columns), spacing=18
        ),
        1320,
    )


def show_card(parent: QWidget, card: ModelCard, sha256: str) -> None:
    _show_scrollable_dialog(
        parent,
        "The model",
        create_text_form(format_card_rows(card, sha256), spacing=8, wrap=True),
        820,
    )


def show_about(parent: QWidget) -> None:
    licence = "It is free software under the GNU Affero General Public License, version 3."
    show_message(parent, f"WCIRS Reader {__version__}\n\n{DISCLAIMER}\n\n{licence}")


def _show_scrollable_dialog(parent: QWidget, title: str, content: QLayout, width: int) -> None:
    dialog = Dialog(parent, title)
    scroll_area = QScrollArea(widgetResizable=True)
    scroll_area.setFrameShape(QFrame.Shape.NoFrame)
    scroll_area.setWidget(wrap_layout(content))
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
    buttons.rejected.connect(dialog.reject)
    dialog.setLayout(create_column_layout(scroll_area, buttons, margin=16))
    dialog.resize(width, 700)
    open_dialog(dialog)
