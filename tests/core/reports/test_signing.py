from dataclasses import replace

import numpy as np
import pytest

from tests.compatibility.released import extract_library
from wcirs_core.clinical.assessment import Assessment
from wcirs_core.clinical.bookmarks import Bookmark, Bookmarks
from wcirs_core.clinical.landmarks import Landmarks
from wcirs_core.clinical.lesions import Saurin
from wcirs_core.clinical.scores import Lewis
from wcirs_core.detection.regrouping import regroup_findings
from wcirs_core.domain.lesion import Lesion
from wcirs_core.domain.model_card import SensitivityLevel
from wcirs_core.errors import InvalidInputError
from wcirs_core.library import Library, Verdict
from wcirs_core.library.timing import Clock, ClockSource, ManualTiming
from wcirs_core.media.clip import Patient
from wcirs_core.media.identifiers import DicomIdentifiers
from wcirs_core.reports import describe
from wcirs_core.reports.describe import describe_proposals, describe_read
from wcirs_core.reports.read_status import list_deletion_losses, list_read_statuses
from wcirs_core.reports.signing import (
    current_report,
    load_signed_report,
    review_draft,
    sign,
)


@pytest.fixture
def read(library, exam):
    read = library.read(exam, "A")
    for finding_id in (1, 2, 3, 4):
        read.decide(finding_id, Verdict.CONFIRMED if finding_id < 3 else Verdict.REJECTED)
    return read


@pytest.fixture
def reverse_clock(monkeypatch):
    """Return a function that installs a clock which decreases by one minute per image."""
    clock = Clock(ClockSource.DICOM, np.arange(59.0, -1, -1) * 60)
    return lambda: monkeypatch.setattr(Library, "clock", lambda self, exam: clock)


def get_rows(report):
    return dict(row for section in report.opening + report.closing for row in section.rows)


def test_sign_states_omissions_without_refusing(library, read):
    read.save_viewing_progress(0, np.arange(60) < 4)
    warnings = review_draft(library, read).warnings
    assert list(sign(library, read).notices) == warnings
    for warning, expected in zip(warnings, ("patient", "conclusion", "4 of 60"), strict=True):
        assert expected in warning


def test_review_draft_has_no_warnings_for_complete_read(library, exam, read):
    library.set_details(exam, Patient(identifier="17"), None)
    read.save_entry(Assessment(conclusion="Bleeding"))
    read.save_viewing_progress(0, np.ones(60, bool))
    assert review_draft(library, read).warnings == []
    assert sign(library, read).notices == ()


def test_describe_read_gives_position_without_route(library, exam, read):
    library.set_manual_timing(exam, ManualTiming(1))
    read.save_entry(Landmarks(0, 10, 50))
    report = describe_read(library, exam, read)
    assert dict(report.figures[1].rows)["Position"] == "Time index 0.250"
    assert "route" not in report.model_dump_json()


def test_describe_read_labels_tertiles_of_incomplete_exam(library, exam, read):
    library.set_manual_timing(exam, ManualTiming(1))
    read.save_entry(Landmarks(duodenal=0))
    read.save_entry(Assessment(lewis=Lewis()))
    report = describe_read(library, exam, read)
    finding_rows = dict(report.figures[1].rows)
    assert finding_rows["Segment"] == "Small bowel, second tertile (to the last image)"
    assert "Position" not in finding_rows
    assert "last image (00:00:59)" in get_rows(report)["Tertiles"]
    assert "last image" in get_rows(report)["Lewis score"]


def test_describe_read_orders_overlapping_findings_by_best_image(library, exam, read):
    read.add_findings([Lesion("ulcer", 0, 30, 25)], verdict=Verdict.CONFIRMED)
    assert [figure.image for figure in describe_read(library, exam, read).figures] == [7, 20, 25]


def test_reports_order_findings_by_time_when_clock_decreases(library, exam, read, reverse_clock):
    reverse_clock()
    assert [figure.image for figure in describe_read(library, exam, read).figures] == [20, 7]
    proposals = describe_proposals(library, exam, read)
    assert [figure.image for figure in proposals.figures] == [59, 40, 20, 7]


def test_save_entry_rejects_landmarks_against_clock(library, exam, reverse_clock):
    reverse_clock()
    read = library.read(exam, "A")
    with pytest.raises(InvalidInputError, match=r"00:09:00.*00:49:00"):
        read.save_entry(Landmarks(duodenal=10, caecal=50))
    assert read.get_entry(Landmarks) == Landmarks()


def test_stored_landmark_conflict_is_reported_and_correctable(library, exam, read, reverse_clock):
    read.save_entry(Landmarks(0, 10, 50))
    reverse_clock()
    report = describe_read(library, exam, read)
    assert get_rows(report)["Completeness"].startswith("Not assessed")
    assert any("00:09:00" in warning and "00:49:00" in warning for warning in report.notices)
    read = library.read(exam, "A")
    assert read.update_entry(Landmarks, caecal=None) == Landmarks(0, 10)


