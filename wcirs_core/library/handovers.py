"""Hand a read over to a colleague, who continues from a copy of it and countersigns."""

from typing import Any, NamedTuple
from uuid import uuid4

from sqlite_utils import Database

from wcirs_core.errors import InvalidInputError, InvalidStateError, require_text
from wcirs_core.library.changes import record_change
from wcirs_core.library.database import get_timestamp, insert_row
from wcirs_core.library.exams import Exam
from wcirs_core.library.library import Library
from wcirs_core.library.read_activity import SUCCESSOR_QUERY
from wcirs_core.library.reads import Read, is_same_reader, normalise_reader_name

_AUDIT_SUBJECT = "hand-over"


class Handover(NamedTuple):
    """A read that its reader has handed over, which locks it."""

    read: Read
    recipient: str
    """Empty if the read is for any colleague."""
    note: str
    handed_at: str
    successor: str | None
    """The reader who has taken the read over, or None while it is waiting."""


def hand_over_read(library: Library, read: Read, recipient: str = "", note: str = "") -> None:
    """Lock `read` and assign its exam to `recipient`, or to nobody if that is empty."""
    recipient = recipient.strip() and normalise_reader_name(recipient)
    if recipient and is_same_reader(recipient, read.reader):
        raise InvalidInputError(f"The recipient must be a colleague; got {recipient}, the reader.")
    with library.open_transaction():
        exam = library.exam(read.exam_id)
        if read.get_submission_time():
            raise InvalidStateError(f"{read.reader} has already handed over exam {exam.id}.")
        if read.id not in {other.id for other in library.list_reads(exam)}:
            raise InvalidStateError(
                f"{read.reader} has no decision, landmark or draft in exam {exam.id} to hand over."
            )
        library._db.execute(
            "UPDATE reads SET submitted_at = ?, recipient = ?, handover_note = ? WHERE id = ?",
            [get_timestamp(), recipient, require_text(note).strip(), read.id],
        )
        _record_event(read, "handed over to", recipient or "any colleague")
        if note.strip():
            _record_event(read, "note", note.strip())
        library.set_assignee(exam, recipient)


def recall_read(library: Library, read: Read) -> None:
    """Unlock a read that was handed over, unless a colleague has already taken it over."""
    with library.open_transaction():
        exam = library.exam(read.exam_id)
        _require_waiting_handover(read)
        library._db.execute(
            "UPDATE reads SET submitted_at = NULL, recipient = '', handover_note = '' WHERE id = ?",
            [read.id],
        )
        _record_event(read, "recalled", None)
        library.set_assignee(exam, read.reader)


def take_over_read(library: Library, pre_read: Read, reader: str) -> Read:
    """Copy the findings, landmarks and draft of `pre_read` into the read by `reader`; return that.

    A decision, set of landmarks or draft that `reader` already has is not replaced. The images
    that the pre-reader displayed do not count as displayed to `reader`.
    """
    db = library._db
    with library.open_transaction():
        exam = library.exam(pre_read.exam_id)
        _require_waiting_handover(pre_read)
        read = library.read(exam, reader)
        if read.get_submission_time():
            raise InvalidStateError(
                f"{read.reader} has handed over a read of exam {exam.id}, so cannot take one over."
            )
        if pre_readers := list_pre_readers(read):
            raise InvalidStateError(
                f"{read.reader} has already taken over the read by {pre_readers[-1]}."
            )
        _copy_findings(db, pre_read, read)
        existing_kinds = _load_latest_rows(db, "entries", "kind", read)
        for kind, row in _load_latest_rows(db, "entries", "kind", pre_read).items():
            if kind not in existing_kinds:
                insert_row(db, "entries", row | {"read": read.id})
        query = (
            "UPDATE reads SET pre_read_uuid = (SELECT uuid FROM reads WHERE id = ?) WHERE id = ?"
        )
        db.execute(query, [pre_read.id, read.id])
        _record_event(read, "taken over from", pre_read.reader)
        library.set_assignee(exam, read.reader)
    return read


