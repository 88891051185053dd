"""Track a video's layout: retain it through dark frames, and detect it again when it changes."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from wcirs_core.media.cards import is_card
from wcirs_core.media.clip import Frame
from wcirs_core.media.foreground import compute_foreground_mask, compute_tissue_colour_mask
from wcirs_core.media.outline import FieldOfView, dilate_mask, fill_outlines, sample_outline
from wcirs_core.media.views import ViewLayout, find_layout
from wcirs_core.pixels import RgbArray

_MAX_LOOKAHEAD_FRAMES = 12
_MAX_LOOKAHEAD_BYTES = 64 << 20
_EARLY_DETECTION_AGES = (2, 8, 32)  # frames after a layout is adopted
_MAX_DETECTION_INTERVAL = 128  # frames
_GRID_SIZE = 40  # probe points
_RING_POINT_COUNT = 96
_RING_OFFSET = 4  # pixels
_MIN_CHANGE = 16  # levels
_MAX_FLAT_BASELINE = 0.35
_MAX_DARK_LEVEL = 32
_MAP_WIDTH = 64  # `cv2.remap` limits each side of a map to 32,766 points
_NO_FRACTIONS = np.empty(0, np.uint16)  # the second map of `cv2.remap`, for whole-pixel points

Samples = NDArray[np.int16]
"""Frames x points x RGB."""


class FrameViews(NamedTuple):
    """A frame and its views, in reading order."""

    frame_index: int
    frame: Frame
    views: tuple[FieldOfView, ...]
    is_card: bool = False


def find_still_views(frame_index: int, frame: Frame) -> FrameViews:
    """Return the views of `frame` without reference to neighbouring frames."""
    layout = find_layout(frame.pixels)
    shows_card = not layout.has_tissue and is_card(frame.pixels, layout.views)
    return FrameViews(frame_index, frame, layout.views, shows_card)


def track_views(frames: Iterable[tuple[int, Frame]]) -> Iterator[FrameViews]:
    """Yield the views of each frame. `frames` are pairs of a frame index and a frame."""
    tracker = _LayoutTracker()
    pending: deque[tuple[int, Frame]] = deque()

    def process_oldest() -> FrameViews:
        frame_index, frame = pending.popleft()
        later_frames = [later for _, later in pending]
        return FrameViews(frame_index, frame, *tracker.track_frame(frame, later_frames))

    for frame_index, frame in frames:
        pending.append((frame_index, frame))
        if len(pending) > min(_MAX_LOOKAHEAD_FRAMES, _MAX_LOOKAHEAD_BYTES // frame.pixels.nbytes):
            yield process_oldest()
    while pending:
        yield process_oldest()


class _Measurement(NamedTuple):
    """What the probes show in one frame."""

    has_border_changed: bool
    """Whether more of the border has changed than a clock or a pointer accounts for."""
    flat_fractions: list[float]
    """The fraction of points that equal their neighbour, on the inner rings and on the grid."""


class _Probes:
    """A few thousand pixels of a frame, which show cheaply whether its layout may have changed."""

    def __init__(self, views: Sequence[FieldOfView], image: RgbArray) -> None:
        height, width = image.shape[:2]
        inside = fill_outlines(views, image.shape)
        is_outside, is_inside = dilate_mask(inside, 5).ravel() == 0, inside.ravel() > 0
        rows, columns = (
            np.linspace(0, length - 1, _GRID_SIZE).astype(int) for length in (height, width)
        )
        grid = (rows[:, None] * width + columns).ravel()

        def sample_rings(offset: int) -> np.ndarray:
            rings = [
                sample_outline(np.array(view.outline), offset, _RING_POINT_COUNT) for view in views
            ]
            return np.asarray(np.concatenate(rings).clip(0, (width - 1, height - 1)) @ (1, width))

        outer_groups = [points[is_outside[points]] for points in (sample_rings(_RING_OFFSET), grid)]
        groups = [*outer_groups, sample_rings(-_RING_OFFSET), grid[is_inside[grid]]]
        y, x = np.divmod(np.concatenate(groups), width)
        map_shape = (len(x) // _MAP_WIDTH + 1, _MAP_WIDTH, 2)
        self._map = np.resize(np.column_stack([x, y]).astype(np.int16), map_shape)
        self._group_ends = np.cumsum([len(points) for points in groups])
        self._outer_limits = [
            _RING_POINT_COUNT / 12,
            max(4, is_inside[grid].sum() / len(views) / 10),
        ]
        self.reset_baseline(image)

    def reset_baseline(self, image: RgbArray) -> None:
        self._outer_values, inner_values = self._sample_images([image])
        # The baseline stays low after dark frames, so that a smaller view is still noticed.
        self._flat_fractions = [
            min(float(_measure_flat_fractions(values)[0]), _MAX_FLAT_BASELINE)
            for values in inner_values
        ]
        self._measurements: deque[_Measurement] = deque()

    def measure_next_frame(self, image: RgbArray, later_frames: Iterable[Frame]) -> _Measurement:
        """Measure `image`. Call this for each frame, because `later_frames` are measured ahead."""
        if not self._measurements:
            later_images = (frame.pixels for frame in later_frames)
            outer_values, inner_values = self._sample_images(
                [image, *takewhile(lambda later: later.shape == image.shape, later_images)]
            )
            groups = zip(outer_values, self._outer_values, self._outer_limits, strict=True)
            border_changes = [
                (np.abs(values - baseline) > _MIN_CHANGE).sum(axis=(1, 2)) > 2 * limit
                for values, baseline, limit in groups
            ]
            self._measurements += map(
                _Measurement,
                np.any(border_changes, axis=0).tolist(),
                np.column_stack(list(map(_measure_flat_fractions, inner_values))).tolist(),
            )
        return self._measurements.popleft()

    def has_flat_interior(self, fractions: list[float]) -> bool:
        """Return whether a flat background may have replaced part of a view."""
        pairs = list(zip(self._flat_fractions, fractions, strict=True))
        self._flat_fractions = [max(old - 0.01, min(old, new)) for old, new in pairs]
        return any(new > old + 0.12 for old, new in pairs) or fractions[1] > 0.7

    def _sample_images(self, images: Sequence[RgbArray]) -> tuple[list[Samples], list[Samples]]:
        """Return the samples of the outer groups of points, and those of the inner groups."""
        samples = np.empty((len(images), *self._map.shape[:2], 3), np.uint8)
        for image, image_samples in zip(images, samples, strict=True):
            cv2.remap(image, self._map, _NO_FRACTIONS, cv2.INTER_NEAREST, image_samples)
        groups = np.split(samples.reshape(len(images), -1, 3).astype(np.int16), self._group_ends, 1)
        return groups[:2], groups[2:4]  # the rest pads the map


def _measure_flat_fractions(samples: Samples) -> NDArray[np.float64]:
    steps = np.abs(np.diff(samples, axis=1))
    is_flat = steps[..., 0] + steps[..., 1] + steps[..., 2] <= 1
    return np.asarray(is_flat.sum(axis=1) / max(1, is_flat.shape[1]))


class _LayoutTracker:
    def __init__(self) -> None:
        self._layout = ViewLayout((), ())
        self._shape: tuple[int, ...] = ()
        self._probes: _Probes | None = None
        self._age = 0
        """Frames since the layout was adopted."""

    def track_frame(
        self, frame: Frame, later_frames: Sequence[Frame]
    ) -> tuple[tuple[FieldOfView, ...], bool]:
        """Return the views of `frame`, and whether it is a card."""
        image = frame.pixels
        probes = self._probes if image.shape == self._shape else None
        self._age += 1
        has_border_changed = True
        if probes:
            has_border_changed, flat_fractions = probes.measure_next_frame(image, later_frames)
            is_due = self._age in _EARLY_DETECTION_AGES or self._age % _MAX_DETECTION_INTERVAL == 0
            is_due |= not self._layout.has_tissue
            if frame.is_suspect or not (
                is_due or has_border_changed or probes.has_flat_interior(flat_fractions)
            ):
                return self._layout.views, False
        later_images = [
            later.pixels
            for later in later_frames
            if later.pixels.shape == image.shape and not later.is_suspect
        ]
        observed = find_layout(image, later_images[:3])
        if probes and self._can_retain_layout(observed, image, has_border_changed):
            probes.reset_baseline(image)
        else:
            self._layout = _select_layout(observed, image, later_images)
            self._shape, self._age = image.shape, 0
            self._probes = _Probes(self._layout.views, image)
        return self._layout.views, not observed.has_tissue and is_card(image, self._layout.views)

    def _can_retain_layout(
        self, observed: ViewLayout, image: RgbArray, has_border_changed: bool
    ) -> bool:
        current = self._layout
        if not observed.has_tissue:
            return current.has_tissue or current.views == observed.views
        if not current.has_tissue or (all(observed.complete) and not all(current.complete)):
            return False
        # Tissue cannot have spread into a border that has not changed.
        is_overestimate = (
            all(current.complete)
            and not has_border_changed
            and len(observed.views) <= len(current.views)
            and _sum_areas(observed) > 1.1 * _sum_areas(current)
        )
        return is_overestimate or _is_consistent(current, observed, image)


def _select_layout(
    observed: ViewLayout, image: RgbArray, later_images: Sequence[RgbArray]
) -> ViewLayout:
    """Prefer a later frame's layout that is consistent with `observed` and shows more."""
    if all(observed.complete) and _sum_areas(observed) > 0.55 * image[..., 0].size:
        return observed  # the frame has no space for another view
    candidates = [observed]
    for later_image in later_images[::3]:
        later = find_layout(later_image)
        if later.has_tissue and (not observed.has_tissue or _is_consistent(later, observed, image)):
            candidates.append(later)
    return max(candidates, key=lambda layout: (sum(layout.complete), layout.has_tissue))