def find_finding(read, verdict=Verdict.CONFIRMED):
    return next(finding for finding in read.findings() if finding.verdict is verdict)


def revise_finding(read, **changes):
    read.save_findings([find_finding(read).revise_decision(**changes)])


def revise_lesion(read, **changes):
    revise_finding(read, lesion=replace(find_finding(read).lesion, **changes))


EDITS = {
    "verdict": lambda library, read: revise_finding(read, verdict=Verdict.REJECTED),
    "unsure": lambda library, read: read.decide(find_finding(read, Verdict.REJECTED).id, "unsure"),
    "grade": lambda library, read: revise_finding(read, saurin=Saurin.P0),
    "comment": lambda library, read: revise_finding(read, comment="new"),
    "size": lambda library, read: revise_finding(read, size_mm=4),
    "bookmark": lambda library, read: read.save_entry(Bookmarks((Bookmark(1, "Papilla"),))),
    "referrer": lambda library, read: library.update_referral(read.load_exam(), referrer="B"),
    "indication": lambda library, read: library.update_referral(read.load_exam(), indication="C"),
    "label": lambda library, read: revise_lesion(read, label="vein"),
    "boxes": lambda library, read: revise_lesion(read, boxes=()),
    "withdrawal": lambda library, read: read.withdraw_findings([find_finding(read).id]),
    "landmark": lambda library, read: read.save_entry(Landmarks(gastric=1)),
    "conclusion": lambda library, read: read.update_entry(Assessment, conclusion="new"),
    "score": lambda library, read: read.update_entry(Assessment, lewis=Lewis()),
    "patient": lambda library, read: library.set_details(read.load_exam(), Patient("New"), None),
    "clock": lambda library, read: library.set_manual_timing(read.load_exam(), ManualTiming(2)),
    "threshold": lambda library, read: regroup_findings(
        library, read.load_exam(), SensitivityLevel.MOST
    ),
}


@pytest.fixture(params=["current", "released"])
def signed_read(request, tmp_path):
    """Yield a library and a read, signed either by this code or by the first release."""
    if request.param == "current":
        library, read = map(request.getfixturevalue, ("library", "read"))
        sign(library, read)
        yield library, read
    else:
        with Library(extract_library(tmp_path / "released")) as library:
            yield library, library.read(library.exam(1), "Reader A")


@pytest.mark.parametrize("edit", EDITS)
def test_read_status_detects_edit_after_signing(signed_read, edit):
    library, read = signed_read
    EDITS[edit](library, read)
    assert list_read_statuses(library, read.load_exam())[0].has_changed_since_signing
    assert current_report(library, read.load_exam(), read).signature is None


def test_read_status_ignores_undone_edit(signed_read):
    library, read = signed_read
    finding = find_finding(read)
    read.decide(finding.id, Verdict.REJECTED)
    read.save_findings([finding])
    (status,) = list_read_statuses(library, read.load_exam())
    assert not status.has_changed_since_signing
    assert current_report(library, read.load_exam(), read) == load_signed_report(
        read, status.signed_version
    )


def test_current_report_ignores_changed_wording(library, exam, read, monkeypatch):
    report = sign(library, read)
    monkeypatch.setattr(describe, "DISCLAIMER", "Other wording.")
    assert current_report(library, exam, read) == report


def test_list_deletion_losses_names_every_read_and_version(library, exam, read):
    sign(library, read)
    read.decide(1, Verdict.REJECTED)
    sign(library, read)
    library.read(exam, "B").decide(1, Verdict.UNSURE)
    assert [line.partition(" on ")[0] for line in list_deletion_losses(library, exam)] == [
        "Read by A, with 4 decisions",
        "Report version 1, signed by A",
        "Report version 2, signed by A",
        "Read by B, with 1 decision",
    ]


def test_compute_digest_is_stable(tmp_path):
    """A different digest would turn every signed report into a draft."""
    with Library(extract_library(tmp_path / "released")) as library:
        exam = library.exam(1)
        report = describe_read(library, exam, library.read(exam, "Reader A"))
    assert report.input_digest == "3abe0fc01786d04fa77d11dda8fdf5d2e2de1b31ceb1f12bb7e36d17ce962573"


def test_sign_recovers_identifiers_that_were_not_stored(library, read):
    """DICOM output recovers them too, which must not turn a signed report into a draft."""
    with library.open_transaction():
        library._db.execute("UPDATE exams SET dicom_identifiers = NULL")
    assert read.load_exam().identifiers is None
    sign(library, read)
    assert read.load_exam().identifiers == DicomIdentifiers()


def test_describe_read_prints_source_identifiers(library, exam):
    identifiers = DicomIdentifiers(sex="F", accession_number="A7", referrer="Case^Test^^Dr")
    rows = get_rows(describe_read(library, replace(exam, identifiers=identifiers), None))
    assert (rows["Sex"], rows["Accession number"], rows["Referrer"]) == (
        "Female",
        "A7",
        "Dr Test Case",
    )
