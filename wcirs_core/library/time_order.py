"""Order images by capsule time, which need not increase with the image index in a set of stills."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from wcirs_core.library.timing import Clock

Item = TypeVar("Item")


def compute_time_keys(clock: Clock) -> NDArray[np.float64]:
    """Return a sort key for each image: its capsule time, or that of the last timed image before.

    Images before the first timed one get negative infinity.
    """
    seconds = np.concatenate([[-np.inf], clock.seconds])
    timed_indices = np.where(np.isnan(seconds), 0, np.arange(len(seconds)))
    return seconds[np.maximum.accumulate(timed_indices)][1:]


def sort_by_time(
    items: Iterable[Item], clock: Clock, get_image_index: Callable[[Item], int]
) -> list[Item]:
    """Sort `items` by the capsule time of their images, then by image index."""
    time_keys = compute_time_keys(clock)

    def get_sort_key(item: Item) -> tuple[float, int]:
        image_index = get_image_index(item)
        # A running import can store a finding beyond the images that `clock` covers.
        return time_keys[image_index] if image_index < len(time_keys) else np.inf, image_index

    return sorted(items, key=get_sort_key)
