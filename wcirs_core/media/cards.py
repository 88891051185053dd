"""Frames that show lettering on a flat background instead of tissue, such as a title card."""

from collections.abc import Sequence

import cv2
import numpy as np

from wcirs_core.media.foreground import (
    compute_edge_mask,
    compute_foreground_mask,
    find_background_colours,
)
from wcirs_core.media.outline import FieldOfView, Mask, dilate_mask, fill_outlines
from wcirs_core.pixels import RgbArray

_MAX_STROKE_FRACTION = 1 / 16  # of the frame's shorter side
_MIN_BACKGROUND_FRACTION = 0.5
_MIN_GLYPH_COUNT = 3
_MIN_CONTRAST = 50


def is_card(image: RgbArray, views: Sequence[FieldOfView]) -> bool:
    """Return whether lettering on a flat background lies within `views`."""
    foreground = compute_foreground_mask(image)
    if cv2.countNonZero(foreground) > (1 - _MIN_BACKGROUND_FRACTION) * foreground.size:
        return False
    strokes = foreground & ~_mask_broad_areas(foreground) & compute_edge_mask(image, _MIN_CONTRAST)
    strokes &= fill_outlines(views, image.shape)
    _, _, statistics, _ = cv2.connectedComponentsWithStats(strokes)
    # Compression joins the glyphs of a word, so each component counts by its aspect ratio.
    widths, heights = statistics[1:, cv2.CC_STAT_WIDTH], statistics[1:, cv2.CC_STAT_HEIGHT]
    return bool(np.maximum(1, widths // heights)[heights >= 5].sum() >= _MIN_GLYPH_COUNT)


def erase_lettering(card: RgbArray) -> RgbArray:
    """Return `card` in its background colour, except for broad areas, which may be tissue."""
    erased = np.empty_like(card)
    erased[:] = find_background_colours(card)[0]
    return np.asarray(
        cv2.copyTo(card, _mask_broad_areas(compute_foreground_mask(card)), erased), np.uint8
    )


def _mask_broad_areas(foreground: Mask) -> Mask:
    size = round(min(foreground.shape) * _MAX_STROKE_FRACTION) | 1
    opened = cv2.morphologyEx(foreground, cv2.MORPH_OPEN, np.ones((size, size), np.uint8))
    return dilate_mask(np.asarray(opened, np.uint8), size // 2 | 1)
