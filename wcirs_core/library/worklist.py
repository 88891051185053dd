"""The unit's worklist: a summary of every exam, loaded without its findings."""

from collections import Counter, defaultdict
from enum import StrEnum
from typing import NamedTuple

from sqlite_utils import Database

from wcirs_core.domain.enums import Urgency
from wcirs_core.library.exams import CURRENT_SCAN_QUERY
from wcirs_core.library.findings import format_grouping_condition
from wcirs_core.library.library import Library
from wcirs_core.library.read_activity import HAS_WORK_CONDITION, SUCCESSOR_QUERY
from wcirs_core.library.reads import is_same_reader

_ENTRY_QUERY = f"""
    SELECT exams.id, revision, name, patient_name, patient_id, coalesce(birth_date, ''),
        coalesce(exam_date, ''), imported_at, indication, assignee, urgency,
        finished_at NOT NULL, groupings.id,
        EXISTS (SELECT 1 FROM findings
            WHERE {format_grouping_condition("groupings.id")} AND label = 'bleeding')
    FROM exam_revisions JOIN exams ON exams.id = exam_revisions.exam
    LEFT JOIN scans ON scans.id = ({CURRENT_SCAN_QUERY})
    LEFT JOIN groupings ON groupings.id = (SELECT max(id) FROM groupings WHERE scan = scans.id)
    WHERE revision > ? AND package IS NULL"""
_CURRENT_READ_CONDITION = f"arm = '' AND ({HAS_WORK_CONDITION}) AND ({SUCCESSOR_QUERY}) IS NULL"
_READ_QUERY = f"""
    SELECT reads.exam, reader, CASE WHEN submitted_at NOT NULL THEN 'handed over'
        WHEN EXISTS (SELECT 1 FROM signed_reports WHERE read = reads.id) THEN 'signed'
        ELSE 'in progress' END
    FROM exam_revisions JOIN reads ON reads.exam = exam_revisions.exam
    WHERE revision > ? AND {_CURRENT_READ_CONDITION}"""
_LATEST_DECISION_IDS_QUERY = f"""
    SELECT max(id) FROM decisions
    WHERE read IN (SELECT id FROM reads WHERE exam = :exam AND {_CURRENT_READ_CONDITION})
    GROUP BY read, finding"""


class ExamStage(StrEnum):
    """The state of an exam for the whole unit. An exam has the last one that any read has."""

    UNREAD = "unread"
    IN_PROGRESS = "in progress"
    SIGNED = "signed"
    HANDED_OVER = "handed over"


_STAGE_RANKS = {stage: rank for rank, stage in enumerate(ExamStage)}


class WorklistEntry(NamedTuple):
    """One exam in the worklist. Dates are in ISO 8601 format, or empty if unknown."""

    exam_id: int
    revision: int
    """Increases whenever the exam, its scan or one of its reads changes."""
    recording: str
    patient_name: str
    patient_id: str
    birth_date: str
    exam_date: str
    imported_at: str
    indication: str
    assignee: str
    urgency: Urgency
    is_scanned: bool
    stage: ExamStage
    readers: tuple[str, ...]
    has_suspected_bleeding: bool
    """Whether an unsigned exam has a bleeding proposal that no reader has rejected."""

    def is_assigned_to(self, reader: str) -> bool:
        """Return whether `reader` is the assignee. An empty `reader` matches unassigned exams."""
        if self.assignee and reader.strip():
            return is_same_reader(self.assignee, reader)
        return self.assignee == reader.strip()

    @property
    def priority_key(self) -> tuple[bool, bool, bool, int]:
        """Sorts suspected bleeding first, then urgent, other unsigned and signed exams."""
        is_signed = self.stage is ExamStage.SIGNED
        is_routine = is_signed or self.urgency is Urgency.ROUTINE
        return not self.has_suspected_bleeding, is_routine, is_signed, -self.exam_id


class FindingCounts(NamedTuple):
    """The number of findings by label."""

    proposed: Counter[str]
    """The model's current proposals, whether or not they are decided."""
    confirmed: Counter[str]
    """With several reads, the highest count in any of them."""
    unsure: Counter[str]


