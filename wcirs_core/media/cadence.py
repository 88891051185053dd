"""Estimate a video's cadence, the number of frames per capsule image, from frame differences.

A missed cadence leaves duplicates, but a false one could drop images. So an uncertain estimate
gives period 1, which retains every frame.
"""

from collections import Counter, deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_REENCODING_DIFFERENCE = 3.0
"""The largest mean difference, in levels, that re-encoding causes. A larger one is a jump."""
MIN_JUMP_COUNT = 6
MAX_HISTORY_FRAMES = 600

_MIN_DIFFERENCE_RATIO = 3  # of a new image's difference to a repeat's
_MIN_DIFFERENCE = 0.3
_MAX_LOW_MOTION_PERIOD = 7  # a longer period could be the keyframe interval


class FrameDifference(NamedTuple):
    frame_index: int
    magnitude: float
    """The mean absolute difference from the previous frame, in levels."""
    coding_type: int


class Cadence(NamedTuple):
    period: int = 1
    """The maximum number of frames that show one image."""
    phase: int | None = None
    """The first frame index of an image modulo `period`, or None if durations vary."""


class CadenceEstimator:
    def __init__(self) -> None:
        self._history: deque[FrameDifference] = deque(maxlen=MAX_HISTORY_FRAMES)
        self._cadence = Cadence()
        self._has_continuous_motion = False

    def update_cadence(self, differences: Sequence[FrameDifference]) -> Cadence:
        """Return the cadence of the next block. It persists through a motionless block."""
        self._history += differences
        if not differences or self._is_cadence_valid(differences):
            return self._cadence
        jumps = find_jumps(self._history)
        recent_jumps = jumps[-max(MIN_JUMP_COUNT, (jumps >= differences[0].frame_index).sum()) :]
        if len(recent_jumps) >= MIN_JUMP_COUNT - 2:
            self._has_continuous_motion = (np.diff(recent_jumps) == 1).mean() > 0.1
        cadence = (
            None
            if self._has_continuous_motion
            else _estimate_from_jumps(recent_jumps) or _estimate_from_low_motion(differences)
        )
        self._cadence = cadence or Cadence()
        return self._cadence

    def _is_cadence_valid(self, differences: Sequence[FrameDifference]) -> bool:
        period, phase = self._cadence
        if phase is None:
            return (
                period > 1
                and max(difference.magnitude for difference in differences)
                <= MAX_REENCODING_DIFFERENCE
            )
        in_phase = [
            difference.magnitude
            for difference in differences
            if difference.frame_index % period == phase
        ] or [0]
        off_phase = [
            difference.magnitude
            for difference in differences
            if difference.frame_index % period != phase
        ] or [0]
        is_static = np.median(off_phase) <= max(np.median(in_phase) / 2, 2 * _MIN_DIFFERENCE)
        return bool(is_static and (find_jumps(differences) % period == phase).all())


def find_jumps(differences: Sequence[FrameDifference]) -> NDArray[np.int64]:
    """Return the indices of the frames that clearly show a new image.

    A frame in which the encoder only refines the previous image is excluded.
    """
    frame_indices, magnitudes, _ = np.array(differences).reshape(-1, 3).T
    is_jump = (magnitudes > MAX_REENCODING_DIFFERENCE) & (
        _MIN_DIFFERENCE_RATIO * magnitudes > np.r_[0, magnitudes[:-1]]
    )
    return np.asarray(frame_indices[is_jump], np.int64)


def _estimate_from_jumps(jumps: NDArray[np.int64]) -> Cadence | None:
    intervals = np.diff(jumps)
    common_intervals = {
        interval: count
        for interval, count in Counter(intervals.tolist()).items()
        if count >= max(2, len(intervals) / 6)
    }
    if sum(common_intervals.values()) < max(3, 0.6 * len(intervals)):
        return None
    period = min(common_intervals)
    if (intervals % period == 0).all():
        return Cadence(period, int(jumps[-1] % period))
    # The period is fractional (2 images in 25 frames), or frames were lost.
    max_period = max(common_intervals) + int(max(common_intervals) + 1 in intervals)
    return Cadence(max_period) if len(intervals) >= MIN_JUMP_COUNT - 1 else None


def _estimate_from_low_motion(differences: Sequence[FrameDifference]) -> Cadence | None:
    """Return the cadence in the sensor noise or drift of an almost motionless capsule, if any."""
    frame_indices, magnitudes, coding_types = np.array(differences).T
    for period in range(min(_MAX_LOW_MOTION_PERIOD, len(differences) // 4), 1, -1):
        medians = [
            np.median(magnitudes[frame_indices % period == phase]) for phase in range(period)
        ]
        second_largest, largest = sorted(medians)[-2:]
        is_in_phase = frame_indices % period == medians.index(largest)
        # I, P and B frames have their own periodic pattern, so each type is compared separately.
        pairs = [
            (
                magnitudes[is_in_phase & (coding_types == coding_type)],
                magnitudes[~is_in_phase & (coding_types == coding_type)],
            )
            for coding_type in set(coding_types)
        ]
        is_distinct = [
            np.median(in_phase) > _MIN_DIFFERENCE_RATIO * np.median(off_phase)
            for in_phase, off_phase in pairs
            if min(len(in_phase), len(off_phase)) >= 3
        ]
        if (
            largest > max(_MIN_DIFFERENCE_RATIO * second_largest, _MIN_DIFFERENCE)
            and is_distinct
            and all(is_distinct)
        ):
            return Cadence(period, medians.index(largest))
    return None
