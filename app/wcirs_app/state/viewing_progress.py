"""Store what a reader has viewed: the position, the displayed images and the active time."""

from typing import NamedTuple

from wcirs_app.state.active_time import ActivityTimer
from wcirs_app.state.cursor import Cursor
from wcirs_app.state.finding_list import FindingList
from wcirs_core.library import Exam, Read


class _Snapshot(NamedTuple):
    image_index: int
    displayed_count: int
    active_seconds: float


class ViewingProgress:
    def __init__(self, read: Read, cursor: Cursor, finding_list: FindingList, exam: Exam) -> None:
        self._read, self._cursor, self._is_case = read, cursor, exam.is_case
        self.activity_timer = ActivityTimer()
        self._saved_snapshot = self._take_snapshot()
        self._is_submitted = False
        cursor.moved.connect(self._record_move_activity)
        for signal in (cursor.changed, finding_list.changed, finding_list.selection_changed):
            signal.connect(self.activity_timer.record_activity)

    def save_progress(self) -> None:
        """Store the position, the displayed images and the active time, if they changed."""
        snapshot = self._take_snapshot()
        if snapshot != self._saved_snapshot and not self._is_submitted:
            seconds = snapshot.active_seconds - self._saved_snapshot.active_seconds
            self._read.save_viewing_progress(
                snapshot.image_index, self._cursor.displayed_mask, seconds
            )
            self._saved_snapshot = snapshot

    def submit_case(self) -> None:
        """Save the progress and submit the study case, which locks the read."""
        self.activity_timer.record_activity()
        self.save_progress()
        self._read.submit_case()
        self._is_submitted = True

    def _record_move_activity(self) -> None:
        if not self._cursor.loop:  # a loop keeps moving while the reader is idle
            self.activity_timer.record_activity()

    def _take_snapshot(self) -> _Snapshot:
        seconds = self.activity_timer.seconds if self._is_case else 0  # only studies record it
        return _Snapshot(self._cursor.image_index, int(self._cursor.displayed_mask.sum()), seconds)
