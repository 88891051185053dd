"""The indication, device and referrer of an exam, which all of its readers share."""

from dataclasses import asdict, replace

from sqlite_utils import Database

from wcirs_core.errors import require_text
from wcirs_core.library.changes import find_changed_fields, record_change
from wcirs_core.library.exams import Referral
from wcirs_core.library.reads import Read

__all__ = ["Referral", "load_read_referral", "save_referral_fields"]

_OVERRIDABLE_FIELDS = ("indication", "device")


def load_read_referral(read: Read) -> Referral:
    """Return the values that the report of `read` states.

    They are the exam's. A read saved while each reader had a separate indication and device
    overrides those two with its own values, until that field of the exam is next edited.
    """
    query = """SELECT coalesce(reads.indication, exams.indication),
            coalesce(reads.device, exams.device), exams.referrer
        FROM reads JOIN exams ON exams.id = exam WHERE reads.id = ?"""
    row = read._db.execute(query, [read.id]).fetchone()
    return Referral(*row) if row else read.load_exam().referral


def save_referral_fields(
    db: Database, exam_id: int, stored_referral: Referral, values: dict[str, str]
) -> None:
    """Store and audit `values`, which are keyed by `Referral` field, within a transaction."""
    texts = {field: require_text(text).strip() for field, text in values.items()}
    after = asdict(replace(stored_referral, **texts))
    changes = find_changed_fields(asdict(stored_referral), after)
    for field in filter(texts.__contains__, _OVERRIDABLE_FIELDS):
        condition = f"exam = ? AND {field} NOT NULL AND submitted_at IS NULL"
        overrides = db.execute(f"SELECT reader, {field} FROM reads WHERE {condition}", [exam_id])
        changes += [(f"{field} of {reader}", text, after[field]) for reader, text in overrides]
        db.execute(f"UPDATE reads SET {field} = NULL WHERE {condition}", [exam_id])
    for field, old, new in changes:
        record_change(db, "details", field, old, new, exam_id=exam_id)
    if changes:
        db.table("exams").update(exam_id, after)
