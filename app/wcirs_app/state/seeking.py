"""Move the cursor to an image number or a capsule time, or past images that need no viewing."""

import numpy as np

from wcirs_app.state.exam_state import ExamState
from wcirs_core.clinical.times import parse_time
from wcirs_core.errors import InvalidInputError, InvalidStateError

_MAX_QUICK_VIEW_CHANGE = 14
"""Quick view skips an image only if no small region has changed by this many intensity levels."""


def go_to_query(exam_state: ExamState, text: str) -> None:
    """Go to the one-based image number or the capsule time in `text`."""
    digits = text.replace(",", "").strip()
    if digits.isdecimal():
        # The length is checked first because `int` refuses very long strings.
        if not (len(digits) < 10 and 1 <= int(digits) <= exam_state.exam.image_count):
            raise InvalidInputError(
                f"There is no image {digits:.20}; "
                f"this exam has images 1 to {exam_state.exam.image_count:,}."
            )
        exam_state.cursor.seek_image(int(digits) - 1)
    elif (image_index := exam_state.clock.find_nearest_image(parse_time(text))) is not None:
        exam_state.cursor.seek_same_camera(image_index)
    else:
        raise InvalidStateError("This exam's capsule time is unknown; enter an image number.")


def go_to_undisplayed(exam_state: ExamState) -> None:
    image_index = exam_state.cursor.find_next_undisplayed()
    if image_index is None:
        exam_state.message_posted.emit("Every image so far has been on screen.")
    else:
        exam_state.cursor.seek_image(image_index)


def toggle_quick_view(exam_state: ExamState) -> None:
    cursor = exam_state.cursor
    cursor.set_quick_view(None if cursor.can_skip else _QuickViewFilter(exam_state).can_skip_image)


class _QuickViewFilter:
    def __init__(self, exam_state: ExamState) -> None:
        self._exam_state = exam_state
        self._cumulative_change = np.zeros(0)

    def can_skip_image(self, image_index: int, displayed_index: int) -> bool:
        """Return whether `image_index` has no finding and is near-identical to the other image."""
        exam_state = self._exam_state
        if (start := len(self._cumulative_change)) < (stop := exam_state.exam.image_count):
            new_changes = exam_state.store.read_column("change", start, stop)
            offset = self._cumulative_change[-1] if start else 0
            self._cumulative_change = np.append(
                self._cumulative_change, offset + new_changes.cumsum()
            )
        change = self._cumulative_change[image_index] - self._cumulative_change[displayed_index]
        return abs(change) < _MAX_QUICK_VIEW_CHANGE and not (
            exam_state.finding_list.find_overlapping(image_index, image_index, listed_only=False)
        )
