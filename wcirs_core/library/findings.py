"""Findings, and the decisions on them."""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple
from uuid import uuid4

from pydantic_core import from_json
from sqlite_utils import Database

from wcirs_core.clinical.lesions import MAX_SIZE_MM, Morphology, Saurin
from wcirs_core.domain.enums import Verdict
from wcirs_core.domain.lesion import ImageBox, Lesion
from wcirs_core.domain.lesion_index import LesionIndex
from wcirs_core.errors import InvalidInputError
from wcirs_core.library.database import insert_row
from wcirs_core.library.exams import Exam
from wcirs_core.pixels import Box

_RETAINABLE_CONDITION = """grouping < :grouping AND id IN (
    SELECT finding FROM decisions WHERE read = :read
    UNION SELECT finding FROM withdrawals WHERE read = :read
    UNION SELECT value FROM json_each(:pinned))"""
_LESION_COLUMNS = "label, first, last, best, boxes"


@dataclass(frozen=True)
class Decision:
    """The state of a finding in one read. Each change appends a complete new decision."""

    verdict: Verdict
    lesion: Lesion
    """The lesion as displayed, including the reader's changes to its label and boxes."""
    saurin: Saurin | None = None
    comment: str = ""
    size_mm: int | None = None
    """The reader's estimate of the largest diameter."""
    morphology: Morphology | None = None

    def __post_init__(self) -> None:
        if self.size_mm is not None and not 1 <= self.size_mm <= MAX_SIZE_MM:
            raise InvalidInputError(
                f"A lesion's size must be 1 to {MAX_SIZE_MM} mm; got {self.size_mm}."
            )

    def format_appearance(self) -> str:
        """Return the morphology and size, such as "sessile, about 8 mm", or "" without either."""
        size = f"about {self.size_mm} mm" if self.size_mm else None
        return ", ".join(filter(None, (self.morphology, size)))


class DecisionStamp(NamedTuple):
    reader: str
    decided_at: str


@dataclass(frozen=True)
class Finding:
    """A lesion from a scan or a reader, with one read's latest decision on it."""

    id: int
    proposal: Lesion
    """The lesion as the scan or the reader created it. It is immutable."""
    score: float | None
    """None if a reader added the lesion. A merged or split proposal retains its score."""
    is_reader_created: bool
    """Whether the finding belongs to a read instead of a scan."""
    decision: Decision
    """Until a reader edits the finding, its verdict is CLEARED and its lesion is `proposal`."""
    stamp: DecisionStamp | None = None

    @property
    def lesion(self) -> Lesion:
        return self.decision.lesion

    @property
    def verdict(self) -> Verdict | None:
        return None if self.decision.verdict is Verdict.CLEARED else self.decision.verdict

    @property
    def is_edited(self) -> bool:
        return self.decision != Decision(Verdict.CLEARED, self.proposal)

    def revise_decision(self, **changes: Any) -> "Finding":
        """Return a copy with the given `Decision` fields replaced, for `Read.save_findings`."""
        return replace(self, decision=replace(self.decision, **changes))


def add_finding(
    db: Database,
    exam_id: int,
    lesion: Lesion,
    score: float | None = None,
    grouping_id: int | None = None,
    read_id: int | None = None,
) -> Finding:
    """Insert an undecided finding that belongs to exactly one of `grouping_id` and `read_id`."""
    keys = {"uuid": str(uuid4()), "exam": exam_id, "grouping": grouping_id, "read": read_id}
    finding_id = insert_row(db, "findings", keys | serialise_lesion(lesion) | {"score": score})
    is_reader_created = read_id is not None
    return Finding(finding_id, lesion, score, is_reader_created, Decision(Verdict.CLEARED, lesion))


def format_grouping_condition(grouping_id: str) -> str:
    """Return the SQL condition on `findings` for the proposals of the SQL value `grouping_id`.

    A second stage's grouping includes the findings that it carries over from the first stage.
    """
    return f"""(grouping = {grouping_id}
        OR findings.id IN (SELECT finding FROM carried_findings WHERE grouping = {grouping_id}))"""


def load_findings(
    db: Database,
    exam: Exam,
    read_id: int | None,
    after_id: int = 0,
    include_withdrawn: bool = False,
    pinned_ids: Collection[int] = (),
) -> list[Finding]:
    """Return the findings of a read in image order, or for None those of a new read.

    They are the latest grouping's proposals, the findings that the read created, and the earlier
    proposals that it edited. Findings with IDs up to `after_id` are omitted, for polling a scan.
    Earlier proposals with `pinned_ids` are retained as if they had been edited.
    """
    parameters = {
        "read": read_id,
        "grouping": exam.scan.grouping_id if exam.scan else -1,
        "after": after_id,
        "pinned": json.dumps(list(pinned_ids)),
    }
    withdrawn_ids = _load_withdrawn_ids(db, read_id)
    current_condition = format_grouping_condition(":grouping")
    superseded_condition = f"{_RETAINABLE_CONDITION} AND NOT {current_condition}"
    proposals = _query_findings(db, f"{current_condition} AND id > :after", parameters)
    reader_findings = _query_findings(db, "read = :read AND id > :after", parameters)
    retained_proposals = [
        finding
        for finding in _query_findings(db, superseded_condition, parameters)
        if finding.is_edited or finding.id in withdrawn_ids or finding.id in pinned_ids
    ]
    if retained_proposals and exam.scan and exam.scan.first_stage_id is not None:
        proposals = _drop_duplicates(db, exam.scan.first_stage_id, proposals, retained_proposals)
    reviewed_ranges = _LesionRangeIndex(
        (finding.proposal for finding in retained_proposals), exam.view_count > 1
    )
    current_proposals = [
        finding
        for finding in proposals
        if not reviewed_ranges.contains_lesion(finding.proposal) or finding.is_edited
    ]
    return sort_findings(
        finding
        for finding in current_proposals + reader_findings + retained_proposals
        if finding.id > after_id and (include_withdrawn or finding.id not in withdrawn_ids)
    )


