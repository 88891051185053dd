"""Run the second stage on the candidate images of a finished first-stage scan."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial

from wcirs_core.control import Control
from wcirs_core.detection.detector import Detector, SecondStage
from wcirs_core.detection.progress import Progress, ProgressCallback, ThroughputEstimator
from wcirs_core.detection.regrouping import GroupingWriter, commit_grouping, group_detections
from wcirs_core.detection.stored_images import compute_batch_size, scan_jpegs
from wcirs_core.domain.lesion import Detection
from wcirs_core.library import Exam, Library
from wcirs_core.library.exams import Scan
from wcirs_core.library.image_store import ImageStore
from wcirs_core.library.second_stage import finish_second_stage, open_second_stage
from wcirs_core.threads import map_with_prefetch


def rescore_exam(
    library: Library,
    exam: Exam,
    second_stage: SecondStage,
    control: Control,
    on_progress: ProgressCallback,
) -> None:
    """Store the final detections of `exam` batch by batch, and then replace its findings at once.

    It continues after the last stored batch. The caller holds the lock of the exam's store.
    """
    first_stage = exam.scan
    assert first_stage is not None
    scan_id, start = open_second_stage(library, exam.id, first_stage)
    exam = library.exam(exam.id)
    detections = dict(library.scans.load_detections(first_stage.id, min_score=0))
    candidates = [
        image_index
        for image_index, (top_detection, *_) in detections.items()
        if second_stage.is_candidate(top_detection.score)
    ]
    remaining_candidates = [image_index for image_index in candidates if image_index >= start]
    remaining_count, estimator = len(remaining_candidates), ThroughputEstimator()

    def commit_detections(stop: int) -> None:
        nonlocal start
        image_detections = [detections.get(image_index, []) for image_index in range(start, stop)]
        library.scans.add_detections(scan_id, start, image_detections)
        start = stop

    def report_progress(seconds_left: float | None) -> None:
        on_progress(Progress(exam, seconds_left, 1 - remaining_count / max(len(candidates), 1)))

    report_progress(None)
    if remaining_candidates:
        detector = second_stage.load_detector()
        with library.images(exam) as store:
            batches = _iter_batches(store, remaining_candidates, detector)
            with closing(map_with_prefetch(partial(_rescore_batch, detector), batches)) as results:
                for rescored in results:
                    control.check_interrupt()
                    detections |= rescored
                    engine_names = dict.fromkeys((first_stage.engine, detector.engine.name))
                    with library.open_transaction():
                        library.scans.set_engine(scan_id, ", then ".join(engine_names))
                        commit_detections(max(rescored) + 1)
                    remaining_count -= len(rescored)
                    report_progress(estimator.estimate_seconds(len(rescored), remaining_count))
    commit_detections(exam.image_count)
    commit_grouping(library, exam, partial(_prepare_findings, library, scan_id))


def _iter_batches(
    store: ImageStore, image_indices: Sequence[int], detector: Detector
) -> Iterator[dict[int, bytes]]:
    """Yield the JPEG of each of `image_indices` by its index, in batches."""
    start = 0
    while start < len(image_indices):
        stop = start + compute_batch_size(detector, store, image_indices[start])
        yield {index: store.read_jpeg(index) for index in image_indices[start:stop]}
        start = stop


def _rescore_batch(detector: Detector, jpegs: dict[int, bytes]) -> dict[int, list[Detection]]:
    return dict(zip(jpegs, scan_jpegs(detector, jpegs.items()).detections, strict=True))


def _prepare_findings(
    library: Library, scan_id: int, exam: Exam, first_stage: Scan
) -> GroupingWriter:
    proposals = group_detections(
        library, exam, first_stage._replace(id=scan_id), first_stage.threshold
    )
    return partial(finish_second_stage, library, exam, scan_id, proposals)
