"""The audit trail: who changed what and when, with the previous value.

Events are derived from the tables that hold the live data, so the two cannot disagree.
"""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from sqlite_utils import Database

from wcirs_core.files import stage_output
from wcirs_core.formatting import format_image_range
from wcirs_core.library.changes import find_changed_fields
from wcirs_core.library.exams import Exam
from wcirs_core.library.library import Library
from wcirs_core.library.reads import Read
from wcirs_core.tables import write_table


class Event(NamedTuple):
    """One changed value. Image numbers in its text are one-based."""

    at: str
    by: str
    exam: int | None
    subject: str
    field: str
    before: str
    after: str


_ReadChange = tuple[str, str, str, object, object]
"""The `at`, `subject`, `field`, `before` and `after` of an event in a read."""


def audit_trail(library: Library, exam: Exam | None = None) -> list[Event]:
    """Return the events of `exam`, or of the whole library for None, oldest first.

    The events of a study's reads are in `Study.load_audit_trail` instead.
    """
    with library.open_snapshot():
        if exam is None:
            events, exams = _load_changes(library._db, "true"), library.exams()
        else:
            events, exams = _load_changes(library._db, "exam = ?", exam.id), [exam]
        for read in chain.from_iterable(map(library.list_all_reads, exams)):
            events += load_read_events(library, read)
    return sort_events(events)


def export_audit_trail(events: Iterable[Event], path: Path, replace: bool = False) -> None:
    """Write `events` to the CSV file `path`."""
    with stage_output(path, replace) as staging_path:
        write_table(staging_path, Event._fields, events)


def sort_events(events: Iterable[Event]) -> list[Event]:
    return sorted(events, key=attrgetter("at"))


def load_study_events(library: Library, study_id: int) -> list[Event]:
    """Return the coordinator's changes to a study, oldest first."""
    return _load_changes(library._db, "study = ?", study_id)


def load_read_events(library: Library, read: Read) -> list[Event]:
    """Return the withdrawals, decisions and entries of `read` as events, oldest first.

    A row with an author was copied from a pre-read, so its events are in that read.
    """
    db = library._db
    changes = chain(
        _iter_withdrawal_changes(db, read.id),
        _iter_decision_changes(db, read.id),
        _iter_entry_changes(db, read.id),
    )
    return sort_events(
        Event(
            timestamp,
            read.reader,
            read.exam_id,
            subject,
            field,
            _format_value(before),
            _format_value(after),
        )
        for timestamp, subject, field, before, after in changes
    )


def _load_changes(db: Database, condition: str, *parameters: int) -> list[Event]:
    query = f"""SELECT changed_at, changed_by, exam, subject, field, before, after
        FROM changes WHERE {condition} ORDER BY id"""
    return list(map(Event._make, db.execute(query, parameters)))


def _iter_decision_changes(db: Database, read_id: int) -> Iterator[_ReadChange]:
    query = """SELECT *, 'cleared' AS verdict, NULL AS saurin, '' AS comment,
        NULL AS size_mm, NULL AS morphology FROM findings
        WHERE grouping IS NOT NULL AND id IN (SELECT finding FROM decisions WHERE read = ?)"""
    previous_fields = {row["id"]: _get_audit_fields(row) for row in db.query(query, [read_id])}
    for row in db.query("SELECT * FROM decisions WHERE read = ? ORDER BY id", [read_id]):
        finding_id, fields = row["finding"], _get_audit_fields(row)
        if row["author"] is None:
            for change in find_changed_fields(previous_fields.get(finding_id, {}), fields):
                yield row["decided_at"], f"finding {finding_id}", *change
        previous_fields[finding_id] = fields


def _get_audit_fields(row: dict[str, Any]) -> dict[str, object]:
    """Return the audited values of a decision. The keys are stored in results files."""
    boxes: dict[str, list[list[float]]] = {}
    for image_index, *box in json.loads(row["boxes"]):
        boxes.setdefault(f"boxes on {format_image_range(image_index, image_index)}", []).append(box)
    return {
        "verdict": "undecided" if row["verdict"] == "cleared" else row["verdict"],
        "label": row["label"],
        "range": format_image_range(row["first"], row["last"]),
        "best image": row["best"] + 1,
        "Saurin grade": row["saurin"],
        "comment": row["comment"] or None,
        "size in mm": row["size_mm"],
        "morphology": row["morphology"],
        **boxes,
    }


def _iter_withdrawal_changes(db: Database, read_id: int) -> Iterator[_ReadChange]:
    query = """SELECT changed_at, finding, withdrawn FROM withdrawals
        WHERE read = ? AND author IS NULL ORDER BY id"""
    for timestamp, finding_id, is_withdrawn in db.execute(query, [read_id]):
        yield timestamp, f"finding {finding_id}", "withdrawn", not is_withdrawn, bool(is_withdrawn)


def _iter_entry_changes(db: Database, read_id: int) -> Iterator[_ReadChange]:
    previous_fields: dict[str, dict[str, object]] = {}
    query = "SELECT entered_at, kind, value, author FROM entries WHERE read = ? ORDER BY id"
    for timestamp, kind, entry_json, author in db.execute(query, [read_id]):
        entry = json.loads(entry_json)
        fields = _get_entry_fields(kind, entry)
        if author is None:
            for name, old, new in find_changed_fields(previous_fields.get(kind, {}), fields):
                # The indication and device have moved to the exam, which does not clear them.
                if kind != "assessment" or name in entry:
                    yield timestamp, kind, name, old, new
        previous_fields[kind] = fields


def _get_entry_fields(kind: str, entry: dict[str, Any]) -> dict[str, object]:
    if kind == "bookmarks":
        return {
            format_image_range(image_index, image_index): caption
            + ("" if is_in_report else " (not in the report)")
            for image_index, caption, is_in_report in entry["items"]
        }
    return {
        name: value + 1 if kind == "landmarks" else value
        for name, value in entry.items()
        if value not in (None, "")
    }


def _format_value(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)