def find_handover(read: Read) -> Handover | None:
    """Return the hand-over of `read`, or None unless it is a clinical read that was handed over."""
    query = f"""SELECT recipient, handover_note, submitted_at, ({SUCCESSOR_QUERY})
        FROM reads WHERE id = ? AND arm = '' AND submitted_at NOT NULL"""
    row = read._db.execute(query, [read.id]).fetchone()
    return Handover(read, *row) if row else None


def list_waiting_handovers(library: Library, exam: Exam) -> list[Handover]:
    """Return the hand-overs of `exam` that nobody has taken over, oldest read first."""
    handovers = map(find_handover, library.list_reads(exam))
    return [handover for handover in handovers if handover]


def find_pre_read(read: Read) -> Read | None:
    """Return the read from which `read` was started, or None."""
    query = """SELECT id, exam, reader FROM reads
        WHERE uuid = (SELECT pre_read_uuid FROM reads WHERE id = ?)"""
    row = read._db.execute(query, [read.id]).fetchone()
    return Read(read._db, *row) if row else None


def list_pre_readers(read: Read) -> tuple[str, ...]:
    """Return the names of the readers whose work `read` continues, the first reader first."""
    pre_reads: dict[int, str] = {}
    # Two libraries can each record a hand-over in opposite directions, which forms a cycle.
    current_read = find_pre_read(read)
    while current_read and current_read.id not in (read.id, *pre_reads):
        pre_reads[current_read.id] = current_read.reader
        current_read = find_pre_read(current_read)
    return tuple(reversed(pre_reads.values()))


def load_source_finding_ids(read: Read) -> dict[int, int]:
    """Return the ID of the pre-reader's finding by the ID of its copy in `read`."""
    query = """SELECT copies.id, sources.id FROM findings AS copies
        JOIN findings AS sources ON sources.uuid = copies.source_uuid WHERE copies.read = ?"""
    return dict(read._db.execute(query, [read.id]))


def _require_waiting_handover(read: Read) -> None:
    handover = find_handover(read)
    if handover is None:
        raise InvalidStateError(f"{read.reader} has not handed over exam {read.exam_id}.")
    if handover.successor:
        raise InvalidStateError(
            f"{handover.successor} has already taken over the read by {read.reader}."
        )


def _copy_findings(db: Database, pre_read: Read, read: Read) -> None:
    """Copy the findings that `pre_read` created, and its latest decisions and withdrawals."""
    copy_ids = {}
    for row in list(db.query("SELECT * FROM findings WHERE read = ? ORDER BY id", [pre_read.id])):
        source_id = row.pop("id")
        keys = {"uuid": str(uuid4()), "read": read.id, "source_uuid": row["uuid"]}
        copy_ids[source_id] = insert_row(db, "findings", row | keys)
    tables = ("decisions", "withdrawals")
    reviewed_ids = {
        key for table in tables for key in _load_latest_rows(db, table, "finding", read)
    }
    for table in tables:
        for finding_id, row in _load_latest_rows(db, table, "finding", pre_read).items():
            if finding_id not in reviewed_ids:
                finding_copy_id = copy_ids.get(finding_id, finding_id)
                insert_row(db, table, row | {"read": read.id, "finding": finding_copy_id})


def _load_latest_rows(
    db: Database, table: str, key_column: str, read: Read
) -> dict[Any, dict[str, Any]]:
    """Return the read's latest row for each value of `key_column`, with an author and no ID."""
    return {
        row[key_column]: row | {"id": None, "author": row["author"] or read.reader}
        for row in db.query(f"SELECT * FROM {table} WHERE read = ? ORDER BY id", [read.id])
    }


def _record_event(read: Read, field: str, value: str | None) -> None:
    record_change(
        read._db, _AUDIT_SUBJECT, field, None, value, exam_id=read.exam_id, actor=read.reader
    )
