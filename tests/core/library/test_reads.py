import sqlite3

import numpy as np
import pytest

from tests.support.exams import EXPECTED_FINDINGS, summarise_findings
from wcirs_core.clinical.assessment import Assessment, Cleanliness
from wcirs_core.clinical.landmarks import Landmarks
from wcirs_core.clinical.scores import Lewis
from wcirs_core.domain.lesion import Lesion
from wcirs_core.errors import InvalidInputError, NotFoundError
from wcirs_core.library import Library, Verdict


def test_decide_appends_verdict_with_displayed_lesion(library, exam):
    read = library.read(exam, "A")
    for verdict in (Verdict.CONFIRMED, Verdict.REJECTED, Verdict.CLEARED):
        read.decide(2, verdict)
    rows = library._db.execute(
        "SELECT verdict, label, first, last, boxes FROM decisions"
    ).fetchall()
    assert rows == [
        (verdict, "bleeding", 20, 20, "[[20,24.0,60.0,48.0,84.0]]")
        for verdict in ("confirmed", "rejected", "cleared")
    ]
    assert read.findings()[1].verdict is None


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE decisions SET verdict = 'rejected'",
        "DELETE FROM decisions",
        "UPDATE findings SET label = 'vein'",
        "DELETE FROM findings",
        "DELETE FROM scans",
        "UPDATE detections SET score = 0",
    ],
)
def test_history_tables_are_append_only(library, exam, statement):
    library.read(exam, "A").decide(1, Verdict.CONFIRMED)
    with pytest.raises(sqlite3.IntegrityError, match="only be added to"):
        library._db.execute(statement)


def test_read_is_separate_per_normalised_reader_name(library, exam):
    library.read(exam, "Reader Á").decide(1, Verdict.CONFIRMED)
    library.read(exam, "B").decide(1, Verdict.REJECTED)
    library.read(exam, "B").add_findings([Lesion("ulcer", 3, 3, 3)])
    with Library() as reopened:
        reopened_read = reopened.read(exam, "  reader  a\u0301 ")
        assert [finding.verdict for finding in reopened_read.findings()] == [
            Verdict.CONFIRMED,
            None,
            None,
            None,
        ]
        assert [read.reader for read in reopened.list_reads(exam)] == ["Reader Á", "B"]


def test_withdraw_findings_restores_split_finding(library, exam):
    read = library.read(exam, "A")
    parts = read.add_findings(
        read.findings()[0].lesion.split_at_image(7), replaced_findings=read.findings()[:1]
    )
    assert [part.score for part in parts] == pytest.approx([0.95, 0.95]), "parts retain the score"
    assert summarise_findings(read.findings()) == [
        ("erosion", 5, 6, 6),
        ("erosion", 7, 8, 7),
        *EXPECTED_FINDINGS[1:],
    ]
    assert (
        summarise_findings(read.list_proposals())
        == summarise_findings(library.read(exam, "B").findings())
        == EXPECTED_FINDINGS
    )
    read.withdraw_findings([part.id for part in parts], restored_ids=[1])
    assert summarise_findings(read.findings()) == EXPECTED_FINDINGS


def test_list_findings_retains_decision_after_other_readers_split(library, exam):
    library.read(exam, "A").decide(1, Verdict.CONFIRMED)
    other_read = library.read(exam, "B")
    other_read.add_findings(
        other_read.findings()[0].lesion.split_at_image(7),
        replaced_findings=other_read.findings()[:1],
    )
    assert [finding.verdict for finding in library.list_findings(exam) if finding.id == 1] == [
        Verdict.CONFIRMED
    ]


def test_read_rejects_invalid_finding_range_and_reader(library, exam):
    read = library.read(exam, "A")
    with pytest.raises(NotFoundError, match="finding 99"):
        read.decide(99, Verdict.CONFIRMED)
    with pytest.raises(InvalidInputError, match="image 61"):
        read.add_findings([Lesion("other", 59, 60, 59)])
    with pytest.raises(InvalidInputError, match="got ' '"):
        library.read(exam, " ")


def test_read_persists_entries_and_viewing_state(library, exam):
    read = library.read(exam, "A")
    assessment = Assessment(cleanliness=Cleanliness.GOOD, lewis=Lewis(), conclusion="結論")
    for entry in (Landmarks(1), Landmarks(1, 9), assessment):
        read.save_entry(entry)
    read.save_viewing_progress(12, np.arange(60) == 12)
    read.save_viewing_progress(40, np.arange(41) == 40)
    with Library() as reopened:
        reopened_read = reopened.read(exam, "A")
        assert (reopened_read.get_entry(Landmarks), reopened_read.get_entry(Assessment)) == (
            Landmarks(1, 9),
            assessment,
        )
        assert (
            reopened_read.get_position(),
            np.flatnonzero(reopened_read.get_displayed_mask(60)).tolist(),
        ) == (
            40,
            [12, 40],
        )
