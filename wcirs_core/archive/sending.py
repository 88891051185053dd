"""Store a signed report and its key images in an archive."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain

from pydicom import Dataset
from pynetdicom.association import Association
from pynetdicom.status import STATUS_WARNING, STORAGE_SERVICE_CLASS_STATUS, code_to_category

from wcirs_core.archive.association import (
    SERVICE_CLASSES,
    ArchiveError,
    format_status,
    open_association,
    require_sop_class,
)
from wcirs_core.archive.destinations import Destination, Service
from wcirs_core.errors import EXPECTED_ERRORS, InvalidStateError, format_error
from wcirs_core.formatting import format_count
from wcirs_core.library import Library, Read
from wcirs_core.library.archive_records import record_send_outcome, record_send_start
from wcirs_core.library.image_store import ImageStore
from wcirs_core.library.source import recover_identifiers
from wcirs_core.reports import dicom
from wcirs_core.reports.content import Report
from wcirs_core.reports.signing import current_report

_DUPLICATE_INSTANCE_STATUS = 0x0111


@dataclass
class SendResult:
    """The outcome of one send. `object_count` counts the report and its key images."""

    study_uid: str
    object_count: int
    stored_uids: list[str] = field(default_factory=list)
    """The SOP Instance UID of each object that the archive has confirmed."""
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @property
    def is_complete(self) -> bool:
        return len(self.stored_uids) == self.object_count

    def __str__(self) -> str:
        total = format_count(self.object_count, "object")
        outcome = "Complete" if self.is_complete else "Partial" if self.stored_uids else "Failed"
        messages = dict.fromkeys([*self.errors, *self.warnings])
        return " ".join([f"{outcome}: {len(self.stored_uids):,} of {total} stored.", *messages])


class IncompleteSendError(ArchiveError):
    """The archive has not confirmed every object. `result` lists those that it has."""

    def __init__(self, result: SendResult) -> None:
        super().__init__(str(result))
        self.result = result


def load_sendable_report(library: Library, read: Read) -> Report:
    """Return the current report of `read`. Raises InvalidStateError if it is a draft."""
    exam = recover_identifiers(library, read.load_exam())
    report = current_report(library, exam, read)
    if report.signature is None:
        state = f"has changed since version {report.amends}" if report.amends else "is not signed"
        raise InvalidStateError(
            f"The report of exam {exam.id} by {read.reader} is a draft that {state}; "
            "sign it before sending it."
        )
    return report


def send_report(
    library: Library,
    read: Read,
    destination: Destination,
    render_pdf: Callable[[Report, ImageStore], bytes],
    on_progress: Callable[[int, int], object] = lambda completed, total: None,
) -> SendResult:
    """Store the signed report of `read` and its key images at `destination`, and audit the send.

    Raises IncompleteSendError unless every object was stored. A repeated send uses the same UIDs,
    so it creates no duplicates. `on_progress` receives counts of objects.
    """
    report = load_sendable_report(library, read)
    description = f"{report.status}, to {destination}"
    with library.images(read.load_exam()) as store:
        document = dicom.create_report_dataset(report, render_pdf(report, store))
        figures = dicom.list_key_figures(report)
        key_images = (
            dicom.create_key_image_dataset(report, figure, number, store.pixels(figure.image))
            for number, figure in enumerate(figures, 1)
        )
        result = SendResult(document.StudyInstanceUID, 1 + len(figures))
        if not document.PatientID:
            result.warnings.append("The report has no patient ID.")
        # The start is committed first, so that the audit trail also shows an interrupted send.
        record_send_start(library, read.exam_id, description)
        try:
            _store_objects(destination, chain([document], key_images), result, on_progress)
        except EXPECTED_ERRORS as error:
            result.errors.append(format_error(error))
        finally:
            record_send_outcome(library, read.exam_id, description, str(result))
    if not result.is_complete:
        raise IncompleteSendError(result)
    return result


def _store_objects(
    destination: Destination,
    datasets: Iterable[Dataset],
    result: SendResult,
    on_progress: Callable[[int, int], object],
) -> None:
    with open_association(destination, SERVICE_CLASSES[Service.STORAGE]) as association:
        for completed_count, dataset in enumerate(datasets, 1):
            require_sop_class(association, destination, dataset.SOPClassUID)
            _record_status(_send_object(association, dataset), dataset, result)
            on_progress(completed_count, result.object_count)
            if not result.stored_uids:
                break  # key images must not be archived without their report


def _send_object(association: Association, dataset: Dataset) -> Dataset:
    """Return the C-STORE response, which is empty if the association has ended."""
    try:
        with warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote patient data
            return association.send_c_store(dataset)
    except RuntimeError:
        return Dataset()


def _record_status(status: Dataset, dataset: Dataset, result: SendResult) -> None:
    name = "the report" if "EncapsulatedDocument" in dataset else "a key image"
    description = format_status(status, STORAGE_SERVICE_CLASS_STATUS)
    if "Status" not in status:
        raise ArchiveError(f"The archive did not confirm {name}: {description}.")
    if code_to_category(status.Status) == STATUS_WARNING:
        result.warnings.append(f"The archive stored {name} with {description}.")
    elif status.Status not in (0, _DUPLICATE_INSTANCE_STATUS):
        result.errors.append(f"The archive refused {name} with {description}.")
        return
    result.stored_uids.append(dataset.SOPInstanceUID)
