"""Count an exam's false findings at many thresholds, regrouping only what a threshold changes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from wcirs_core.detection.grouping import MAX_GAP_IMAGES, Grouper
from wcirs_core.domain.image_origin import ImageOrigin
from wcirs_core.domain.lesion import Detection


class ScannedImage(NamedTuple):
    """The arguments of `Grouper.add_image` for one image."""

    image_index: int
    detections: list[Detection]
    is_cut: bool
    origin: ImageOrigin


class _Segment(NamedTuple):
    """Images with detections, which no finding connects to those of another segment."""

    images: Sequence[ScannedImage]
    min_score: float
    false_finding_count: int


def count_false_findings(
    images: Sequence[ScannedImage], is_normal: Sequence[bool], thresholds: Iterable[float]
) -> dict[float, int]:
    """Return, for each threshold, the number of findings with boxes only on normal images."""
    camera_count = max((image.origin.camera_count for image in images), default=1)
    max_step = (MAX_GAP_IMAGES + 1) * camera_count
    segments, counts = [_Segment(images, -1, 0)], {}
    for threshold in sorted(thresholds):
        changed_segments = [segment for segment in segments if segment.min_score < threshold]
        segments = [segment for segment in segments if segment.min_score >= threshold] + [
            _create_segment(part, is_normal, threshold)
            for segment in changed_segments
            for part in _split_at_gaps(segment.images, threshold, max_step)
        ]
        counts[threshold] = sum(segment.false_finding_count for segment in segments)
    return counts


def _split_at_gaps(
    images: Iterable[ScannedImage], threshold: float, max_step: int
) -> Iterator[list[ScannedImage]]:
    """Yield the images that reach `threshold`, split at cuts and at index steps over `max_step`."""
    part: list[ScannedImage] = []
    for image in images:
        if part and (image.is_cut or image.image_index - part[-1].image_index > max_step):
            yield part
            part = []
        if any(detection.score >= threshold for detection in image.detections):
            part.append(image)
    if part:
        yield part


def _create_segment(
    images: Sequence[ScannedImage], is_normal: Sequence[bool], threshold: float
) -> _Segment:
    grouper = Grouper(threshold)
    proposals = [proposal for image in images for proposal in grouper.add_image(*image)]
    false_finding_count = sum(
        all(is_normal[image_index] for image_index, _ in proposal.lesion.boxes)
        for proposal in proposals + grouper.close_runs()
    )
    scores = [detection.score for image in images for detection in image.detections]
    return _Segment(
        images, min(score for score in scores if score >= threshold), false_finding_count
    )
