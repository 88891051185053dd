"""Ask which of several exams in the opened paths to import."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from wcirs_app.window.dialogs import FormDialog, open_dialog
from wcirs_app.window.widgets import create_column_layout, create_label
from wcirs_core.errors import InvalidInputError

if TYPE_CHECKING:
    from wcirs_core.media.recordings import Recording


def ask_recordings(
    parent: QWidget,
    recordings: Sequence["Recording"],
    on_selected: Callable[[list["Recording"]], object],
) -> None:
    """Offer an exam for each of `recordings`, and call `on_selected` with the checked ones."""
    checklist = QListWidget()
    checklist.setAccessibleName("Exams to import")
    checklist.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    checklist.setWordWrap(True)
    for recording in recordings:
        QListWidgetItem(recording.description, checklist).setCheckState(Qt.CheckState.Checked)

    def submit() -> None:
        selected = [
            recording
            for index, recording in enumerate(recordings)
            if checklist.item(index).checkState() is Qt.CheckState.Checked
        ]
        if not selected:
            raise InvalidInputError("Select at least one exam.")
        on_selected(selected)

    prompt = (
        f"These files hold {len(recordings):,} exams. Each selected one is imported separately."
    )
    dialog = FormDialog(
        parent,
        "Import exams",
        create_column_layout(create_label(prompt, wrap=True), checklist),
        submit,
    )
    dialog.setMinimumWidth(720)
    open_dialog(dialog)
