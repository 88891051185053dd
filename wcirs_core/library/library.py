"""The entry point to a library."""

import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Self

from wcirs_core.domain.enums import Urgency
from wcirs_core.errors import InvalidInputError, InvalidStateError, NotFoundError, StorageError
from wcirs_core.files import remove_stale_scratch
from wcirs_core.library import erasure, exams, reads, schema
from wcirs_core.library.cameras import ViewMode
from wcirs_core.library.changes import find_changed_fields, get_login_name, record_change
from wcirs_core.library.database import (
    get_timestamp,
    insert_row,
    open_database,
    open_transaction,
    remove_migration_copies,
)
from wcirs_core.library.disk import is_on_network_mount, is_writable
from wcirs_core.library.exams import Exam
from wcirs_core.library.findings import Finding, load_findings, sort_findings
from wcirs_core.library.image_store import ImageStore
from wcirs_core.library.layout import (
    DATABASE_FILE,
    IMAGES_DIRECTORY,
    MODELS_DIRECTORY,
    resolve_library_directory,
)
from wcirs_core.library.packages import PackageRepository
from wcirs_core.library.read_activity import (
    ReadActivity,
    load_read_activities,
    load_superseded_read_ids,
)
from wcirs_core.library.reads import Read
from wcirs_core.library.referrals import save_referral_fields
from wcirs_core.library.scans import ScanRepository
from wcirs_core.library.store_files import StoreFiles
from wcirs_core.library.studies import StudyRepository
from wcirs_core.library.timing import Clock, ManualTiming, load_clock
from wcirs_core.media.clip import Patient


