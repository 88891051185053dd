"""Run a model on image files, without a library."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from wcirs_core.detection.detector import Detector, ImagePrediction, map_to_image_coordinates
from wcirs_core.domain.lesion import Detection
from wcirs_core.errors import WcirsError, format_error
from wcirs_core.media.outline import FieldOfView
from wcirs_core.media.views import find_views
from wcirs_core.pixels import RgbArray, read_image
from wcirs_core.threads import map_with_prefetch

_MAX_BATCH_BYTES = 64 << 20


class StillResult(NamedTuple):
    path: Path
    flagged: bool
    """Whether `score` reaches the model's default threshold."""
    score: float
    detections: list[Detection]
    """Boxes are in the pixel coordinates of the file."""


class UnreadableStill(NamedTuple):
    path: Path
    error_message: str


class _Still(NamedTuple):
    path: Path
    views: list[FieldOfView]
    crops: list[RgbArray]


def detect_stills(
    detector: Detector, paths: Sequence[Path], min_score: float | None = None
) -> Iterator[StillResult | UnreadableStill]:
    """Yield a result for each of `paths`, in order.

    Detections are listed from `min_score`, which defaults to the model's flag threshold.
    """
    flag_threshold = detector.card.thresholds.flag

    def detect_batch(
        batch: list[_Still] | UnreadableStill,
    ) -> Sequence[StillResult | UnreadableStill]:
        if isinstance(batch, UnreadableStill):
            return [batch]
        crops = [crop for still in batch for crop in still.crops]
        results = iter(
            detector.predict_images(crops, flag_threshold if min_score is None else min_score)
        )
        merged = (merge_views(still.views, [next(results) for _ in still.views]) for still in batch)
        return [
            StillResult(still.path, score >= flag_threshold, score, detections)
            for still, (score, detections) in zip(batch, merged, strict=True)
        ]

    batches = _iter_batches(map_with_prefetch(_read_still, paths), detector.engine.batch_size)
    return chain.from_iterable(map_with_prefetch(detect_batch, batches))


def merge_views(
    views: Sequence[FieldOfView], results: Sequence[ImagePrediction]
) -> ImagePrediction:
    """Combine the predictions for the views of an image, with boxes in image coordinates."""
    detections = [
        detection
        for view, result in zip(views, results, strict=True)
        for detection in map_to_image_coordinates(result.detections, view)
    ]
    detections.sort(key=lambda detection: -detection.score)
    return ImagePrediction(max(result.score for result in results), detections)


def _read_still(path: Path) -> _Still | UnreadableStill:
    try:
        image = read_image(path)
    except (WcirsError, OSError) as error:
        return UnreadableStill(path, format_error(error))
    views = find_views(image)
    return _Still(path, views, [view.crop_image(image) for view in views])


def _iter_batches(
    stills: Iterable[_Still | UnreadableStill], batch_size: int
) -> Iterator[list[_Still] | UnreadableStill]:
    """Yield batches of about `batch_size` views, and unreadable stills between them, in order."""
    batch: list[_Still] = []
    for still in stills:
        if isinstance(still, _Still):
            batch.append(still)
            crops = [crop for still in batch for crop in still.crops]
            if len(crops) < batch_size and sum(crop.nbytes for crop in crops) < _MAX_BATCH_BYTES:
                continue
        if batch:
            yield batch
            batch = []
        if isinstance(still, UnreadableStill):
            yield still
    if batch:
        yield batch
