"""Decide whether a signed report still describes its read, whatever wording it was signed in.

A report with an `input_digest` is compared by that digest. The first release stored only text, so
its reports are compared by the values in that text. The labels and formats in this module are those
of the first release, and must not follow changes to `describe`.
"""

import re
from collections import Counter

from wcirs_core.clinical.landmarks import Landmark, compute_small_bowel_transit
from wcirs_core.library import Finding, Verdict
from wcirs_core.reports.content import Figure, Report
from wcirs_core.reports.inputs import ReportInputs

_CLOCK_SOURCES = {
    "Read from the clock in the pictures": "burned-in",
    "Taken from the DICOM tags": "dicom",
    "Estimated from an image rate that a reader stated": "rate",
    "Estimated between images whose times a reader typed": "typed",
}


def is_report_current(report: Report, inputs: ReportInputs) -> bool:
    """Return whether the signed `report` was generated from values equal to `inputs`."""
    if report.input_digest is not None:
        return report.input_digest == inputs.compute_digest()
    rows = dict(row for section in (*report.opening, *report.closing) for row in section.rows)
    expected_figures = [
        _list_finding_values(finding, inputs) for finding in inputs.confirmed_findings
    ]
    return (
        not _has_newer_values(inputs)
        and _has_same_exam(report, rows, inputs)
        and _has_same_verdict_counts(report, rows, inputs)
        and _has_same_landmarks(rows, inputs)
        and _has_same_assessment(rows, inputs)
        and Counter(map(_list_figure_values, report.figures)) == Counter(expected_figures)
    )


def _has_newer_values(inputs: ReportInputs) -> bool:
    """Return whether `inputs` has a printed value that the first release could not store."""
    findings = (*inputs.confirmed_findings, *inputs.unsure_findings)
    return bool(inputs.bookmarks or inputs.pre_readers or inputs.referral.referrer) or any(
        finding.decision.format_appearance() for finding in findings
    )


def _has_same_exam(report: Report, rows: dict[str, str], inputs: ReportInputs) -> bool:
    subject, exam, scan = report.subject, inputs.exam, inputs.exam.scan
    return (
        (subject.patient_name, subject.patient_id) == (exam.patient.name, exam.patient.identifier)
        and (subject.birth_date, subject.exam_date) == (exam.patient.birth_date, exam.exam_date)
        and _parse_integers(rows["Scan"]) == (exam.scanned_count, exam.expected_image_count)
        and rows.get("Model SHA-256") == (scan.model_sha256 if scan else None)
        and (scan is None or rows["Model"].endswith(f"threshold {scan.threshold:.2f}"))
    )


def _has_same_verdict_counts(report: Report, rows: dict[str, str], inputs: ReportInputs) -> bool:
    verdict_counts = Counter(finding.verdict for finding in inputs.findings)
    warnings = " ".join(text for text in report.notices if text.startswith("Not in this report"))
    proposal_counts = Counter(
        finding.verdict or "undecided" for finding in inputs.findings if finding.score is not None
    )
    return (
        _parse_counts(warnings)
        == Counter(undecided=verdict_counts[None], unsure=verdict_counts[Verdict.UNSURE])
        and _parse_counts(rows.get("Model proposals", "")) == proposal_counts
    )


def _has_same_landmarks(rows: dict[str, str], inputs: ReportInputs) -> bool:
    clock, marked_images = inputs.clock, inputs.landmarks.get_marked_images()
    transit = compute_small_bowel_transit(inputs.landmarks, clock.time_of, clock.last_timed_image)
    return (
        _CLOCK_SOURCES.get(rows["Capsule time"]) == clock.source
        and _parse_integers(rows["Small-bowel transit"]) == _parse_integers(str(transit))
        and all(
            _parse_integers(rows[f"First {landmark} image"])
            == (
                _list_image_values(marked_images[landmark], inputs)
                if landmark in marked_images
                else ()
            )
            for landmark in Landmark
        )
    )


def _has_same_assessment(rows: dict[str, str], inputs: ReportInputs) -> bool:
    assessment = inputs.assessment
    adequacy = {True: "adequate", False: "not adequate", None: None}[assessment.adequate]
    expected_texts = {
        "Indication": inputs.referral.indication,
        "Device": inputs.referral.device,
        "Preparation": ", ".join(filter(None, (assessment.cleanliness, adequacy))).capitalize(),
        "Complications": assessment.complications,
        "Conclusion": assessment.conclusion.strip() or "None entered",
        "Recommendation": assessment.recommendation,
    }
    scores = {"Lewis score": assessment.lewis, "CECDAI": assessment.cecdai}
    return all(
        rows.get(label, "").strip() == text.strip() for label, text in expected_texts.items()
    ) and all(
        _parse_integers(rows.get(label, ""))
        == _parse_integers(" ".join(score.format_calculation()) if score else "")
        for label, score in scores.items()
    )


def _list_figure_values(figure: Figure) -> tuple[object, ...]:
    rows = dict(figure.rows)
    return (
        figure.title.partition(". ")[2].casefold(),
        figure.boxes,
        _parse_integers(rows["Shown"]),
        _parse_integers(rows.get("Seen on", "")),
        _parse_integers(rows.get("Relevance", "")),
        rows.get("Description", "").strip(),
        rows["Origin"] == "Marked by the reader",
    )


def _list_finding_values(finding: Finding, inputs: ReportInputs) -> tuple[object, ...]:
    lesion = finding.lesion
    return (
        lesion.label.casefold(),
        tuple(lesion.get_boxes(lesion.best)),
        _list_image_values(lesion.best, inputs),
        (lesion.first + 1, lesion.last + 1) if lesion.last > lesion.first else (),
        _parse_integers(finding.decision.saurin or ""),
        finding.decision.comment.strip(),
        finding.score is None,
    )


def _list_image_values(image_index: int, inputs: ReportInputs) -> tuple[int, ...]:
    """Return the image's number from 1, followed by its hours, minutes and seconds if known."""
    return image_index + 1, *_parse_integers(inputs.clock.format_image_time(image_index) or "")


def _parse_integers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text.replace(",", ""))))


def _parse_counts(text: str) -> Counter[str]:
    """Parse "2 confirmed, 1 undecided" or "1 finding marked unsure" into counts by verdict."""
    pairs = re.findall(r"(\d+) (?:findings? )?(?:marked )?(\w+)", text.replace(",", ""))
    return Counter({verdict: int(count) for count, verdict in pairs})
