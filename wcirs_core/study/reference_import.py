"""Set a study's reference standard from an expert's table or from an expert's reads."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from wcirs_core.datasets.truth_table import (
    Sighting,
    locate_errors,
    parse_sightings,
    read_truth_rows,
)
from wcirs_core.domain.enums import Arm, Verdict
from wcirs_core.domain.lesion import Lesion
from wcirs_core.errors import InvalidInputError, InvalidStateError
from wcirs_core.formatting import format_count
from wcirs_core.library.reads import is_same_reader, normalise_reader_name
from wcirs_core.reports.read_status import list_read_statuses
from wcirs_core.study.case_list import (
    IDENTIFIER_ALIASES,
    IDENTIFIER_COLUMN_NAMES,
    find_exam_id,
    index_exams,
)
from wcirs_core.study.formats import FindingRecord
from wcirs_core.study.protocol import Case
from wcirs_core.study.ranges import merge_ranges
from wcirs_core.study.reference import (
    ExpertReference,
    ReferenceSource,
    clip_to_case,
    create_record,
    save_expert_reference,
)
from wcirs_core.study.studies import Study

_COLUMN_ALIASES = {**IDENTIFIER_ALIASES, "case": ("case_code", "case_id")}
_KEY_COLUMNS = ("case", *IDENTIFIER_COLUMN_NAMES)


def import_truth_table(
    study: Study, path: Path, is_aided: bool = False, unlisted_are_normal: bool = False
) -> ExpertReference:
    """Make the table at `path` the reference standard.

    `is_aided` states that its author saw the model's findings. Unless `unlisted_are_normal`, every
    case needs a row, so that an omitted case is not taken as normal.
    """
    library, cases = study.library, study.protocol.cases
    exams = {case.exam: library.exam(case.exam) for case in cases}
    exam_index = index_exams(exams.values())
    exam_index.update({("case", case.code.casefold()): {case.exam} for case in cases})
    rows_by_exam = defaultdict(list)
    for line_number, cells in read_truth_rows(path, _COLUMN_ALIASES):
        with locate_errors(path, line_number):
            if len(cases) == 1 and not any(column in cells for column in _KEY_COLUMNS):
                exam_id = cases[0].exam
            else:
                exam_id = find_exam_id(cells, exam_index, _KEY_COLUMNS, "study")
        rows_by_exam[exam_id].append((line_number, cells))
    if not rows_by_exam:
        raise InvalidInputError(f"{path} lists no exam.")
    unlisted_cases = [case for case in cases if case.exam not in rows_by_exam]
    if unlisted_cases and not unlisted_are_normal:
        raise InvalidInputError(
            f"{path} has no row for {_format_cases(unlisted_cases)}; give a normal exam a row "
            "with the label 'none', or state that unlisted cases are normal."
        )
    records: dict[Case, Sequence[FindingRecord]] = dict.fromkeys(cases, ())
    for case in cases:
        if rows := rows_by_exam.get(case.exam):
            exam = exams[case.exam]
            sightings = parse_sightings(path, rows, exam.image_count, library.clock(exam).seconds)
            records[case] = list(map(create_record, _iter_lesions(sightings)))
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    return _save_reference(study, ReferenceSource.TABLE, digest, is_aided, records)


def import_expert_reads(study: Study, expert: str) -> ExpertReference:
    """Make the reads of `expert` the reference standard.

    For a reader of the study, these are their first round, which no earlier round has influenced.
    For anyone else, they are the signed reads in the library, where the model's findings are shown.
    """
    for assignment in study.protocol.assignments:
        if assignment.round == 1 and is_same_reader(assignment.reader, expert):
            records: dict[Case, Sequence[FindingRecord]] = {
                case: read.marks
                for read_assignment, case, read in study.list_exam_reads()
                if read_assignment.uuid == assignment.uuid
            }
            _require_every_case(study, records, f"{assignment.reader} has no merged first read")
            source, is_aided = ReferenceSource.STUDY_READS, assignment.arm is Arm.AIDED
            return _save_reference(study, source, assignment.reader, is_aided, records)
    name = normalise_reader_name(expert)
    records = dict(_iter_signed_records(study, name))
    _require_every_case(study, records, f"{name} has no signed and unchanged report")
    return _save_reference(study, ReferenceSource.SIGNED_READS, name, True, records)


def _iter_lesions(sightings: Iterable[Sighting]) -> Iterator[Lesion]:
    """Yield one lesion for each unbroken range of images with one label."""
    ranges_by_label = defaultdict(list)
    for first, last, labels in sightings:
        for label in labels:
            ranges_by_label[label].append((first, last))
    for label, ranges in ranges_by_label.items():
        for first, last in merge_ranges(ranges):
            yield Lesion(label, first, last, (first + last) // 2)


def _iter_signed_records(study: Study, expert: str) -> Iterator[tuple[Case, list[FindingRecord]]]:
    library = study.library
    for case in study.protocol.cases:
        exam = library.exam(case.exam)
        if any(
            is_same_reader(status.reader, expert)
            and status.signed_version
            and not status.has_changed_since_signing
            for status in list_read_statuses(library, exam)
        ):
            (read,) = library.list_reads(exam, expert)
            decisions = (finding.decision for finding in read.findings())
            yield case, [create_record(decision.lesion, decision.verdict) for decision in decisions]


def _require_every_case(study: Study, records: Mapping[Case, object], problem: str) -> None:
    if missing_cases := [case for case in study.protocol.cases if case not in records]:
        raise InvalidStateError(f"{problem} of {_format_cases(missing_cases)}.")


def _format_cases(cases: Sequence[Case]) -> str:
    other_text = f" and {format_count(len(cases) - 1, 'other case')}" if len(cases) > 1 else ""
    return f"{cases[0].code} (exam {cases[0].exam}){other_text}"


def _save_reference(
    study: Study,
    source: ReferenceSource,
    name: str,
    is_aided: bool,
    records_by_case: Mapping[Case, Sequence[FindingRecord]],
) -> ExpertReference:
    included_records, excluded_count = {}, 0
    for case, records in records_by_case.items():
        clipped = [
            (clip_to_case(record.lesion, case), record.verdict)
            for record in records
            if record.verdict is not Verdict.REJECTED
        ]
        included_records[case.code] = tuple(
            create_record(lesion, verdict) for lesion, verdict in clipped if lesion
        )
        excluded_count += len(clipped) - len(included_records[case.code])
    reference = ExpertReference(
        source=source,
        name=name,
        is_aided=is_aided,
        records=included_records,
        excluded_count=excluded_count,
    )
    save_expert_reference(study, reference)
    return reference
