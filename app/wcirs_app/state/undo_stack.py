"""Undo and redo. Both append revisions to the library, like any other edit."""

from collections.abc import Callable
from typing import NamedTuple


class UndoCommand(NamedTuple):
    description: str
    undo: Callable[[], None]
    redo: Callable[[], None]


class UndoStack:
    def __init__(self) -> None:
        self._undo_commands: list[UndoCommand] = []
        self._redo_commands: list[UndoCommand] = []

    def record_command(self, command: UndoCommand) -> None:
        """Push a command that has already been applied, and discard the redo history."""
        self._undo_commands.append(command)
        self._redo_commands.clear()

    def undo_command(self) -> str:
        """Undo the last command and return a status message."""
        if not self._undo_commands:
            return "There is nothing to undo."
        self._undo_commands[-1].undo()  # before the pop, so a failed command stays on the stack
        self._redo_commands.append(self._undo_commands.pop())
        return f"Undone: {self._redo_commands[-1].description}."

    def redo_command(self) -> str:
        """Redo the last undone command and return a status message."""
        if not self._redo_commands:
            return "There is nothing to redo."
        self._redo_commands[-1].redo()
        self._undo_commands.append(self._redo_commands.pop())
        return f"Redone: {self._undo_commands[-1].description}."
