"""Turn a foreground mask into the convex outlines of the views that it contains."""

from collections.abc import Callable, Iterator
from itertools import combinations, pairwise, product
from typing import NamedTuple

import cv2
import numpy as np

from wcirs_core.media.foreground import compute_edge_mask, compute_tissue_colour_mask
from wcirs_core.media.outline import (
    FieldOfView,
    Mask,
    Points,
    compute_hull,
    dilate_mask,
    fill_outline,
    offset_outline,
    open_mask,
    sample_outline,
)
from wcirs_core.pixels import RgbArray

_MIN_SIZE_FRACTION = 1 / 25  # of the frame's shorter side
_KERNEL_FRACTION = 1 / 10  # of a view's side; taller than a line of lettering
_MIN_PART_FRACTION = 0.2  # of the larger part; anything narrower is lettering or a bar
_MAX_PART_COUNT = 16
_MAX_RIM_WIDTH = 4  # pixels
_MAX_HOLE_FRACTION = 0.02
_MAX_SYMMETRY_GROWTH = 1.03
_MIN_PANORAMA_RATIO = 2.4
_MIN_EDGE_STEP = 10  # levels across the outline
_MIN_SHARP_FRACTION = 0.7
_LETTERING_CONTRAST = 70
_GLYPH_CONTRAST = 120
_TEXTURE_CONTRAST = 4
_GRIDS = ((1, 2), (2, 1), (2, 2), (2, 3), (3, 2), (3, 3), (2, 4), (4, 4))
"""Rows and columns of abutting views. A single row of three or more is a panorama."""


class Region(NamedTuple):
    """A candidate view, with the measurements that decide whether it is one."""

    field: FieldOfView
    is_complete: bool
    """Whether the whole outline is visible: it is symmetric, and has a sharp edge."""
    tissue_fraction: float
    """The fraction of its pixels that have a tissue colour, and are not on the edge of a glyph."""
    is_textured: bool

    @property
    def is_strip(self) -> bool:
        return self.field.long_side > _MIN_PANORAMA_RATIO * self.field.short_side

    @property
    def has_view_shape(self) -> bool:
        """Whether it may be a view whatever its colour."""
        is_compact = self.field.long_side < 1.5 * self.field.short_side
        return self.is_round or (is_compact and self.is_textured)

    @property
    def is_round(self) -> bool:
        """Whether it is a complete circle or octagon."""
        fill = self.field.area / max(1, (self.field.width - 1) * (self.field.height - 1))
        return (
            self.is_complete
            and 0.72 < fill < 0.975
            and self.field.long_side < 1.4 * self.field.short_side
        )


def find_regions(image: RgbArray, foreground: Mask, min_size: int = 8) -> list[Region]:
    """Return the areas of `foreground` that are too broad to be lettering or lines."""
    solid = _fill_small_holes(open_mask(foreground, 3))
    min_size = max(min_size, round(min(solid.shape) * _MIN_SIZE_FRACTION))
    parts = [
        part
        for component in _find_components(solid, min_size)
        for part in _remove_lettering(solid, component, min_size)
    ]
    parts = sorted(parts, key=cv2.contourArea, reverse=True)[:_MAX_PART_COUNT]
    outlines = [
        cell for part in _merge_parts(parts, _is_one_view) for cell in _split_grid(foreground, part)
    ]
    regions = [_complete_region(image, foreground, solid, outline) for outline in outlines]
    # Completion can show that two lit parts belong to one view.
    completed = [np.array(region.field.outline, np.int32) for region in regions]
    merged = _merge_parts(completed, _has_overlap)
    if len(merged) == len(regions):
        return regions
    return [_complete_region(image, foreground, solid, outline) for outline in merged]


def _fill_small_holes(mask: Mask) -> Mask:
    """Fill glare and shadow that match a background colour, but not a window around the views."""
    contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    areas = [cv2.contourArea(contour) for contour in contours]
    holes = [
        contour
        for index, contour in enumerate(contours)
        if (parent := hierarchy[0, index, 3]) >= 0
        and areas[index] < _MAX_HOLE_FRACTION * areas[parent]
    ]
    return np.asarray(cv2.drawContours(mask, holes, -1, 255, cv2.FILLED), np.uint8)


def _find_components(mask: Mask, min_size: int) -> list[Points]:
    contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    return [
        np.asarray(contour, np.int32).reshape(-1, 2)
        for index, contour in enumerate(contours)
        if hierarchy[0, index, 3] < 0 and min(cv2.boundingRect(contour)[2:]) >= min_size
    ]


def _remove_lettering(solid: Mask, contour: Points, min_size: int) -> list[Points]:
    """Return the hulls of what remains of a component without its narrow attachments."""
    x, y, width, height = cv2.boundingRect(contour)
    component = np.zeros((height, width), np.uint8)
    cv2.drawContours(component, [contour - (x, y)], -1, 255, cv2.FILLED)
    component &= solid[y : y + height, x : x + width]
    opened = open_mask(component, round(min(width, height) * _KERNEL_FRACTION))
    return [compute_hull(np.add(part, (x, y))) for part in _find_components(opened, min_size)]


