"""The text sections of a report. `changes` compares signed versions by the labels of these rows."""

from collections import Counter
from collections.abc import Iterable, Sequence

from wcirs_core.clinical.assessment import Assessment
from wcirs_core.clinical.landmarks import (
    Landmark,
    Landmarks,
    compute_gastric_transit,
    compute_small_bowel_transit,
    compute_tertile_times,
    list_time_conflicts,
)
from wcirs_core.formatting import format_count, format_image_range, format_sentence_case
from wcirs_core.library import Exam, Finding
from wcirs_core.library.cameras import Cameras
from wcirs_core.library.timing import Clock
from wcirs_core.reports.content import ReportRow, Section, SectionStyle
from wcirs_core.reports.coverage import format_model_scope, format_scan_coverage
from wcirs_core.reports.inputs import ReportInputs

_SEX_NAMES = {"F": "Female", "M": "Male", "O": "Other"}


def create_opening_sections(inputs: ReportInputs) -> tuple[Section, ...]:
    """Return the sections of a clinical report that precede its images."""
    transit_rows = _list_transit_rows(inputs)
    sections = (
        create_section("Patient and exam", _list_referral_rows(inputs), SectionStyle.COLUMNS),
        create_section("Summary", _list_summary_rows(inputs), SectionStyle.SUMMARY),
        create_section("Transit and procedure", transit_rows, SectionStyle.COLUMNS),
        create_section("Scores", _list_score_rows(inputs)),
    )
    return tuple(section for section in sections if section.rows)


def create_section(
    title: str, rows: Iterable[ReportRow], style: SectionStyle = SectionStyle.ROWS
) -> Section:
    """Return a section of the non-blank `rows`."""
    return Section(title=title, rows=drop_blank_rows(rows), style=style)


def drop_blank_rows(rows: Iterable[ReportRow]) -> tuple[ReportRow, ...]:
    return tuple(row for row in rows if row.value.strip())


def format_image_reference(image_index: int, clock: Clock) -> str:
    reference = format_sentence_case(format_image_range(image_index, image_index))
    time = clock.format_image_time(image_index)
    return f"{reference} at {time}" if time else reference


def list_patient_rows(exam: Exam) -> list[ReportRow]:
    return [
        ReportRow("Patient", exam.patient.name or "Not named"),
        ReportRow("Patient ID", exam.patient.identifier),
        ReportRow("Date of birth", str(exam.patient.birth_date or "")),
    ]


def create_date_row(exam: Exam) -> ReportRow:
    return ReportRow("Exam date", str(exam.exam_date or "Not recorded"))


def create_recording_row(exam: Exam, cameras: Cameras) -> ReportRow:
    camera_note = f" from {cameras.count} cameras" if cameras.count > 1 else ""
    image_count = format_count(exam.image_count, "image")
    return ReportRow("Recording", f"{exam.name}, {image_count}{camera_note}")


def list_coverage_rows(exam: Exam, findings: Sequence[Finding]) -> list[ReportRow]:
    damage = "damage was found, as noted above" if exam.damage else "no damage detected"
    rows = [ReportRow("Scan", f"{format_scan_coverage(exam)}; {damage}")]
    if exam.scan:
        card = exam.scan.card
        verdict_counts = Counter(
            finding.verdict or "undecided" for finding in findings if finding.score is not None
        )
        verdict_summary = ", ".join(
            f"{count:,} {verdict}" for verdict, count in sorted(verdict_counts.items())
        )
        rows += [
            ReportRow("Model", f"{card.name}, threshold {exam.scan.threshold:.2f}"),
            ReportRow("Model SHA-256", exam.scan.model_sha256),
            ReportRow("Scope", format_model_scope(card)),
            ReportRow("Model proposals", verdict_summary or "None"),
        ]
    return rows


