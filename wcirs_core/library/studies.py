"""Store the studies that a library coordinates.

Protocols, proposals, reads and references are JSON here; `wcirs_core.study` defines them.
"""

from datetime import UTC, datetime
from uuid import UUID

from sqlite_utils import Database

from wcirs_core.errors import NotFoundError
from wcirs_core.library.changes import record_change
from wcirs_core.library.database import MAX_ROW_ID, insert_row


class StudyRepository:
    """The studies of one library, with their cases, merged reads, rulings and references."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def add_study(self, uuid: UUID, protocol_json: str) -> int:
        """Add a study with no cases, and return its ID."""
        return insert_row(self._db, "studies", {"uuid": str(uuid), "protocol": protocol_json})

    def list_ids(self) -> list[int]:
        return [study_id for (study_id,) in self._db.execute("SELECT id FROM studies ORDER BY id")]

    def find_id(self, uuid: UUID) -> int | None:
        row = self._db.execute("SELECT id FROM studies WHERE uuid = ?", [str(uuid)]).fetchone()
        return row[0] if row else None

    def load_protocol_json(self, study_id: int) -> str:
        """Return the study's protocol. Raises NotFoundError for an unknown `study_id`."""
        query = "SELECT protocol FROM studies WHERE id = ?"
        if abs(study_id) <= MAX_ROW_ID and (row := self._db.execute(query, [study_id]).fetchone()):
            return str(row[0])
        raise NotFoundError(f"There is no study {study_id} in this library.")

    def delete_study(self, study_id: int, name: str) -> None:
        """Delete the study's rows, within `Library.open_erase_transaction`."""
        self._db.execute("DELETE FROM studies WHERE id = ?", [study_id])
        record_change(self._db, f"study {study_id}", "deleted", name)

    def add_case(self, study_id: int, code: str, exam_id: int, proposals_json: str) -> None:
        row = {"study": study_id, "code": code, "exam": exam_id, "proposals": proposals_json}
        insert_row(self._db, "cases", row)

    def load_proposals_json(self, study_id: int, code: str) -> str:
        query = "SELECT proposals FROM cases WHERE study = ? AND code = ?"
        return str(self._db.execute(query, [study_id, code]).fetchone()[0])

    def add_read(
        self, study_id: int, assignment: UUID, position: int, submitted_at: datetime, read_json: str
    ) -> None:
        """Add the read of the case at the zero-based `position` in the assignment's order."""
        row = {
            "study": study_id,
            "assignment": str(assignment),
            "place": position,
            "submitted_at": submitted_at.astimezone(UTC).isoformat(timespec="milliseconds"),
            "content": read_json,
        }
        insert_row(self._db, "merged_reads", row)

    def find_read_json(self, study_id: int, assignment: UUID, position: int) -> str | None:
        query = "SELECT content FROM merged_reads WHERE study = ? AND assignment = ? AND place = ?"
        row = self._db.execute(query, [study_id, str(assignment), position]).fetchone()
        return row[0] if row else None

    def list_read_jsons(self, study_id: int, assignment: UUID) -> list[str]:
        """Return the assignment's merged reads in its case order."""
        query = "SELECT content FROM merged_reads WHERE study = ? AND assignment = ? ORDER BY place"
        return [content for (content,) in self._db.execute(query, [study_id, str(assignment)])]

    def list_read_summaries(self, study_id: int, assignment: UUID) -> list[tuple[str, list[str]]]:
        """Return each read without `marks` and `events`, and each of its marks, in case order."""
        query = """SELECT json_set(content, '$.marks', json_array(), '$.events', json_array()),
                (SELECT group_concat(value, char(10)) FROM json_each(content, '$.marks'))
            FROM merged_reads WHERE study = ? AND assignment = ? ORDER BY place"""
        rows = self._db.execute(query, [study_id, str(assignment)])
        return [(content, marks.split("\n") if marks else []) for content, marks in rows]

    def list_submissions(self, study_id: int) -> list[tuple[UUID, datetime]]:
        """Return the assignment and submission time of each merged read, oldest first."""
        query = """SELECT assignment, submitted_at FROM merged_reads
            WHERE study = ? ORDER BY submitted_at"""
        return [
            (UUID(assignment), datetime.fromisoformat(submitted_at))
            for assignment, submitted_at in self._db.execute(query, [study_id])
        ]

    def add_ruling(
        self, study_id: int, candidate_id: str, label: str | None, same_as: str | None
    ) -> None:
        row = {"study": study_id, "candidate": candidate_id, "label": label, "same_as": same_as}
        insert_row(self._db, "rulings", row)

    def list_rulings(self, study_id: int) -> list[tuple[str, str | None, str | None]]:
        """Return the candidate ID, `label` and `same_as` of each ruling, oldest first."""
        query = "SELECT candidate, label, same_as FROM rulings WHERE study = ? ORDER BY id"
        return self._db.execute(query, [study_id]).fetchall()

    def add_reference_entry(self, study_id: int, kind: str, content_json: str) -> None:
        row = {"study": study_id, "kind": kind, "content": content_json}
        insert_row(self._db, "reference_entries", row)

    def list_reference_jsons(self, study_id: int, kind: str) -> list[str]:
        """Return the content of the study's reference entries of `kind`, oldest first."""
        query = "SELECT content FROM reference_entries WHERE study = ? AND kind = ? ORDER BY id"
        return [content for (content,) in self._db.execute(query, [study_id, kind])]

    def record_change(
        self, study_id: int, subject: str, field: str, before: object, after: object
    ) -> None:
        """Append an event to the study's audit trail."""
        record_change(self._db, subject, field, before, after, study_id=study_id)