def _is_consistent(layout: ViewLayout, observed: ViewLayout, image: RgbArray) -> bool:
    """Return whether `image`, whose layout is `observed`, can be a dim frame of `layout`."""
    unlit_views = set(layout.views)
    for view, is_complete in zip(observed.views, observed.complete, strict=True):
        container = max(layout.views, key=view.measure_overlap)
        overlap = view.measure_overlap(container)
        if overlap < (0.985 if is_complete else 0.5) * view.area:
            return False
        if is_complete and view.short_side < 0.95 * container.short_side:
            return False
        unlit_views.discard(container)
    if any(
        np.median(view.crop_image(image)[::4, ::4].max(axis=2)) > _MAX_DARK_LEVEL
        for view in unlit_views
    ):
        return False
    return all(observed.complete) or not _has_tissue_outside(layout, observed, image)


def _has_tissue_outside(layout: ViewLayout, observed: ViewLayout, image: RgbArray) -> bool:
    outside = fill_outlines(observed.views, image.shape)
    outside &= ~dilate_mask(fill_outlines(layout.views, image.shape), 3)
    outside &= compute_tissue_colour_mask(image) & compute_foreground_mask(image)
    return bool(cv2.erode(outside, np.ones((3, 3), np.uint8)).any())


def _sum_areas(layout: ViewLayout) -> float:
    return sum(view.area for view in layout.views)