class WorklistCache:
    """Holds the worklist, and reloads only the exams that have changed."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._revision = 0
        self.entries: dict[int, WorklistEntry] = {}

    def update_entries(self) -> bool:
        """Bring `entries` up to date, and return whether any of them changed."""
        db = self._library._db
        with self._library.open_snapshot():
            changed_entries = _load_entries(db, self._revision)
            self.entries.update((entry.exam_id, entry) for entry in changed_entries)
            query = "SELECT id FROM exams WHERE package IS NULL"
            deleted_ids = self.entries.keys() - {exam_id for (exam_id,) in db.execute(query)}
        for exam_id in deleted_ids:
            del self.entries[exam_id]
        self._revision = max([self._revision, *(entry.revision for entry in changed_entries)])
        return bool(changed_entries or deleted_ids)


def load_worklist(library: Library) -> list[WorklistEntry]:
    """Return every exam except study cases, in order of priority."""
    with library.open_snapshot():
        return sorted(_load_entries(library._db, 0), key=lambda entry: entry.priority_key)


def list_reader_names(library: Library) -> list[str]:
    """Return the name of every clinical reader and assignee, sorted."""
    query = """SELECT reader FROM reads WHERE arm = ''
        UNION SELECT assignee FROM exams WHERE assignee != ''"""
    return sorted((name for (name,) in library._db.execute(query)), key=str.casefold)


def count_findings(library: Library, exam_id: int) -> FindingCounts:
    """Count the findings of an exam. A pre-read that has been taken over is not counted."""
    db = library._db
    grouping_id = f"""(SELECT max(id) FROM groupings
        WHERE scan = (SELECT ({CURRENT_SCAN_QUERY}) FROM exams WHERE id = :exam))"""
    proposal_query = f"""SELECT label, count(*) FROM findings
        WHERE {format_grouping_condition(grouping_id)} GROUP BY label"""
    counts = FindingCounts(
        Counter(dict(db.execute(proposal_query, {"exam": exam_id}))), Counter(), Counter()
    )
    decision_query = f"""SELECT verdict, label, count(*) FROM decisions
        WHERE id IN ({_LATEST_DECISION_IDS_QUERY}) AND verdict IN ('confirmed', 'unsure')
            AND (SELECT withdrawn FROM withdrawals
                WHERE read = decisions.read AND finding = decisions.finding
                ORDER BY id DESC LIMIT 1) IS NOT 1
        GROUP BY read, verdict, label"""
    for verdict, label, count in db.execute(decision_query, {"exam": exam_id}):
        label_counts = counts.confirmed if verdict == "confirmed" else counts.unsure
        label_counts[label] = max(label_counts[label], count)
    return counts


def _load_entries(db: Database, after_revision: int) -> list[WorklistEntry]:
    stages: dict[int, ExamStage] = {}
    readers: dict[int, tuple[str, ...]] = defaultdict(tuple)
    for exam_id, reader, read_stage in db.execute(_READ_QUERY, [after_revision]):
        readers[exam_id] += (reader,)
        if _STAGE_RANKS[read_stage] > _STAGE_RANKS[stages.get(exam_id, ExamStage.UNREAD)]:
            stages[exam_id] = ExamStage(read_stage)
    entries = []
    for row in db.execute(_ENTRY_QUERY, [after_revision]).fetchall():
        exam_id, (urgency, is_scanned, grouping_id, has_bleeding) = row[0], row[-4:]
        stage = stages.get(exam_id, ExamStage.UNREAD)
        if has_bleeding and stage is not ExamStage.UNREAD:
            has_bleeding = stage is not ExamStage.SIGNED and _has_unrejected_bleeding(
                db, exam_id, grouping_id
            )
        state = Urgency(urgency), bool(is_scanned), stage, readers[exam_id], bool(has_bleeding)
        entries.append(WorklistEntry._make(row[:-4] + state))
    return entries


def _has_unrejected_bleeding(db: Database, exam_id: int, grouping_id: int) -> bool:
    """Return whether a bleeding proposal lies outside every rejected or relabelled one.

    Ranges are compared instead of IDs, because regrouping proposes the same lesion again.
    """
    rejected_query = f"""SELECT findings.first, findings.last
        FROM decisions JOIN findings ON findings.id = finding
        WHERE decisions.id IN ({_LATEST_DECISION_IDS_QUERY}) AND findings.label = 'bleeding'
        GROUP BY finding HAVING min(verdict = 'rejected' OR decisions.label != 'bleeding')"""
    rejected_ranges = db.execute(rejected_query, {"exam": exam_id}).fetchall()
    proposal_query = f"""SELECT first, last FROM findings
        WHERE {format_grouping_condition(":grouping")} AND label = 'bleeding'"""
    return not all(
        any(start <= first and last <= end for start, end in rejected_ranges)
        for first, last in db.execute(proposal_query, {"grouping": grouping_id}).fetchall()
    )
