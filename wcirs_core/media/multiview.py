"""Determine whether the views of a frame are cameras or consecutive images, and drop duplicates.

A dual or quad export may advance by fewer images than it shows, so that an image moves from one
view to another. If the evidence is weak, the views are cameras and all are retained.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wcirs_core.media.outline import FieldOfView
from wcirs_core.media.similarity import create_thumbnail, crop_centre
from wcirs_core.media.tracking import FrameViews

_MAX_BLOCK_FRAMES = 64
_MAX_BLOCK_BYTES = 128 << 20
_MAX_DUPLICATE_DISTANCE = 6.0  # mean levels between thumbnails
_MIN_MOTION_DISTANCE = 5.0
_MIN_LINK_FRACTION = 0.8
_MIN_Z_SCORE = 2.5

Thumbnails = NDArray[np.int16]
"""Frames x views x samples."""
Links = dict[int, int]
"""For a view that repeats an image, the view that showed it in the previous frame."""


class NewView(NamedTuple):
    """A view that shows an image for the first time."""

    source: FrameViews
    field: FieldOfView
    view_index: int = 0
    view_count: int = 1
    is_consecutive: bool = False


def select_new_views(frames: Iterable[FrameViews]) -> Iterator[NewView]:
    """Yield each image of `frames` once, in order of exposure."""
    for view_count, segment in groupby(frames, lambda frame: len(frame.views)):
        if view_count == 1:
            yield from (NewView(frame, frame.views[0]) for frame in segment)
        else:
            yield from _select_from_segment(segment)


def _select_from_segment(frames: Iterator[FrameViews]) -> Iterator[NewView]:
    links: Links = {}
    previous: NDArray[np.int16] | None = None
    is_consecutive: bool | None = None
    for first in frames:
        block = [
            first,
            *islice(frames, min(_MAX_BLOCK_FRAMES, _MAX_BLOCK_BYTES // first.frame.pixels.nbytes)),
        ]
        thumbnails = np.array([_create_thumbnails(frame) for frame in block], np.int16)
        if not links and (links := _find_links(thumbnails)):
            is_consecutive = None
        generations = _order_generations(links, len(first.views))
        newest = list(generations[-1].values())
        if is_consecutive is None:
            is_consecutive = _is_consecutive(thumbnails[:, newest])
        for frame, current in zip(block, thumbnails, strict=True):
            for generation in generations:
                for view_index, position in generation.items():
                    if not _is_duplicate(position, links, current, previous):
                        field = frame.views[position]
                        yield NewView(frame, field, view_index, len(newest), is_consecutive)
            previous = current


def _create_thumbnails(frame: FrameViews) -> list[NDArray[np.uint8]]:
    return [
        crop_centre(create_thumbnail(view.crop_image(frame.frame.pixels))).ravel()
        for view in frame.views
    ]


def _measure_distances(first: NDArray[np.int16], second: NDArray[np.int16]) -> NDArray[np.float64]:
    return np.asarray(np.abs(first - second).mean(axis=-1))


def _is_duplicate(
    position: int, links: Links, current: NDArray[np.int16], previous: NDArray[np.int16] | None
) -> bool:
    """Return whether the view at `position` repeats its linked view or itself in `previous`."""
    if previous is None or position not in links:
        return False
    distances = _measure_distances(current[position], previous[[links[position], position]])
    return bool(distances.min() <= _MAX_DUPLICATE_DISTANCE)


def _find_links(thumbnails: Thumbnails) -> Links:
    """Return the links between views, from the frames in which each view changed.

    In the other frames the capsule is motionless, so every view matches.
    """
    links = {}
    for position in range(thumbnails.shape[1]):
        distances = _measure_distances(thumbnails[1:, position, None], thumbnails[:-1])
        moving = distances[distances[:, position] > _MIN_MOTION_DISTANCE]
        limits = np.minimum(_MAX_DUPLICATE_DISTANCE, moving[:, [position]] / 2)
        match_counts = (moving <= limits).sum(axis=0)
        if match_counts.max() >= max(2, _MIN_LINK_FRACTION * len(moving)):
            links[position] = int(match_counts.argmax())
    is_ordered = (
        sum(map(len, _order_generations(links, thumbnails.shape[1]))) == thumbnails.shape[1]
    )
    return links if is_ordered else {}


def _order_generations(links: Links, view_count: int) -> list[dict[int, int]]:
    """Group the views by the age of their images, from the oldest to those new in each frame.

    A group maps the index of a new view to the position that its image has at that age.
    """
    successors = {source: position for position, source in links.items()}
    generation = dict(
        enumerate(position for position in range(view_count) if position not in links)
    )
    generations: list[dict[int, int]] = []
    while generation:
        generations.insert(0, generation)
        generation = {
            index: successors[position]
            for index, position in generation.items()
            if position in successors
        }
    return generations


def _is_consecutive(thumbnails: Thumbnails) -> bool:
    """Apply a sign test: is the next view in reading order closer than the same view's next frame?

    For cameras that holds for half of the images at most.
    """
    frame_count, view_count, _ = thumbnails.shape
    if view_count == 1 or frame_count == 1:
        return False
    images = thumbnails.reshape(frame_count * view_count, -1)
    to_next_view = _measure_distances(images[:-view_count], images[1 : 1 - view_count])
    to_next_frame = _measure_distances(images[:-view_count], images[view_count:])
    signs = np.sign(to_next_frame - to_next_view).reshape(-1, view_count)
    return bool(signs.sum() >= _MIN_Z_SCORE * np.sqrt(signs.size) and (signs.sum(axis=0) > 0).all())