def _merge_parts(
    parts: list[Points], should_merge: Callable[[Points, Points], bool]
) -> list[Points]:
    """Replace pairs of `parts` by their hull until `should_merge` holds for none."""
    for (first_index, first), (second_index, second) in combinations(enumerate(parts), 2):
        if should_merge(first, second):
            others = [
                part for index, part in enumerate(parts) if index not in (first_index, second_index)
            ]
            merged = compute_hull(np.concatenate([first, second]))
            return _merge_parts([merged, *others], should_merge)
    return parts


def _has_overlap(first: Points, second: Points) -> bool:
    shared_area = FieldOfView.create_from_outline(first).measure_overlap(
        FieldOfView.create_from_outline(second)
    )
    return shared_area > 0.25 * min(cv2.contourArea(first), cv2.contourArea(second))


def _is_one_view(first: Points, second: Points) -> bool:
    """Return whether these are sections of a strip, abutting views, or lit parts of one view."""
    sizes = np.array([np.ptp(first, axis=0), np.ptp(second, axis=0)])
    short_sides, long_sides = sizes.min(axis=1), sizes.max(axis=1)
    union_size = np.ptp(np.concatenate([first, second]), axis=0)
    is_aligned = union_size.min() <= 1.05 * short_sides.max()
    if short_sides.min() < _MIN_PART_FRACTION * short_sides.max():
        return False
    if (long_sides > _MIN_PANORAMA_RATIO * short_sides).any() and is_aligned:
        return True
    is_abutting = (union_size - sizes.sum(axis=0)).max() <= max(3, 0.015 * short_sides.max())
    is_within_one_view = union_size.max() <= 1.1 * long_sides.max()
    if not (is_abutting or is_within_one_view):
        return False
    is_symmetric = np.array([_is_symmetric(first), _is_symmetric(second)])
    if is_symmetric.all():
        return bool(is_abutting and np.ptp(short_sides) <= 0.05 * short_sides.max())
    if (
        is_symmetric[short_sides.argmax()]
        or long_sides.max() > 4 * short_sides[long_sides.argmax()]
    ):
        return False
    return bool(is_within_one_view)


def _split_grid(foreground: Mask, outline: Points) -> list[Points]:
    """Separate abutting round views, which leave background at every corner of their cells."""
    x, y, width, height = cv2.boundingRect(outline)
    for row_count, column_count in _GRIDS:
        cell_width, cell_height = width / column_count, height / row_count
        if not 0.9 < cell_width / cell_height < 1.1 or cell_width < 16:
            continue
        window = foreground[y : y + height, x : x + width]
        columns = np.linspace(0, width, column_count + 1).round().astype(int).tolist()
        rows = np.linspace(0, height, row_count + 1).round().astype(int).tolist()
        radius = max(1, round(0.06 * cell_width))
        nodes = (
            window[max(0, row - radius) : row + radius, max(0, column - radius) : column + radius]
            for row, column in product(rows, columns)
        )
        if sum(node.mean() > 150 for node in nodes) > 1:  # one may hold a vendor's grey patch
            continue
        cells = list(_find_cell_outlines(window, rows, columns))
        if len(cells) == row_count * column_count and 2 * sum(map(_is_symmetric, cells)) >= len(
            cells
        ):
            return [cell + np.array((x, y), np.int32) for cell in cells]
    return [outline]


def _find_cell_outlines(window: Mask, rows: list[int], columns: list[int]) -> Iterator[Points]:
    for (top, bottom), (left, right) in product(pairwise(rows), pairwise(columns)):
        cell = _fill_small_holes(open_mask(window[top:bottom, left:right], 3))
        opened = open_mask(cell, round(len(cell) * _KERNEL_FRACTION))
        if parts := _find_components(opened, 1):
            yield compute_hull(np.add(np.concatenate(parts), (left, top)))


def _is_symmetric(outline: Points) -> bool:
    centre = (outline.min(axis=0) + outline.max(axis=0)) / 2
    mirrored = _mirror_outline(outline, centre, is_square=False)
    return cv2.contourArea(mirrored) <= _MAX_SYMMETRY_GROWTH * cv2.contourArea(outline)


def _mirror_outline(outline: Points, centre: np.ndarray, is_square: bool) -> Points:
    """Return the hull of `outline` under the symmetries of a rectangle, or of a square."""
    offsets = outline - centre
    if is_square:
        offsets = np.concatenate([offsets, offsets[:, ::-1]])
    mirrored = np.concatenate([offsets * signs for signs in product((1, -1), repeat=2)])
    return compute_hull((mirrored + centre).round())


