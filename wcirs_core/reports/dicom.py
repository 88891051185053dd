"""Create the DICOM objects of a report: an Encapsulated PDF, and its key images."""

import io
import json
import warnings
from collections.abc import Sequence
from datetime import date, datetime
from uuid import NAMESPACE_OID, UUID, uuid5

import cv2
import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.pixels.utils import pack_bits

from wcirs_core import __version__
from wcirs_core.media.dicom import format_person_name, parse_dicom_date
from wcirs_core.media.identifiers import SEQUENCE_KEYWORDS, TEXT_KEYWORDS, DicomIdentifiers
from wcirs_core.pixels import Box, RgbArray
from wcirs_core.reports.content import Figure, Report, Subject

_MAX_TEXT_LENGTH = 64
# The standard requires these to be present, even where they are unknown.
_REQUIRED_KEYWORDS = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)


def encapsulate_pdf(report: Report, pdf: bytes) -> bytes:
    """Return a DICOM file that holds `pdf`, as a new series of the study that `report` is about."""
    encoded = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote patient data
        create_report_dataset(report, pdf).save_as(encoded, enforce_file_format=True)
    return encoded.getvalue()


def create_report_dataset(report: Report, pdf: bytes) -> Dataset:
    """Return the Encapsulated PDF object of `report`, whose rendered form is `pdf`."""
    dataset = _create_instance(report, uid.EncapsulatedPDFStorage, 1)
    dataset.Modality, dataset.SeriesNumber = "DOC", 1
    dataset.SeriesDescription = _describe_series(report, "Report")
    dataset.InstanceNumber = report.signature.version if report.signature else 0
    dataset.AcquisitionDateTime = dataset.ConceptNameCodeSequence = None
    dataset.DocumentTitle = report.title
    dataset.VerificationFlag = "VERIFIED" if report.signature else "UNVERIFIED"
    dataset.BurnedInAnnotation = "YES"
    dataset.MIMETypeOfEncapsulatedDocument = "application/pdf"
    dataset.EncapsulatedDocument = pdf + b"\0" * (len(pdf) % 2)
    dataset.EncapsulatedDocumentLength = len(pdf)
    return dataset


def list_key_figures(report: Report) -> list[Figure]:
    """Return the confirmed findings and the bookmarks of `report`, in printed order.

    Unsure findings are omitted: outside the report, their boxes would look like confirmed ones.
    """
    return [*report.figures, *report.bookmark_figures]


def create_key_image_dataset(
    report: Report, figure: Figure, instance_number: int, pixels: RgbArray
) -> Dataset:
    """Return a Secondary Capture object of `pixels`, with the boxes of `figure` as an overlay."""
    dataset = _create_instance(report, uid.SecondaryCaptureImageStorage, instance_number)
    dataset.Modality, dataset.SeriesNumber = "ES", 2
    dataset.SeriesDescription = _describe_series(report, "Key images")
    dataset.InstanceNumber = instance_number
    dataset.BodyPartExamined, dataset.PatientOrientation = "ABDOMEN", None
    dataset.ImageType = ["DERIVED", "SECONDARY"]
    dataset.ImageComments = f"{figure.title} (image {figure.image + 1:,})"
    dataset.LossyImageCompression = "01"  # the image store holds JPEG
    dataset.set_pixel_data(pixels, "RGB", 8, generate_instance_uid=False)
    if figure.boxes:
        _add_overlay(dataset, figure.boxes)
    return dataset


