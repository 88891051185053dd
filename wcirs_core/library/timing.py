"""The capsule time of each image of an exam, and the source of those times."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from wcirs_core.clinical.times import format_time, parse_time
from wcirs_core.errors import InvalidInputError
from wcirs_core.library.cameras import load_cameras
from wcirs_core.library.exams import Exam
from wcirs_core.library.image_store import ImageStore
from wcirs_core.media.clock import filter_monotonic_readings

IMAGE_RATE_RANGE = (0.1, 40.0)
_MIN_MOTION = 12  # of ImageRecord.change; compression alone stays below it
_PERIOD_WINDOW = 15  # moving images


class ClockSource(StrEnum):
    BURNED_IN = "burned-in"
    DICOM = "dicom"
    RATE = "rate"
    MANUAL = "typed"

    @property
    def description(self) -> str:
        return {
            ClockSource.BURNED_IN: "read from the clock in the pictures",
            ClockSource.DICOM: "taken from the DICOM tags",
            ClockSource.RATE: "estimated from an image rate that a reader stated",
            ClockSource.MANUAL: "estimated between images whose times a reader typed",
        }[self]


@dataclass(frozen=True)
class ManualTiming:
    """An image rate, or times of images, entered by a reader. An empty one clears the timing."""

    images_per_second: float | None = None
    typed: tuple[tuple[int, int], ...] = ()
    """Pairs of an image index and its capsule time in seconds."""

    def __post_init__(self) -> None:
        rate = self.images_per_second
        if rate is not None and not IMAGE_RATE_RANGE[0] <= rate <= IMAGE_RATE_RANGE[1]:
            raise InvalidInputError(
                f"A capsule takes from {IMAGE_RATE_RANGE[0]} to "
                f"{IMAGE_RATE_RANGE[1]:.0f} images a second; got {rate}."
            )
        if rate is not None and self.typed:
            raise InvalidInputError("State a rate or the times of images, not both.")
        for (image_index, seconds), (next_index, next_seconds) in pairwise(sorted(self.typed)):
            if image_index == next_index:
                raise InvalidInputError(f"Image {image_index + 1:,} has more than one time.")
            if seconds > next_seconds:
                raise InvalidInputError(
                    f"Times must run forward, but image {next_index + 1:,} has an earlier time "
                    f"than image {image_index + 1:,}."
                )

    def __str__(self) -> str:
        if self.images_per_second:
            return f"{self.images_per_second:g} images a second"
        return "; ".join(
            f"{image_index + 1} = {format_time(seconds)}" for image_index, seconds in self.typed
        )


def parse_manual_times(lines: Iterable[str]) -> tuple[tuple[int, int], ...]:
    """Parse lines such as "1,200 = 0:10:30", with one-based images, into `ManualTiming.typed`."""
    image_times = []
    for line in filter(str.strip, lines):
        match = re.fullmatch(r"\s*(\d{1,9}|\d{1,3}(?:[,. ]\d{3}){1,2})\s*=(.*)", line)
        if not match:
            raise InvalidInputError(f"'{line}' is not an image and its time, such as 1200=0:10:30.")
        image_times.append((int(re.sub(r"\D", "", match[1])) - 1, parse_time(match[2])))
    return tuple(image_times)


@dataclass(frozen=True, eq=False)
class Clock:
    """The capsule times of an exam's images. `source` is None if no image has a time."""

    source: ClockSource | None
    seconds: NDArray[np.float64]
    """The capsule time of each image, or NaN if it is unknown."""

    def time_of(self, image_index: int) -> float | None:
        """Return the capsule time of `image_index` in seconds, or None if it is unknown."""
        is_known = 0 <= image_index < len(self.seconds) and not np.isnan(self.seconds[image_index])
        return float(self.seconds[image_index]) if is_known else None

    @cached_property
    def last_timed_image(self) -> int:
        return int(np.flatnonzero(~np.isnan(self.seconds)).max(initial=0))

    def format_image_time(self, image_index: int) -> str | None:
        seconds = self.time_of(image_index)
        return None if seconds is None else format_time(seconds)

    def find_nearest_image(self, seconds: float) -> int | None:
        """Return the lowest index whose time is nearest to `seconds`, or None without a clock."""
        return None if self.source is None else int(np.nanargmin(np.abs(self.seconds - seconds)))


