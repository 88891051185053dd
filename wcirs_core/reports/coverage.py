"""Describe the coverage of a scan. Every output that lists findings includes this text."""

from wcirs_core.domain.model_card import ModelCard
from wcirs_core.library import Exam

SYNTHETIC_WARNING = "Synthetic exam: these pictures were generated, and show no patient."
SECOND_STAGE_WARNING = "The scan's second stage has not finished, so its findings may change."


def format_scan_coverage(exam: Exam) -> str:
    return f"{exam.scan_progress_text} scanned{_format_stages(exam)}"


def _format_stages(exam: Exam) -> str:
    """Return a suffix with the state of the second stage, once the first stage has finished."""
    if not (exam.is_scanned and exam.second_stage):
        return ""
    if exam.is_second_stage_finished:
        return " in both stages"
    return f", second stage {exam.second_stage}"


def format_scan_status(exam: Exam) -> str:
    """Return the scan's state for a table cell. An unfinished scan never rounds to 100%."""
    if not exam.is_scanned:
        return f"Partly scanned ({min(exam.scanned_count / exam.expected_image_count, 0.99):.0%})"
    status = (
        f"Second stage {exam.second_stage}"
        if exam.can_run_second_stage
        else f"Scanned{_format_stages(exam)}"
    )
    return f"{status}, damaged" if exam.damage else status


def format_model_scope(card: ModelCard) -> str:
    """Return sentences that list the classes the model detects and those it does not."""
    uncovered_classes = ", ".join(card.classes_not_covered)
    exclusion = f" It does not look for {uncovered_classes}." if uncovered_classes else ""
    classes = ", ".join(card.classes)
    return f"The model looks for {classes}.{exclusion} It can miss lesions of any kind."


def list_exam_warnings(exam: Exam, max_problem_count: int = 8) -> list[str]:
    """Return warnings for a synthetic exam, an unfinished scan and damaged image ranges.

    Ranges after the first `max_problem_count` are summarised as a count.
    """
    warnings = [SYNTHETIC_WARNING] if exam.is_synthetic else []
    if exam.is_scan_pending:
        import_note = "" if exam.is_import_finished else " The import has not finished."
        warnings.append(f"Partial scan: {format_scan_coverage(exam)}.{import_note}")
    if exam.is_second_stage_pending:
        warnings.append(SECOND_STAGE_WARNING)
    warnings += map(str, exam.damage[:max_problem_count])
    if len(exam.damage) > max_problem_count:
        warnings.append(f"There is damage in {len(exam.damage) - max_problem_count:,} more places.")
    return warnings


def format_patient_heading(exam: Exam) -> str:
    """Return the patient's name, ID and birth date, or the exam's name if all are unknown."""
    patient = exam.patient
    parts = [
        patient.name,
        patient.identifier and f"ID {patient.identifier}",
        f"born {patient.birth_date}" if patient.birth_date else "",
    ]
    return ", ".join(filter(None, parts)) or f"Patient not named ({exam.name})"
