"""The library's records of its exchanges with an archive: sends, orders and destinations."""

import json
from typing import NamedTuple

from wcirs_core.library.changes import find_changed_fields, record_change
from wcirs_core.library.exams import Exam
from wcirs_core.library.library import Library
from wcirs_core.media.identifiers import DicomIdentifiers

_SEND_SUBJECT = "archive"
_STARTED = "started"


class SendRecord(NamedTuple):
    """One attempt to send a report. `outcome` is None while it runs, and after a crash."""

    started_at: str
    actor: str
    description: str
    outcome: str | None


def record_send_start(library: Library, exam_id: int, description: str) -> None:
    """Audit the start of a send. `description` names the report and the destination."""
    with library.open_transaction():
        record_change(library._db, _SEND_SUBJECT, description, None, _STARTED, exam_id=exam_id)


def record_send_outcome(library: Library, exam_id: int, description: str, outcome: str) -> None:
    """Audit the end of the send that `record_send_start` recorded with `description`."""
    with library.open_transaction():
        record_change(library._db, _SEND_SUBJECT, description, _STARTED, outcome, exam_id=exam_id)


def list_sends(library: Library, exam: Exam) -> list[SendRecord]:
    """Return every attempt to send a report of `exam`, oldest first."""
    query = """SELECT changed_at, changed_by, field, after FROM changes
        WHERE exam = ? AND subject = ? ORDER BY changed_at, id"""
    records: list[SendRecord] = []
    latest_indices: dict[str, int] = {}
    for timestamp, actor, description, state in library._db.execute(
        query, [exam.id, _SEND_SUBJECT]
    ):
        if state == _STARTED:
            latest_indices[description] = len(records)
            records.append(SendRecord(timestamp, actor, description, None))
        elif (index := latest_indices.get(description)) is not None:
            records[index] = records[index]._replace(outcome=state)
    return records


def save_identifiers(library: Library, exam: Exam, identifiers: DicomIdentifiers) -> None:
    """Store and audit the DICOM identifiers of `exam`."""
    values = identifiers._asdict()
    with library.open_transaction():
        previous_values = (library.exam(exam.id).identifiers or DicomIdentifiers())._asdict()
        for field, old, new in find_changed_fields(previous_values, values):
            record_change(library._db, "order", field.replace("_", " "), old, new, exam_id=exam.id)
        library._db.table("exams").update(exam.id, {"dicom_identifiers": json.dumps(values)})


def record_destination_change(library: Library, name: str, before: object, after: object) -> None:
    """Audit a change to the saved destination `name`, within a transaction."""
    record_change(library._db, "destination", name, before, after)
