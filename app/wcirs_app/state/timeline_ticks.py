"""Choose the ticks of the timeline's axis."""

from typing import NamedTuple

import numpy as np

from wcirs_core.clinical.times import format_time
from wcirs_core.library.timing import Clock

_ROUND_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200)


class Tick(NamedTuple):
    image_index: int
    text: str


def compute_ticks(clock: Clock, image_range: range, max_count: float) -> list[Tick]:
    """Return about `max_count` ticks or fewer, at round times or else at round image numbers."""
    return _compute_time_ticks(clock, image_range, max_count) or _compute_number_ticks(
        image_range, max_count
    )


def _compute_time_ticks(clock: Clock, image_range: range, max_count: float) -> list[Tick]:
    """Return a tick on the first image at or after each round time.

    A capsule's image rate can vary, so the ticks need not be evenly spaced.
    """
    seconds = clock.seconds[image_range.start : image_range.stop]
    timed_indices = np.flatnonzero(~np.isnan(seconds))
    if not len(timed_indices):
        return []
    seconds = seconds[timed_indices]
    min_step = np.ptp(seconds) / max_count
    step = next((step for step in _ROUND_SECONDS if step >= min_step), _ROUND_SECONDS[-1])
    multiples = np.floor(seconds / step + 1e-9)
    positions = np.flatnonzero(np.diff(multiples, prepend=np.ceil(seconds[0] / step) - 1) > 0)
    # The clock of unordered stills crosses a round time at nearly every image.
    stride = max(1, int(len(positions) / max_count))
    return [
        Tick(
            image_range.start + int(timed_indices[position]),
            format_time(multiples[position] * step),
        )
        for position in positions[::stride]
    ]


def _compute_number_ticks(image_range: range, max_count: float) -> list[Tick]:
    round_steps = (digit * 10**exponent for exponent in range(12) for digit in (1, 2, 5))
    step = next(step for step in round_steps if step >= len(image_range) / max_count)
    numbers = range(image_range.start // step * step, image_range.stop + 1, step)
    return [Tick(max(number - 1, 0), f"{max(number, 1):,}") for number in numbers]
