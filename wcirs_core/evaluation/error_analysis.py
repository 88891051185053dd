"""Classify misses and false positives by measurable traits, as in Tables 6 and 7."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import chain, zip_longest
from typing import NamedTuple

import cv2
import numpy as np
from pydantic import BaseModel

from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.evaluation.boxes import select_localised_frames
from wcirs_core.evaluation.matching import BoxMatch, match_boxes
from wcirs_core.evaluation.scoring import ScoredFrame
from wcirs_core.pixels import Box, RgbArray

_SMALL_AREA_FRACTION = 0.01  # of the square around the field of view
_LOW_CONTRAST_DISTANCE = 3.0  # distance in CIELAB
_RARE_CLASS_FRACTION = 0.05  # of the data set's lesions
_MIN_GLARE_LEVEL = 180  # in all three channels
_GLARE_PIXEL_FRACTION = 0.005  # of the box's pixels
_MAX_BORDER_LEVEL = 8  # darker pixels are outside the field of view
_MIN_NEARBY_IOU = 0.1
_MAX_EXAMPLES = 12


class Trait(StrEnum):
    SMALL = "small"
    LOW_CONTRAST = "low contrast"
    RARE = "rare class"
    GLARE = "glare"
    NONE = "none of these"


def find_common_classes(frames: Iterable[LabelledFrame]) -> set[str]:
    """Return the labels that are not rare among the lesions of `frames`."""
    counts: Counter[str] = Counter()
    for frame in frames:
        counts.update(frame.lesions)
    return {
        label for label, count in counts.items() if count >= _RARE_CLASS_FRACTION * counts.total()
    }


def measure_traits(
    field: RgbArray, box: Box, label: str, common_classes: Collection[str]
) -> tuple[Trait, ...]:
    """Return the traits of `box`, which is in the pixel coordinates of `field`."""
    box_pixels = _select_tissue_pixels(field, box)
    has_trait = {
        Trait.SMALL: box.area < _SMALL_AREA_FRACTION * field.shape[0] * field.shape[1],
        Trait.LOW_CONTRAST: _compute_contrast(field, box, box_pixels) < _LOW_CONTRAST_DISTANCE,
        Trait.RARE: label not in common_classes,
        Trait.GLARE: (box_pixels.min(axis=1) >= _MIN_GLARE_LEVEL).sum()
        > _GLARE_PIXEL_FRACTION * len(box_pixels),
    }
    return tuple(trait for trait, is_present in has_trait.items() if is_present) or (Trait.NONE,)


def _compute_contrast(field: RgbArray, box: Box, box_pixels: RgbArray) -> float:
    """Return the CIELAB distance between the mean colours of `box` and of a band around it.

    The band is a quarter of the box's size wide.
    """
    dx, dy = (box.x2 - box.x1) / 4, (box.y2 - box.y1) / 4
    expanded_pixels = _select_tissue_pixels(
        field, Box(box.x1 - dx, box.y1 - dy, box.x2 + dx, box.y2 + dy)
    )
    if not 0 < len(box_pixels) < len(expanded_pixels):
        return math.inf
    band_mean = (expanded_pixels.sum(axis=0) - box_pixels.sum(axis=0)) / (
        len(expanded_pixels) - len(box_pixels)
    )
    colours = np.array([[box_pixels.mean(axis=0) / 255, band_mean / 255]], np.float32)
    return math.dist(*cv2.cvtColor(colours, cv2.COLOR_RGB2Lab)[0])


def _select_tissue_pixels(field: RgbArray, box: Box) -> RgbArray:
    x1, y1, x2, y2 = (max(0, round(corner)) for corner in box)
    pixels = field[y1:y2, x1:x2].reshape(-1, 3)
    return np.asarray(pixels[pixels.max(axis=1) > _MAX_BORDER_LEVEL])


class BoxOutcome(NamedTuple):
    """A lesion or a detection, with the result of matching it. A lesion has no `score`."""

    scored_frame: ScoredFrame
    label: str
    box: Box
    score: float | None
    traits: tuple[Trait, ...]
    error_type: str
    """Empty for a true positive."""


class TraitCount(BaseModel, frozen=True):
    trait: Trait
    boxes: int
    mistakes: int


class ErrorBreakdown(BaseModel, frozen=True):
    boxes: int
    mistakes: int
    by_kind: dict[str, int]
    by_trait: tuple[TraitCount, ...]
    """A box counts under each trait that it has."""


def classify_boxes(
    scored_frames: Sequence[ScoredFrame], threshold: float, common_classes: Collection[str]
) -> tuple[list[BoxOutcome], list[BoxOutcome]]:
    """Return the outcomes of the lesions, and those of the detections.

    Without expert boxes, only the detections on normal frames are classified.
    """
    frames = select_localised_frames(scored_frames) or [
        scored_frame for scored_frame in scored_frames if scored_frame.frame.is_normal
    ]
    lesions: list[BoxOutcome] = []
    detections: list[BoxOutcome] = []
    for scored_frame in frames:
        if matches := match_boxes([scored_frame], threshold):
            field = scored_frame.frame.read_field_pixels()
            for label, box, score, error_type in _classify_matches(matches, threshold):
                traits = measure_traits(
                    field, scored_frame.frame.map_box_to_field(box), label, common_classes
                )
                outcome = BoxOutcome(scored_frame, label, box, score, traits, error_type)
                (lesions if score is None else detections).append(outcome)
    return lesions, detections


def summarise_errors(outcomes: Sequence[BoxOutcome]) -> ErrorBreakdown:
    """Count the errors in `outcomes` by type and by trait."""
    errors = [outcome for outcome in outcomes if outcome.error_type]
    return ErrorBreakdown(
        boxes=len(outcomes),
        mistakes=len(errors),
        by_kind=dict(Counter(outcome.error_type for outcome in errors).most_common()),
        by_trait=tuple(
            TraitCount(
                trait=trait,
                boxes=sum(trait in outcome.traits for outcome in outcomes),
                mistakes=sum(trait in outcome.traits for outcome in errors),
            )
            for trait in Trait
        ),
    )


def select_error_examples(outcomes: Sequence[BoxOutcome]) -> list[BoxOutcome]:
    """Select errors round-robin by exam, class and type, so that no lesion fills the gallery."""
    buckets = defaultdict(list)
    for outcome in sorted(outcomes, key=lambda outcome: -(outcome.score or 0)):
        if outcome.error_type:
            buckets[outcome.scored_frame.frame.group, outcome.label, outcome.error_type].append(
                outcome
            )
    interleaved = chain.from_iterable(zip_longest(*sorted(buckets.values(), key=len, reverse=True)))
    return list(filter(None, interleaved))[:_MAX_EXAMPLES]


def _classify_matches(
    matches: Sequence[BoxMatch], threshold: float
) -> Iterator[tuple[str, Box, float | None, str]]:
    """Yield the label, box, score and error type of each lesion and detection in `matches`."""
    for match in matches:
        scored_frame, lesion, detection = match
        matched_error = "" if match.is_true_positive else "wrong class"
        if lesion:
            flagged_boxes = [
                detection.box
                for detection in scored_frame.detections
                if detection.score >= threshold
            ]
            unmatched_error = (
                "boxed badly" if _is_near(lesion.box, flagged_boxes) else "not flagged"
            )
            yield lesion.label, lesion.box, None, matched_error if detection else unmatched_error
        if detection:
            unmatched_error = (
                "on a normal frame" if scored_frame.frame.is_normal else "away from any lesion"
            )
            if _is_near(
                detection.box, [labelled_box.box for labelled_box in scored_frame.frame.boxes]
            ):
                unmatched_error = "boxed badly or twice"
            yield (
                detection.label,
                detection.box,
                detection.score,
                matched_error if lesion else unmatched_error,
            )


def _is_near(box: Box, other_boxes: Sequence[Box]) -> bool:
    return any(box.compute_iou(other_box) >= _MIN_NEARBY_IOU for other_box in other_boxes)
