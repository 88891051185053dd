"""Find every view of tissue in a frame, for any border colour, position and size."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from wcirs_core.media.bright_field import find_bright_field
from wcirs_core.media.foreground import (
    compute_content_mask,
    compute_edge_mask,
    compute_foreground_mask,
    compute_motion_mask,
    compute_tissue_colour_mask,
    compute_unlit_mask,
    subsample_image,
)
from wcirs_core.media.outline import (
    LETTERING_BRIGHTNESS,
    FieldOfView,
    Mask,
    compute_hull,
    dilate_mask,
    fill_outline,
    fill_outlines,
)
from wcirs_core.media.regions import Region, find_regions
from wcirs_core.pixels import RgbArray

_COARSE_SIZE = 120
_FINE_SIZE = 1280
_MIN_VIEW_SIZE = 48  # pixels
_MIN_TISSUE_FRACTION = 0.3
_MIN_RELATIVE_SIZE = 0.4  # of the largest view; anything smaller is a thumbnail or a colour bar
_MIN_INSET_SIZE = 160  # pixels; a round view of this size is retained beside a view of any size
_MIN_FALLBACK_SIZE = 96
_MAX_GLARE_AREA = 100  # pixels
_MAX_DARK_BORDER_LEVEL = 32


class ViewLayout(NamedTuple):
    views: tuple[FieldOfView, ...]
    """In reading order. There is always at least one."""
    complete: tuple[bool, ...]
    """For each view, whether its whole outline is visible, and not inferred."""
    has_tissue: bool = True


def find_views(image: RgbArray) -> list[FieldOfView]:
    """Return the views of `image` in reading order. There is always at least one."""
    return list(find_layout(image).views)


def find_view_mask(image: RgbArray) -> Mask:
    """Return a mask of the size of `image` that is 255 inside every view."""
    return fill_outlines(find_views(image), image.shape)


def find_layout(image: RgbArray, later_images: Sequence[RgbArray] = ()) -> ViewLayout:
    """Return the views of `image`.

    `later_images` are frames of the same size that follow it. They separate the views from a
    border that is neither flat nor of another colour than tissue.
    """
    if layout := _find_single_dark_layout(image):
        return layout
    stride = -(-max(image.shape[:2]) // _FINE_SIZE)
    regions = _find_tissue_regions(image, later_images, stride)
    if not regions:
        return ViewLayout((find_bright_field(image),), (False,), has_tissue=False)
    regions = _sort_in_reading_order(regions)
    return ViewLayout(
        tuple(_scale_field(region.field, stride, image) for region in regions),
        tuple(region.is_complete for region in regions),
    )


def _find_single_dark_layout(image: RgbArray) -> ViewLayout | None:
    """Return the layout of the usual export, one view that fills a dark square frame, or None.

    There the frame itself gives the outline, even of a view that is mostly unlit.
    """
    height, width = image.shape[:2]
    stride = -(-max(height, width) // _COARSE_SIZE)
    coarse = subsample_image(image, stride)
    corners = coarse[[0, 0, -1, -1], [0, -1, 0, -1]].astype(int)
    is_dark = (corners.max(axis=1) <= _MAX_DARK_BORDER_LEVEL) & (
        corners[:, 0] - corners[:, 2] <= 10
    )
    if max(height, width) > 1.15 * min(height, width) or is_dark.sum() < 2:
        return None
    field = find_bright_field(image)
    inside = fill_outline(np.array(field.outline) // stride, coarse.shape)
    fill = field.area / (field.width * field.height)
    lit_fraction = cv2.mean(compute_tissue_colour_mask(coarse), inside)[0] / 255
    if 0.75 < fill < 0.955 and lit_fraction > 0.95 and field.width > 0.8 * width:
        return ViewLayout((field,), (True,))
    regions = _select_tissue(find_regions(coarse, compute_foreground_mask(coarse)), stride, coarse)
    if len(regions) != 1:
        return None
    (region,) = regions
    if region.is_complete and field.area > 1.12 * region.field.area * stride**2:
        return None
    known = dilate_mask(fill_outline(np.array(region.field.outline), coarse.shape), 5)
    added = (inside > 0) & (known == 0)
    if (coarse[added] > LETTERING_BRIGHTNESS).any(axis=1).sum() > 0.005 * added.size:
        return None
    if region.field.long_side * stride < 0.6 * field.long_side:
        # This may be a small view, and subsampling skips the thin lettering around it.
        surround = cv2.resize(
            added.astype(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST
        )
        if (
            cv2.countNonZero(compute_edge_mask(image, LETTERING_BRIGHTNESS) & surround)
            > _MAX_GLARE_AREA
        ):
            return None
    if fill > 0.98:  # the corners of a round view cannot be lit, so this includes a border
        return None
    return ViewLayout((field,), (region.is_complete,))


def _find_tissue_regions(
    image: RgbArray, later_images: Sequence[RgbArray], stride: int
) -> list[Region]:
    """Try flat colours, margins, tissue colour, motion and darkness until all views are round."""
    sample = subsample_image(image, stride)
    foreground = compute_foreground_mask(sample)
    regions = _select_tissue(find_regions(sample, foreground), stride, sample)
    is_on_tissue_colour = cv2.mean(compute_tissue_colour_mask(sample), ~foreground)[0] > 128
    if (
        is_on_tissue_colour
        and not _count_views(regions, sample)
        and _sum_areas(regions) < 0.2 * foreground.size
    ):
        regions = []  # marks on uniform tissue that fills the frame
    for create_mask in _list_fallback_masks(sample, later_images, stride):
        is_resolved = regions and all(
            region.is_round or (region.is_strip and region.field.area < 0.97 * foreground.size)
            for region in regions
        )
        if is_resolved or min(sample.shape[:2]) <= _MIN_FALLBACK_SIZE:
            break
        mask = create_mask()
        # A round view leaves the corners of the frame to the border.
        if (
            np.array_equal(mask, foreground)
            or np.count_nonzero(mask[[0, 0, -1, -1], [0, -1] * 2]) > 2
        ):
            continue
        candidates = _select_tissue(find_regions(sample, mask, _MIN_FALLBACK_SIZE), stride, sample)
        is_tighter = not regions or _sum_areas(candidates) < 0.95 * _sum_areas(regions)
        if is_tighter and _count_views(candidates, sample) > _count_views(regions, sample):
            regions = candidates
    return regions


def _list_fallback_masks(
    sample: RgbArray, later_images: Sequence[RgbArray], stride: int
) -> Iterator[Callable[[], Mask]]:
    yield lambda: compute_foreground_mask(sample, allow_warm_panels=True)
    yield lambda: compute_content_mask(sample)
    yield lambda: compute_tissue_colour_mask(sample)
    if later_images:
        yield lambda: compute_motion_mask(
            [sample, *(subsample_image(later_image, stride) for later_image in later_images)]
        )
    yield lambda: compute_unlit_mask(sample, include_tissue=True)
    yield lambda: compute_unlit_mask(sample, include_tissue=False)


def _count_views(regions: Sequence[Region], sample: RgbArray) -> int:
    """Count the round regions that are too large to be a lesion or a bubble."""
    min_size = max(_MIN_FALLBACK_SIZE, min(sample.shape[:2]) / 4)
    return sum(region.is_round and region.field.short_side >= min_size for region in regions)


def _sum_areas(regions: Sequence[Region]) -> float:
    return sum(region.field.area for region in regions)


def _select_tissue(regions: list[Region], stride: int, sample: RgbArray) -> list[Region]:
    """Drop logos, toolbars, colour bars and thumbnails."""
    min_size = min(_MIN_VIEW_SIZE / stride, 0.4 * min(sample.shape[:2]))
    regions = [region for region in regions if region.field.short_side >= min_size]
    coloured = [region for region in regions if region.tissue_fraction >= _MIN_TISSUE_FRACTION]
    # Glare, foam and spectral colour modes leave only shape and texture to recognise a view by.
    references = coloured or [region for region in regions if region.has_view_shape]
    if not references:
        return []
    largest_size = max(region.field.short_side for region in references)
    has_round_view = any(region.is_round for region in references)

    def is_view(region: Region) -> bool:
        relative_size = region.field.short_side / largest_size
        if region not in references:
            return region.has_view_shape and 0.7 < relative_size < 1.4
        if region.is_round and region.field.short_side * stride >= _MIN_INSET_SIZE:
            return True
        is_bar = has_round_view and region.field.long_side > 3 * region.field.short_side
        return relative_size >= (0.9 if is_bar else _MIN_RELATIVE_SIZE)

    return list(filter(is_view, regions))


def _sort_in_reading_order(regions: list[Region]) -> list[Region]:
    rows: list[list[Region]] = []
    for region in sorted(regions, key=lambda region: region.field.y):
        if rows and region.field.y < rows[-1][0].field.y + rows[-1][0].field.height / 2:
            rows[-1].append(region)
        else:
            rows.append([region])
    return [region for row in rows for region in sorted(row, key=lambda region: region.field.x)]


def _scale_field(field: FieldOfView, stride: int, image: RgbArray) -> FieldOfView:
    """Convert a field to the pixels of `image`, including those that subsampling skipped."""
    margins = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)]) * (stride - 1)
    points = (np.array(field.outline)[:, None] * stride + margins).reshape(-1, 2)
    return FieldOfView.create_from_outline(
        compute_hull(points.clip(0, np.array(image.shape[1::-1]) - 1))
    )
