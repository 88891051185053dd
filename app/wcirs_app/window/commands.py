"""Commands, from which the menus, shortcuts, buttons and shortcut sheet are built."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar, cast

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QApplication, QLineEdit, QMainWindow, QMenu, QPushButton, QWidget

from wcirs_app.window.dialogs import report_errors
from wcirs_app.window.widgets import create_button


@dataclass(frozen=True)
class Command:
    """An action of the reader. `text` is its menu label, with `&` before the mnemonic."""

    text: str
    callback: Callable[[], object]
    keys: str = ""
    """Key sequences in Qt's notation, separated by spaces."""
    is_checked: Callable[[], bool] | None = None
    auto_repeat: bool = False
    """Whether holding the key repeats the command. It must be false for a decision."""


@dataclass(frozen=True)
class Submenu:
    text: str
    menu_items: "MenuItems"


SEPARATOR = None
Value = TypeVar("Value")
MenuItems: TypeAlias = Sequence[Command | Submenu | None]
MenuBar: TypeAlias = Mapping[str, MenuItems]


def create_choice_submenu(
    text: str,
    options: Mapping[Value, str],
    get_value: Callable[[], Value],
    on_select: Callable[[Value], object],
) -> Submenu:
    """Return a submenu with one checkable command for each value and label in `options`."""

    def create_command(value: Value) -> Command:
        return Command(
            options[value], lambda: on_select(value), is_checked=lambda: get_value() == value
        )

    return Submenu(text, [create_command(value) for value in options])


def create_command_button(owner: QWidget, command: Command, role: str = "") -> QPushButton:
    """Return a button that runs `command` and shows its expected errors over `owner`."""
    return create_button(command.text, lambda: _run_command(owner, command), role)


def _run_command(owner: QWidget, command: Command) -> None:
    with report_errors(owner):
        command.callback()


class MenuController(QObject):
    """Builds a window's menus and shortcuts from a `MenuBar`."""

    def __init__(self, window: QMainWindow) -> None:
        super().__init__(window)
        self._window = window
        self._menus: list[QMenu] = []
        self._actions: dict[QAction, Command] = {}
        self.menu_bar: MenuBar = {}
        cast(QApplication, QApplication.instance()).focusChanged.connect(self._update_shortcuts)

    def set_menu_bar(self, menu_bar: MenuBar) -> None:
        """Replace all menus and their shortcuts."""
        self._window.menuBar().clear()
        for action in self._actions:
            action.setShortcuts([])
        for menu in self._menus:
            menu.deleteLater()
        self.menu_bar, self._actions = menu_bar, {}
        self._menus = [
            self._populate_menu(QMenu(text, self._window), menu_items)
            for text, menu_items in menu_bar.items()
        ]
        for menu in self._menus:
            self._window.menuBar().addMenu(menu)
        self._update_shortcuts()

    def _update_shortcuts(self) -> None:
        """Disable the shortcuts while a line edit has focus, and enable them otherwise."""
        is_typing = isinstance(QApplication.focusWidget(), QLineEdit)
        for action, command in self._actions.items():
            action.setShortcuts([] if is_typing else list(map(QKeySequence, command.keys.split())))

    def _populate_menu(self, menu: QMenu, menu_items: MenuItems) -> QMenu:
        for menu_item in menu_items:
            if menu_item is SEPARATOR:
                menu.addSeparator()
            elif isinstance(menu_item, Submenu):
                menu.addMenu(self._populate_menu(QMenu(menu_item.text, menu), menu_item.menu_items))
            else:
                self._add_action(menu, menu_item)
        return menu

    def _add_action(self, menu: QMenu, command: Command) -> None:
        action = menu.addAction(command.text)
        action.setAutoRepeat(command.auto_repeat)
        action.triggered.connect(lambda: _run_command(self._window, command))
        if is_checked := command.is_checked:
            action.setCheckable(True)
            menu.aboutToShow.connect(lambda: action.setChecked(is_checked()))
        self._actions[action] = command


def list_shortcuts(menu_items: MenuItems, prefix: str = "") -> list[tuple[str, str]]:
    """Return (key sequence, `prefix` + label) for each command that has a shortcut.

    Text after a tab in a label is a key that a widget handles, and is listed as the shortcut.
    """
    shortcuts = []
    for menu_item in menu_items:
        if isinstance(menu_item, Submenu):
            title = menu_item.text.replace("&", "")
            shortcuts += list_shortcuts(menu_item.menu_items, f"{title}: ")
        elif menu_item:
            text, _, displayed_keys = menu_item.text.replace("&", "").rstrip("…").partition("\t")
            if keys := displayed_keys or menu_item.keys.partition(" ")[0]:
                shortcuts.append((keys, prefix + text))
    return shortcuts
