"""Store the second stage of a scan.

It is another row of `scans`, which holds the final detections of every image. That row becomes the
exam's current scan when it finishes, together with its findings.
"""

from collections.abc import Sequence
from typing import NamedTuple

from wcirs_core.clinical.bookmarks import Bookmarks
from wcirs_core.domain.enums import SecondStageState
from wcirs_core.domain.lesion import Proposal
from wcirs_core.domain.lesion_index import LesionIndex
from wcirs_core.library.changes import record_change
from wcirs_core.library.database import get_timestamp, insert_row
from wcirs_core.library.exams import CURRENT_SCAN_QUERY, Exam, Scan
from wcirs_core.library.findings import Finding, load_findings
from wcirs_core.library.library import Library

_REVIEWED_IDS_QUERY = " UNION ".join(
    f"SELECT finding FROM {table} WHERE read IN (SELECT id FROM reads WHERE exam = :exam)"
    for table in ("decisions", "withdrawals")
)
_SIGNED_QUERY = """SELECT 1 FROM signed_reports JOIN reads ON reads.id = read
    WHERE exam = :exam AND julianday(json_extract(content, '$.signature.signed_at'))
        >= (SELECT julianday(started_at) FROM scans WHERE id = :scan)"""


class SecondStageScan(NamedTuple):
    id: int
    scanned_count: int
    """The number of images whose final detections are stored, starting at index 0."""


def open_second_stage(library: Library, exam_id: int, first_stage: Scan) -> SecondStageScan:
    """Return the unfinished second stage of `first_stage`, adding it if it has not begun."""
    with library.open_transaction():
        library.scans.set_second_stage_state(first_stage.id, SecondStageState.PENDING)
        query = "SELECT id, scanned FROM scans WHERE first_stage = ? AND finished_at IS NULL"
        if stored_row := library._db.execute(query, [first_stage.id]).fetchone():
            return SecondStageScan(*stored_row)
        row = {
            "exam": exam_id,
            "model": first_stage.model_sha256,
            "engine": first_stage.engine,
            "started_at": get_timestamp(),
            "first_stage": first_stage.id,
        }
        return SecondStageScan(insert_row(library._db, "scans", row), 0)


def finish_second_stage(
    library: Library, exam: Exam, scan_id: int, proposals: Sequence[Proposal]
) -> None:
    """Make `scan_id` the current scan of `exam`, with `proposals`. Call this within a transaction.

    A first-stage finding stays, with its ID, if it equals a proposal or a reader has touched it.
    Proposals that duplicate such a finding are not added.
    """
    first_stage = exam.scan
    assert first_stage is not None
    findings = load_findings(library._db, exam, None)
    touched_findings = _select_touched_findings(library, exam, first_stage.id, findings)
    carried_ids = {finding.id for finding in touched_findings}
    touched_lesions = LesionIndex(finding.proposal for finding in touched_findings)
    ids_by_proposal = {(finding.proposal, finding.score): finding.id for finding in findings}
    new_proposals = []
    for proposal in proposals:
        if proposal in ids_by_proposal:
            carried_ids.add(ids_by_proposal[proposal])
        elif not touched_lesions.has_match(proposal.lesion):
            new_proposals.append(proposal)
    states = SecondStageState.PENDING, SecondStageState.FINISHED
    record_change(library._db, "scan", "second stage", *states, exam_id=exam.id)
    grouping_id = library.scans.begin_grouping(scan_id, first_stage.threshold)
    library._db.conn.executemany(
        "INSERT INTO carried_findings VALUES (?, ?)",
        [(grouping_id, finding_id) for finding_id in carried_ids],
    )
    library.scans.add_proposals(exam.id, grouping_id, new_proposals)
    library.scans.set_second_stage_state(scan_id, SecondStageState.FINISHED)
    library.scans.finish_scan(scan_id)


def list_pending_exam_ids(library: Library) -> list[int]:
    """Return the exams whose first stage has finished and whose second has not, urgent first."""
    query = f"""SELECT exams.id FROM exams JOIN scans ON scans.id = ({CURRENT_SCAN_QUERY})
        WHERE second_stage = ? AND finished_at NOT NULL ORDER BY urgency != 'urgent', exams.id"""
    return [exam_id for (exam_id,) in library._db.execute(query, [SecondStageState.PENDING])]


def _select_touched_findings(
    library: Library, exam: Exam, scan_id: int, findings: list[Finding]
) -> list[Finding]:
    """Return the `findings` that any reader has decided, edited or bookmarked an image of.

    A report that was signed since `scan_id` began counts every finding, so all are returned.
    """
    parameters = {"exam": exam.id, "scan": scan_id}
    if library._db.execute(_SIGNED_QUERY, parameters).fetchone():
        return findings
    reviewed_ids = {
        finding_id for (finding_id,) in library._db.execute(_REVIEWED_IDS_QUERY, parameters)
    }
    bookmarked_indices = {
        bookmark.image_index
        for read in library.list_all_reads(exam)
        for bookmark in read.get_entry(Bookmarks).items
    }
    return [
        finding
        for finding in findings
        if finding.id in reviewed_ids
        or not bookmarked_indices.isdisjoint(range(finding.lesion.first, finding.lesion.last + 1))
    ]
