"""Create a study: validate its cases, and freeze its protocol and the model's proposals."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from uuid import uuid4

import numpy as np

from wcirs_core.detection.grouping import Grouper
from wcirs_core.errors import InvalidInputError, InvalidStateError
from wcirs_core.library import Exam, Library
from wcirs_core.library.cameras import load_origins
from wcirs_core.library.exams import Scan
from wcirs_core.library.reads import normalise_reader_name
from wcirs_core.study.case_list import Choice
from wcirs_core.study.formats import FindingRecord
from wcirs_core.study.plan import MAX_CASES, Plan
from wcirs_core.study.protocol import Case, FrozenModel, Protocol, create_assignments
from wcirs_core.study.ranges import format_ranges, merge_ranges
from wcirs_core.study.studies import FINDING_RECORDS_ADAPTER, Study


def create_study(library: Library, plan: Plan, choices: Sequence[Choice]) -> Study:
    """Store a study with one case for each of `choices`, whose exams one model has scanned."""
    plan = replace(
        plan,
        name=normalise_reader_name(plan.name),
        readers=tuple(map(normalise_reader_name, plan.readers)),
    )
    reader_counts = Counter(reader.casefold() for reader in plan.readers)
    for reader in plan.readers:
        if reader_counts[reader.casefold()] > 1:
            raise InvalidInputError(f"Reader {reader} is named twice.")
    if not 0 < len(choices) <= MAX_CASES:
        raise InvalidInputError(
            f"A study needs from 1 to {MAX_CASES:,} cases; got {len(choices):,}."
        )
    exams = [library.exam(choice.exam.id) for choice in choices]
    for exam_id, occurrence_count in Counter(exam.id for exam in exams).items():
        if occurrence_count > 1:
            raise InvalidInputError(f"Exam {exam_id} is listed twice.")
    scans = _require_scans_by_one_model(exams)
    card = scans[0].card
    if not exams[0].is_second_stage_finished:  # the protocol describes the stages that ran
        card = card.remove_second_stage()
    threshold = card.thresholds.get_threshold(plan.amount)
    digit_count = max(2, len(str(len(exams))))
    protocol = Protocol(
        uuid=uuid4(),
        plan=plan,
        model=FrozenModel(sha256=scans[0].model_sha256, card=card, threshold=threshold),
        cases=tuple(
            _create_case(f"C{case_number:0{digit_count}}", exam, choice)
            for case_number, (exam, choice) in enumerate(zip(exams, choices, strict=True), 1)
        ),
        assignments=create_assignments(plan, len(exams)),
    )
    proposals = [
        _group_proposals(library, exam, scan, case, threshold)
        for exam, scan, case in zip(exams, scans, protocol.cases, strict=True)
    ]
    return _save_study(library, protocol, proposals)


def _save_study(
    library: Library, protocol: Protocol, proposals: Sequence[tuple[FindingRecord, ...]]
) -> Study:
    # Serialised first, because a reader's decision waits for the transaction.
    proposal_jsons = [FINDING_RECORDS_ADAPTER.dump_json(records).decode() for records in proposals]
    with library.open_transaction():
        study = Study(library, library.studies.add_study(protocol.uuid, protocol.model_dump_json()))
        for field, value in [("Name", protocol.plan.name), *protocol.format_rows()]:
            study.record_change("protocol", field, after=value)
        for case, proposals_json in zip(protocol.cases, proposal_jsons, strict=True):
            library.studies.add_case(study.id, case.code, case.exam, proposals_json)
            exclusions = f", without images {format_ranges(case.left_out)}" if case.left_out else ""
            study.record_change("protocol", case.code, after=f"Exam {case.exam}{exclusions}")
    return study


def _require_scans_by_one_model(exams: Sequence[Exam]) -> list[Scan]:
    scans: list[Scan] = []
    for exam in exams:
        if exam.scan is None or not exam.is_scanned or exam.is_second_stage_pending:
            raise InvalidStateError(f"Exam {exam.id} can be a case once its scan has finished.")
        if scans and exam.scan.model_sha256 != scans[0].model_sha256:
            raise InvalidStateError(
                f"Exams {exams[0].id} and {exam.id} were scanned by different models; "
                "scan every case with the study's model."
            )
        if scans and exam.second_stage is not scans[0].second_stage:
            raise InvalidStateError(
                f"The second stage was left out for only one of exams {exams[0].id} and "
                f"{exam.id}; run it for every case."
            )
        scans.append(exam.scan)
    return scans


def _create_case(code: str, exam: Exam, choice: Choice) -> Case:
    if not all(0 <= first <= last < exam.image_count for first, last in choice.left_out):
        raise InvalidInputError(f"Exam {exam.id} has images 1 to {exam.image_count:,} only.")
    case = Case(
        code=code,
        exam=exam.id,
        exam_images=exam.image_count,
        left_out=merge_ranges(choice.left_out),
    )
    if not case.image_count:
        raise InvalidInputError(f"Every image of exam {exam.id} is left out.")
    return case


def _group_proposals(
    library: Library, exam: Exam, scan: Scan, case: Case, threshold: float
) -> tuple[FindingRecord, ...]:
    """Group the case's detections again, so that no proposal uses or spans an excluded image.

    The image indices of the result are the case's.
    """
    with library.images(exam) as store:
        cuts = case.compute_cut_mask(store.find_cuts(0, exam.image_count))
        origins = load_origins(exam, store, 0, exam.image_count)
    detections_by_index = dict(library.scans.load_detections(scan.id, threshold))
    included_indices = case.get_included_indices()
    grouper, closed_proposals = Grouper(threshold), []
    for image_index in np.flatnonzero(
        cuts | np.isin(included_indices, list(detections_by_index))
    ).tolist():
        exam_index = int(included_indices[image_index])
        detections = detections_by_index.get(exam_index, ())
        closed_proposals += grouper.add_image(
            image_index, detections, bool(cuts[image_index]), origins[exam_index]
        )
    proposals = sorted(
        closed_proposals + grouper.close_runs(), key=lambda proposal: proposal.lesion.first
    )
    return tuple(FindingRecord(lesion=lesion, score=score) for lesion, score in proposals)