def load_clock(exam: Exam, store: ImageStore, manual_timing: ManualTiming) -> Clock:
    """Return the clock from `manual_timing` if it is set, or else the recorded clock.

    A recorded clock is available only after the import has finished and validated it.
    """
    image_indices = np.arange(exam.image_count)
    if manual_timing.images_per_second:
        return Clock(
            ClockSource.RATE, _count_exposures(exam, store) / manual_timing.images_per_second
        )
    if manual_timing.typed:
        timed_indices, seconds = zip(*sorted(manual_timing.typed), strict=True)
        return Clock(
            ClockSource.MANUAL, np.interp(image_indices, timed_indices, seconds, np.nan, np.nan)
        )
    if exam.recorded_clock:
        source = ClockSource(exam.recorded_clock)
        return Clock(source, _load_recorded_seconds(store, source, exam.image_count))
    return Clock(None, np.full(exam.image_count, np.nan))


def _count_exposures(exam: Exam, store: ImageStore) -> NDArray[np.float64]:
    """Return the number of exposures of one camera that precede each image.

    Simultaneous images count once, and a repeated frame that the import kept counts as a fraction.
    """
    frames, changes = (store.read_column(name, 0, exam.image_count) for name in ("frame", "change"))
    is_exposure = np.diff(load_cameras(exam, store).exposure_indices, prepend=-1)
    weights = np.ones(exam.image_count)
    for start, stop in _iter_clip_ranges(store, exam.image_count):
        if frames[stop - 1] - frames[start] > 1:
            weights[start:stop] = _weigh_frames(frames[start:stop], changes[start:stop])
    return np.asarray(np.cumsum(weights * is_exposure) - 1)


def _weigh_frames(frames: NDArray[np.float64], changes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the fraction of the clip's local repeat period that precedes each image's frame.

    A motionless capsule shows no period, so it is taken from the nearest images that move.
    """
    unique_frames, first_indices, inverse_indices = np.unique(
        frames, return_index=True, return_inverse=True
    )
    steps = np.diff(unique_frames)
    moving_indices = np.flatnonzero(changes[first_indices[1:]] >= _MIN_MOTION)
    if len(moving_indices) < 3 or steps.max() == 1:
        return np.ones(len(frames))
    windows = np.array_split(moving_indices, max(1, len(moving_indices) // _PERIOD_WINDOW))
    window_periods = np.array([_estimate_period(steps[window]) for window in windows])
    window_indices = np.searchsorted([window[-1] for window in windows[:-1]], range(len(steps)))
    periods = window_periods[window_indices]
    # A step within one frame of the period is a whole image: 12 and 13 alternate at 12.5.
    weights = np.where(steps > periods - 1, 1, steps / periods)
    return np.asarray(np.r_[1, weights][inverse_indices])


def _estimate_period(steps: NDArray[np.float64]) -> float:
    """Return the mean number of frames per image, or 1 unless most images are repeated."""
    repeated_steps = steps[steps > 1]
    return float(repeated_steps.mean()) if 2 * len(repeated_steps) > len(steps) else 1.0


def find_recorded_clock(store: ImageStore) -> ClockSource | None:
    """Return the preferred clock source that gives any image a time, or None."""
    for source in (ClockSource.BURNED_IN, ClockSource.DICOM):
        if not np.isnan(_load_recorded_seconds(store, source, store.count_images())).all():
            return source
    return None


def _load_recorded_seconds(
    store: ImageStore, source: ClockSource, image_count: int
) -> NDArray[np.float64]:
    if source is ClockSource.DICOM:
        return store.read_column("dicom_seconds", 0, image_count)
    readings = store.read_column("burned_in_seconds", 0, image_count)
    # Filtered per clip, because a directory of stills need not be in time order.
    for start, stop in _iter_clip_ranges(store, image_count):
        if stop - start > 1:
            readings[start:stop] = filter_monotonic_readings(readings[start:stop])
    return readings


def _iter_clip_ranges(store: ImageStore, image_count: int) -> Iterable[tuple[int, int]]:
    """Yield the start and stop image index of each clip among the first `image_count` images."""
    # Clips are stored in order from 0, so most exams need no pass over the whole column.
    is_one_clip = store.read_column("clip", image_count - 1, image_count).tolist() == [0]
    clip_indices = store.read_column("clip", 0, 1 if is_one_clip else image_count)
    starts = np.flatnonzero(np.diff(clip_indices, prepend=-1)).tolist()
    return pairwise([*starts, image_count])
