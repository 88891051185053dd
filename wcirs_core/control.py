"""Pause and cancel a long-running operation from another thread."""

import threading

from wcirs_core.errors import WcirsError


class CancelledError(WcirsError):
    """The operation was stopped by `Control.cancel`."""

    def __init__(self) -> None:
        super().__init__("The scan was stopped; scan the same files again to resume it.")


class Control:
    """The pause and cancellation state of one operation. Cancellation cannot be reset."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self.is_paused = False
        self.is_cancelled = False

    def set_paused(self, paused: bool) -> None:
        """Pause or resume the operation at its next interrupt check."""
        with self._condition:
            self.is_paused = paused
            self._condition.notify_all()

    def cancel(self) -> None:
        """Stop the operation at its next interrupt check, even if it is paused."""
        with self._condition:
            self.is_cancelled = True
            self._condition.notify_all()

    def check_interrupt(self) -> None:
        """Block while paused, and raise CancelledError if cancelled. The worker calls this."""
        with self._condition:
            self._condition.wait_for(lambda: self.is_cancelled or not self.is_paused)
        if self.is_cancelled:
            raise CancelledError
