"""A study in its coordinator's library."""

from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache
from itertools import chain
from typing import NamedTuple
from uuid import UUID

from pydantic import TypeAdapter

from wcirs_core.clinical.times import format_local_time
from wcirs_core.domain.lesion import ImageBox
from wcirs_core.errors import NotFoundError
from wcirs_core.library import Library
from wcirs_core.library.audit import Event, load_study_events, sort_events
from wcirs_core.library.reads import is_same_reader
from wcirs_core.study.formats import FindingRecord, SubmittedRead
from wcirs_core.study.protocol import Assignment, Case, Protocol

FINDING_RECORDS_ADAPTER = TypeAdapter(tuple[FindingRecord, ...])


class MergedRead(NamedTuple):
    assignment: Assignment
    case: Case
    submitted: SubmittedRead


class AssignmentStatus(NamedTuple):
    """A reader's progress in one round."""

    assignment: Assignment
    merged_count: int
    is_due: bool
    """Whether this round is unfinished and the reader's earlier round is finished."""
    not_before: datetime | None
    """The end of the washout period, or None if none applies yet."""

    def __str__(self) -> str:
        if not (self.is_due or self.merged_count):
            return "Waiting for the first round"
        progress_text = f"{self.merged_count:,} of {len(self.assignment.order):,} reads merged"
        if self.not_before and not self.merged_count:
            return f"{progress_text}; washout until {format_local_time(self.not_before)}"
        return progress_text


class Study:
    """The protocol, frozen proposals and merged reads of the study with ID `study_id`."""

    def __init__(self, library: Library, study_id: int) -> None:
        self.library = library
        self.id = study_id
        self.protocol = Protocol.model_validate_json(library.studies.load_protocol_json(study_id))

    def load_proposals(self, case: Case) -> tuple[FindingRecord, ...]:
        """Return the proposals frozen at the study's creation, with the case's image indices."""
        proposals_json = self.library.studies.load_proposals_json(self.id, case.code)
        return FINDING_RECORDS_ADAPTER.validate_json(proposals_json)

    def list_reads(self) -> list[MergedRead]:
        """Return the merged reads, ordered by assignment and then by case position."""
        reads = (
            (assignment, SubmittedRead.model_validate_json(read_json))
            for assignment in self.protocol.assignments
            for read_json in self.library.studies.list_read_jsons(self.id, assignment.uuid)
        )
        return [
            MergedRead(assignment, self.protocol.get_assigned_case(assignment, read.place), read)
            for assignment, read in reads
        ]

    def list_exam_reads(self) -> list[MergedRead]:
        """Return `list_reads` with the exams' image indices, and without audit events."""

        # Aided reads repeat the proposals, so most marks are parsed once for all readers.
        @cache
        def parse_mark(mark_json: str, case_index: int) -> FindingRecord:
            record = FindingRecord.model_validate_json(mark_json)
            return map_to_exam_indices(record, self.protocol.cases[case_index])

        exam_reads = []
        for assignment in self.protocol.assignments:
            summaries = self.library.studies.list_read_summaries(self.id, assignment.uuid)
            for read_json, mark_jsons in summaries:
                read = SubmittedRead.model_validate_json(read_json)
                case_index = assignment.order[read.place]
                marks = tuple(parse_mark(mark_json, case_index) for mark_json in mark_jsons)
                exam_read = read.model_copy(update={"marks": marks})
                exam_reads.append(
                    MergedRead(assignment, self.protocol.cases[case_index], exam_read)
                )
        return exam_reads

    def list_assignment_statuses(self, reader: str | None = None) -> list[AssignmentStatus]:
        """Return the status of every assignment, or of those of `reader`."""
        assignments = [
            assignment
            for assignment in self.protocol.assignments
            if not reader or is_same_reader(assignment.reader, reader)
        ]
        if not assignments:
            raise NotFoundError(f"{reader} is not a reader in study {self.id}.")
        submissions = self.library.studies.list_submissions(self.id)
        merged_counts = Counter(uuid for uuid, _ in submissions)
        last_submission_times = dict(submissions)
        case_count = len(self.protocol.cases)
        washout = timedelta(days=self.protocol.plan.washout_days)
        statuses: list[AssignmentStatus] = []
        for assignment in assignments:
            previous_round = statuses[-1] if assignment.round > 1 else None
            is_open = previous_round is None or previous_round.merged_count == case_count
            not_before = None
            if previous_round and is_open and washout:
                not_before = last_submission_times[previous_round.assignment.uuid] + washout
            merged_count = merged_counts[assignment.uuid]
            is_due = is_open and merged_count < case_count
            statuses.append(AssignmentStatus(assignment, merged_count, is_due, not_before))
        return statuses

    def format_progress(self) -> str:
        statuses = self.list_assignment_statuses()
        total_count = len(statuses) * len(self.protocol.cases)
        return (
            f"{sum(status.merged_count for status in statuses):,} of {total_count:,} reads merged"
        )

    def record_change(
        self, subject: str, field: str, before: object = None, after: object = None
    ) -> None:
        """Append an event to the study's audit trail."""
        self.library.studies.record_change(self.id, subject, field, before, after)

    def load_audit_trail(self) -> list[Event]:
        """Return the events of the coordinator and of every merged read, oldest first."""
        reader_events = (
            event._replace(
                by=assignment.reader,
                exam=case.exam,
                subject=f"{case.code}, {assignment.arm}, {event.subject}",
            )
            for assignment, case, read in self.list_reads()
            for event in read.events
        )
        return sort_events(chain(load_study_events(self.library, self.id), reader_events))

    def delete_from_library(self) -> None:
        """Erase the study with its merged reads, rulings and audit trail, but not its exams."""
        with self.library.open_erase_transaction():
            self.library.studies.delete_study(self.id, self.protocol.plan.name)


def load_studies(library: Library) -> list[Study]:
    return [Study(library, study_id) for study_id in library.studies.list_ids()]


def find_study(library: Library, uuid: UUID) -> Study | None:
    study_id = library.studies.find_id(uuid)
    return None if study_id is None else Study(library, study_id)


def map_to_exam_indices(record: FindingRecord, case: Case) -> FindingRecord:
    """Return `record` with the case's image indices converted to the exam's."""
    if not case.left_out:
        return record
    lesion, get_index = record.lesion, case.get_exam_index
    boxes = tuple(ImageBox(get_index(image_index), box) for image_index, box in lesion.boxes)
    first, last, best = map(get_index, (lesion.first, lesion.last, lesion.best))
    mapped_lesion = replace(lesion, first=first, last=last, best=best, boxes=boxes)
    return record.model_copy(update={"lesion": mapped_lesion})
