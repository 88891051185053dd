"""Measure how long a reader has worked on a case, excluding idle time."""

import time

IDLE_TIMEOUT_SECONDS = 30
"""The longest interval between two inputs that counts as active time."""


class ActivityTimer:
    """Accumulates active time in `seconds`."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._last_activity_time = time.monotonic()

    def record_activity(self) -> None:
        """Add the time since the previous call, up to `IDLE_TIMEOUT_SECONDS`."""
        previous_time, self._last_activity_time = self._last_activity_time, time.monotonic()
        self.seconds += min(self._last_activity_time - previous_time, IDLE_TIMEOUT_SECONDS)
