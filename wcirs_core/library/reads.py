"""One reader's work on one exam. Every change is committed before its method returns."""

import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self, TypeAlias, TypeVar, cast
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter
from sqlite_utils import Database

from wcirs_core.clinical.assessment import Assessment
from wcirs_core.clinical.bookmarks import Bookmarks
from wcirs_core.clinical.landmarks import Landmarks, list_time_conflicts
from wcirs_core.domain.enums import Verdict
from wcirs_core.domain.lesion import Lesion
from wcirs_core.errors import InvalidInputError, InvalidStateError, NotFoundError, require_text
from wcirs_core.library.changes import record_change
from wcirs_core.library.database import get_timestamp, insert_row, open_transaction
from wcirs_core.library.exams import Exam, load_exam
from wcirs_core.library.findings import (
    DecisionStamp,
    Finding,
    add_finding,
    load_findings,
    serialise_lesion,
)
from wcirs_core.library.timing import Clock

_HAS_WORK_CONDITION = " OR ".join(
    f"EXISTS (SELECT 1 FROM {table} WHERE read = reads.id)"
    for table in ("decisions", "entries", "signed_reports")
)
ClockLoader: TypeAlias = Callable[[Exam], Clock]
EntryT = TypeVar("EntryT", Landmarks, Assessment, Bookmarks)
_ENTRY_KINDS: dict[type, tuple[str, TypeAdapter[Any]]] = {
    Landmarks: ("landmarks", TypeAdapter(Landmarks)),
    Assessment: ("assessment", TypeAdapter(Assessment)),
    Bookmarks: ("bookmarks", TypeAdapter(Bookmarks)),
}


