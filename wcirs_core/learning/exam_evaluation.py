"""Measure a model on whole exams, against truth tables or a library's signed reads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TypeAlias

import numpy as np

from wcirs_core.datasets.exam_pairs import find_exam_pairs
from wcirs_core.datasets.truth_table import Sighting, read_truth_rows, read_truth_table
from wcirs_core.detection.devices import load_detector
from wcirs_core.detection.engine import Device
from wcirs_core.detection.model import Model
from wcirs_core.detection.progress import Progress
from wcirs_core.detection.scanner import Scanner
from wcirs_core.detection.thresholds import get_network_hash
from wcirs_core.domain.enums import SecondStageState
from wcirs_core.errors import DatasetError
from wcirs_core.evaluation.exams import (
    ExamScorecard,
    ReferenceSighting,
    ReferenceSource,
    ScoredExam,
    measure_exam,
    summarise_exams,
)
from wcirs_core.evaluation.false_findings import ScannedImage
from wcirs_core.evaluation.scoring import list_stage_warnings
from wcirs_core.files import create_scratch_directory, format_file_name
from wcirs_core.formatting import format_count, format_image_range
from wcirs_core.learning.scored_exams import (
    detect_stored_images,
    load_scanned_images,
    score_against_findings,
)
from wcirs_core.library import Exam, Library, Read
from wcirs_core.library.reads import is_same_reader
from wcirs_core.reports.read_status import ReadStatusCache
from wcirs_core.reports.signing import load_signed_report

DECISIONS_SOURCE = "readers' decisions"
"""The name of a library's decisions in the card of a model that was fine-tuned on them."""
_AIDED_REFERENCE_WARNING = (
    "The readers saw a model's findings, and lesions that both missed are not counted, so these "
    "counts are not a sensitivity. A false finding that no reader judged may be a lesion."
)

ProgressCallback: TypeAlias = Callable[[str, float], object]
"""Receives the name of the current exam, and the completed fraction of all exams."""


def evaluate_recordings(
    library: Library,
    model: Model,
    path: Path,
    truth_path: Path | None = None,
    device: Device = Device.AUTO,
    on_progress: ProgressCallback = lambda name, fraction: None,
    single_stage: bool = False,
) -> ExamScorecard:
    """Scan the recordings at `path`, and compare their findings with their truth tables.

    The paths are as for `find_exam_pairs`. No exam is added to `library`: each one is scanned in a
    temporary library inside its directory, because these are patients' images.
    """
    pairs, warnings = find_exam_pairs(path, truth_path)
    for pair in pairs:
        read_truth_rows(pair.truth_path)  # rejects a malformed table before any scan
    scanner, thresholds = Scanner(model, device, single_stage=single_stage), model.card.thresholds
    warnings += list_stage_warnings(model.card, single_stage)

    def report_progress(name: str, pair_index: int, progress: Progress) -> None:
        fraction = progress.fraction
        if progress.exam.second_stage is SecondStageState.PENDING:  # half for each stage
            fraction = (fraction + (progress.second_stage_fraction is not None)) / 2
        on_progress(name, (pair_index + fraction) / len(pairs))

    measurements = []
    for pair_index, (recording_path, table_path) in enumerate(pairs):
        name = format_file_name(recording_path.resolve())
        with (
            create_scratch_directory(library.directory) as directory,
            Library(directory) as scratch_library,
        ):
            exam = scanner.scan(
                scratch_library, [recording_path], None, partial(report_progress, name, pair_index)
            )
            seconds = scratch_library.clock(exam).seconds
            images = load_scanned_images(scratch_library, exam, thresholds.keep)
        sightings = read_truth_table(table_path, exam.image_count, seconds)
        if not sightings:
            table_name = format_file_name(table_path)
            warnings.append(f"{table_name} lists no lesion, so every image counts as normal.")
        scored_exam = _score_against_table(images, sightings, exam.image_count)
        measurements.append(measure_exam(name, scored_exam, thresholds, _iter_problems(exam)))
    return summarise_exams(
        measurements, model.card, model.sha256, ReferenceSource.TRUTH_TABLES, warnings
    )


