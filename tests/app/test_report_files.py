import io
import re
from datetime import date

import pydicom
import pypdf
import pytest

from tests.support.images import decode_image_number
from tests.support.pdfs import extract_page_images, extract_page_text, read_pdf
from wcirs_app.pages import ReportPages
from wcirs_app.paper import PaperSize
from wcirs_app.report_files import format_file_stem, save_report
from wcirs_core.clinical.assessment import Assessment
from wcirs_core.clinical.landmarks import Landmarks
from wcirs_core.domain.lesion import Lesion
from wcirs_core.errors import InvalidInputError
from wcirs_core.library import Verdict
from wcirs_core.library.handovers import hand_over_read, take_over_read
from wcirs_core.library.timing import ManualTiming
from wcirs_core.media.clip import Patient
from wcirs_core.reports.describe import describe_read
from wcirs_core.reports.letterhead import Letterhead, save_letterhead
from wcirs_core.reports.signing import current_report, sign


@pytest.fixture
def save_draft(library, exam, tmp_path):
    def save_draft(name, patient="Case, Test", paper=PaperSize.A4):
        library.set_details(exam, Patient(patient, "7"), None)
        report = describe_read(library, library.exam(exam.id), library.read(exam, "A"))
        with library.images(exam) as store:
            save_report(report, store, tmp_path / name, paper)
        return tmp_path / name

    return save_draft


@pytest.mark.parametrize(
    ("paper", "points"), [(PaperSize.A4, (595, 842)), (PaperSize.LETTER, (612, 792))]
)
def test_pdf_pages_name_patient_and_keep_images_with_text(library, exam, save_draft, paper, points):
    lesions = [
        Lesion("ulcer", image_index, image_index, image_index) for image_index in range(10, 24)
    ]
    library.read(exam, "A").add_findings(lesions, verdict=Verdict.CONFIRMED)
    pdf = pypdf.PdfReader(save_draft("a.pdf", paper=paper))
    all_indices = []
    for page in pdf.pages:
        page_text = extract_page_text(page)
        image_indices = [decode_image_number(image) for image in extract_page_images(page)]
        assert all(f"Image {image_index + 1} " in page_text for image_index in image_indices)
        assert "Case, Test, ID 7" in page_text
        assert (page.mediabox.width, page.mediabox.height) == points
        all_indices += image_indices
    assert sorted(all_indices) == list(range(10, 24))
    assert "Case" not in str(pdf.metadata)


def test_report_pages_apply_style_sheet(library, exam):
    """Qt ignores the rest of a style sheet at the first rule that it cannot parse."""
    with library.images(exam) as store:
        pages = ReportPages(describe_read(library, exam, None), store, PaperSize.A4)
    page = pages.render_page(0, 1)
    margin_colours = {page.pixelColor(page.width() - 62, y).name() for y in range(page.height())}
    assert {"#fdf3dc", "#e6ecf2"} <= margin_colours


def test_pdf_includes_text_longer_than_page(library, exam, save_draft):
    library.read(exam, "A").save_entry(
        Assessment(conclusion="\n".join(f"line{line_index}." for line_index in range(150)))
    )
    comment = "\n".join(f"comment{line_index}." for line_index in range(100))
    library.read(exam, "A").add_findings(
        [Lesion("ulcer", 1, 1, 1)], verdict=Verdict.CONFIRMED, comment=comment
    )
    words = read_pdf(save_draft("a.pdf"))[0].split()
    assert {f"line{line_index}." for line_index in range(150)} <= set(words)
    assert {"device.", *comment.split()} <= set(words)


@pytest.mark.parametrize("name", ["Ünïcödé", "Тест", "Δοκιμή", "山田試験", "테스트"])
def test_pdf_prints_non_ascii_name(save_draft, name):
    assert name in "".join(
        pypdf.PdfReader(save_draft("a.pdf", name)).pages[0].extract_text().split()
    )