def _drop_duplicates(
    db: Database, first_stage_id: int, proposals: list[Finding], retained_proposals: list[Finding]
) -> list[Finding]:
    """Return `proposals` without the second stage's versions of retained first-stage findings."""
    query = "SELECT id FROM findings WHERE grouping IN (SELECT id FROM groupings WHERE scan = ?)"
    first_stage_ids = {finding_id for (finding_id,) in db.execute(query, [first_stage_id])}
    retained_lesions = LesionIndex(
        finding.proposal for finding in retained_proposals if finding.id in first_stage_ids
    )
    return [
        finding
        for finding in proposals
        if finding.id in first_stage_ids
        or not retained_lesions.has_match(finding.proposal)
        or finding.is_edited
    ]


def _load_withdrawn_ids(db: Database, read_id: int | None) -> set[int]:
    query = "SELECT finding, withdrawn FROM withdrawals WHERE read = ? ORDER BY id"
    latest_states = dict(db.execute(query, [read_id]))
    return {finding_id for finding_id, is_withdrawn in latest_states.items() if is_withdrawn}


def sort_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Sort `findings` by first image index, and then by ID."""
    return sorted(findings, key=lambda finding: (finding.lesion.first, finding.id))


class _LesionRangeIndex:
    """An index of the lesions reviewed under earlier groupings, which are not proposed again."""

    def __init__(self, lesions: Iterable[Lesion], is_interleaved: bool) -> None:
        """`is_interleaved` means that a range also spans the images of other cameras."""
        self._is_interleaved = is_interleaved
        self._boxed_images: set[tuple[str, int]] = set()
        lesions_by_label = defaultdict(list)
        for lesion in sorted(lesions, key=lambda lesion: lesion.first):
            lesions_by_label[lesion.label].append(lesion)
            self._boxed_images.update(
                (lesion.label, image_index) for image_index, _ in lesion.boxes
            )
        self._first_indices = {
            label: [lesion.first for lesion in labelled_lesions]
            for label, labelled_lesions in lesions_by_label.items()
        }
        self._max_last_indices = {
            label: list(accumulate((lesion.last for lesion in labelled_lesions), max))
            for label, labelled_lesions in lesions_by_label.items()
        }

    def contains_lesion(self, lesion: Lesion) -> bool:
        """Return whether an indexed lesion with the same label spans all images of `lesion`."""
        if self._is_interleaved and (lesion.label, lesion.best) not in self._boxed_images:
            return False
        index = bisect_right(self._first_indices.get(lesion.label, []), lesion.first)
        return index > 0 and self._max_last_indices[lesion.label][index - 1] >= lesion.last


def _query_findings(db: Database, condition: str, parameters: dict[str, Any]) -> list[Finding]:
    """Return the findings that match the SQL `condition`, with the decisions of read `:read`."""
    decision_query = f"""
        SELECT finding, verdict, saurin, comment, size_mm, morphology,
            coalesce(nullif(author, ''), reader), decided_at, {_LESION_COLUMNS}
        FROM decisions JOIN reads ON reads.id = read
        WHERE decisions.id IN (
            SELECT max(id) FROM decisions
            WHERE read = :read AND finding IN (SELECT id FROM findings WHERE {condition})
            GROUP BY finding)"""
    decision_rows = {row[0]: row[1:] for row in db.execute(decision_query, parameters)}
    finding_query = f"SELECT id, score, read, {_LESION_COLUMNS} FROM findings WHERE {condition}"
    return [
        _parse_finding_row(row, decision_rows.get(row[0]))
        for row in db.execute(finding_query, parameters)
    ]


def _parse_finding_row(row: Sequence[Any], decision_row: Sequence[Any] | None) -> Finding:
    finding_id, score, read_id, *proposal_values = row
    proposal = _parse_lesion(*proposal_values)
    finding_fields = finding_id, proposal, score, read_id is not None
    if decision_row is None:
        return Finding(*finding_fields, Decision(Verdict.CLEARED, proposal))
    verdict, saurin, comment, size_mm, morphology, reader, decided_at, *lesion_values = decision_row
    decision = Decision(
        Verdict(verdict),
        # Parsing boxes dominates the time, and most decisions leave the lesion unchanged.
        proposal if lesion_values == proposal_values else _parse_lesion(*lesion_values),
        Saurin(saurin) if saurin else None,
        comment,
        size_mm,
        Morphology(morphology) if morphology else None,
    )
    return Finding(*finding_fields, decision, DecisionStamp(reader, decided_at))


def serialise_lesion(lesion: Lesion) -> dict[str, Any]:
    """Return the values of the lesion columns of `findings` and `decisions`."""
    boxes = json.dumps(
        [[image_index, *box] for image_index, box in lesion.boxes], separators=(",", ":")
    )
    return vars(lesion) | {"boxes": boxes}


def _parse_lesion(label: str, first: int, last: int, best: int, boxes_json: str) -> Lesion:
    boxes = [
        ImageBox(image_index, Box(x1, y1, x2, y2))
        for image_index, x1, y1, x2, y2 in from_json(boxes_json)
    ]
    return Lesion(label, first, last, best, tuple(boxes))
