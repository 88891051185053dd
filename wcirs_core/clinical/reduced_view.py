"""The fraction of small-bowel time in which the view of the mucosa was reduced."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wcirs_core.clinical.image_context import REDUCED_VIEW_THRESHOLD

MAX_IMAGE_SECONDS = 60
"""The longest time that one image represents. The rest of a longer interval is not assessed."""


class ReducedView(NamedTuple):
    """A summary of the view quality between the duodenal and the caecal landmark."""

    tertile_fractions: tuple[float | None, ...]
    """The reduced fraction of each tertile's assessed part, or None if no part is assessed."""
    assessed_fraction: float
    """The assessed fraction of the whole small bowel."""
    is_timed: bool
    """Whether the fractions are of capsule time. Otherwise they are of the image count."""


def summarise_reduced_view(
    view_quality: NDArray[np.floating], seconds: NDArray[np.float64], duodenal: int, caecal: int
) -> ReducedView:
    """Summarise the images from index `duodenal` up to, but not including, index `caecal`.

    `view_quality` and `seconds` have a value for each image of the exam, or NaN if it is unknown.
    An image lasts until the next capsule time, and images with equal times share that interval.
    Unless time advances from `duodenal` to `caecal`, every image has the same weight.
    """
    is_timed = bool(seconds[caecal] > seconds[duodenal])
    times = seconds[duodenal : caecal + 1] if is_timed else np.arange(duodenal, caecal + 1.0)
    start, end = times[0], times[-1]
    is_included = (start <= times[:-1]) & (times[:-1] < end)
    quality = view_quality[duodenal:caecal][is_included]
    interval_starts, interval_indices, image_counts = np.unique(
        times[:-1][is_included], return_inverse=True, return_counts=True
    )
    interval_ends = np.minimum(
        np.append(interval_starts[1:], end), interval_starts + MAX_IMAGE_SECONDS
    )
    assessed_shares, reduced_shares = (
        np.bincount(interval_indices, mask) / image_counts
        for mask in (~np.isnan(quality), quality < REDUCED_VIEW_THRESHOLD)
    )
    durations = np.array(
        [
            interval_ends.clip(*tertile) - interval_starts.clip(*tertile)
            for tertile in pairwise(np.linspace(start, end, 4))
        ]
    )
    assessed_durations, reduced_durations = durations @ assessed_shares, durations @ reduced_shares
    return ReducedView(
        tuple(
            float(reduced / assessed) if assessed else None
            for reduced, assessed in zip(reduced_durations, assessed_durations, strict=True)
        ),
        float(assessed_durations.sum() / (end - start)),
        is_timed,
    )