def test_pdf_rejects_character_without_glyph(save_draft, tmp_path):
    with pytest.raises(InvalidInputError, match="\U00018b00"):
        save_draft("a.pdf", "\U00018b00")
    assert not (tmp_path / "a.pdf").exists()
    assert "\U00018b00" in save_draft("a.html", "\U00018b00").read_text(encoding="utf-8")


def test_dicom_report_encapsulates_pdf(save_draft):
    dataset = pydicom.dcmread(save_draft("a.DCM", "Cäse, Te\\st"))
    assert dataset.SOPClassUID == "1.2.840.10008.5.1.4.1.1.104.1"
    assert (dataset.PatientName, dataset.PatientID, dataset.VerificationFlag) == (
        "Cäse^Te st",
        "7",
        "UNVERIFIED",
    )
    pdf = pypdf.PdfReader(
        io.BytesIO(dataset.EncapsulatedDocument[: dataset.EncapsulatedDocumentLength])
    )
    assert "DRAFT" in pdf.pages[0].extract_text()


@pytest.mark.parametrize("paper", PaperSize)
def test_pdf_has_summary_on_page_1_and_eight_findings_in_two_pages(
    library, exam, save_draft, paper
):
    read = library.read(exam, "A")
    lesions = [Lesion("ulcer", index, index + 1, index) for index in range(10, 46, 4)]
    comment = "Shallow, with a red rim and no active bleeding."
    read.add_findings(lesions[:8], verdict=Verdict.CONFIRMED, comment=comment, size_mm=5)
    read.add_findings(lesions[8:], verdict=Verdict.UNSURE, comment="Possibly suction.")
    read.save_entry(Landmarks(1, 5, 55))
    read.save_entry(Assessment(conclusion="Several ulcers. " * 30, recommendation="Enteroscopy."))
    library.set_manual_timing(exam, ManualTiming(1))
    library.update_referral(exam, indication="Anaemia", referrer="Referrer B")
    save_letterhead(library.directory, Letterhead(name="Test unit", address="Road\nTown"))
    first_page, second_page = pypdf.PdfReader(save_draft("a.pdf", paper=paper)).pages
    for expected in (
        "Test unit Road Town",
        "Referrer B",
        "Indication Anaemia",
        "Conclusion Several ulcers.",
        "Recommendation Enteroscopy.",
        "Small-bowel transit 00:00:50",
        "U1",
        "Duodenum",
    ):
        assert expected in extract_page_text(first_page)
    assert "Possibly suction." in extract_page_text(second_page)
    images = [image for page in (first_page, second_page) for image in extract_page_images(page)]
    assert sorted(map(decode_image_number, images)) == [1, 5, *range(10, 46, 4), 55]


def test_pdf_of_countersigned_read_has_both_names(library, exam, tmp_path):
    pre_read = library.read(exam, "Nurse")
    pre_read.decide(1, Verdict.CONFIRMED)
    hand_over_read(library, pre_read)
    report = sign(library, take_over_read(library, pre_read, "Consultant"), accept_issues=True)
    with library.images(exam) as store:
        save_report(report, store, tmp_path / "a.pdf")
    assert re.search(
        "signed by Consultant on [^,]+, pre-read by Nurse", read_pdf(tmp_path / "a.pdf")[0]
    )


def test_format_file_stem_has_safe_id_date_and_version(library, exam):
    read = library.read(exam, "A")
    draft = current_report(library, exam, read)
    assert re.fullmatch(r"exam1_[\d-]{10}_capsule-report_v1-draft", format_file_stem(draft, 1))
    library.set_details(exam, Patient("Case", "../A 1:2."), date(2026, 3, 2))
    report = sign(library, read, accept_issues=True)
    assert format_file_stem(report, 1) == "A-1-2_2026-03-02_capsule-report_v1"


def test_pdf_signature_shares_last_page_with_content(library, exam, save_draft):
    read = library.read(exam, "A")
    for line_count in range(20, 44, 3):  # moves the end of the report across a page break
        read.save_entry(Assessment(conclusion="\n".join(["Text."] * line_count)))
        last_page = pypdf.PdfReader(save_draft(f"{line_count}.pdf")).pages[-1]
        assert "No finding has been confirmed" in extract_page_text(last_page)