class Library:
    """A connection to the library in the directory `folder`, which is created if necessary.

    Each thread needs a separate instance. The SQLite connection is private to this package.
    """

    def __init__(self, folder: Path | str | None = None, user: str | None = None) -> None:
        self.user = reads.normalise_reader_name(user) if user else get_login_name()
        """The actor that the audit trail records for changes outside a read."""
        self.directory = resolve_library_directory(folder)
        if is_on_network_mount(self.directory):
            raise StorageError(
                f"{self.directory} is on a network share, where a library can be corrupted; "
                "keep the library on a local disk, and its backups on the share."
            )
        if not is_writable(self.directory / DATABASE_FILE):
            raise StorageError(
                f"{self.directory} is read-only or is not a directory; "
                "a library requires a writable directory."
            )
        self.directory.mkdir(0o700, parents=True, exist_ok=True)
        if not any(self.directory.iterdir()):
            self.directory.chmod(0o700)
        (self.directory / IMAGES_DIRECTORY).mkdir(0o700, exist_ok=True)
        self._db = open_database(self.directory / DATABASE_FILE, schema.migrations)
        self._db.conn.create_function("library_user", 0, lambda: self.user)
        self.scans = ScanRepository(self._db)
        self.studies = StudyRepository(self._db)
        self.packages = PackageRepository(self._db)
        self.store_files = StoreFiles(self.directory, self._db)
        for subdirectory in (".", IMAGES_DIRECTORY, MODELS_DIRECTORY):
            remove_stale_scratch(self.directory / subdirectory)
        self.store_files.remove_orphaned_stores()
        erasure.resume_erasure(self._db, self.directory)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    def open_transaction(self) -> AbstractContextManager[None]:
        """Open a write transaction, which commits all of its changes or none. Blocks may nest."""
        return open_transaction(self._db)

    def find_exam(self, source_hash: str) -> Exam | None:
        """Return the exam whose source files hash to `source_hash`, or None."""
        return exams.find_exam(self._db, source_hash)

    def list_all_reads(self, exam: Exam) -> list[Read]:
        """Return the reads of `exam`, including those in which the reader only viewed images."""
        return reads.load_reads(self._db, exam.id)

    def load_read_activities(self, exam_id: int | None = None) -> dict[int, list[ReadActivity]]:
        """Return a summary of each read by exam ID, for `exam_id` or, if None, for every exam."""
        return load_read_activities(self._db, exam_id)

    def save_view_mode(self, exam: Exam, previous_mode: ViewMode, mode: ViewMode) -> None:
        """Store and audit `mode`. The caller regroups the findings in the same transaction."""
        with self.open_transaction():
            self._db.table("exams").update(exam.id, {"view_mode": mode.value})
            record_change(self._db, "recording", "views", previous_mode, mode, exam_id=exam.id)

    def open_snapshot(self) -> AbstractContextManager[object]:
        """Open a read transaction, in which no query sees another connection's later commits."""
        return self._db.atomic()

    def get_revision(self) -> tuple[int, int]:
        """Return a value that changes after every write to the library, by any connection."""
        return self._db.execute("PRAGMA data_version").fetchone()[0], self._db.conn.total_changes

    def exams(self) -> list[Exam]:
        """Return all exams except study cases, which `Package.list_cases` returns."""
        return exams.load_exams(self._db)

    def exam(self, exam_id: int) -> Exam:
        """Return the current state of an exam. A study case raises InvalidStateError."""
        exam = exams.load_exam(self._db, exam_id)
        if exam.is_case:  # all commands load exams here, so none can bypass blinding
            raise InvalidStateError(
                f"Exam {exam_id} is a study's case, which is read in the window only."
            )
        return exam

    def list_findings(self, exam: Exam) -> list[Finding]:
        """Return the findings of all reads, each with the latest decision by any reader."""
        findings_by_read = [read.findings() for read in self.list_reads(exam)]
        if not findings_by_read:
            return load_findings(self._db, exam, None)
        oldest_first = sorted(
            chain(*findings_by_read),
            key=lambda finding: finding.stamp.decided_at if finding.stamp else "",
        )
        return sort_findings({finding.id: finding for finding in oldest_first}.values())

    def read(self, exam: Exam, reader: str) -> Read:
        """Return the read of `exam` by `reader`, creating it if necessary."""
        return reads.open_read(self._db, exam.id, reader).attach_clock(self.clock)

    def list_reads(self, exam: Exam, reader: str | None = None) -> list[Read]:
        """Return the reads that contain work, or the read by `reader`, which must exist.

        Without `reader`, a pre-read is omitted once a colleague has taken it over.
        """
        if reader is None:
            loaded_reads = reads.load_reads(self._db, exam.id, require_activity=True)
            superseded_ids = load_superseded_read_ids(self._db, exam.id)
            return [
                read.attach_clock(self.clock)
                for read in loaded_reads
                if read.id not in superseded_ids
            ]
        if read := reads.find_read(self._db, exam.id, reader):
            return [read.attach_clock(self.clock)]
        raise NotFoundError(f"{reader} has not read exam {exam.id}.")

    def count_signed_reports(self, reader: str) -> dict[int, int]:
        """Return the signed report count by ID of each exam that `reader` worked on."""
        return reads.count_signed_reports(self._db, reader)

    def images(self, exam: Exam) -> ImageStore:
        """Open the image store of `exam`. The caller closes it."""
        path = self.store_files.get_path(exam.source_hash)
        if not path.exists():
            raise StorageError(
                f"The images of exam {exam.id} are missing from {path.parent}; open the exam's "
                "files again to rebuild them."
            )
        return ImageStore(path)

    def list_source_paths(self, exam: Exam) -> list[Path]:
        """Return the paths of the exam's files at its latest import."""
        query = "SELECT path FROM clips WHERE exam = ? ORDER BY number"
        return [Path(os.fsdecode(path)) for (path,) in self._db.execute(query, [exam.id])]

    def clock(self, exam: Exam) -> Clock:
        """Return the capsule time of each image of `exam`."""
        with self.images(exam) as images:
            return load_clock(exam, images, self.get_manual_timing(exam))

    def get_manual_timing(self, exam: Exam) -> ManualTiming:
        query = "SELECT timing FROM timings WHERE exam = ? ORDER BY id DESC LIMIT 1"
        if row := self._db.execute(query, [exam.id]).fetchone():
            timing_fields = json.loads(row[0])
            return ManualTiming(
                timing_fields["images_per_second"], tuple(map(tuple, timing_fields["typed"]))
            )
        return ManualTiming()

    def set_manual_timing(self, exam: Exam, timing: ManualTiming) -> None:
        """Store and audit `timing`, which takes precedence over a recorded clock."""
        for image_index, _ in timing.typed:
            if not 0 <= image_index < exam.image_count:
                raise InvalidInputError(
                    f"Exam {exam.id} has no image {image_index + 1:,}; "
                    f"its images are 1 to {exam.image_count:,}."
                )
        row = {"exam": exam.id, "timing": json.dumps(asdict(timing)), "stated_at": get_timestamp()}
        with open_transaction(self._db):
            before = self.get_manual_timing(exam)
            record_change(self._db, "capsule time", "stated", before, timing, exam_id=exam.id)
            insert_row(self._db, "timings", row)

    def set_details(self, exam: Exam, patient: Patient, exam_date: date | None) -> None:
        """Store and audit the patient details and the exam date."""
        details = exams.serialise_details(patient, exam_date)
        with open_transaction(self._db):
            stored_exam = self.exam(exam.id)
            before = exams.serialise_details(stored_exam.patient, stored_exam.exam_date)
            for field, old, new in find_changed_fields(before, details):
                record_change(
                    self._db, "details", field.replace("_", " "), old, new, exam_id=exam.id
                )
            self._db.table("exams").update(exam.id, details)

    def update_referral(self, exam: Exam, **values: str) -> None:
        """Store and audit the named `Referral` fields: `indication`, `device` and `referrer`."""
        with open_transaction(self._db):
            stored_referral = exams.load_exam(self._db, exam.id).referral
            save_referral_fields(self._db, exam.id, stored_referral, values)

    def set_assignee(self, exam: Exam, assignee: str) -> None:
        """Store and audit who is to work on `exam` next. An empty `assignee` means nobody."""
        name = assignee.strip() and reads.normalise_reader_name(assignee)
        self._set_worklist_field(exam, "assignee", name)

    def set_urgency(self, exam: Exam, urgency: Urgency) -> None:
        """Store and audit the urgency of `exam`."""
        self._set_worklist_field(exam, "urgency", Urgency(urgency))

    def _set_worklist_field(self, exam: Exam, field: str, value: str) -> None:
        with open_transaction(self._db):
            before = getattr(self.exam(exam.id), field)
            if value != before:
                record_change(self._db, "worklist", field, before, value, exam_id=exam.id)
                self._db.table("exams").update(exam.id, {field: str(value)})

    def delete_exam(self, exam: Exam, timeout_seconds: float = 0) -> None:
        """Erase an exam with its images, reads and reports. The audit trail retains only its ID.

        `timeout_seconds` limits the wait for a running scan to release the exam.
        """
        if row := self._db.execute("SELECT study FROM cases WHERE exam = ?", [exam.id]).fetchone():
            raise InvalidStateError(
                f"Exam {exam.id} is a case of study {row[0]}; delete the study first."
            )
        with self.store_files.lock_store(exam.source_hash, timeout_seconds):
            # The store is removed first, so that after a crash the deletion can be repeated.
            self.store_files.remove_store(exam.source_hash)
            with self.open_erase_transaction():
                self._db.execute("DELETE FROM exams WHERE id = ?", [exam.id])
                record_change(self._db, f"exam {exam.id}", "deleted")

    @contextmanager
    def open_erase_transaction(self) -> Iterator[None]:
        """Open a transaction whose deleted rows are then erased from every file of the library.

        Raises StorageError after the commit if a concurrent reader blocks the erasure.
        """
        with open_transaction(self._db):
            yield
            remove_migration_copies(self.directory / DATABASE_FILE, schema.migrations)
            erasure.mark_erasure_pending(self.directory)
        if not erasure.finish_erasure(self._db, self.directory, erasure.ERASURE_TIMEOUT_SECONDS):
            raise StorageError(
                "The rows are deleted, but their data is still in "
                f"{self.directory / DATABASE_FILE} because another program is reading that file; "
                "close that program and run `wcirs exams` or restart WCIRS Reader to complete "
                "the erasure."
            )
