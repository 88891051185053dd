"""Find a patient's earlier exams. A missed match is preferred to another patient's exam."""

import re

from wcirs_core.library.exams import Exam

_PLACEHOLDER_WORDS = re.compile(
    r"anon\w*|unk(nown)?|none|null|noid|xxx+|(test|demo|dummy|default|sample|temp|tmp)\w*"
    r"|deid\w*|redacted|removed"
)
_GENERIC_PREFIXES = ("", "id", "pat", "patient", "patientid", "na")
_DIGIT_SEQUENCES = ("1234567890", "9876543210")


def is_placeholder_id(patient_id: str) -> bool:
    """Return whether `patient_id` is empty or a filler such as "N/A", "ANON01" or "123456"."""
    folded = patient_id.casefold()
    letters, digits = re.sub(r"[\W\d_]", "", folded), re.sub(r"\D", "", folded).lstrip("0")
    if not digits or _PLACEHOLDER_WORDS.fullmatch(letters):
        return True
    is_sequence = any(sequence.startswith(digits) for sequence in _DIGIT_SEQUENCES)
    return letters in _GENERIC_PREFIXES and (len(set(digits)) == 1 or is_sequence)


def is_same_patient(first: Exam, second: Exam) -> bool:
    """Return whether the exams share a real patient ID, and no other detail contradicts it."""
    first_id, second_id = (exam.patient.identifier.strip().casefold() for exam in (first, second))
    if first.is_case or second.is_case or first_id != second_id or is_placeholder_id(first_id):
        return False
    first_words, second_words = (
        set(re.findall(r"[^\W_]+", exam.patient.name.casefold())) for exam in (first, second)
    )
    birth_dates = {exam.patient.birth_date for exam in (first, second)} - {None}
    issuers = {exam.identifiers.patient_id_issuer for exam in (first, second) if exam.identifiers}
    return (
        (first_words <= second_words or second_words <= first_words)
        and len(birth_dates) <= 1
        and len(issuers - {""}) <= 1
    )


def list_earlier_exams(exam: Exam, exams: list[Exam]) -> list[Exam]:
    """Return those of `exams` that precede `exam` and have its patient, latest first.

    Import order decides between two exams unless both have a date and the dates differ.
    """

    def is_earlier(other: Exam) -> bool:
        if exam.exam_date and other.exam_date and exam.exam_date != other.exam_date:
            return other.exam_date < exam.exam_date
        return other.id < exam.id

    earlier_exams = [
        other
        for other in exams
        if other.image_count and is_earlier(other) and is_same_patient(exam, other)
    ]
    return sorted(earlier_exams, key=lambda other: (str(other.exam_date or ""), other.id))[::-1]
