"""The dialog that edits an exam's patient details and referral."""

from collections.abc import Callable
from datetime import date
from typing import Any

from PySide6.QtWidgets import (
    QFormLayout,
    QLineEdit,
    QWidget,
)

from wcirs_app.window.dialogs import FormDialog, open_dialog
from wcirs_app.window.widgets import create_column_layout
from wcirs_core.clinical.times import parse_date
from wcirs_core.library import Exam, Library
from wcirs_core.media.identifiers import DicomIdentifiers


def open_patient_dialog(
    parent: QWidget, library: Library, exam: Exam, on_saved: Callable[[], object]
) -> None:
    def create_date_field(value: date | None) -> QLineEdit:
        return QLineEdit(str(value or ""), placeholderText="YYYY-MM-DD")

    name_field = QLineEdit(exam.patient.name, placeholderText="Family name, given names")
    identifier_field = QLineEdit(exam.patient.identifier)
    birth_date_field, exam_date_field = (
        create_date_field(exam.patient.birth_date),
        create_date_field(exam.exam_date),
    )
    form = QFormLayout()
    for label, field in (
        ("Name", name_field),
        ("Patient ID", identifier_field),
        ("Date of birth", birth_date_field),
        ("Exam date", exam_date_field),
    ):
        form.addRow(label, field)
    identifiers = exam.identifiers or DicomIdentifiers()
    identifier_fields = {
        "sex": QLineEdit(identifiers.sex, placeholderText="F, M or O"),
        "accession_number": QLineEdit(identifiers.accession_number),
    }
    referral_fields = {name: QLineEdit(text) for name, text in vars(exam.referral).items()}
    for name, field in (identifier_fields | referral_fields).items():
        form.addRow(name.replace("_", " ").capitalize(), field)

    def save_details() -> None:
        # Deferred, because it imports the video libraries, which would delay the window.
        from wcirs_core.library.patient_identifiers import update_identifiers

        entered_values = {
            "name": name_field.text(),
            "identifier": identifier_field.text(),
            "birth_date": parse_date(birth_date_field.text()),
        }
        edited_values: dict[str, Any] = {
            field: value
            for field, value in entered_values.items()
            if value != getattr(exam.patient, field)
        }
        exam_date = parse_date(exam_date_field.text())
        # Unedited fields keep their stored values, which another process may have changed.
        with library.open_transaction():
            update_identifiers(library, exam, **_get_edited_texts(identifier_fields, identifiers))
            library.update_referral(exam, **_get_edited_texts(referral_fields, exam.referral))
            stored_exam = library.exam(exam.id)
            library.set_details(
                exam,
                stored_exam.patient._replace(**edited_values),
                stored_exam.exam_date if exam_date == exam.exam_date else exam_date,
            )
        on_saved()

    open_dialog(FormDialog(parent, "Patient", create_column_layout(form), save_details))
    name_field.setFocus()


def _get_edited_texts(fields: dict[str, QLineEdit], record: object) -> dict[str, str]:
    """Return the text of each field that differs from the same attribute of `record`."""
    texts = {name: field.text() for name, field in fields.items()}
    return {name: text for name, text in texts.items() if text != getattr(record, name)}