def _complete_region(image: RgbArray, foreground: Mask, solid: Mask, outline: Points) -> Region:
    """Extend `outline` by symmetry where shadow or glare matches the background."""
    x, y, width, height = cv2.boundingRect(outline)
    window = np.s_[y : y + height, x : x + width]
    inside = fill_outline(outline - (x, y), (height, width)) & foreground[window]
    tissue = compute_tissue_colour_mask(image[window]) & ~compute_edge_mask(
        image[window], _GLYPH_CONTRAST
    )
    tissue_fraction = cv2.mean(tissue, inside)[0] / 255
    is_textured = cv2.mean(compute_edge_mask(image[window], _TEXTURE_CONTRAST), inside)[0] > 128
    is_complete = _is_symmetric(outline) and _has_sharp_edge(image, outline)
    if not is_complete:
        outline = _add_narrow_tissue(image, solid, outline)
    low, high = outline.min(axis=0), outline.max(axis=0)
    candidates = [_mirror_outline(outline, (low + high) / 2, is_square=False)]
    size = (high - low).max()
    if not is_complete and size < _MIN_PANORAMA_RATIO * (high - low).min():
        squares = [
            _mirror_outline(outline, centre, True) for centre in (low + size / 2, high - size / 2)
        ]
        candidates.insert(0, min(squares, key=cv2.contourArea))
    limits = np.array(image.shape[1::-1]) - 1
    for candidate in candidates:
        is_in_frame = (candidate >= -2).all() and (candidate <= limits + 2).all()
        if is_in_frame and not _adds_lettering(image, outline, candidate.clip(0, limits)):
            outline = compute_hull(candidate.clip(0, limits))
            break
    if is_complete:
        outline = _trim_rim(image, outline)
    return Region(
        FieldOfView.create_from_outline(outline), is_complete, tissue_fraction, is_textured
    )


def _trim_rim(image: RgbArray, outline: Points) -> Points:
    """Shrink `outline` past the pixels that compression has blended with a bright border."""
    limits = np.array(image.shape[1::-1]) - 1

    def sample_colours(offset: int) -> np.ndarray:
        columns, rows = sample_outline(outline, offset, 64).clip(0, limits).T
        return image[rows, columns].astype(int)

    border = sample_colours(3)
    contrast = np.abs(sample_colours(-2 * _MAX_RIM_WIDTH) - border).max(axis=1)
    if (
        np.median(border.max(axis=1)) < _LETTERING_CONTRAST
        or np.median(contrast) < _LETTERING_CONTRAST
    ):
        return outline
    if (np.abs(border - np.median(border, axis=0)).max(axis=1) < _MIN_EDGE_STEP).mean() < 0.5:
        return outline  # another view or a pattern, and not a flat border
    rim_width = 0
    while rim_width < _MAX_RIM_WIDTH:
        is_border = np.abs(sample_colours(-rim_width) - border).max(axis=1) < contrast / 2
        if is_border.mean() < 0.4:
            break
        rim_width += 1
    return compute_hull(offset_outline(outline, outline, -rim_width))


def _add_narrow_tissue(image: RgbArray, solid: Mask, outline: Points) -> Points:
    """Add the tissue beside `outline` that `_remove_lettering` removed, such as a lit fold."""
    size = int(np.ptp(outline, axis=0).min())
    tissue = open_mask(solid & compute_tissue_colour_mask(image), max(3, size // 25))
    inside = fill_outline(outline, solid.shape)
    bounds = (outline.min(axis=0) - size // 3, outline.max(axis=0) + size // 3)
    attached = [
        part
        for part in _find_components(tissue, 1)
        if inside[part[:, 1], part[:, 0]].any()
        and ((part >= bounds[0]) & (part <= bounds[1])).all()
    ]
    return compute_hull(np.concatenate([outline, *attached]))


def _adds_lettering(image: RgbArray, outline: Points, candidate: Points) -> bool:
    x, y, width, height = cv2.boundingRect(candidate)
    added = fill_outline(candidate - (x, y), (height, width))
    known = fill_outline(outline - (x, y), (height, width))
    added &= ~dilate_mask(known)
    # Lettering lies only in the corners; a sharp edge within the inscribed ellipse is glare.
    cv2.ellipse(added, ((width / 2, height / 2), (0.97 * width, 0.97 * height), 0), 0, cv2.FILLED)
    if not added.any():
        return False
    edges = compute_edge_mask(image[y : y + height, x : x + width], _LETTERING_CONTRAST)
    return bool((added & edges).any())


def _has_sharp_edge(image: RgbArray, outline: Points) -> bool:
    """Return whether the colour steps across most of `outline`.

    The frame's own edge counts as a step.
    """
    inner, outer = (sample_outline(outline, offset, 64) for offset in (-2.5, 2.5))
    limits = np.array(image.shape[1::-1]) - 1
    is_outside = ((outer < 0) | (outer > limits)).any(axis=1)
    inner, outer = inner.clip(0, limits), outer.clip(0, limits)
    steps = image[inner[:, 1], inner[:, 0]].astype(int) - image[outer[:, 1], outer[:, 0]]
    is_sharp = is_outside | (np.abs(steps).max(axis=1) >= _MIN_EDGE_STEP)
    return bool(is_sharp.mean() >= _MIN_SHARP_FRACTION)
