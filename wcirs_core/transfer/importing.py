"""Import an exam file: verify all of it in a staging library, and then merge it atomically."""

import sqlite3
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from wcirs_core.errors import InvalidInputError, InvalidStateError
from wcirs_core.files import create_scratch_directory, format_file_name
from wcirs_core.library import Exam, Library
from wcirs_core.library.audit import audit_trail
from wcirs_core.library.disk import require_free_space
from wcirs_core.library.health import ProgressCallback
from wcirs_core.library.importer import MAX_IMAGE_COUNT
from wcirs_core.library.manifest import ManifestEntry
from wcirs_core.library.transfer import images
from wcirs_core.library.transfer.merging import ExamMerger, is_already_merged, record_event
from wcirs_core.library.transfer.serialising import load_documents
from wcirs_core.transfer.container import DamagedFileError, MessageReader
from wcirs_core.transfer.signatures import SignatureStates, load_signature_states

# What parsing raises for content that has valid checksums but that no export writes.
_MALFORMED_CONTENT_ERRORS = (
    *(ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError),
    *(struct.error, sqlite3.IntegrityError, sqlite3.ProgrammingError),
)


class Outcome(StrEnum):
    ADDED = "added"
    MERGED = "merged"
    UNCHANGED = "unchanged"


class ImportResult(NamedTuple):
    exam: Exam
    outcome: Outcome
    conflicts: tuple[str, ...] = ()
    """A sentence for each conflict, which states where both sides are kept."""

    @property
    def summary(self) -> str:
        return {
            Outcome.ADDED: f"Imported {self.exam.name} as exam {self.exam.id}.",
            Outcome.MERGED: f"Merged the file into exam {self.exam.id}.",
            Outcome.UNCHANGED: f"Exam {self.exam.id} already has everything in the file.",
        }[self.outcome]


class _StagedExam(NamedTuple):
    library: Library
    exam: Exam
    manifest_entries: list[ManifestEntry]
    signatures: SignatureStates
    file_name: str


class _SignatureLostError(Exception):
    """Rolls back a merge that would turn a report that was signed here into a draft."""


def import_exam_file(
    library: Library,
    path: Path | str,
    passphrase: str | None = None,
    on_progress: ProgressCallback = lambda done, total: None,
) -> ImportResult:
    """Add the exam in the file at `path`, or merge it into the exam of the same recording.

    The library is unchanged if this raises. `on_progress` counts bytes.
    """
    with _stage_exam(library, Path(path), passphrase, on_progress) as staged:
        source_hash = staged.exam.source_hash
        with (
            library.store_files.lock_store(source_hash),
            library.store_files.track_pending_store(source_hash),
        ):
            if exam := library.find_exam(source_hash):
                return _merge_exam(library, exam, staged)
            images.move_store(staged.library, library, source_hash)
            with library.open_transaction():
                exam_id = ExamMerger(library, None, staged.library, staged.exam).merge_rows()
                images.save_manifest(library, exam_id, staged.manifest_entries)
                record_event(library, exam_id, "imported", staged.file_name)
            return ImportResult(library.exam(exam_id), Outcome.ADDED)


@contextmanager
def _stage_exam(
    library: Library, path: Path, passphrase: str | None, on_progress: ProgressCallback
) -> Iterator[_StagedExam]:
    """Yield the file's exam in a temporary library, after loading it as the window would."""
    with (
        path.open("rb") as file,
        create_scratch_directory(library.directory) as directory,
        Library(directory) as staging_library,
    ):
        reader, file_size = MessageReader(file, path, passphrase), path.stat().st_size
        require_free_space(library.directory, file_size)

        def iter_section() -> Iterator[bytes]:
            for message in reader.iter_section():
                on_progress(file.tell(), file_size)
                yield message

        try:
            exam = staging_library.exam(load_documents(staging_library, iter_section()))
            if exam.image_count > MAX_IMAGE_COUNT:
                raise InvalidInputError(
                    f"{path} has {exam.image_count:,} images, "
                    f"which is over the limit of {MAX_IMAGE_COUNT:,}."
                )
            if not (exam.is_import_finished and exam.is_scanned and exam.image_count):
                raise DamagedFileError(path)
            entries = images.store_image_messages(staging_library, exam, iter_section())
            reader.require_end_of_file()
            signatures = _load_every_value(staging_library, exam)
        except _MALFORMED_CONTENT_ERRORS:
            raise DamagedFileError(path) from None
        yield _StagedExam(staging_library, exam, entries, signatures, format_file_name(path))


def _load_every_value(library: Library, exam: Exam) -> SignatureStates:
    """Parse the stored JSON of `exam`, which raises if any is malformed. Return its signatures."""
    library.clock(exam)
    library.list_findings(exam)
    library.load_read_activities(exam.id)
    audit_trail(library, exam)
    return load_signature_states(library, exam)


def _merge_exam(library: Library, exam: Exam, staged: _StagedExam) -> ImportResult:
    if exam.is_case:
        raise InvalidStateError("The file names a study's case, which is never transferred.")
    images.require_same_images(library, exam, staged.manifest_entries)
    outcome, conflicts = Outcome.UNCHANGED, list[str]()
    if not images.has_intact_store(library, exam):
        images.move_store(staged.library, library, exam.source_hash)
        with library.open_transaction():
            images.save_manifest(library, exam.id, staged.manifest_entries)
            record_event(library, exam.id, "images restored", staged.file_name)
        outcome = Outcome.MERGED
    if not is_already_merged(library, staged.library):
        with library.open_transaction():
            conflicts = _merge_rows(library, library.exam(exam.id), staged)
            record_event(library, exam.id, "merged", staged.file_name)
            for conflict in conflicts:
                record_event(library, exam.id, "conflict", conflict)
        outcome = Outcome.MERGED
    return ImportResult(library.exam(exam.id), outcome, tuple(conflicts))


def _merge_rows(library: Library, exam: Exam, staged: _StagedExam) -> list[str]:
    """Merge within a transaction, and return the conflicts.

    The file's scan, capsule time and details become current, unless that would make a local
    signed report out of date.
    """
    local_signatures = load_signature_states(library, exam)

    def run_merge(keeps_report_inputs: bool) -> list[str]:
        merger = ExamMerger(library, exam, staged.library, staged.exam, keeps_report_inputs)
        merger.merge_rows()
        merged_signatures = load_signature_states(library, library.exam(exam.id))
        lost_locally = local_signatures.list_lost(merged_signatures, staged.signatures)
        if lost_locally and not keeps_report_inputs:
            raise _SignatureLostError
        lost_from_file = staged.signatures.list_lost(merged_signatures, local_signatures)
        return merger.conflicts + [
            f"Report version {signature.version}, signed by {signature.reader}, is kept as signed, "
            "but the exam's scan or details here differ from it, so it shows as changed since "
            "signing."
            for signature in dict.fromkeys(lost_locally + lost_from_file)
        ]

    with suppress(_SignatureLostError), library.open_transaction():
        return run_merge(keeps_report_inputs=False)
    return run_merge(keeps_report_inputs=True)
