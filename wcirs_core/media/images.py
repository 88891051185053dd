"""Read an exam's clips as one numbered sequence of images, and record decoding problems."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat, starmap
from typing import NamedTuple

from wcirs_core.errors import InvalidInputError, WcirsError
from wcirs_core.files import format_file_name
from wcirs_core.media.bright_field import BrightFieldTracker, find_bright_field
from wcirs_core.media.cards import erase_lettering
from wcirs_core.media.clip import Clip, Frame, Problem, TruncatedClipError
from wcirs_core.media.clock import read_clock
from wcirs_core.media.multiview import NewView, select_new_views
from wcirs_core.media.outline import FieldOfView
from wcirs_core.media.repeats import drop_repeats
from wcirs_core.media.tracking import FrameViews, find_still_views, track_views
from wcirs_core.pixels import RgbArray

IMPORT_VERSION = 2
"""Identifies how images are numbered and cropped, so that a store can be resumed or rebuilt.

Version 1 took one bright field from each frame of the first video stream.
"""


class DecodedImage(NamedTuple):
    """One view of one frame, with its position in the exam."""

    image_index: int
    clip_index: int
    frame_index: int
    pixels: RgbArray
    """The whole frame, with its border."""
    field: FieldOfView
    is_suspect: bool
    dicom_seconds: float | None
    view_index: int
    view_count: int
    is_consecutive: bool
    is_card: bool

    def crop_field(self) -> RgbArray:
        """Return the view's pixels, without the lettering if the frame is a title card."""
        return self.field.crop_image(erase_lettering(self.pixels) if self.is_card else self.pixels)

    def read_burned_in_seconds(self) -> int | None:
        """Return the frame's burned-in clock, not yet validated against its neighbours."""
        return read_clock(self.pixels) if self.field.y and not self.is_suspect else None


class ReaderProgress(NamedTuple):
    """The counters of an `ImageReader` after one of its images, or after the last clip."""

    clip_index: int
    frame_count: int
    expected_frame_count: int
    image_count: int
    problems: tuple[Problem, ...]