def _create_instance(report: Report, sop_class: uid.UID, instance_number: int) -> Dataset:
    """Return the patient, study and equipment attributes, and the UIDs, of one object."""
    created_at = report.signature.signed_at if report.signature else datetime.now()
    dataset = Dataset()
    dataset.SpecificCharacterSet = "ISO_IR 192"
    for keyword in _REQUIRED_KEYWORDS:
        setattr(dataset, keyword, None)
    source = _apply_order(report.identifiers or DicomIdentifiers(), report.subject)
    identifiers = _apply_corrections(source, report.subject)
    # A source's value is copied even if it is invalid, and pydicom's warning would print it.
    with warnings.catch_warnings(action="ignore"):
        for field, keyword in TEXT_KEYWORDS.items():
            if text := getattr(identifiers, field):
                setattr(dataset, keyword, text)
        for field, keyword in SEQUENCE_KEYWORDS.items():
            if text := getattr(identifiers, field):
                setattr(dataset, keyword, list(map(Dataset.from_json, json.loads(text)["Value"])))
    dataset.SOPClassUID = sop_class
    dataset.SeriesInstanceUID = _create_uid(report, identifiers, sop_class)
    dataset.SOPInstanceUID = _create_uid(report, identifiers, f"{sop_class}/{instance_number}")
    dataset.ContentDate, dataset.ContentTime = f"{created_at:%Y%m%d}", f"{created_at:%H%M%S}"
    dataset.ConversionType = "WSD"
    dataset.Manufacturer, dataset.SoftwareVersions = "WCIRS Reader", __version__
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def _create_uid(report: Report, identifiers: DicomIdentifiers, role: str) -> str:
    """Return a random UID for a draft, and a reproducible one for a signed report.

    An archive recognises a repeated send by these UIDs, so their derivation must never change.
    """
    if not (signature := report.signature):
        return uid.generate_uid(None)
    key = [
        *(report.subject.exam_uuid, identifiers.study_uid, role),
        *(signature.reader, signature.version, signature.signed_at.isoformat()),
    ]
    return f"2.25.{uuid5(NAMESPACE_OID, json.dumps(key)).int}"


def _describe_series(report: Report, content: str) -> str:
    return f"{content}, version {report.signature.version}" if report.signature else report.title


def _add_overlay(dataset: Dataset, boxes: Sequence[Box]) -> None:
    """Add `boxes` as an overlay plane, which a viewer can hide to show the tissue under them."""
    mask = np.zeros((dataset.Rows, dataset.Columns), np.uint8)
    for box in boxes:
        x1, y1, x2, y2 = map(round, box)
        cv2.rectangle(mask, (x1, y1), (x2, y2), 1, 2)
    dataset.add_new(0x60000010, "US", dataset.Rows)  # Overlay Rows
    dataset.add_new(0x60000011, "US", dataset.Columns)  # Overlay Columns
    dataset.add_new(0x60000040, "CS", "G")  # Overlay Type: graphics
    dataset.add_new(0x60000050, "SS", [1, 1])  # Overlay Origin
    dataset.add_new(0x60000100, "US", 1)  # Overlay Bits Allocated
    dataset.add_new(0x60000102, "US", 0)  # Overlay Bit Position
    dataset.add_new(0x60003000, "OW", pack_bits(mask))  # Overlay Data


def _apply_order(identifiers: DicomIdentifiers, subject: Subject) -> DicomIdentifiers:
    """Use the study of a worklist order, unless the source has one or the patient has changed."""
    if not identifiers.order_study_uid:
        return identifiers
    if subject.patient_id != identifiers.patient_id:
        return DicomIdentifiers(study_uid=identifiers.study_uid)
    return identifiers._replace(study_uid=identifiers.study_uid or identifiers.order_study_uid)


def _apply_corrections(source: DicomIdentifiers, subject: Subject) -> DicomIdentifiers:
    """Return the `source` identifiers, except where a user has entered another value."""
    changes = {}
    if not source.study_uid:
        changes["study_uid"] = f"2.25.{UUID(subject.exam_uuid).int}"
    if subject.patient_name != format_person_name(source.patient_name).strip():
        components = subject.patient_name.split(",", 1)
        name = "^".join(_remove_delimiters(component, "\\^=") for component in components)
        changes["patient_name"] = name[:_MAX_TEXT_LENGTH]
    if subject.patient_id != source.patient_id.strip():
        changes["patient_id"] = _remove_delimiters(subject.patient_id, "\\")[:_MAX_TEXT_LENGTH]
        changes["patient_id_issuer"] = changes["patient_id_qualifiers"] = ""
    if subject.birth_date != parse_dicom_date(source.birth_date):
        changes["birth_date"] = _format_date(subject.birth_date)
    if subject.exam_date != parse_dicom_date(source.study_date):
        changes["study_date"] = _format_date(subject.exam_date)
    return source._replace(**changes)


def _remove_delimiters(text: str, delimiters: str) -> str:
    return " ".join(text.translate(dict.fromkeys(map(ord, delimiters), " ")).split())


def _format_date(value: date | None) -> str:
    return value.isoformat().replace("-", "") if value else ""
