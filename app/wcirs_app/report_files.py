"""Save a report in the format that the file's suffix selects."""

import re
from datetime import date
from pathlib import Path

from wcirs_app.pages import render_pdf
from wcirs_app.paper import PaperSize
from wcirs_core.errors import InvalidInputError
from wcirs_core.files import stage_output
from wcirs_core.library.image_store import ImageStore
from wcirs_core.reports.content import Report
from wcirs_core.reports.html import render_html

_MAX_ID_LENGTH = 40


def format_file_stem(report: Report, exam_id: int) -> str:
    """Return a default file name without a suffix, such as "A123_2026-03-02_capsule-report_v2".

    It has the patient's ID, or else `exam_id`, and the exam's date, or else the signature's.
    """
    subject, signature = report.subject, report.signature
    patient_id = "-".join(re.findall(r"[^\W_]+", subject.patient_id))[:_MAX_ID_LENGTH]
    report_date = subject.exam_date or (signature.signed_at.date() if signature else date.today())
    version = f"v{signature.version}" if signature else f"v{(report.amends or 0) + 1}-draft"
    kind = "flagged" if report.layout == "contact sheet" else f"capsule-report_{version}"
    return f"{patient_id or f'exam{exam_id}'}_{report_date}_{kind}"


def save_report(
    report: Report,
    store: ImageStore,
    path: Path,
    paper: PaperSize = PaperSize.A4,
    replace: bool = False,
) -> None:
    """Write `report` to `path` atomically, as PDF, HTML or DICOM.

    `store` supplies the images. `replace` permits overwriting `path`.
    """
    with stage_output(path, replace) as staging_path:
        match path.suffix.lower():
            case ".pdf":
                staging_path.write_bytes(render_pdf(report, store, paper))
            case ".html" | ".htm":
                staging_path.write_text(render_html(report, store), encoding="utf-8")
            case ".dcm":
                from wcirs_core.reports.dicom import encapsulate_pdf  # pydicom is slow to import

                staging_path.write_bytes(encapsulate_pdf(report, render_pdf(report, store, paper)))
            case _:
                raise InvalidInputError(
                    f"The report's file name must end in .pdf, .html or .dcm; got {path.name}."
                )
