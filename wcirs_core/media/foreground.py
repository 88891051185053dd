"""Masks that separate tissue from borders, toolbars and lettering. 255 is foreground."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from wcirs_core.media.outline import Mask, dilate_mask, open_mask
from wcirs_core.pixels import RgbArray

_FLAT_RANGE = 2  # levels within 3x3 pixels
_BACKGROUND_TOLERANCE = 9  # levels; covers compression noise in a flat area
_MIN_BACKGROUND_FRACTION = 0.002  # of the frame
_MIN_WARM_BACKGROUND_FRACTION = 0.015
_MIN_PEAK_FRACTION = 0.6  # of the pixels within the tolerance; shaded tissue has no such peak
_MIN_EDGE_FRACTION = 0.1
_MAX_COLOUR_CANDIDATES = 10
_SAMPLE_SIZE = 160
_MIN_WARMTH = 10  # red or green, minus blue
_MIN_MOTION = 10
_MAX_UNLIT_LEVEL = 32
_MAX_BORDER_TISSUE_FRACTION = 0.85
_RING_KERNEL_SIZE = 15
_PATTERN_KERNEL_SIZE = 13


def compute_foreground_mask(image: RgbArray, allow_warm_panels: bool = False) -> Mask:
    """Return the pixels that differ from every flat colour that fills part of the frame."""
    background = np.zeros(image.shape[:2], np.uint8)
    for colour in find_background_colours(image, allow_warm_panels):
        background |= _mask_colour(image, colour, _BACKGROUND_TOLERANCE)
    return ~background


def compute_content_mask(image: RgbArray) -> Mask:
    """Return the pixels that differ from a blend of the frame's left and right margins.

    This models a border that is noisy or has a gradient.
    """
    smooth = cv2.medianBlur(image, 3)
    # A border changes slowly and steadily from row to row, and tissue does not.
    curvature = np.abs(np.diff(smooth[::8, [0, -1]].astype(int), n=2, axis=0)).max(axis=2)
    if not curvature.size or np.median(curvature) > _BACKGROUND_TOLERANCE:
        return np.full(image.shape[:2], 255, np.uint8)
    margins = np.ascontiguousarray(smooth[:, [0, -1]].swapaxes(0, 1))
    weights = np.linspace(0, 1, image.shape[1], dtype=np.float32)[None, :, None]
    left, right = cv2.blur(margins, (9, 1))[:, :, None].astype(np.float32)
    difference = cv2.absdiff(smooth, (left + weights * (right - left)).round().astype(np.uint8))
    return ~_mask_colour(
        np.asarray(difference, np.uint8), np.zeros(3, np.int64), _BACKGROUND_TOLERANCE
    )


def compute_tissue_colour_mask(image: RgbArray) -> Mask:
    """Return the red, brown, yellow and green pixels: mucosa, blood and bile all absorb blue."""
    red, green, blue = cv2.split(image)
    warmth = cv2.subtract(cv2.max(red, green), blue)
    return np.asarray(cv2.threshold(warmth, _MIN_WARMTH, 255, cv2.THRESH_BINARY)[1], np.uint8)


def compute_unlit_mask(image: RgbArray, include_tissue: bool) -> Mask:
    """Return the nearly black pixels, and those of a tissue colour if `include_tissue` is set.

    Otherwise the mask is empty if tissue surrounds the dark area, which is then a lumen.
    """
    tissue = compute_tissue_colour_mask(image)
    unlit = _mask_colour(image, np.zeros(3, np.int64), _MAX_UNLIT_LEVEL)
    # Opening removes the dark elements of a patterned border.
    unlit = open_mask(unlit | tissue if include_tissue else unlit, _PATTERN_KERNEL_SIZE)
    if include_tissue:
        return unlit
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(unlit)
    if len(statistics) == 1:
        return unlit
    largest = (labels == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()).astype(np.uint8) * 255
    ring = dilate_mask(largest, _RING_KERNEL_SIZE) & ~unlit
    is_lumen = cv2.mean(tissue, ring)[0] > 255 * _MAX_BORDER_TISSUE_FRACTION
    return np.zeros_like(unlit) if is_lumen else unlit


def compute_motion_mask(images: Sequence[RgbArray]) -> Mask:
    """Return the pixels in which any of `images` differs from the first."""
    difference = np.zeros_like(images[0])
    for image in images[1:]:
        cv2.max(difference, cv2.absdiff(images[0], image), difference)
    return ~_mask_colour(difference, np.zeros(3, np.int64), _MIN_MOTION)


def compute_edge_mask(image: RgbArray, min_contrast: int) -> Mask:
    """Return the pixels whose 3x3 neighbourhood spans more than `min_contrast` levels."""
    gradient = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return ~_mask_colour(np.asarray(gradient, np.uint8), np.zeros(3, np.int64), min_contrast)


def find_background_colours(
    image: RgbArray, allow_warm_panels: bool = False
) -> list[NDArray[np.int64]]:
    """Return the colours of the flat areas in `image`, from the largest area down.

    A tissue colour counts only if it lines the frame's edge, unless `allow_warm_panels` is set.
    """
    sample = subsample_image(image, -(-max(image.shape[:2]) // _SAMPLE_SIZE))
    pixel_count = sample.shape[0] * sample.shape[1]
    flat_pixels = sample[compute_edge_mask(sample, _FLAT_RANGE) == 0].astype(np.int64)
    codes, counts = np.unique(flat_pixels @ (1 << 16, 1 << 8, 1), return_counts=True)
    colours: list[NDArray[np.int64]] = []
    for index in np.argsort(-counts, kind="stable")[:_MAX_COLOUR_CANDIDATES]:
        if counts[index] < _MIN_BACKGROUND_FRACTION * pixel_count / 4:
            break
        colour = codes[index] >> np.array([16, 8, 0]) & 255
        if any(np.abs(colour - known_colour).max() <= 2 * _FLAT_RANGE for known_colour in colours):
            continue
        exact_count, similar_count = (
            cv2.countNonZero(_mask_colour(sample, colour, tolerance))
            for tolerance in (_FLAT_RANGE, _BACKGROUND_TOLERANCE)
        )
        is_warm = colour[:2].max() - colour[2] > _MIN_WARMTH
        if is_warm and not allow_warm_panels:
            edge = np.concatenate([sample[0], sample[-1], sample[:, 0], sample[:, -1]])[None]
            if _mask_colour(edge, colour, _FLAT_RANGE).mean() < 255 * _MIN_EDGE_FRACTION:
                continue
        min_fraction = _MIN_WARM_BACKGROUND_FRACTION if is_warm else _MIN_BACKGROUND_FRACTION
        if exact_count >= max(min_fraction * pixel_count, _MIN_PEAK_FRACTION * similar_count):
            colours.append(colour)
    return colours


def subsample_image(image: RgbArray, stride: int) -> RgbArray:
    """Return every `stride`th pixel. Averaging would blend flat colours and flatten tissue."""
    return np.ascontiguousarray(image[::stride, ::stride])


def _mask_colour(image: RgbArray, colour: NDArray[np.int64], tolerance: int) -> Mask:
    lower, upper = (tuple((colour + offset).tolist()) for offset in (-tolerance, tolerance))
    return np.asarray(cv2.inRange(image, lower, upper), np.uint8)
