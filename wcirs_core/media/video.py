"""Decode a video sequentially. Seeking in MPEG files returns wrong frames, so it is not used."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import islice, starmap
from pathlib import Path
from typing import IO, Any, TypeAlias

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import Interpolation, VideoReformatter

from wcirs_core.errors import InvalidInputError
from wcirs_core.media.clip import SYNTHETIC_TITLE, Clip, Frame, TruncatedClipError, is_disk_failure
from wcirs_core.media.damage import CorruptionDetector
from wcirs_core.media.decoding import decode_packets
from wcirs_core.media.demuxing import demux_packets, read_packets
from wcirs_core.media.transport_stream import flag_skipped_video
from wcirs_core.pixels import RgbArray, require_size
from wcirs_core.threads import iter_image_chunks, map_in_parallel

Opener: TypeAlias = Callable[[], IO[bytes]]

# With other formats allowed, FFmpeg would follow playlists and render text files as video.
_ALLOWED_FORMATS = "asf,avi,flv,h264,hevc,m4v,matroska,mov,mpeg,mpegts,mpegvideo"
_SAMPLE_PACKET_COUNT = 100

# FFmpeg conceals most damage and only logs it. PyAV drops the log by default.
av.logging.set_level(av.logging.WARNING)
av.logging.set_skip_repeated(False)
logging.getLogger("libav").addHandler(logging.NullHandler())
# PyAV 18 raises on metadata that is not UTF-8 unless told otherwise. PyAV 19 has no such argument.
_METADATA_ARGUMENTS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
)


def open_video(path: Path, opener: Opener | None = None) -> Clip:
    """Open the first video stream, with any further ones as `other_cameras`.

    `opener` gives the video's bytes, where they are only a part of the file at `path`.
    """
    opener = opener or (lambda: path.open("rb"))
    with _open_stream(path, opener) as (container, stream):
        require_size(stream.codec_context.width, stream.codec_context.height, path.name)
        frame_count = max(stream.frames or _estimate_frame_count(container, stream), 1)
        is_synthetic = container.metadata.get("title") == SYNTHETIC_TITLE
        first, *others = (
            Clip(
                path,
                partial(_iter_frames, path, opener, camera_index),
                camera_stream.frames or frame_count,
            )
            for camera_index, camera_stream in enumerate(_list_camera_streams(container))
        )
    return replace(first, is_synthetic=is_synthetic, other_cameras=tuple(others))


def is_video(path: Path) -> bool:
    """Return whether the content of `path` is a video, whatever its suffix."""
    try:
        with _open_stream(path, lambda: path.open("rb")) as (_, stream):
            return stream.codec_context.width > 0
    except InvalidInputError:
        return False


def _list_camera_streams(container: InputContainer) -> list[av.VideoStream]:
    cover_art = av.stream.Disposition.attached_pic
    return [stream for stream in container.streams.video if not stream.disposition & cover_art]


def _estimate_frame_count(container: InputContainer, stream: av.VideoStream) -> int:
    """Estimate from the duration, or from the file size if the duration is implausible.

    The timestamps of a joined file can give a duration of a day.
    """
    count_by_duration = (container.duration or 0) / av.time_base * (stream.guessed_rate or 25)
    packet_sizes = []
    with suppress(av.FFmpegError):
        packet_sizes = [
            packet.size for packet in islice(demux_packets(container, stream), _SAMPLE_PACKET_COUNT)
        ]
    count_by_size = (container.size or 0) * len(packet_sizes) / max(sum(packet_sizes), 1)
    return round(count_by_duration if 0 < count_by_duration < 3 * count_by_size else count_by_size)


@contextmanager
def _open_stream(
    path: Path, opener: Opener, camera_index: int = 0
) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    unreadable_error = InvalidInputError(f"{path.name} is not a video or picture that can be read.")
    options = {"format_whitelist": _ALLOWED_FORMATS, "protocol_whitelist": "none"}
    with opener() as file:
        try:
            container = av.open(file, "r", options=options, **_METADATA_ARGUMENTS)
        except (av.FFmpegError, OSError) as error:
            if is_disk_failure(error) and not isinstance(error, av.FFmpegError):
                raise
            raise unreadable_error from None
        with container:
            # To generate missing timestamps, FFmpeg would read all the rest of a joined file ahead.
            container.flags &= ~av.container.Flags.gen_pts.value
            streams = _list_camera_streams(container)
            if len(streams) <= camera_index or streams[camera_index].codec_context is None:
                raise unreadable_error
            yield container, streams[camera_index]


def _iter_frames(path: Path, opener: Opener, camera_index: int) -> Iterator[Frame]:
    with ExitStack() as stack:
        container, stream = stack.enter_context(_open_stream(path, opener, camera_index))
        detector = CorruptionDetector(container, stream)
        pixel_aspect = stream.sample_aspect_ratio or Fraction(1)
        converter = _FrameConverter(Fraction(pixel_aspect.numerator, pixel_aspect.denominator))
        packets = read_packets(container, stream)
        if container.format.name == "mpegts":
            known_pids = {video_stream.id for video_stream in container.streams.video}
            packets = flag_skipped_video(packets, stack.enter_context(opener()), known_pids)
        decoded = decode_packets(packets, stream)
        frames = detector.iter_frames(stack.enter_context(closing(decoded)))
        chunks = iter_image_chunks(frames, lambda pair: (pair[0].width, pair[0].height))
        for converted in map_in_parallel(converter.convert_frames, chunks):
            yield from converted
        if detector.is_truncated():
            raise TruncatedClipError


class _FrameConverter(threading.local):
    """Converts frames to RGB. Each thread reuses its own reformatter, which is slow to create."""

    def __init__(self, pixel_aspect: Fraction) -> None:
        self._pixel_aspect, self._reformatter = pixel_aspect, VideoReformatter()

    def convert_frames(self, checked_frames: list[tuple[av.VideoFrame, bool]]) -> list[Frame]:
        """Return upright RGB with square pixels, converted according to the colour tags."""
        return list(starmap(self._convert_frame, checked_frames))

    def _convert_frame(self, frame: av.VideoFrame, is_suspect: bool) -> Frame:
        width = round(frame.width * self._pixel_aspect)
        require_size(width, frame.height, "The video")
        rgb = self._reformatter.reformat(
            frame, width, frame.height, "rgb24", interpolation=Interpolation.BICUBIC, threads=1
        )
        upright, is_mirrored = _apply_display_matrix(np.asarray(rgb.to_ndarray(), np.uint8), frame)
        return Frame(upright, is_suspect, frame.pict_type, is_mirrored=is_mirrored)


def _apply_display_matrix(rgb: RgbArray, frame: av.VideoFrame) -> tuple[RgbArray, bool]:
    """Return `rgb` rotated and mirrored as `frame` specifies, and whether it was mirrored."""
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return rgb, False
    # The pixel at (x, y) is displayed at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(side_data), np.int32)[:5].tolist()
    x_scale, y_scale = a, d
    if abs(b) > abs(a):
        rgb, x_scale, y_scale = rgb.swapaxes(0, 1), c, b
    upright = rgb[:: -1 if y_scale < 0 else 1, :: -1 if x_scale < 0 else 1]
    return np.ascontiguousarray(upright), a * d < b * c
