"""Summarise reads in one query, without loading their findings."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from sqlite_utils import Database

HAS_WORK_CONDITION = " OR ".join(
    f"EXISTS (SELECT 1 FROM {table} WHERE read = reads.id)"
    for table in ("decisions", "withdrawals", "entries", "signed_reports")
)
SUCCESSOR_QUERY = """SELECT reader FROM reads AS successors
    WHERE pre_read_uuid = reads.uuid AND reads.submitted_at NOT NULL"""
"""The reader who has taken over the row of `reads` in the enclosing query."""
_QUERY = f"""
    SELECT exam, reader,
        (SELECT count(*) FROM decisions WHERE read = reads.id)
            + (SELECT count(*) FROM withdrawals WHERE read = reads.id)
            + (SELECT count(*) FROM entries WHERE read = reads.id),
        (SELECT count(*) FROM signed_reports WHERE read = reads.id),
        (SELECT json_extract(content, '$.signature.signed_at') FROM signed_reports
            WHERE read = reads.id ORDER BY version DESC LIMIT 1),
        (SELECT max(edited_at) FROM (
            SELECT decided_at AS edited_at FROM decisions
                WHERE id = (SELECT max(id) FROM decisions WHERE read = reads.id)
            UNION ALL SELECT changed_at FROM withdrawals WHERE read = reads.id
            UNION ALL SELECT entered_at FROM entries WHERE read = reads.id
            UNION ALL SELECT changed_at FROM changes WHERE exam = reads.exam
                AND subject NOT IN ('report', 'worklist', 'archive')
            UNION ALL SELECT coalesce(finished_at, started_at) FROM scans WHERE exam = reads.exam)),
        CASE WHEN submitted_at NOT NULL THEN recipient END, ({SUCCESSOR_QUERY})
    FROM reads WHERE arm = ''"""


class ReadActivity(NamedTuple):
    reader: str
    edit_count: int
    """Stored decisions, withdrawals and entries. It is 0 for a reader who only viewed the exam."""
    signed_version_count: int
    signed_at: datetime | None
    """The time of the latest signature."""
    edited_at: datetime | None
    """The time of the latest change to the read or to its exam."""
    recipient: str | None
    """None unless the read was handed over, and empty if it is for any colleague."""
    successor: str | None

    @property
    def has_work(self) -> bool:
        return bool(self.edit_count or self.signed_version_count)


def load_read_activities(db: Database, exam_id: int | None = None) -> dict[int, list[ReadActivity]]:
    """Return the reads outside studies by exam ID: those of `exam_id`, or of all exams for None."""
    condition, parameters = ("", []) if exam_id is None else ("AND exam = ?", [exam_id])
    activities = defaultdict(list)
    for row in db.execute(f"{_QUERY} {condition} ORDER BY id", parameters):
        signed_at, edited_at = (text and datetime.fromisoformat(text) for text in row[4:6])
        activities[row[0]].append(ReadActivity._make((*row[1:4], signed_at, edited_at, *row[6:])))
    return dict(activities)


def load_superseded_read_ids(db: Database, exam_id: int) -> set[int]:
    """Return the IDs of the exam's reads that a colleague has taken over."""
    query = f"SELECT id FROM reads WHERE exam = ? AND EXISTS ({SUCCESSOR_QUERY})"
    return {read_id for (read_id,) in db.execute(query, [exam_id])}
