from dataclasses import replace

import pytest

from tests.compatibility.released import extract_library
from wcirs_core.clinical.assessment import Assessment
from wcirs_core.clinical.bookmarks import Bookmark, Bookmarks
from wcirs_core.clinical.landmarks import Landmarks
from wcirs_core.domain.lesion import Lesion
from wcirs_core.library import Library, Verdict
from wcirs_core.reports.html import render_html
from wcirs_core.reports.signing import current_report, load_signed_report, sign


@pytest.fixture
def read(library, exam):
    read = library.read(exam, "A")
    for finding_id, verdict in enumerate(("confirmed", "confirmed", "unsure", "rejected"), 1):
        read.decide(finding_id, verdict)
    read.save_entry(Assessment(conclusion="First"))
    sign(library, read)
    return read


def list_changes(library, read):
    return list(current_report(library, read.load_exam(), read).amendment.changes)


def test_amendment_stores_reason_and_ignores_renumbering(library, read):
    read.decide(1, Verdict.REJECTED)
    read.decide(3, Verdict.CONFIRMED)
    read.decide(4, Verdict.UNSURE)
    read.update_entry(Assessment, conclusion="Second")
    read.save_entry(Bookmarks((Bookmark(2, "Papilla"), Bookmark(3, "Private", False))))
    sign(library, read, reason=" Second opinion ")
    amendment = load_signed_report(read, 2).amendment
    assert amendment.reason == "Second opinion"
    assert amendment.changes == (
        "Conclusion changed; it was “First”",
        "Finding removed: Erosion, image 8 (it was confirmed)",
        "Finding 2 (Angiodysplasia, image 41): verdict changed from “unsure” to “confirmed”",
        "Finding U1 (Erosion, image 60) added as unsure",
        "Bookmark added: “Papilla”, image 3",
    )


def test_amendment_lists_edits_of_unsure_finding(library, read):
    finding = read.findings()[2]
    lesion = replace(finding.lesion, label="vein")
    read.save_findings([finding.revise_decision(lesion=lesion, size_mm=3)])
    assert list_changes(library, read) == [
        "Finding U1 (Vein, image 41): label changed from “Angiodysplasia” to “Vein”; "
        "appearance added: “About 3 mm”"
    ]


def test_amendment_distinguishes_findings_on_one_image(library, read):
    read.add_findings([Lesion("ulcer", 0, 7, 7)], verdict=Verdict.CONFIRMED)
    assert list_changes(library, read) == ["Finding 1 (Ulcer, image 8) added as confirmed"]


def test_amendment_summarises_relocated_findings(library, read):
    read.save_entry(Landmarks(caecal=15))
    changes = list_changes(library, read)
    assert "First caecal image changed from “Not marked” to “Image 16”" in changes
    assert changes[-1] == "Findings with a different segment or tertile: 2, U1"


def test_render_html_prints_every_change(library, exam, read):
    lesions = [Lesion("ulcer", index, index, index) for index in range(21, 33)]
    read.add_findings(lesions, verdict=Verdict.CONFIRMED)
    with library.images(exam) as store:
        html = render_html(sign(library, read), store)
    first_part, _, last_part = html.partition("Further changes")
    assert [part.count("added as confirmed") for part in (first_part, last_part)] == [10, 2]
    assert "None was given" in first_part


def test_amendment_of_released_report_ignores_new_layout(tmp_path):
    with Library(extract_library(tmp_path / "released")) as library:
        read = library.read(library.exam(1), "Reader A")
        read.update_entry(Assessment, conclusion="Third")
        assert list_changes(library, read) == [
            "Conclusion changed; it was “Amended conclusion”",
            "Finding U1 (Bleeding, image 26) is now shown as unsure",
        ]


def test_amendment_quotes_changed_part_of_long_conclusion(library, read):
    common_text = "Unchanged sentence. " * 30
    read.update_entry(Assessment, conclusion=f"{common_text}No bleeding. {common_text}")
    sign(library, read)
    read.update_entry(Assessment, conclusion=f"{common_text}Bleeding. {common_text}")
    (change,) = list_changes(library, read)
    assert "sentence. No bleeding. Unchanged" in change
    assert len(change) < 200