def evaluate_signed_reads(
    library: Library,
    model: Model,
    reader: str | None = None,
    device: Device = Device.AUTO,
    on_progress: ProgressCallback = lambda name, fraction: None,
    single_stage: bool = False,
) -> ExamScorecard:
    """Compare the model's findings with the last signed read of each exam, or that of `reader`.

    The model runs only on exams whose stored detections are not its own. `library` is not changed.
    """
    signed_reads, warnings = _select_signed_reads(library, reader)
    warnings += list_stage_warnings(model.card, single_stage)
    get_detector = cache(partial(load_detector, model, device, single_stage=single_stage))
    thresholds = model.card.thresholds

    def report_progress(exam: Exam, exam_index: int, image_count: int) -> None:
        fraction = image_count / exam.image_count
        on_progress(f"Exam {exam.id}", (exam_index + fraction) / len(signed_reads))

    measurements = []
    for exam_index, (exam, read) in enumerate(signed_reads):
        on_exam_progress = partial(report_progress, exam, exam_index)
        on_exam_progress(0)
        images = (
            load_scanned_images(library, exam, thresholds.keep)
            if _has_reusable_detections(exam, model, single_stage)
            else detect_stored_images(
                library, exam, get_detector(), thresholds.keep, on_exam_progress
            )
        )
        scored_exam = score_against_findings(library, exam, images, read.findings())
        measurements.append(measure_exam(f"Exam {exam.id}", scored_exam, thresholds))
    if any(training_data.source == DECISIONS_SOURCE for training_data in model.card.data):
        warnings.append(
            "The model learned from readers' decisions, so any of these exams that it was trained "
            "on inflates the results."
        )
    warnings.insert(0, _AIDED_REFERENCE_WARNING)
    return summarise_exams(
        measurements, model.card, model.sha256, ReferenceSource.SIGNED_READS, warnings
    )


def _score_against_table(
    images: Sequence[ScannedImage], sightings: Iterable[Sighting], image_count: int
) -> ScoredExam:
    references, is_normal = [], np.ones(image_count, np.bool_)
    for first, last, labels in sightings:
        references.append(ReferenceSighting(range(first, last + 1), labels))
        is_normal[first : last + 1] = False
    return ScoredExam(images, references, is_normal)


def _iter_problems(exam: Exam) -> Iterator[str]:
    for first, last, message in exam.problems:
        yield f"{message} ({format_image_range(first, last)})"


def _has_reusable_detections(exam: Exam, model: Model, single_stage: bool) -> bool:
    scan = exam.scan
    needs_second_stage = model.card.second_stage is not None and not single_stage
    return (
        scan is not None
        and scan.is_finished
        and exam.is_second_stage_finished == needs_second_stage
        and get_network_hash(scan.card, scan.model_sha256)
        == get_network_hash(model.card, model.sha256)
        and scan.card.thresholds.keep <= model.card.thresholds.keep
    )


def _select_signed_reads(
    library: Library, reader: str | None
) -> tuple[list[tuple[Exam, Read]], list[str]]:
    """Return each usable exam with its last signed read, and warnings about the others."""
    exams = [exam for exam in library.exams() if not exam.is_synthetic]
    signed_reads, excluded_count = [], 0
    for exam, statuses in zip(exams, ReadStatusCache(library).list_statuses(exams), strict=True):
        signed_statuses = [
            status
            for status in statuses
            if status.signed_version and (reader is None or is_same_reader(status.reader, reader))
        ]
        reads = [
            library.list_reads(exam, status.reader)[0]
            for status in signed_statuses
            if exam.is_import_finished and not status.has_changed_since_signing
        ]
        if reads:
            read = max(reads, key=_load_signing_time) if len(reads) > 1 else reads[0]
            signed_reads.append((exam, read))
        elif signed_statuses:
            excluded_count += 1
    warnings = [
        f"Left out: {format_count(excluded_count, 'signed exam')} with changes since signing, "
        "or an unfinished import."
    ] * bool(excluded_count)
    if not signed_reads:
        author = f" by {reader}" if reader else ""
        message = f"The library has no signed report{author} to measure the model against."
        raise DatasetError(" ".join([message, *warnings]))
    return signed_reads, warnings


def _load_signing_time(read: Read) -> float:
    signature = load_signed_report(read, len(read.list_signed_reports())).signature
    assert signature is not None
    return signature.signed_at.timestamp()
