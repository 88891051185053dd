"""Scan progress and the estimate of the remaining time."""

import time
from collections import deque
from collections.abc import Callable
from statistics import median_low
from typing import NamedTuple

from wcirs_core.library import Exam


class Progress(NamedTuple):
    """The state of an exam during a scan. `seconds_left` is None before the first batch."""

    exam: Exam
    seconds_left: float | None
    second_stage_fraction: float | None = None
    """The fraction of the candidates that are rescored, or None during the first stage."""

    @property
    def fraction(self) -> float:
        """The completed fraction of the current stage."""
        if self.second_stage_fraction is not None:
            return self.second_stage_fraction
        return self.exam.scanned_count / max(self.exam.expected_image_count, 1)

    def __str__(self) -> str:
        is_first_stage = self.second_stage_fraction is None
        progress_text = (
            self.exam.scan_progress_text if is_first_stage else f"Second stage {self.fraction:.0%}"
        )
        if self.seconds_left is None:
            return progress_text
        minutes, seconds = round(self.seconds_left / 60), round(self.seconds_left)
        remaining = f"{minutes} min" if self.seconds_left >= 90 else f"{seconds} s"
        return f"{progress_text}, {remaining} left"


ProgressCallback = Callable[[Progress], None]


class ThroughputEstimator:
    """Estimates throughput from the median of recent batches, so that a pause does not skew it."""

    def __init__(self) -> None:
        self._seconds_per_image: deque[float] = deque(maxlen=31)
        self._last_batch_time = time.monotonic()

    def estimate_seconds(self, batch_size: int, remaining_count: int) -> float:
        """Record a finished batch of `batch_size` images. Return the time for `remaining_count`."""
        previous_time, self._last_batch_time = self._last_batch_time, time.monotonic()
        self._seconds_per_image.append((self._last_batch_time - previous_time) / batch_size)
        return median_low(self._seconds_per_image) * remaining_count
