"""Regroup the stored detections of a scan, to resume it or to apply another threshold."""

import heapq
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np

from wcirs_core.detection.grouping import Grouper
from wcirs_core.domain.image_origin import ImageOrigin
from wcirs_core.domain.lesion import Detection, Proposal
from wcirs_core.domain.model_card import SensitivityLevel
from wcirs_core.errors import InvalidInputError, InvalidStateError
from wcirs_core.library import Exam, Library
from wcirs_core.library.cameras import ViewMode, load_cameras, load_origin_columns
from wcirs_core.library.exams import Scan
from wcirs_core.library.image_store import ImageStore
from wcirs_core.library.timing import ManualTiming, load_clock

_NO_TIMING = ManualTiming()

GroupingWriter = Callable[[], None]


def load_origin_lookup(
    exam: Exam, store: ImageStore, image_count: int, timing: ManualTiming
) -> Callable[[int], ImageOrigin]:
    """Return a function from an index below `image_count` to its origin, with `timing` applied."""
    cameras, camera_counts, seconds = load_origin_columns(exam, store, 0, image_count)
    if timing != _NO_TIMING:
        manual_seconds = load_clock(exam, store, timing).seconds[: len(seconds)]
        seconds = np.where(np.isnan(manual_seconds), seconds, manual_seconds)
    return lambda index: ImageOrigin(
        cameras.item(index), camera_counts.item(index), seconds.item(index)
    )


def replay_detections(
    library: Library, exam: Exam, scan: Scan, threshold: float, timing: ManualTiming = _NO_TIMING
) -> tuple[Grouper, list[Proposal]]:
    """Return a grouper in its state after the scanned images, and the proposals it has closed.

    `timing` overrides the recorded capsule time, which is what a running scan groups by.
    """
    with library.images(exam) as store:
        cuts = store.find_cuts(0, scan.scanned_count)
        get_origin = load_origin_lookup(exam, store, scan.scanned_count, timing)
    cut_markers: list[tuple[int, list[Detection]]] = [
        (image_index, []) for image_index in sorted(cuts)
    ]
    stored_detections = library.scans.load_detections(scan.id, threshold)
    grouper = Grouper(threshold)
    proposals = []
    for image_index, detections in heapq.merge(cut_markers, stored_detections, key=itemgetter(0)):
        is_cut = not detections  # only a cut marker has no detections
        proposals += grouper.add_image(image_index, detections, is_cut, get_origin(image_index))
    return grouper, proposals + grouper.add_image(scan.scanned_count - 1, [])


def regroup_findings(library: Library, exam: Exam, sensitivity_level: SensitivityLevel) -> Exam:
    """Regroup at `sensitivity_level`. Findings that a reader has decided or edited are retained."""

    def prepare_grouping(exam: Exam, scan: Scan) -> GroupingWriter | None:
        threshold = scan.card.thresholds.get_threshold(sensitivity_level)
        if threshold == scan.threshold:
            return None
        proposals = group_detections(library, exam, scan, threshold)
        return partial(_save_grouping, library, exam, scan, threshold, proposals)

    return commit_grouping(library, exam, prepare_grouping)


def set_view_mode(library: Library, exam: Exam, mode: ViewMode) -> Exam:
    """Treat the views of each frame as cameras or as consecutive images, and regroup.

    Image indices do not change, and findings that a reader has decided or edited are retained.
    """
    mode = ViewMode(mode)
    if library.exam(exam.id).view_count == 1:
        raise InvalidInputError(f"Exam {exam.id} has one view in each frame.")

    def prepare_grouping(exam: Exam, scan: Scan) -> GroupingWriter | None:
        if exam.view_mode == mode:
            return None
        with library.images(exam) as store:
            previous_mode = load_cameras(exam, store).mode
        proposals = group_detections(library, replace(exam, view_mode=mode), scan, scan.threshold)

        def save_mode_and_grouping() -> None:
            library.save_view_mode(exam, previous_mode, mode)
            _save_grouping(library, exam, scan, scan.threshold, proposals)

        return save_mode_and_grouping

    return commit_grouping(library, exam, prepare_grouping)


def commit_grouping(
    library: Library, exam: Exam, prepare_grouping: Callable[[Exam, Scan], GroupingWriter | None]
) -> Exam:
    """Call `prepare_grouping` with the finished scan, and then its result within a transaction.

    Grouping is slow, so it holds no lock. It is repeated if its inputs change before the commit.
    """
    while True:
        exam, timing = library.exam(exam.id), library.get_manual_timing(exam)
        if exam.scan is None or not exam.scan.is_finished:
            raise InvalidStateError("Findings can be regrouped once the scan has finished.")
        write_grouping = prepare_grouping(exam, exam.scan)
        if write_grouping is None:
            return exam
        with library.open_transaction():
            if (library.exam(exam.id), library.get_manual_timing(exam)) == (exam, timing):
                write_grouping()
                return library.exam(exam.id)


def apply_manual_timing(library: Library, exam: Exam, timing: ManualTiming) -> Exam:
    """Save `timing`, and regroup so that no finding bridges over a minute of it.

    An unfinished scan regroups when it finishes.
    """
    with library.open_transaction():
        previous_timing = library.get_manual_timing(exam)
        library.set_manual_timing(exam, timing)
        regroup_by_manual_timing(library, exam, previous_timing)
    return library.exam(exam.id)


def regroup_by_manual_timing(
    library: Library, exam: Exam, previous_timing: ManualTiming = _NO_TIMING
) -> None:
    """Regroup a finished scan if its timing gives other proposals than `previous_timing`.

    Call this within a transaction.
    """
    exam = library.exam(exam.id)
    scan = exam.scan
    if scan is None or not scan.is_finished or library.get_manual_timing(exam) == previous_timing:
        return
    grouper, previous = replay_detections(library, exam, scan, scan.threshold, previous_timing)
    proposals = group_detections(library, exam, scan, scan.threshold)
    if proposals != previous + grouper.close_runs():
        _save_grouping(library, exam, scan, scan.threshold, proposals)


def group_detections(library: Library, exam: Exam, scan: Scan, threshold: float) -> list[Proposal]:
    """Return the proposals of the finished `scan` at `threshold`, with the reader's timing."""
    timing = library.get_manual_timing(exam)
    grouper, proposals = replay_detections(library, exam, scan, threshold, timing)
    return proposals + grouper.close_runs()


def _save_grouping(
    library: Library, exam: Exam, scan: Scan, threshold: float, proposals: list[Proposal]
) -> None:
    grouping_id = library.scans.begin_grouping(scan.id, threshold)
    library.scans.add_proposals(exam.id, grouping_id, proposals)
