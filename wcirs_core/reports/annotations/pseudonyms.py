"""Pseudonyms for patients and exams: stable between exports, and independent of patient data."""

import hashlib
from collections.abc import Iterator, Sequence

from wcirs_core.clinical.lesions import normalise_name
from wcirs_core.library import Exam
from wcirs_core.media.clip import Patient


def compute_exam_pseudonym(exam: Exam) -> str:
    return _compute_pseudonym("e", exam)


def compute_patient_pseudonyms(exams: Sequence[Exam]) -> dict[int, str]:
    """Return the patient's pseudonym by exam ID, derived from the patient's lowest exam ID.

    `exams` must be all exams of the library, or a pseudonym could differ between exports.
    """
    from scipy.cluster.hierarchy import DisjointSet  # deferred: a second to import

    patient_groups = DisjointSet(exam.id for exam in exams)
    exam_ids_by_key: dict[object, int] = {}
    for exam in exams:
        for identity_key in _iter_identity_keys(exam.patient):
            patient_groups.merge(exam_ids_by_key.setdefault(identity_key, exam.id), exam.id)
    pseudonyms: dict[int, str] = {}
    for exam in sorted(exams, key=lambda exam: exam.id):
        pseudonyms.setdefault(patient_groups[exam.id], _compute_pseudonym("p", exam))
    return {exam.id: pseudonyms[patient_groups[exam.id]] for exam in exams}


def _iter_identity_keys(patient: Patient) -> Iterator[object]:
    """Yield keys for `patient`. Exams with any key in common belong to the same patient."""
    if identifier := normalise_name(patient.identifier):
        yield identifier
    if (name := normalise_name(patient.name)) and (patient.birth_date or not identifier):
        yield name, patient.birth_date


def _compute_pseudonym(prefix: str, exam: Exam) -> str:
    # The UUID is random, whereas a hash of a name or a patient ID could be brute-forced.
    return prefix + hashlib.sha256(f"{prefix}{exam.uuid}".encode()).hexdigest()[:12]
