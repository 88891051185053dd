"""Merge readers' results into the coordinator's study."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wcirs_core.domain.enums import Arm
from wcirs_core.errors import InvalidInputError, InvalidStateError, NotFoundError
from wcirs_core.files import format_file_name
from wcirs_core.formatting import format_count
from wcirs_core.library import Library
from wcirs_core.study.archive import open_archive
from wcirs_core.study.formats import RESULTS_MEMBER, Results, SubmittedRead, has_valid_image_indices
from wcirs_core.study.protocol import Assignment, Protocol
from wcirs_core.study.studies import Study, find_study

_FILE_DESCRIPTION = "a reader's results"


class MergeResult(NamedTuple):
    """The number of reads in one results file that were new, and that were already merged."""

    assignment: Assignment
    new_count: int
    existing_count: int

    def __str__(self) -> str:
        existing_text = f", {self.existing_count:,} already there" if self.existing_count else ""
        assignment_text = f"{self.assignment.reader}, {self.assignment.arm}"
        return f"{assignment_text}: {format_count(self.new_count, 'read')} merged{existing_text}."


def merge_results(study: Study, paths: Sequence[Path]) -> list[MergeResult]:
    """Merge the results files at `paths` in one transaction. Merging a file again is a no-op."""
    loaded_files = [(path, *_load_results(study, path)) for path in paths]
    merge_summaries = []
    with study.library.open_transaction():
        for path, assignment, results in loaded_files:
            new_count = sum(_merge_read(study, path, assignment, read) for read in results.reads)
            existing_count = len(results.reads) - new_count
            merge_summaries.append(MergeResult(assignment, new_count, existing_count))
    return merge_summaries


def find_study_for_results(library: Library, path: Path) -> Study:
    """Return the study that the results file at `path` belongs to."""
    with open_archive(path, _FILE_DESCRIPTION) as archive:
        if study := find_study(library, archive.read_document(RESULTS_MEMBER, Results).study):
            return study
    raise NotFoundError(f"{path} holds the results of a study that is not in this library.")


def _load_results(study: Study, path: Path) -> tuple[Assignment, Results]:
    protocol = study.protocol
    with open_archive(path, _FILE_DESCRIPTION) as archive:
        results = archive.read_document(RESULTS_MEMBER, Results)
        assignments_by_uuid = {assignment.uuid: assignment for assignment in protocol.assignments}
        assignment = assignments_by_uuid.get(results.assignment)
        if assignment is None or results.study != protocol.uuid:
            raise InvalidInputError(
                f"{path} holds the results of another study than {protocol.plan.name}."
            )
        if assignment.key and not archive.is_authentic(RESULTS_MEMBER, assignment.key):
            raise InvalidInputError(
                f"{path} was changed after it was saved; "
                f"ask {assignment.reader} to save the results again."
            )
    if not all(_is_valid_read(protocol, assignment, read) for read in results.reads):
        raise archive.corruption_error
    return assignment, results


def _is_valid_read(protocol: Protocol, assignment: Assignment, read: SubmittedRead) -> bool:
    if read.place >= len(protocol.cases):
        return False
    if assignment.arm is Arm.UNAIDED and any(record.score is not None for record in read.marks):
        return False
    image_count = protocol.get_assigned_case(assignment, read.place).image_count
    return read.displayed <= image_count and has_valid_image_indices(read.marks, image_count)


def _merge_read(study: Study, path: Path, assignment: Assignment, read: SubmittedRead) -> bool:
    """Store `read` unless it is already merged, and return whether it was new."""
    repository = study.library.studies
    if stored_json := repository.find_read_json(study.id, assignment.uuid, read.place):
        if SubmittedRead.model_validate_json(stored_json) != read:
            raise InvalidStateError(
                f"{path} holds a second, different read of {assignment.reader}'s case "
                f"{read.place + 1}; the read that was merged first is locked."
            )
        return False
    repository.add_read(
        study.id, assignment.uuid, read.place, read.submitted_at, read.model_dump_json()
    )
    case = study.protocol.get_assigned_case(assignment, read.place)
    subject = f"{case.code}, {assignment.arm}, read by {assignment.reader}"
    study.record_change(subject, "merged from", after=format_file_name(path))
    return True
