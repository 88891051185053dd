"""Build exams, reads and study results directly, without importing or scanning a video."""

import random
import shutil
import zipfile
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from uuid import uuid4

import av

from wcirs_core.detection.model import Model
from wcirs_core.domain.enums import Arm
from wcirs_core.domain.lesion import Detection, ImageBox, Lesion, Proposal
from wcirs_core.library import Exam, Library, Read, Verdict
from wcirs_core.library.audit import Event
from wcirs_core.library.database import get_timestamp, insert_row
from wcirs_core.library.image_store import EncodedImage, ImageRecord, ImageStore
from wcirs_core.library.manifest import create_entry, replace_manifest
from wcirs_core.library.second_stage import finish_second_stage, open_second_stage
from wcirs_core.pixels import Box, encode_jpeg, resize_square
from wcirs_core.study.archive import write_document
from wcirs_core.study.formats import RESULTS_MEMBER, FindingRecord, Results, SubmittedRead
from wcirs_core.study.studies import Study

FINDING_LENGTH = 4
_BOX = Box(8, 8, 24, 24)
load_bundled_model = cache(Model.load)


@cache
def load_jpegs(video_path: Path, image_size: int) -> list[bytes]:
    """Return the frames of the demo video at `video_path`, without their lettered border."""
    with av.open(video_path) as container:
        frames = (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0))
        return [encode_jpeg(resize_square(frame[24:-24, 24:-24], image_size)) for frame in frames]


def add_exams(
    library: Library, jpegs: Sequence[bytes], exam_count: int, image_count: int, finding_count: int
) -> list[Exam]:
    """Add scanned exams that repeat `jpegs`, with evenly spaced findings."""
    images = [
        EncodedImage(
            ImageRecord(index, 0, index, not index, 0, 0, 0xC47A4C, 40, None, index / 2),
            jpegs[index % len(jpegs)],
            None,
        )
        for index in range(image_count)
    ]
    source_hashes = [uuid4().hex * 2 for _ in range(exam_count)]
    first_path, *other_paths = map(library.store_files.get_path, source_hashes)
    with ImageStore(first_path) as store:
        store.append_images(images)
    for path in other_paths:
        shutil.copy(first_path, path)
    manifest_entries = list(map(create_entry, images))
    with library.open_transaction():
        for source_hash in source_hashes:
            row = {"uuid": str(uuid4()), "source_hash": source_hash, "name": "exam.mp4"}
            row |= {"patient_name": f"Patient {source_hash[:6]}", "patient_id": source_hash[:8]}
            row |= dict.fromkeys(("frames", "images", "expected_images"), image_count)
            row |= {"imported_at": get_timestamp(), "import_finished": 1, "import_version": 2}
            exam_id = insert_row(library._db, "exams", row | {"recorded_clock": "dicom"})
            replace_manifest(library._db, exam_id, manifest_entries)
            _add_scan(library, exam_id, image_count, finding_count)
    return library.exams()


def _add_scan(library: Library, exam_id: int, image_count: int, finding_count: int) -> None:
    model = load_bundled_model()
    library.scans.begin_scan(exam_id, model.card, model.sha256, "none")
    scan, proposals, rng = library.exam(exam_id).scan, [], random.Random(exam_id)
    detections: list[list[Detection]] = [[]] * image_count
    for first in range(0, image_count, image_count // finding_count)[:finding_count]:
        label, score = rng.choice(model.card.classes), rng.uniform(scan.threshold, 1)
        indices = range(first, first + FINDING_LENGTH)
        detections[first : indices.stop] = [[Detection(label, score, _BOX)]] * FINDING_LENGTH
        boxes = tuple(ImageBox(index, _BOX) for index in indices)
        proposals.append(Proposal(Lesion(label, first, indices[-1], first, boxes), score))
    library.scans.add_detections(scan.id, 0, detections)
    library.scans.add_proposals(exam_id, scan.grouping_id, proposals)
    library.scans.finish_scan(scan.id)
    # A command that needs both stages would otherwise run the model on every image.
    exam = library.exam(exam_id)
    second_stage_id, _ = open_second_stage(library, exam_id, exam.scan)
    library.scans.add_detections(second_stage_id, 0, detections)
    finish_second_stage(library, exam, second_stage_id, proposals)


def add_read(library: Library, exam: Exam, reader: str, confirmation_interval: int) -> Read:
    """Confirm one finding in every `confirmation_interval`, and reject the others."""
    read = library.read(exam, reader)
    read.save_findings(
        [
            finding.revise_decision(
                verdict=Verdict.REJECTED if index % confirmation_interval else Verdict.CONFIRMED
            )
            for index, finding in enumerate(read.findings())
        ]
    )
    return read


def write_study_results(study: Study, output_directory: Path) -> list[Path]:
    """Write a results file for each assignment. The first proposal of each case is its lesion."""
    protocol, rng, paths = study.protocol, random.Random(0), []
    proposals = {case.code: study.load_proposals(case) for case in protocol.cases}
    for assignment in protocol.assignments:
        reads = []
        for position in range(len(protocol.cases)):
            lesion, *others = proposals[protocol.get_assigned_case(assignment, position).code]
            is_found = rng.random() < 0.8
            if assignment.arm is Arm.AIDED:
                records = [_decide_record(record, False) for record in others]
                records.append(_decide_record(lesion, is_found))
            else:
                records = [
                    _decide_record(lesion.model_copy(update={"score": None}), True)
                ] * is_found
            reads.append(_create_submitted_read(position, records, rng.uniform(300, 900)))
        results = Results(study=protocol.uuid, assignment=assignment.uuid, reads=tuple(reads))
        paths.append(output_directory / f"{assignment.uuid}.wcirs-results")
        with zipfile.ZipFile(paths[-1], "w") as archive:
            write_document(archive, RESULTS_MEMBER, results, key=assignment.key)
    return paths


def _decide_record(record: FindingRecord, is_confirmed: bool) -> FindingRecord:
    return record.model_copy(
        update={"verdict": Verdict.CONFIRMED if is_confirmed else Verdict.REJECTED}
    )


def _create_submitted_read(
    position: int, records: Sequence[FindingRecord], active_seconds: float
) -> SubmittedRead:
    now = datetime.now(UTC)
    events = (
        Event(now.isoformat(), "", None, f"finding {index}", "verdict", "", record.verdict)
        for index, record in enumerate(records)
    )
    return SubmittedRead(
        place=position,
        started_at=now,
        submitted_at=now,
        active_seconds=active_seconds,
        displayed=1,
        marks=tuple(records),
        events=tuple(events),
    )