class ImageReader:
    """Decodes the clips once, in order. The same files always give the same images."""

    def __init__(self, clips: Sequence[Clip], import_version: int = IMPORT_VERSION) -> None:
        self.import_version = import_version
        self.clips = clips
        self.expected_frame_count = sum(clip.expected_frame_count for clip in clips)
        self.clip_index = 0
        """The index of the clip that is being decoded."""
        self.frame_count = 0
        self.image_count = 0
        self.problems: list[Problem] = []
        self._start_time = min(
            (clip.acquired_at for clip in clips if clip.acquired_at), default=None
        )
        self._first_error: WcirsError | None = None

    def __iter__(self) -> Iterator[DecodedImage]:
        for clip_index, clip in enumerate(self.clips):
            self.clip_index = clip_index
            yield from self._iter_clip_images(clip_index, clip)
        if not self.image_count:
            name = self.clips[0].path.name
            raise self._first_error or InvalidInputError(f"{name} has no picture that can be read.")

    def get_progress(self) -> ReaderProgress:
        return ReaderProgress(
            self.clip_index,
            self.frame_count,
            self.expected_frame_count,
            self.image_count,
            tuple(self.problems),
        )

    def _iter_clip_images(self, clip_index: int, clip: Clip) -> Iterator[DecodedImage]:
        cameras = [clip, *clip.other_cameras] if self.import_version > 1 else [clip]
        streams = list(map(_FrameStream, cameras))
        name = self._format_clip_name(clip_index)
        previous_frame_count = self.frame_count
        for view in _interleave_streams([self._read_views(clip, stream) for stream in streams]):
            frame_index, frame, _, is_card = view.source
            if frame.is_suspect:
                self._record_problem(
                    self.image_count,
                    f"{name} is damaged; images may be wrong or missing",
                )
            self.frame_count = previous_frame_count + frame_index + 1
            self.image_count += 1
            yield DecodedImage(
                image_index=self.image_count - 1,
                clip_index=clip_index,
                frame_index=frame_index,
                pixels=frame.pixels,
                field=view.field,
                is_suspect=frame.is_suspect,
                dicom_seconds=self._compute_dicom_seconds(clip_index, clip, frame),
                view_index=view.view_index,
                view_count=view.view_count,
                is_consecutive=view.is_consecutive,
                is_card=is_card,
            )
        self.frame_count = previous_frame_count + max(stream.frame_count for stream in streams)
        for stream in streams:
            if stream.error or not stream.frame_count:
                reason = (
                    "breaks off; images may be missing"
                    if stream.frame_count
                    else "could not be read"
                )
                self._record_problem(max(self.image_count - 1, 0), f"{name} {reason}")
            if isinstance(stream.error, WcirsError):
                self._first_error = self._first_error or stream.error

    def _read_views(self, clip: Clip, frames: Iterable[Frame]) -> Iterator[NewView]:
        is_legacy = self.import_version == 1
        if clip.is_still:
            find_views = _find_version_1_views if is_legacy else find_still_views
            return select_new_views(starmap(find_views, enumerate(frames)))
        if is_legacy:
            return select_new_views(
                _track_version_1_views(drop_repeats(frames, scale_to_content=False))
            )
        return select_new_views(track_views(drop_repeats(frames)))

    def _compute_dicom_seconds(self, clip_index: int, clip: Clip, frame: Frame) -> float | None:
        if not (clip.acquired_at and self._start_time):
            return frame.seconds if clip_index == 0 else None  # a later clip's start is unknown
        offset = (clip.acquired_at - self._start_time).total_seconds()
        if clip.is_still:
            # If all stills have one timestamp, it is the time of the export.
            return offset if self.clips[0].acquired_at != self.clips[-1].acquired_at else None
        return None if frame.seconds is None else offset + frame.seconds

    def _format_clip_name(self, clip_index: int) -> str:
        return format_file_name(self.clips[clip_index].path) if len(self.clips) > 1 else "the file"

    def _record_problem(self, image_index: int, message: str) -> None:
        """Add a problem at `image_index`, or extend an adjacent one with the same `message`."""
        previous = self.problems[-1] if self.problems else None
        if previous and previous.message == message and previous.last >= image_index - 1:
            self.problems[-1] = previous._replace(last=image_index)
        else:
            self.problems.append(Problem(image_index, image_index, message))


def _find_version_1_views(frame_index: int, frame: Frame) -> FrameViews:
    return FrameViews(frame_index, frame, (find_bright_field(frame.pixels),))


def _track_version_1_views(frames: Iterable[tuple[int, Frame]]) -> Iterator[FrameViews]:
    tracker = BrightFieldTracker()
    for frame_index, frame in frames:
        yield FrameViews(frame_index, frame, (tracker.track_field(frame.pixels, frame.is_suspect),))


def _interleave_streams(streams: Sequence[Iterator[NewView]]) -> Iterator[NewView]:
    """Merge the video streams of a file by frame index. Each stream is a camera of its own."""
    if len(streams) == 1:
        yield from streams[0]
        return
    view_counts = [1] * len(streams)
    indexed_streams = [zip(repeat(index), stream) for index, stream in enumerate(streams)]
    for index, view in heapq.merge(*indexed_streams, key=lambda pair: pair[1].source.frame_index):
        view_counts[index] = 1 if view.is_consecutive else view.view_count
        view_index = sum(view_counts[:index]) + (0 if view.is_consecutive else view.view_index)
        yield NewView(view.source, view.field, view_index, sum(view_counts))


class _FrameStream:
    """Iterates over a clip's frames, and stores a decoding error instead of raising it."""

    def __init__(self, clip: Clip) -> None:
        self._clip = clip
        self.frame_count = 0
        self.error: TruncatedClipError | WcirsError | None = None

    def __iter__(self) -> Iterator[Frame]:
        try:
            for frame in self._clip.decode_frames():
                self.frame_count += 1
                yield frame
        except (TruncatedClipError, WcirsError) as error:
            self.error = error
