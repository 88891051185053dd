import base64
import re
import sqlite3

import pytest

from tests.support.exams import create_scripted_scanner
from tests.support.images import decode_image_number
from tests.support.videos import write_numbered_video
from wcirs_core.clinical.assessment import Assessment
from wcirs_core.clinical.bookmarks import Bookmark, Bookmarks
from wcirs_core.clinical.landmarks import Landmarks
from wcirs_core.errors import InvalidInputError, InvalidStateError
from wcirs_core.library import Verdict
from wcirs_core.library.timing import ManualTiming
from wcirs_core.media.clip import Patient
from wcirs_core.pixels import decode_image
from wcirs_core.reports.describe import describe_proposals, describe_read
from wcirs_core.reports.html import render_html
from wcirs_core.reports.letterhead import Letterhead, save_letterhead
from wcirs_core.reports.signing import current_report, load_signed_report, select_report_read, sign

MARKUP = '<img src="x"><script>alert(1)</script> & {{ 7*7 }} <!-- end of block -->'


@pytest.fixture
def read(library, exam):
    read = library.read(exam, "A")
    for finding_id, verdict in enumerate((Verdict.CONFIRMED, Verdict.REJECTED, Verdict.UNSURE), 1):
        read.decide(finding_id, verdict)
    return read


def render_report(library, exam, report):
    with library.images(exam) as store:
        return render_html(report, store)


def decode_embedded_indices(html):
    sources = re.findall(r'<img src="data:image/jpeg;base64,([^"]+)"', html)
    return [decode_image_number(decode_image(base64.b64decode(source))) for source in sources]


def get_rows(report):
    return dict(row for section in report.opening + report.closing for row in section.rows)


def test_describe_read_separates_confirmed_and_unsure_findings(library, exam, read):
    read.save_findings([read.findings()[2].revise_decision(comment="Possibly suction")])
    report = describe_read(library, exam, read)
    assert [(figure.title, figure.image) for figure in report.figures] == [("1. Erosion", 7)]
    html = render_report(library, exam, report)
    assert decode_embedded_indices(html) == [7, 40]
    assert re.search(r"Unsure findings \(1\).*U1. Angiodysplasia.*Possibly suction", html, re.S)
    assert report.notices[0] == "Not in this report: 1 finding undecided."
    assert report.status == "DRAFT, not signed"


def test_describe_proposals_lists_every_proposal_with_decision(library, exam, read):
    read.add_findings(
        read.findings()[2].lesion.split_at_image(42), replaced_findings=[read.findings()[2]]
    )
    report = describe_proposals(library, exam, read)
    assert [figure.rows[1].value for figure in report.figures] == [
        "Confirmed",
        "Rejected",
        "Merged or split",
        "Undecided",
    ]
    assert decode_embedded_indices(render_report(library, exam, report)) == [7, 20, 40, 59]


def test_report_without_findings_does_not_claim_normal(library, tmp_path):
    exam = create_scripted_scanner({}).scan(
        library, [write_numbered_video(tmp_path / "a.mp4", range(9))]
    )
    for describe in (describe_read, describe_proposals):
        html = render_report(library, exam, describe(library, exam, None))
        assert "normal" not in html.lower()
        assert re.search("looks for angiodysplasia.*does not look for stenosis", html)
        assert "not a certified medical device" in html


def test_describe_read_needs_clock_for_transit(library, exam, read):
    read.save_entry(Landmarks(0, 4, 52))
    assert get_rows(describe_read(library, exam, read))["Small-bowel transit"] == "Unknown"
    library.set_manual_timing(exam, ManualTiming(2))
    report = describe_read(library, exam, read)
    assert get_rows(report)["Small-bowel transit"] == "00:00:24"
    assert get_rows(report)["Capsule time"].startswith("Estimated")
    assert dict(report.figures[0].rows)["Segment"] == "Small bowel, first tertile"


def test_render_html_escapes_every_field(library, exam):
    read = library.read(exam, MARKUP)
    library.set_details(exam, Patient(MARKUP, MARKUP), None)
    read.save_findings(
        [read.findings()[0].revise_decision(verdict=Verdict.CONFIRMED, comment=MARKUP)]
    )
    read.save_entry(Assessment(complications=MARKUP, conclusion=MARKUP, recommendation=MARKUP))
    read.save_entry(Bookmarks((Bookmark(3, MARKUP),)))
    library.update_referral(exam, indication=MARKUP, device=MARKUP, referrer=MARKUP)
    save_letterhead(library.directory, Letterhead(name=MARKUP, address=MARKUP))
    sign(library, read, accept_issues=True)
    read.update_entry(Assessment, conclusion=f"{MARKUP}!")
    html = render_report(library, exam, sign(library, read, accept_issues=True, reason=MARKUP))
    assert (html.count("<img"), html.count("<script")) == (2, 0)
    assert html.count("&lt;script&gt;alert(1)&lt;/script&gt; &amp; {{ 7*7 }} &lt;!--") == 18


def test_sign_requires_acceptance_of_undecided_findings(library, exam, read):
    with pytest.raises(InvalidStateError, match="1 undecided finding"):
        sign(library, read)
    assert "1 finding undecided" in sign(library, read, accept_issues=True).notices[0]


def test_sign_stores_amendment_as_new_immutable_version(library, exam, read):
    read.decide(4, Verdict.REJECTED)
    first = sign(library, read)
    read.save_viewing_progress(3, ~read.get_displayed_mask(60))
    assert current_report(library, exam, read) == first
    with pytest.raises(InvalidStateError, match="version 1"):
        sign(library, read)
    read.decide(2, Verdict.CONFIRMED)
    assert current_report(library, exam, read).status == "DRAFT, not signed, amending version 1"
    second = sign(library, read)
    assert second.status.startswith("Version 2, amending version 1, signed by A on ")
    assert (load_signed_report(read, 1), len(first.figures), len(second.figures)) == (first, 1, 2)
    with pytest.raises(sqlite3.IntegrityError):
        library._db.execute("UPDATE signed_reports SET content = ''")


def test_select_report_read_rejects_several_readers(library, exam, read):
    library.read(exam, "Only looked")
    assert select_report_read(library, exam).reader == "A"
    library.read(exam, "B").decide(2, Verdict.CONFIRMED)
    with pytest.raises(InvalidInputError, match=r"\(A, B\)"):
        select_report_read(library, exam)
