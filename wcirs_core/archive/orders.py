"""Find orders in a modality worklist, and copy an order's patient and accession to an exam."""

import re
import warnings
from dataclasses import dataclass
from datetime import date

from pydicom import Dataset, uid
from pynetdicom.status import MODALITY_WORKLIST_SERVICE_CLASS_STATUS

from wcirs_core.archive.association import (
    WORKLIST_CLASS,
    ArchiveError,
    format_status,
    open_association,
)
from wcirs_core.archive.destinations import Destination
from wcirs_core.errors import InvalidInputError, InvalidStateError, require_text
from wcirs_core.library import Exam, Library
from wcirs_core.library.archive_records import save_identifiers
from wcirs_core.library.source import recover_identifiers
from wcirs_core.media.clip import Patient
from wcirs_core.media.dicom import format_person_name, parse_dicom_date
from wcirs_core.media.identifiers import SEQUENCE_KEYWORDS, TEXT_KEYWORDS, DicomIdentifiers

MAX_ORDER_COUNT = 1000
ORDER_COLUMNS = {
    "name": "Patient",
    "id": "Patient ID",
    "birth_date": "Born",
    "accession_number": "Accession",
    "date": "Scheduled",
    "modality": "Modality",
    "procedure": "Procedure",
}
"""The heading of each value of `Order.list_values`, by its JSON key."""

_PENDING_STATUSES = (0xFF00, 0xFF01)
_ORDER_KEYWORDS = {
    **{field: keyword for field, keyword in TEXT_KEYWORDS.items() if "study" not in field},
    "order_study_uid": "StudyInstanceUID",
    "study_id": "RequestedProcedureID",
    "study_description": "RequestedProcedureDescription",
}
_SOURCE_STUDY_FIELDS = ("study_uid", "study_id", "study_date", "study_time", "study_description")


@dataclass(frozen=True)
class OrderQuery:
    """The conditions of a worklist search. An empty one matches every order."""

    patient_name: str = ""
    """The start of the name, as "Family" or "Family, Given"."""
    patient_id: str = ""
    accession_number: str = ""
    modality: str = ""
    scheduled_date: date | None = None

    def __post_init__(self) -> None:
        for name in ("patient_name", "patient_id", "accession_number", "modality"):
            # DICOM cannot escape a wildcard, and one could match another patient.
            if re.search(r"[*?\\]", value := require_text(getattr(self, name))):
                raise InvalidInputError(
                    f"The {name.replace('_', ' ')} must not contain *, ? or \\; got {value!r}."
                )


@dataclass(frozen=True)
class Order:
    """A scheduled procedure in a modality worklist."""

    identifiers: DicomIdentifiers
    scheduled_date: date | None
    modality: str

    @property
    def patient(self) -> Patient:
        identifiers = self.identifiers
        return Patient(
            format_person_name(identifiers.patient_name).strip(),
            identifiers.patient_id,
            parse_dicom_date(identifiers.birth_date),
        )

    def list_values(self) -> list[str | None]:
        """Return the text of each of `ORDER_COLUMNS`, or None where the order has no value."""
        values = (
            *self.patient,
            self.identifiers.accession_number,
            self.scheduled_date,
            self.modality,
            self.identifiers.study_description,
        )
        return [str(value) if value else None for value in values]


def find_orders(destination: Destination, query: OrderQuery) -> list[Order]:
    """Return the orders at `destination` that match `query`, the latest first."""
    orders = []
    with (
        warnings.catch_warnings(action="ignore"),  # pydicom's warnings quote patient data
        open_association(destination, [WORKLIST_CLASS]) as association,
    ):
        for status, response in association.send_c_find(_create_request(query), WORKLIST_CLASS):
            if status.get("Status") in _PENDING_STATUSES and response is not None:
                orders.append(_parse_order(response))
            elif status.get("Status") != 0:
                description = format_status(status, MODALITY_WORKLIST_SERVICE_CLASS_STATUS)
                raise ArchiveError(f"The search of {destination} failed: {description}.")
            if len(orders) > MAX_ORDER_COUNT:
                raise InvalidInputError(
                    f"More than {MAX_ORDER_COUNT:,} orders match; add a search condition."
                )
    matches = (order for order in dict.fromkeys(orders) if _is_match(order, query))
    return sorted(matches, key=lambda order: order.scheduled_date or date.min, reverse=True)