class Read:
    """The decisions, entries, viewing state and signed reports of one reader for one exam."""

    def __init__(self, db: Database, read_id: int, exam_id: int, reader: str) -> None:
        self._db = db
        self._load_clock: ClockLoader | None = None
        self.id = read_id
        self.exam_id = exam_id
        self.reader = reader
        self._written_row_count = 0

    def attach_clock(self, load_clock: ClockLoader) -> Self:
        """Make `save_entry` check landmarks against the clock that `load_clock` returns."""
        self._load_clock = load_clock
        return self

    def load_exam(self) -> Exam:
        return load_exam(self._db, self.exam_id)

    def findings(self, after_id: int = 0, pinned_ids: Collection[int] = ()) -> list[Finding]:
        """Return this read's findings in image order, omitting IDs up to `after_id`.

        A proposal in `pinned_ids` is listed instead of the later proposals that replace it.
        """
        return load_findings(self._db, self.load_exam(), self.id, after_id, pinned_ids=pinned_ids)

    def list_proposals(self) -> list[Finding]:
        """Return the model's findings, including those that this read has merged or split."""
        findings = load_findings(self._db, self.load_exam(), self.id, include_withdrawn=True)
        return [finding for finding in findings if not finding.is_reader_created]

    def count_external_changes(self) -> int:
        """Return a counter that increases when another `Read` instance modifies this read."""
        counts = " + ".join(
            f"(SELECT count(*) FROM {table} WHERE read = :read)"
            for table in ("decisions", "withdrawals", "entries")
        )
        (row_count,) = self._db.execute(f"SELECT {counts}", {"read": self.id}).fetchone()
        return int(row_count) - self._written_row_count

    def get_finding(self, finding_id: int) -> Finding:
        for finding in self.findings():
            if finding.id == finding_id:
                return finding
        raise NotFoundError(f"Exam {self.exam_id} has no finding {finding_id}.")

    def decide(self, finding_id: int, verdict: Verdict) -> Finding:
        """Store `verdict` for a finding, and return the updated finding."""
        finding = self.get_finding(finding_id).revise_decision(verdict=Verdict(verdict))
        return self.save_findings([finding])[0]

    def save_findings(self, findings: Sequence[Finding]) -> list[Finding]:
        """Append each finding's decision in one transaction, and return the stamped findings."""
        stamp = DecisionStamp(self.reader, get_timestamp())
        with self._open_edit_transaction():
            for finding in findings:
                decision = finding.decision
                row = {
                    "finding": finding.id,
                    "decided_at": stamp.decided_at,
                    **serialise_lesion(decision.lesion),
                    "verdict": decision.verdict,
                    "saurin": decision.saurin,
                    "comment": decision.comment,
                    "size_mm": decision.size_mm,
                    "morphology": decision.morphology,
                }
                self._append_row("decisions", row)
        return [replace(finding, stamp=stamp) for finding in findings]

    def add_findings(
        self, lesions: Sequence[Lesion], replaced_findings: Sequence[Finding] = (), **decision: Any
    ) -> list[Finding]:
        """Add a finding for each of `lesions`, with the `Decision` fields given as keywords.

        `replaced_findings`, from which the lesions were merged or split, are withdrawn.
        """
        image_count = self.load_exam().image_count
        for lesion in lesions:
            if lesion.last >= image_count:
                raise InvalidInputError(
                    f"A finding cannot end at image {lesion.last + 1:,}; "
                    f"the exam's last image is {image_count:,}."
                )
        with self._open_edit_transaction():
            self.withdraw_findings([finding.id for finding in replaced_findings])
            score = max(
                (finding.score for finding in replaced_findings if finding.score is not None),
                default=None,
            )
            added_findings = [
                add_finding(self._db, self.exam_id, lesion, score, read_id=self.id)
                for lesion in lesions
            ]
            return self.save_findings(
                [finding.revise_decision(**decision) for finding in added_findings]
            )

    def withdraw_findings(
        self, finding_ids: Collection[int], restored_ids: Collection[int] = ()
    ) -> None:
        """Hide `finding_ids` in this read and restore `restored_ids`. No row is deleted."""
        with self._open_edit_transaction():
            for ids, is_withdrawn in ((finding_ids, True), (restored_ids, False)):
                for finding_id in ids:
                    row = {
                        "finding": finding_id,
                        "withdrawn": is_withdrawn,
                        "changed_at": get_timestamp(),
                    }
                    self._append_row("withdrawals", row)

    def get_entry(self, entry_type: type[EntryT]) -> EntryT:
        """Return the latest entry of `entry_type`, or an empty one if none is stored."""
        query = "SELECT value FROM entries WHERE read = ? AND kind = ? ORDER BY id DESC LIMIT 1"
        name, adapter = _ENTRY_KINDS[entry_type]
        row = self._db.execute(query, [self.id, name]).fetchone()
        entry: EntryT = adapter.validate_json(row[0]) if row else entry_type()
        return entry

    def save_entry(self, entry: EntryT) -> None:
        """Store `entry`. Landmarks must not contradict capsule time."""
        if entry != self.get_entry(type(entry)):
            name, adapter = _ENTRY_KINDS[type(entry)]
            row = {
                "kind": name,
                "value": adapter.dump_json(entry).decode(),
                "entered_at": get_timestamp(),
            }
            with self._open_edit_transaction():
                if isinstance(entry, Landmarks):
                    self._reject_time_conflicts(entry)
                elif isinstance(entry, Bookmarks):
                    self._reject_missing_images(entry)
                self._append_row("entries", row)

    def update_entry(self, entry_type: type[EntryT], **changes: Any) -> EntryT:
        """Change only the named fields of the stored entry, and return the result."""
        with open_transaction(self._db):
            entry = replace(self.get_entry(entry_type), **changes)
            self.save_entry(entry)
        return entry

    def get_position(self) -> int:
        """Return the index of the image at which the reader left the exam."""
        return int(self._load_column("position"))

    def get_active_seconds(self) -> float:
        return float(self._load_column("active_seconds"))

    def get_start_time(self) -> str:
        return str(self._load_column("started_at"))

    def get_submission_time(self) -> str | None:
        return cast(str | None, self._load_column("submitted_at"))

    def get_displayed_mask(self, image_count: int) -> NDArray[np.bool_]:
        """Return whether each of the first `image_count` images has been displayed in this read."""
        packed_bits = self._load_column("displayed").ljust(image_count // 8 + 1, b"\0")
        bits = np.frombuffer(packed_bits, np.uint8)
        return np.unpackbits(bits, count=image_count).astype(np.bool_)

    def save_viewing_progress(
        self, position: int, displayed: NDArray[np.bool_], seconds: float = 0
    ) -> None:
        """Store the current image index, and add to the displayed mask and the active time."""
        with self._open_edit_transaction():
            image_count = max(len(displayed), self.load_exam().image_count)
            displayed_mask = self.get_displayed_mask(image_count)
            displayed_mask[: len(displayed)] |= displayed
            query = """UPDATE reads
                SET position = ?, displayed = ?, active_seconds = active_seconds + ? WHERE id = ?"""
            self._db.execute(
                query, [position, np.packbits(displayed_mask).tobytes(), seconds, self.id]
            )

    def submit_case(self) -> None:
        """Lock the read of a study case permanently."""
        if not self.load_exam().is_case:
            raise InvalidStateError(
                f"Exam {self.exam_id} is not a study's case, so its read cannot be submitted."
            )
        with self._open_edit_transaction():
            self._db.execute(
                "UPDATE reads SET submitted_at = ? WHERE id = ?", [get_timestamp(), self.id]
            )

    def list_signed_reports(self) -> list[str]:
        """Return the JSON content of each signed version, oldest first."""
        query = "SELECT content FROM signed_reports WHERE read = ? ORDER BY version"
        return [content for (content,) in self._db.execute(query, [self.id])]

    def add_signed_report(self, version: int, content: str) -> None:
        """Store and audit the JSON `content` as the one-based `version`."""
        with self._open_edit_transaction():
            insert_row(
                self._db,
                "signed_reports",
                {"read": self.id, "version": version, "content": content},
            )
            versions = version - 1 or None, version
            record_change(
                self._db,
                "report",
                "signed version",
                *versions,
                exam_id=self.exam_id,
                actor=self.reader,
            )

    def _reject_time_conflicts(self, landmarks: Landmarks) -> None:
        if self._load_clock is None or len(landmarks.get_marked_images()) < 2:
            return
        time_of = self._load_clock(self.load_exam()).time_of
        # Stored conflicts are tolerated, so that the reader can correct one landmark at a time.
        stored_conflicts = list_time_conflicts(self.get_entry(Landmarks), time_of)
        for conflict in list_time_conflicts(landmarks, time_of):
            if conflict not in stored_conflicts:
                raise InvalidInputError(conflict)

    def _reject_missing_images(self, bookmarks: Bookmarks) -> None:
        image_count = self.load_exam().image_count
        for bookmark in bookmarks.items:
            if not 0 <= bookmark.image_index < image_count:
                raise InvalidInputError(
                    f"Exam {self.exam_id} has no image {bookmark.image_index + 1:,}; "
                    f"its images are 1 to {image_count:,}."
                )

    def _load_column(self, name: str) -> Any:
        row = self._db.execute(f"SELECT {name} FROM reads WHERE id = ?", [self.id]).fetchone()
        if row is None:
            raise NotFoundError(f"Exam {self.exam_id} has been deleted.")
        return row[0]

    @contextmanager
    def _open_edit_transaction(self) -> Iterator[None]:
        """Open a write transaction. Raises InvalidStateError if the read has been submitted."""
        with open_transaction(self._db):
            if self.get_submission_time():
                raise InvalidStateError(
                    f"The read by {self.reader} has been submitted or handed over, "
                    "so it cannot be changed."
                )
            yield

    def _append_row(self, table: str, row: Mapping[str, Any]) -> None:
        insert_row(self._db, table, {"read": self.id, **row})
        self._written_row_count += 1


def load_reads(db: Database, exam_id: int, require_activity: bool = False) -> list[Read]:
    """Return an exam's reads outside studies. `require_activity` omits those with no work."""
    query = f"""SELECT id, exam, reader FROM reads
        WHERE exam = ? AND arm = '' AND (? OR {_HAS_WORK_CONDITION}) ORDER BY id"""
    return [Read(db, *row) for row in db.execute(query, [exam_id, not require_activity])]


def count_signed_reports(db: Database, reader: str) -> dict[int, int]:
    """Return the number of signed reports by exam ID, for each exam that `reader` worked on."""
    query = f"""SELECT exam, reader, (SELECT count(*) FROM signed_reports WHERE read = reads.id)
        FROM reads WHERE arm = '' AND ({_HAS_WORK_CONDITION})"""
    return {
        exam_id: report_count
        for exam_id, name, report_count in db.execute(query)
        if is_same_reader(name, reader)
    }


def find_read(db: Database, exam_id: int, reader: str) -> Read | None:
    return next(
        (read for read in load_reads(db, exam_id) if is_same_reader(read.reader, reader)), None
    )


def find_case_read(db: Database, exam_id: int) -> Read | None:
    """Return the only read of a study case, or None if it has not begun."""
    query = "SELECT id, exam, reader FROM reads WHERE exam = ? AND arm != ''"
    return next((Read(db, *row) for row in db.execute(query, [exam_id])), None)


def open_read(db: Database, exam_id: int, reader: str) -> Read:
    """Return the reader's read, creating it unless the exam is a study case."""
    with open_transaction(db):
        if not load_exam(db, exam_id).is_case:
            return find_read(db, exam_id, reader) or begin_read(db, exam_id, reader)
        read = find_case_read(db, exam_id)
        if read is None or read.get_submission_time() or not is_same_reader(read.reader, reader):
            raise InvalidStateError(f"This case is not open to {normalise_reader_name(reader)}.")
        return read


def begin_read(db: Database, exam_id: int, reader: str, arm: str = "") -> Read:
    name = normalise_reader_name(reader)
    row = {
        "uuid": str(uuid4()),
        "exam": exam_id,
        "reader": name,
        "arm": arm,
        "started_at": get_timestamp(),
    }
    return Read(db, insert_row(db, "reads", row), exam_id, name)


def is_same_reader(reader: str, other: str) -> bool:
    """Return whether two names are equal, ignoring letter case and white space."""
    return normalise_reader_name(reader).casefold() == normalise_reader_name(other).casefold()


def normalise_reader_name(reader: str) -> str:
    """Return `reader` in NFC form with single spaces. Raises InvalidInputError if it is blank."""
    name = " ".join(unicodedata.normalize("NFC", require_text(reader)).split())
    if not name:
        raise InvalidInputError(f"A reader needs a name; got {reader!r}.")
    return name
