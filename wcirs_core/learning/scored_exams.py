"""Load the detections and the readers' reference of an exam in a library."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from wcirs_core.detection.detector import Detector
from wcirs_core.detection.regrouping import load_origin_lookup
from wcirs_core.domain.enums import Verdict
from wcirs_core.domain.lesion import Detection
from wcirs_core.evaluation.exams import ReferenceSighting, ScoredExam
from wcirs_core.evaluation.false_findings import ScannedImage
from wcirs_core.library import Exam, Finding, Library
from wcirs_core.library.cameras import load_cameras
from wcirs_core.threads import iter_chunks, map_with_prefetch


def load_scanned_images(library: Library, exam: Exam, min_score: float) -> list[ScannedImage]:
    """Return the detections that the finished scan of `exam` stored, from `min_score` up."""
    assert exam.scan is not None
    detections = dict(library.scans.load_detections(exam.scan.id, min_score))
    return _attach_origins(library, exam, detections)


def detect_stored_images(
    library: Library,
    exam: Exam,
    detector: Detector,
    min_score: float,
    on_progress: Callable[[int], object],
) -> list[ScannedImage]:
    """Run `detector` on every image of `exam`, and store nothing.

    `on_progress` receives the number of images processed so far.
    """
    detections: list[list[Detection]] = []
    detect = partial(detector.detect_lesions, min_score=min_score)
    with library.images(exam) as store:
        fields = map(store.pixels, range(exam.image_count))
        for batch in map_with_prefetch(detect, iter_chunks(fields, detector.engine.batch_size)):
            detections += batch
            on_progress(len(detections))
    return _attach_origins(
        library, exam, {index: found for index, found in enumerate(detections) if found}
    )


def score_against_findings(
    library: Library, exam: Exam, images: Sequence[ScannedImage], findings: Iterable[Finding]
) -> ScoredExam:
    """Use confirmed `findings` as sightings. Images of unsure or undecided ones are not normal."""
    with library.images(exam) as store:
        cameras = load_cameras(exam, store).indices
    sightings, is_normal = [], np.ones(exam.image_count, np.bool_)
    for finding in findings:
        if finding.verdict is Verdict.REJECTED:
            continue
        lesion = finding.lesion
        is_same_camera = cameras[lesion.first : lesion.last + 1] == cameras[lesion.best]
        image_indices = (lesion.first + np.flatnonzero(is_same_camera)).tolist()
        is_normal[image_indices] = False
        if finding.verdict is Verdict.CONFIRMED:
            sightings.append(
                ReferenceSighting(image_indices, (lesion.label,), finding.score is None)
            )
    return ScoredExam(images, sightings, is_normal)


def _attach_origins(
    library: Library, exam: Exam, detections: dict[int, list[Detection]]
) -> list[ScannedImage]:
    with library.images(exam) as store:
        cuts = store.find_cuts(0, exam.image_count)
        timing = library.get_manual_timing(exam)
        get_origin = load_origin_lookup(exam, store, exam.image_count, timing)
    return [
        ScannedImage(index, detections.get(index, []), index in cuts, get_origin(index))
        for index in sorted(detections.keys() | cuts)
    ]