def _list_referral_rows(inputs: ReportInputs) -> list[ReportRow]:
    referral, identifiers = inputs.referral, inputs.identifiers
    return [
        *list_patient_rows(inputs.exam),
        ReportRow("Sex", _SEX_NAMES.get(identifiers.sex, identifiers.sex)),
        ReportRow("Accession number", identifiers.accession_number),
        create_date_row(inputs.exam),
        ReportRow("Referrer", referral.referrer or _format_person_name(identifiers.referrer)),
        ReportRow("Device", referral.device),
        ReportRow("Reader", inputs.reader or "Not read"),
        ReportRow("Pre-read by", ", ".join(inputs.pre_readers)),
    ]


def _format_person_name(dicom_name: str) -> str:
    """Return a DICOM name, "family^given^middle^prefix^suffix", in the order of speech."""
    family, *other_parts = next(filter(None, dicom_name.split("=")), "").split("^")
    given, middle, prefix, suffix, *_ = [*other_parts, "", "", "", ""]
    return " ".join(filter(None, (prefix, given, middle, family, suffix)))


def _list_summary_rows(inputs: ReportInputs) -> list[ReportRow]:
    return [
        ReportRow("Indication", inputs.referral.indication),
        ReportRow("Conclusion", inputs.assessment.conclusion.strip() or "None entered"),
        ReportRow("Recommendation", inputs.assessment.recommendation),
    ]


def _format_tertile_basis(landmarks: Landmarks, clock: Clock) -> str:
    """Describe the tertiles of an incomplete exam. Return "" for any other exam."""
    last_index = clock.last_timed_image
    if landmarks.caecal is not None or not compute_tertile_times(
        landmarks, clock.time_of, last_index
    ):
        return ""
    return (
        "Thirds of the time from the first duodenal image to the last image "
        f"({clock.format_image_time(last_index)}), because no caecal image is marked"
    )


def _list_transit_rows(inputs: ReportInputs) -> list[ReportRow]:
    landmarks, clock = inputs.landmarks, inputs.clock
    marked_images = landmarks.get_marked_images()
    rows = [
        ReportRow(
            f"First {landmark} image",
            format_image_reference(marked_images[landmark], clock)
            if landmark in marked_images
            else "Not marked",
        )
        for landmark in Landmark
    ]
    gastric = compute_gastric_transit(landmarks, clock.time_of)
    small_bowel = compute_small_bowel_transit(landmarks, clock.time_of, clock.last_timed_image)
    if list_time_conflicts(landmarks, clock.time_of):
        completeness = "Not assessed: the landmarks contradict capsule time"
    elif landmarks.caecal is not None:
        completeness = "Complete: the caecum was reached"
    else:
        completeness = "Incomplete: no caecal image is marked" if marked_images else "Not assessed"
    return [
        ReportRow("Gastric transit", format_sentence_case(str(gastric or "unknown"))),
        ReportRow("Small-bowel transit", format_sentence_case(str(small_bowel or "unknown"))),
        ReportRow("Completeness", completeness),
        *_list_procedure_rows(inputs.assessment),
        *rows,
        ReportRow("Tertiles", _format_tertile_basis(landmarks, clock)),
        ReportRow(
            "Capsule time",
            format_sentence_case(clock.source.description) if clock.source else "Unknown",
        ),
    ]


def _list_procedure_rows(assessment: Assessment) -> list[ReportRow]:
    adequacy = {True: "adequate", False: "not adequate", None: None}[assessment.adequate]
    preparation = ", ".join(filter(None, (assessment.cleanliness, adequacy)))
    return [
        ReportRow("Preparation", format_sentence_case(preparation)),
        ReportRow("Complications", assessment.complications),
    ]


def _list_score_rows(inputs: ReportInputs) -> list[ReportRow]:
    lewis, cecdai = inputs.assessment.lewis, inputs.assessment.cecdai
    lewis_lines = lewis.format_calculation() if lewis else []
    if lewis and inputs.landmarks.duodenal is not None and inputs.landmarks.caecal is None:
        lewis_lines.append("Incomplete exam: the tertiles extend to the last image")
    return [
        ReportRow("Lewis score", "\n".join(lewis_lines)),
        ReportRow("CECDAI", "\n".join(cecdai.format_calculation() if cecdai else [])),
    ]
