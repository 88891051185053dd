"""Read the capsule clock that PillCam's software burns into the top left corner."""

from collections.abc import Iterable
from functools import cache

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from wcirs_core.pixels import RgbArray, read_image
from wcirs_resources import CLOCK_DIGITS

_CELL_SIZE = (16, 20)  # width, height
_STRIP_FRACTIONS = (
    0.25,
    0.055,
)  # of the image's width and height: above the field, left of the date
_STRIP_HEIGHT = 64  # px, to which every strip is scaled
_MIN_TEXT_BRIGHTNESS = 90
_MIN_CORRELATION = 0.75
_MIN_CORRELATION_MARGIN = 0.03
_MAX_STEP_SECONDS = 120  # between neighbouring images
_MAX_CONSTANT_IMAGE_COUNT = 200  # a capsule takes at most 35 images per second


def read_clock(image: RgbArray) -> int | None:
    """Return the HH:MM:SS clock in seconds, or None unless all digits and colons are legible."""
    height, width = image.shape[:2]
    strip = image[: round(height * _STRIP_FRACTIONS[1]), : round(width * _STRIP_FRACTIONS[0])]
    if not strip.size or strip.max() < _MIN_TEXT_BRIGHTNESS:
        return None
    # Use luma, because video stores chroma at half the resolution.
    grey = cv2.cvtColor(strip, cv2.COLOR_RGB2GRAY)
    scale = _STRIP_HEIGHT / len(grey)
    enlarged = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    text_mask = np.asarray(enlarged > 0.55 * _find_text_level(enlarged), np.uint8)
    digit_boxes = _find_digit_boxes(text_mask)
    if digit_boxes is None:
        return None
    vectors = _vectorise_glyphs(enlarged[y : y + h, x : x + w] for x, y, w, h in digit_boxes)
    correlations = (_load_templates() @ vectors.T).max(axis=0).T
    second_best, best = np.sort(correlations)[:, -2:].T
    if best.min() < _MIN_CORRELATION or (best - second_best).min() < _MIN_CORRELATION_MARGIN:
        return None
    hours, minutes, seconds = (correlations.argmax(axis=1).reshape(3, 2) @ (10, 1)).tolist()
    return int(hours * 3600 + minutes * 60 + seconds) if max(minutes, seconds) < 60 else None


def filter_monotonic_readings(readings: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return one video's clock `readings`, with NaN for each that its neighbours contradict.

    A reading must lie between its neighbours. If they are out of order, as where two exports were
    joined, it must be within _MAX_STEP_SECONDS after the previous one or before the next.
    """
    known_indices = np.flatnonzero(~np.isnan(readings))
    if not len(known_indices):
        return readings
    # A misread persists for its whole second, so each run of equal readings is validated as one.
    starts = np.flatnonzero(np.diff(readings[known_indices], prepend=-1))
    values, lengths = readings[known_indices[starts]], np.diff(starts, append=len(known_indices))
    previous_steps, next_steps = np.diff(values, prepend=np.nan), np.diff(values, append=np.nan)
    is_continuous = ((previous_steps > 0) & (previous_steps <= _MAX_STEP_SECONDS)) | (
        (next_steps > 0) & (next_steps <= _MAX_STEP_SECONDS)
    )
    is_valid = np.where(
        previous_steps + next_steps >= 0, (previous_steps > 0) & (next_steps > 0), is_continuous
    )
    if len(values) == 1:
        is_valid = lengths <= _MAX_CONSTANT_IMAGE_COUNT
    filtered = readings.copy()
    filtered[known_indices[~np.repeat(is_valid, lengths)]] = np.nan
    return filtered


def _find_text_level(grey: MatLike) -> int:
    """Return the 98th percentile of `grey`. `np.percentile` takes ten times as long."""
    counts = cv2.calcHist([grey], [0], None, [256], [0, 256])
    return int(counts.cumsum().searchsorted(0.98 * grey.size))


def _find_digit_boxes(text_mask: NDArray[np.uint8]) -> list[tuple[int, int, int, int]] | None:
    """Return the (x, y, width, height) of six digits, or None if the layout is not HH:MM:SS."""
    _, _, statistics, _ = cv2.connectedComponentsWithStats(text_mask, connectivity=4)
    components = sorted(tuple(box) for box in statistics[1:, :4].tolist())
    height = max((h for *_, h in components), default=0)
    digits, dot_positions = [], []
    for x, y, w, h in components:
        if h > 0.8 * height:
            digit_count = max(1, round(w / (0.75 * height)))
            digits += [
                (x + index * w // digit_count, y, w // digit_count, h)
                for index in range(digit_count)
            ]
        elif 0.1 * height < h < 0.4 * height:
            dot_positions.append(x)
    if len(digits) != 6:
        return None
    gaps = [(digits[index][0] + digits[index][2], digits[index + 1][0]) for index in (1, 3)]
    has_colons = all(sum(left <= x < right for x in dot_positions) == 2 for left, right in gaps)
    return digits if has_colons else None


def normalise_glyph(glyph: MatLike) -> NDArray[np.uint8]:
    """Return the tightly cropped `glyph`, centred and resized to the template cell size."""
    height, width = glyph.shape
    margin = max(0, round(height * _CELL_SIZE[0] / _CELL_SIZE[1]) - width)
    padded = cv2.copyMakeBorder(glyph, 0, 0, margin // 2, margin - margin // 2, cv2.BORDER_CONSTANT)
    return np.asarray(cv2.resize(padded, _CELL_SIZE, interpolation=cv2.INTER_AREA), np.uint8)


def _vectorise_glyphs(glyphs: Iterable[MatLike]) -> NDArray[np.float32]:
    """Return `glyphs` as zero-mean unit vectors, so that a dot product is a correlation."""
    vectors = np.array([normalise_glyph(glyph).ravel() for glyph in glyphs], np.float32)
    vectors -= vectors.mean(axis=1, keepdims=True)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-6))


@cache
def _load_templates() -> NDArray[np.float32]:
    """Return the digit vectors, with shape (fonts, digits, pixels)."""
    atlas = read_image(CLOCK_DIGITS)[..., 0]
    fonts = np.vsplit(atlas, len(atlas) // _CELL_SIZE[1])
    return np.array([_vectorise_glyphs(np.hsplit(digits, 10)) for digits in fonts])
