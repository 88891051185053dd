"""A package in a reader's library: its cases in reading order, and its results file."""

import zipfile
from datetime import UTC, datetime
from pathlib import Path

from wcirs_core.clinical.times import format_local_time
from wcirs_core.errors import InvalidStateError
from wcirs_core.files import stage_output
from wcirs_core.formatting import format_count
from wcirs_core.library import Exam, Library, Read
from wcirs_core.library.audit import Event, load_read_events
from wcirs_core.library.reads import is_same_reader
from wcirs_core.study.archive import write_document
from wcirs_core.study.formats import RESULTS_MEMBER, FindingRecord, Manifest, Results, SubmittedRead


class Package:
    """One reader's assignment for one round of a study, after `open_package` has imported it."""

    def __init__(self, library: Library, package_id: int) -> None:
        self._library = library
        self.id = package_id
        manifest_json = library.packages.load_manifest_json(package_id)
        self.manifest = Manifest.model_validate_json(manifest_json)

    def __str__(self) -> str:
        return f"{self.manifest.study_name}, {self.manifest.arm}, for {self.manifest.reader}"

    def list_cases(self) -> list[tuple[Exam, Read | None]]:
        """Return the cases in reading order, each with its read, or None if it has not begun."""
        repository = self._library.packages
        return [(exam, repository.find_read(exam.id)) for exam in repository.list_cases(self.id)]

    def list_submitted_reads(self) -> list[Read]:
        return [read for _, read in self.list_cases() if read and read.get_submission_time()]

    def count_unsaved_reads(self) -> int:
        """Return the number of submitted reads that no results file contains yet."""
        saved_count = self._library.packages.get_saved_read_count(self.id)
        return len(self.list_submitted_reads()) - saved_count

    def get_washout_end(self) -> datetime | None:
        """Return the end of the washout period, or None if there is none or it has passed."""
        end = self.manifest.not_before
        return end if end and datetime.now(UTC) < end else None

    def open_next_case(self) -> Exam:
        """Return the first case that is not submitted, and begin its read if necessary."""
        if end := self.get_washout_end():
            raise InvalidStateError(
                f"The washout after your first round lasts until {format_local_time(end)}."
            )
        with self._library.open_transaction():
            for exam, read in self.list_cases():
                if read is None:
                    self._library.packages.begin_read(
                        exam.id, self.manifest.reader, self.manifest.arm
                    )
                if read is None or not read.get_submission_time():
                    return exam
        raise InvalidStateError("Every case is submitted. Save the results for the coordinator.")

    def save_results(self, path: Path, replace: bool = False) -> int:
        """Write all submitted reads to `path`, and return their count."""
        reads = tuple(
            self._serialise_read(position, read)
            for position, read in enumerate(self.list_submitted_reads())
        )
        if not reads:
            raise InvalidStateError("No case has been submitted yet.")
        manifest = self.manifest
        results = Results(study=manifest.study, assignment=manifest.assignment, reads=reads)
        with (
            stage_output(path, replace) as staging_path,
            zipfile.ZipFile(staging_path, "w") as archive,
        ):
            write_document(archive, RESULTS_MEMBER, results, key=manifest.key)
        self._library.packages.set_saved_read_count(self.id, len(reads))
        return len(reads)

    def remove_from_library(self) -> None:
        """Erase the package with its images and reads. Every submitted read must be saved."""
        if unsaved_count := self.count_unsaved_reads():
            raise InvalidStateError(
                "Save the results first: no results file contains the last "
                f"{format_count(unsaved_count, 'submitted read')}."
            )
        for exam in self._library.packages.list_cases(self.id):
            self._library.store_files.remove_store(exam.source_hash)
        with self._library.open_erase_transaction():
            self._library.packages.delete_package(self.id, str(self))

    def _serialise_read(self, position: int, read: Read) -> SubmittedRead:
        started_at, submitted_at = read.get_start_time(), read.get_submission_time() or ""
        events = [
            Event(started_at, read.reader, None, "read", "state", "", "begun"),
            *(event._replace(exam=None) for event in load_read_events(self._library, read)),
            Event(submitted_at, read.reader, None, "read", "state", "begun", "submitted"),
        ]
        return SubmittedRead(
            place=position,
            started_at=datetime.fromisoformat(started_at),
            submitted_at=datetime.fromisoformat(submitted_at),
            active_seconds=read.get_active_seconds(),
            displayed=int(read.get_displayed_mask(read.load_exam().image_count).sum()),
            marks=tuple(
                FindingRecord(
                    lesion=finding.lesion, score=finding.score, verdict=finding.decision.verdict
                )
                for finding in read.findings()
            ),
            events=tuple(events),
        )


def load_packages(library: Library, reader: str | None = None) -> list[Package]:
    """Return the packages in `library`, or only those assigned to `reader`."""
    packages = (Package(library, package_id) for package_id in library.packages.list_ids())
    return [
        package
        for package in packages
        if not reader or is_same_reader(package.manifest.reader, reader)
    ]
