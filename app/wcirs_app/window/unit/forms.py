"""Dialogs that assign an exam and hand a read over."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCompleter, QFormLayout, QLineEdit, QWidget

from wcirs_app.window.dialogs import FormDialog, open_dialog
from wcirs_app.window.widgets import create_column_layout, create_label
from wcirs_core.library import Exam, Library
from wcirs_core.library.worklist import list_reader_names
from wcirs_core.reports.coverage import format_patient_heading


def open_assignee_dialog(
    parent: QWidget, library: Library, exam: Exam, on_saved: Callable[[], object]
) -> None:
    def save_assignee() -> None:
        library.set_assignee(exam, field.text())
        on_saved()

    field = _create_reader_field(library, exam.assignee, "Nobody")
    prompt = create_label(f"Assign the exam of {format_patient_heading(exam)} to:", wrap=True)
    open_dialog(FormDialog(parent, "Assign", create_column_layout(prompt, field), save_assignee))
    field.setFocus()


def open_handover_dialog(
    parent: QWidget, library: Library, prompt: str, submit: Callable[[str, str], object]
) -> None:
    """Ask for a recipient and a note, and pass both to `submit`."""
    recipient_field = _create_reader_field(library, "", "Any colleague")
    note_field = QLineEdit(placeholderText="Not printed in the report")
    form = QFormLayout()
    form.addRow("&To", recipient_field)
    form.addRow("&Note", note_field)
    layout = create_column_layout(create_label(prompt, wrap=True), form, spacing=12)
    open_dialog(
        FormDialog(
            parent, "Hand over", layout, lambda: submit(recipient_field.text(), note_field.text())
        )
    )
    recipient_field.setFocus()


def _create_reader_field(library: Library, text: str, placeholder: str) -> QLineEdit:
    field = QLineEdit(text, placeholderText=placeholder)
    completer = QCompleter(list_reader_names(library), field)
    completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
    field.setCompleter(completer)
    field.selectAll()
    return field
