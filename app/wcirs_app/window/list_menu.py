"""A menu of users' texts, to which they can add and from which they can remove."""

from collections.abc import Callable, Iterable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMenu, QWidget

from wcirs_app.window import dialogs

_MAX_MENU_TEXT_LENGTH = 80


def show_list_menu(
    anchor: QWidget,
    entries: Iterable[str],
    on_select: Callable[[str], object],
    addition: tuple[str, Callable[[], object]],
    removal: tuple[Iterable[str], Callable[[str], object]],
) -> None:
    """Show a menu of `entries` below `anchor`.

    `addition` is the text and callback of the action that extends the list. `removal` has the
    entries that can be removed, and the callback that removes one.
    """

    def add_action(menu: QMenu, text: str, callback: Callable[[], object]) -> None:
        def run_callback() -> None:
            with dialogs.report_errors(anchor.window()):
                callback()

        menu.addAction(text, run_callback)

    menu = QMenu(anchor)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    for entry in entries:
        add_action(menu, _format_menu_text(entry), partial(on_select, entry))
    menu.addSeparator()
    add_action(menu, *addition)
    removable_entries, on_remove = removal
    removal_menu = menu.addMenu("&Remove from this list")
    for entry in removable_entries:
        add_action(removal_menu, _format_menu_text(entry), partial(on_remove, entry))
    removal_menu.setEnabled(not removal_menu.isEmpty())
    menu.popup(anchor.mapToGlobal(anchor.rect().bottomLeft()))
    menu.setActiveAction(next(action for action in menu.actions() if not action.isSeparator()))


def _format_menu_text(text: str) -> str:
    """Return `text` on one line of limited length, with Qt's mnemonic prefix escaped."""
    line = " ".join(text.split())
    if len(line) > _MAX_MENU_TEXT_LENGTH:
        line = line[:_MAX_MENU_TEXT_LENGTH] + "…"
    return line.replace("&", "&&")
