"""The DICOM attributes by which an archive files a patient's study."""

from collections.abc import Iterable
from typing import NamedTuple


class DicomIdentifiers(NamedTuple):
    """Each value is the source's text, unchanged, or empty. Libraries store the field names."""

    patient_name: str = ""
    patient_id: str = ""
    patient_id_issuer: str = ""
    birth_date: str = ""
    sex: str = ""
    study_uid: str = ""
    study_id: str = ""
    study_date: str = ""
    study_time: str = ""
    study_description: str = ""
    accession_number: str = ""
    referrer: str = ""
    patient_id_qualifiers: str = ""
    """A sequence, in the DICOM JSON model."""
    accession_number_issuer: str = ""
    """A sequence, in the DICOM JSON model."""
    order_study_uid: str = ""
    """The study of the modality worklist order that supplied the patient, if there is one."""


TEXT_KEYWORDS = {
    "patient_name": "PatientName",
    "patient_id": "PatientID",
    "patient_id_issuer": "IssuerOfPatientID",
    "birth_date": "PatientBirthDate",
    "sex": "PatientSex",
    "study_uid": "StudyInstanceUID",
    "study_id": "StudyID",
    "study_date": "StudyDate",
    "study_time": "StudyTime",
    "study_description": "StudyDescription",
    "accession_number": "AccessionNumber",
    "referrer": "ReferringPhysicianName",
}
SEQUENCE_KEYWORDS = {
    "patient_id_qualifiers": "IssuerOfPatientIDQualifiersSequence",
    "accession_number_issuer": "IssuerOfAccessionNumberSequence",
}


def merge_identifiers(identifiers: Iterable[DicomIdentifiers]) -> DicomIdentifiers:
    """Return the first non-empty value of each field."""
    columns = zip(*dict.fromkeys(identifiers), strict=True)
    return DicomIdentifiers(*(next(filter(None, column), "") for column in columns))
