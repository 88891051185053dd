"""Sort the clips of one recording into acquisition order."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta

from wcirs_core.errors import InvalidInputError
from wcirs_core.media.clip import Clip, DicomPosition
from wcirs_core.media.clock import read_clock
from wcirs_core.pixels import read_image
from wcirs_core.threads import map_in_parallel

_CLOCK_PROBE_COUNT = 12  # stills that are read to see whether there is a clock
_ORDER_SAMPLE_COUNT = 500  # pairs of neighbours that are read to see whether names follow it


def sort_clips(clips: Sequence[Clip], check_interrupt: Callable[[], None]) -> list[int]:
    """Return the indices of `clips`, which are in order of name, in order of recording.

    DICOM files change positions among themselves, and so do ordinary stills.
    """
    order = list(range(len(clips)))
    positions = {index: clip.position for index, clip in enumerate(clips) if clip.position}
    stills = [index for index, clip in enumerate(clips) if clip.is_still and not clip.position]
    for indices in (
        _order_dicom(clips, positions),
        _order_by_clock(clips, stills, check_interrupt),
    ):
        for position, index in zip(sorted(indices), indices, strict=True):
            order[position] = index
    return order


def normalise_timezones(clips: Sequence[Clip]) -> list[Clip]:
    """Make the acquisition times comparable: one without a UTC offset takes the previous one's."""
    timezones = (clip.acquired_at.tzinfo for clip in clips if clip.acquired_at)
    timezone, aligned_clips = next(filter(None, timezones), None), []
    for clip in clips:
        if timezone and clip.acquired_at:
            timezone = clip.acquired_at.tzinfo or timezone
            clip = replace(clip, acquired_at=clip.acquired_at.replace(tzinfo=timezone))
        aligned_clips.append(clip)
    return aligned_clips


def _order_dicom(clips: Sequence[Clip], positions: dict[int, DicomPosition]) -> list[int]:
    """Order by series, acquisition time, instance number, content time and name."""
    times = {index: time for index in positions if (time := clips[index].acquired_at)}
    origin = min(times.values(), default=None)
    offsets = {index: time - origin for index, time in times.items() if origin}

    def sort_indices(indices: list[int]) -> list[int]:
        # A file without a time can be sorted only by its number, and then so must all others.
        is_timed = all(index in offsets for index in indices)
        return sorted(
            indices,
            key=lambda index: (
                offsets[index] if is_timed else timedelta(),
                _get_sort_number(positions[index].instance_number),
                offsets.get(index, timedelta.max),
                positions[index].content_time,
            ),
        )

    unsorted_series: dict[tuple[str, int | None], list[int]] = defaultdict(list)
    for index, position in positions.items():
        unsorted_series[position.series_uid, position.series_number].append(index)
    series_by_start = {
        indices[0]: indices for indices in map(sort_indices, unsorted_series.values())
    }
    starts = sort_indices(sorted(series_by_start))
    starts.sort(key=lambda index: _get_sort_number(positions[index].series_number))
    return [index for start in starts for index in series_by_start[start]]


def _get_sort_number(number: int | None) -> float:
    return math.inf if number is None else number


def _order_by_clock(
    clips: Sequence[Clip], indices: list[int], check_interrupt: Callable[[], None]
) -> list[int]:
    """Order the stills at `indices` by their burned-in clock, if at least half show one."""
    readings: dict[int, int | None] = {}

    def read_clocks(sample: list[int]) -> list[int]:
        unread = [index for index in sample if index not in readings]
        clocks = map_in_parallel(_read_still_clock, (clips[index] for index in unread))
        for index, seconds in zip(unread, clocks, strict=True):
            check_interrupt()
            readings[index] = seconds
        return [seconds for index in sample if (seconds := readings[index]) is not None]

    if len(indices) < 2 or not read_clocks(indices[:: len(indices) // _CLOCK_PROBE_COUNT + 1]):
        return indices
    # Decoding a whole exam of stills twice would delay its first image by minutes.
    step = max(len(indices) // _ORDER_SAMPLE_COUNT, 1)
    sampled_seconds = read_clocks(sorted({*indices[::step], *indices[1::step], indices[-1]}))
    if sampled_seconds == sorted(sampled_seconds) or 2 * len(read_clocks(indices)) < len(indices):
        return indices
    # A still without a legible clock follows its predecessor by name.
    sort_keys, previous_seconds = {}, -1
    for index in indices:
        seconds = readings[index]
        sort_keys[index] = previous_seconds = previous_seconds if seconds is None else seconds
    return sorted(indices, key=sort_keys.__getitem__)


def _read_still_clock(clip: Clip) -> int | None:
    try:
        return read_clock(read_image(clip.path))
    except InvalidInputError:
        return None
