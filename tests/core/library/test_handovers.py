import pytest

from wcirs_core.clinical.assessment import Assessment
from wcirs_core.clinical.landmarks import Landmarks
from wcirs_core.domain.lesion import Lesion
from wcirs_core.errors import InvalidInputError, InvalidStateError
from wcirs_core.library import Verdict
from wcirs_core.library.audit import audit_trail, load_read_events
from wcirs_core.library.handovers import (
    hand_over_read,
    list_pre_readers,
    recall_read,
    take_over_read,
)
from wcirs_core.library.read_only import view_read
from wcirs_core.reports.differences import compare_reads
from wcirs_core.reports.read_status import format_read_statuses, list_read_statuses
from wcirs_core.reports.signing import select_report_read, sign


@pytest.fixture
def pre_read(library, exam):
    """A handed-over read: two decisions, a proposal replaced by an ulcer, landmarks and a draft."""
    read = library.read(exam, "Nurse")
    erosion, bleeding, angiodysplasia, _ = read.findings()
    read.decide(erosion.id, Verdict.CONFIRMED)
    read.decide(bleeding.id, Verdict.REJECTED)
    read.add_findings([Lesion("ulcer", 40, 45, 41, ())], [angiodysplasia], verdict=Verdict.UNSURE)
    read.update_entry(Landmarks, duodenal=3)
    read.update_entry(Assessment, conclusion="Erosions")
    hand_over_read(library, read, "Consultant", "See the ulcer")
    return read


def list_decisions(read):
    return [(finding.decision, finding.stamp) for finding in read.findings()]


def test_take_over_copies_findings_landmarks_and_draft(library, exam, pre_read):
    read = take_over_read(library, pre_read, "Consultant")
    assert list_decisions(read) == list_decisions(pre_read)
    assert read.findings()[0].stamp.reader == "Nurse"
    assert read.get_entry(Landmarks).duodenal == 3
    assert read.get_entry(Assessment).conclusion == "Erosions"
    assert compare_reads(library, read).differences == []
    assert load_read_events(library, read) == []
    assert select_report_read(library, exam).reader == "Consultant"
    assert len(library.list_findings(exam)) == 4
    assert format_read_statuses(list_read_statuses(library, exam)) == (
        "In progress by Consultant; pre-read by Nurse"
    )


def test_compare_reads_lists_changes_and_pre_read_is_unchanged(library, exam, pre_read):
    decisions = list_decisions(pre_read)
    read = take_over_read(library, pre_read, "Consultant")
    _, bleeding, ulcer, _ = read.findings()
    read.decide(bleeding.id, Verdict.CONFIRMED)
    read.decide(ulcer.id, Verdict.REJECTED)
    read.add_findings([Lesion("stenosis", 50, 50, 50, ())], verdict=Verdict.CONFIRMED)
    read.update_entry(Landmarks, duodenal=4)
    read.update_entry(Assessment, conclusion="Bleeding")
    assert compare_reads(library, pre_read).differences == [
        ("Bleeding, image 21", "verdict", "rejected", "confirmed"),
        ("Ulcer, images 41–46", "verdict", "unsure", "rejected"),
        ("Stenosis, image 51", "verdict", "not marked", "confirmed"),
        ("Landmarks", "first duodenal image", "4", "5"),
        ("Report", "conclusion", "Erosions", "Bleeding"),
    ]
    assert list_decisions(pre_read) == decisions
    assert [finding.stamp.reader for finding in read.findings()[:2]] == ["Nurse", "Consultant"]
    events = [(event.by, event.before, event.after) for event in audit_trail(library, exam)]
    assert ("Consultant", "rejected", "confirmed") in events


def test_take_over_keeps_own_decisions_and_draft(library, exam, pre_read):
    read = library.read(exam, "Consultant")
    read.decide(read.findings()[0].id, Verdict.REJECTED)
    read.update_entry(Assessment, conclusion="Normal")
    take_over_read(library, pre_read, "consultant")
    assert [finding.verdict for finding in read.findings()] == ["rejected"] * 2 + ["unsure", None]
    assert read.get_entry(Assessment).conclusion == "Normal"


def test_hand_over_locks_read_until_recalled(library, exam, pre_read):
    finding_id = pre_read.findings()[0].id
    assert library.exam(exam.id).assignee == "Consultant"
    with pytest.raises(InvalidStateError):
        pre_read.decide(finding_id, Verdict.REJECTED)
    recall_read(library, pre_read)
    assert pre_read.decide(finding_id, Verdict.REJECTED).verdict is Verdict.REJECTED
    with pytest.raises(InvalidStateError, match="has not handed over"):
        take_over_read(library, pre_read, "Consultant")


def test_taken_read_cannot_be_recalled_or_taken_again(library, pre_read):
    with pytest.raises(InvalidStateError, match="Nurse"):
        take_over_read(library, pre_read, "Nurse")
    take_over_read(library, pre_read, "Consultant")
    with pytest.raises(InvalidStateError, match="Consultant has already"):
        recall_read(library, pre_read)
    with pytest.raises(InvalidStateError, match="Consultant has already"):
        take_over_read(library, pre_read, "Other")


def test_second_hand_over_names_both_pre_readers(library, pre_read):
    trainee_read = take_over_read(library, pre_read, "Trainee")
    hand_over_read(library, trainee_read)
    read = take_over_read(library, trainee_read, "Consultant")
    assert list_pre_readers(read) == ("Nurse", "Trainee")
    assert list_decisions(read) == list_decisions(pre_read)


def test_countersigned_report_names_both_readers(library, pre_read):
    with pytest.raises(InvalidStateError):
        sign(library, pre_read, True)
    report = sign(library, take_over_read(library, pre_read, "Consultant"), True)
    assert (report.pre_readers, report.signature.reader) == (("Nurse",), "Consultant")


def test_hand_over_rejects_empty_read_and_own_name(library, exam):
    read = library.read(exam, "Nurse")
    with pytest.raises(InvalidStateError, match="no decision"):
        hand_over_read(library, read)
    with pytest.raises(InvalidInputError, match="colleague"):
        hand_over_read(library, read, " nurse")


def test_view_read_rejects_edits_and_signatures(library, exam):
    read = library.read(exam, "A")
    finding = read.decide(read.findings()[0].id, Verdict.CONFIRMED)
    view = view_read(library, exam, "a")
    view.save_viewing_progress(9, ~view.get_displayed_mask(exam.image_count))
    with pytest.raises(InvalidStateError, match="viewing only"):
        view.decide(finding.id, Verdict.REJECTED)
    with pytest.raises(InvalidStateError, match="viewing only"):
        sign(library, view, True)
    assert view.findings()[0] == finding
    assert not read.get_displayed_mask(exam.image_count).any()