def is_other_patient(exam: Exam, order: Order) -> bool:
    """Return whether the patient details of `exam` contradict those of `order`.

    Names are compared only if an ID is missing, because their spellings vary.
    """
    current, ordered = exam.patient, order.patient
    if current.birth_date and ordered.birth_date and current.birth_date != ordered.birth_date:
        return True
    if current.identifier and ordered.identifier:
        return current.identifier != ordered.identifier
    return bool(current.name or current.identifier) and (
        current.name.casefold() != ordered.name.casefold()
    )


def apply_order(library: Library, exam: Exam, order: Order, replace_patient: bool = False) -> Exam:
    """Copy the patient and the accession number of `order` to `exam`, and return the new state.

    Raises InvalidStateError if `exam` is of another patient, unless `replace_patient` is true.
    An exam that was imported from DICOM keeps the study of its source.
    """
    recover_identifiers(library, exam)
    with library.open_transaction():
        exam = library.exam(exam.id)
        patient, identifiers = order.patient, order.identifiers
        previous = exam.identifiers or DicomIdentifiers()
        if not is_other_patient(exam, order):
            identifiers = identifiers._replace(sex=identifiers.sex or previous.sex)
            patient = patient._replace(birth_date=patient.birth_date or exam.patient.birth_date)
        elif not replace_patient:
            raise InvalidStateError(
                f"Exam {exam.id} is of {format_patient(exam.patient)}, but the order is for "
                f"{format_patient(patient)}; confirm the replacement of the patient."
            )
        if previous.study_uid:
            study = {field: getattr(previous, field) for field in _SOURCE_STUDY_FIELDS}
            identifiers = identifiers._replace(**study)
        if not identifiers.order_study_uid:
            sources = [exam.uuid, identifiers.patient_id, identifiers.accession_number]
            identifiers = identifiers._replace(
                order_study_uid=uid.generate_uid(entropy_srcs=sources)
            )
        library.set_details(exam, patient, exam.exam_date)
        save_identifiers(library, exam, identifiers)
        # A referrer that a user has typed is retained.
        if exam.referral.referrer in ("", format_person_name(previous.referrer)):
            library.update_referral(exam, referrer=format_person_name(identifiers.referrer))
    return library.exam(exam.id)


def format_patient(patient: Patient) -> str:
    """Return the known details of `patient`: "Case, Test, ID 7, born 1950-01-02"."""
    identifier = patient.identifier and f"ID {patient.identifier}"
    birth_date = f"born {patient.birth_date}" if patient.birth_date else ""
    return ", ".join(filter(None, (patient.name, identifier, birth_date)))


def _create_request(query: OrderQuery) -> Dataset:
    step = Dataset()
    step.Modality = query.modality.strip().upper()
    step.ScheduledProcedureStepStartDate = (
        f"{query.scheduled_date:%Y%m%d}" if query.scheduled_date else ""
    )
    request = Dataset()
    for keyword in (*_ORDER_KEYWORDS.values(), *SEQUENCE_KEYWORDS.values()):
        setattr(request, keyword, None)
    if not (query.patient_name + query.patient_id + query.accession_number).isascii():
        request.SpecificCharacterSet = "ISO_IR 192"
    if name := "^".join(map(str.strip, query.patient_name.split(",", 1))):
        request.PatientName = f"{name}*"
    request.PatientID = query.patient_id.strip()
    request.AccessionNumber = query.accession_number.strip()
    request.ScheduledProcedureStepSequence = [step]
    return request


def _parse_order(response: Dataset) -> Order:
    values = {
        field: str(response.get(keyword) or "").strip()
        for field, keyword in _ORDER_KEYWORDS.items()
    }
    for field, keyword in SEQUENCE_KEYWORDS.items():
        if response.get(keyword):
            values[field] = response[keyword].to_json()
    step = next(iter(response.get("ScheduledProcedureStepSequence") or ()), Dataset())
    return Order(
        DicomIdentifiers(**values),
        parse_dicom_date(str(step.get("ScheduledProcedureStepStartDate") or "")),
        str(step.get("Modality") or ""),
    )


def _is_match(order: Order, query: OrderQuery) -> bool:
    """Compare the identifying keys again, because a server may ignore an optional matching key."""
    return all(
        expected.strip().casefold() in ("", actual.casefold())
        for expected, actual in (
            (query.patient_id, order.identifiers.patient_id),
            (query.accession_number, order.identifiers.accession_number),
        )
    )
