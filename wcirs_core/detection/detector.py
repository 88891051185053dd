"""Convert fields of view to detections. Scans, stills and evaluation share this code."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wcirs_core.detection.boxes import merge_batch_cells
from wcirs_core.detection.engine import CellPredictions, Engine
from wcirs_core.detection.external_decoding import Letterbox, suppress_overlaps
from wcirs_core.detection.tiling import detect_in_tiles, split_into_tiles
from wcirs_core.domain.lesion import Detection
from wcirs_core.domain.model_card import ModelCard, SecondStageSpec
from wcirs_core.media.field import FieldOfView
from wcirs_core.pixels import Box, RgbArray, resize_square

_SCORE_TOLERANCE = 1e-5


class ImagePrediction(NamedTuple):
    """The output of a model for one image."""

    score: float
    """The score of the top detection, even if that is below `min_score` and not listed."""
    detections: list[Detection]


class ScanResults(NamedTuple):
    """What a scan stores for a batch of images."""

    detections: list[list[Detection]]
    contexts: NDArray[np.float32] | None
    """Images x `CONTEXT_COLUMNS`, or None if the model has no context head."""


class SecondStage:
    """Selects the candidates of a second stage, and loads its detector on first use."""

    def __init__(self, spec: SecondStageSpec, create_detector: Callable[[], "Detector"]) -> None:
        self.spec, self._create_detector = spec, create_detector
        self._detector: Detector | None = None
        self._load_lock = threading.Lock()

    def is_candidate(self, top_score: float) -> bool:
        """Return whether an image with the first-stage `top_score` is rescored."""
        return self.spec.min_score <= top_score <= self.spec.max_score

    def rescore_images(
        self, fields: Sequence[RgbArray], predictions: list[ImagePrediction], min_score: float
    ) -> list[ImagePrediction]:
        """Return the first-stage `predictions` of `fields`, with those of candidates replaced."""
        candidates = {
            index: fields[index]
            for index, prediction in enumerate(predictions)
            if self.is_candidate(prediction.score)
        }
        if not candidates:
            return predictions
        results = self.load_detector().predict_images(list(candidates.values()), min_score)
        rescored = dict(zip(candidates, results, strict=True))
        return [rescored.get(index, prediction) for index, prediction in enumerate(predictions)]

    def load_detector(self) -> "Detector":
        """Return the detector whose outputs combine both stages. This is thread-safe."""
        with self._load_lock:
            self._detector = self._detector or self._create_detector()
            return self._detector


@dataclass(frozen=True)
class Detector:
    """A model card and the engine that runs the model. `sha256` identifies the model file."""

    card: ModelCard
    engine: Engine
    sha256: str = ""
    second_stage: SecondStage | None = None
    """None if the model has no second stage, or if it is left out."""

    def predict_images(self, fields: Sequence[RgbArray], min_score: float) -> list[ImagePrediction]:
        """Return the score of each field of view, and its detections that reach `min_score`.

        Fields can have any size. Boxes are in the pixel coordinates of their field. The second
        stage's prediction replaces that of each candidate.
        """
        detections_by_field = detect_in_tiles(
            fields,
            lambda tiles: self._decode_cells(tiles, self._run_engine(tiles), min_score),
            self._max_aspect_ratio,
        )
        predictions = [
            ImagePrediction(detections[0].score, _filter_detections(detections, min_score))
            for detections in detections_by_field
        ]
        if self.second_stage is None:
            return predictions
        return self.second_stage.rescore_images(fields, predictions, min_score)

    def detect_lesions(self, fields: Sequence[RgbArray], min_score: float) -> list[list[Detection]]:
        """Return the detections of `predict_images`."""
        return [prediction.detections for prediction in self.predict_images(fields, min_score)]

    def scan_images(self, fields: Sequence[RgbArray], min_score: float) -> ScanResults:
        """Return the detections and contexts from one pass of `engine`, without `second_stage`.

        An image's top detection is included below `min_score` if it can make the image a
        candidate. Images that cannot have a detection are not decoded.
        """
        min_top_score = min(min_score, self.second_stage.spec.min_score if self.second_stage else 1)
        tile_contexts: list[NDArray[np.float32]] = []

        def detect_tiles(tiles: Sequence[RgbArray]) -> list[list[Detection]]:
            batch = self._run_engine(tiles)
            if batch.contexts is not None:
                tile_contexts.append(batch.contexts)
            decode_mask = batch.scores.max(axis=1) >= min_top_score - _SCORE_TOLERANCE
            selection = list(compress(tiles, decode_mask)), batch.select_images(decode_mask)
            decoded = iter(self._decode_cells(*selection, min_score))
            return [next(decoded) if is_decoded else [] for is_decoded in decode_mask]

        detections_by_field = detect_in_tiles(fields, detect_tiles, self._max_aspect_ratio)
        return ScanResults(
            [
                _filter_detections(detections, min_score)
                or _filter_detections(detections[:1], min_top_score)
                for detections in detections_by_field
            ],
            self._average_tiles(fields, np.concatenate(tile_contexts)) if tile_contexts else None,
        )

    @property
    def _max_aspect_ratio(self) -> float:
        # An external model is letterboxed, which keeps the aspect ratio of all but a panorama.
        return 2.0 if self.card.foreign else 1.2

    def _average_tiles(
        self, fields: Sequence[RgbArray], tile_contexts: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """Return each field's context: the mean of its tiles' rows in `tile_contexts`."""
        counts = np.array(
            [len(split_into_tiles(field, self._max_aspect_ratio)) for field in fields]
        )
        means = np.add.reduceat(tile_contexts, counts.cumsum() - counts) / counts[:, None]
        return np.asarray(means, np.float32)

    def _run_engine(self, fields: Sequence[RgbArray]) -> CellPredictions:
        resize_on_device = self.engine.can_resize and len({field.shape for field in fields}) == 1
        return self.engine.run_batch(
            np.stack(fields if resize_on_device else list(map(self._create_input, fields)))
        )

    def _create_input(self, field: RgbArray) -> RgbArray:
        if external_spec := self.card.foreign:
            return Letterbox(field, external_spec).create_input_image()
        return resize_square(field, self.card.input_size)

    def _decode_cells(
        self, fields: Sequence[RgbArray], batch: CellPredictions, min_score: float
    ) -> list[list[Detection]]:
        if external_spec := self.card.foreign:
            return [
                _map_boxes(
                    suppress_overlaps(batch.select_images(index), external_spec, min_score),
                    Letterbox(field, external_spec).map_box_to_field,
                )
                for index, field in enumerate(fields)
            ]
        size = self.card.input_size
        detections_by_field = merge_batch_cells(
            batch.boxes.clip(0, size),
            batch.scores,
            batch.class_scores,
            self.card.classes,
            min_score,
        )
        return [
            _map_boxes(
                detections,
                partial(Box.scale_by, sx=field.shape[1] / size, sy=field.shape[0] / size),
            )
            for field, detections in zip(fields, detections_by_field, strict=True)
        ]


def _map_boxes(detections: Sequence[Detection], map_box: Callable[[Box], Box]) -> list[Detection]:
    return [detection._replace(box=map_box(detection.box)) for detection in detections]


def _filter_detections(detections: Sequence[Detection], min_score: float) -> list[Detection]:
    return [
        detection._replace(box=detection.box.round_corners())
        for detection in detections
        if detection.score >= min_score
    ]


def map_to_image_coordinates(
    detections: Sequence[Detection], field: FieldOfView
) -> list[Detection]:
    """Convert boxes from the coordinates of `field` to those of the uncropped image."""
    return [
        detection._replace(box=detection.box.shift_by(field.x, field.y).round_corners())
        for detection in detections
    ]
