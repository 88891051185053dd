"""Detect corruption in a video. Decoders conceal it, so several indicators are combined."""

from collections.abc import Iterable, Iterator

import av
from av.container import InputContainer

from wcirs_core.media.decoding import DecodedPacket

_FIXED_RATE_CODECS = ("mpeg1video", "mpeg2video")
_MAX_REORDER_FRAMES = 4


class CorruptionDetector:
    """Marks the frames of one stream as suspect from an error until the next clean keyframe."""

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self._container, self._stream = container, stream
        self._packet_count = 0
        self._end_timestamp = 0  # of the last packet, in the stream's time base
        self._last_dts: int | None = None
        self._max_dts_step = 1
        self._is_corrupt = False
        self._needs_keyframe = False
        self._has_pending_error = False  # no frame has been marked since the last error
        codec_name = stream.codec_context.codec.name
        is_fixed_rate = container.format.name == "mpeg" and codec_name in _FIXED_RATE_CODECS
        self._frame_interval = 1 / float(stream.average_rate or 25) if is_fixed_rate else None
        self._previous_time: float | None = None

    def iter_frames(
        self, decoded_packets: Iterable[DecodedPacket]
    ) -> Iterator[tuple[av.VideoFrame, bool]]:
        """Yield each decoded frame, and whether it is suspect."""
        for packet, has_demux_error, frames, errors in decoded_packets:
            if has_demux_error:
                self._record_corruption()
            elif packet is not None and packet.is_keyframe:
                self._needs_keyframe = False
            if packet is not None:
                self._count_packet(packet)
            if errors:
                self._record_corruption()
            yield from ((frame, self._check_frame(frame)) for frame in frames)

    def is_truncated(self) -> bool:
        """Return whether the stream ended early. MPEG-PS and MPEG-TS declare no length."""
        format_name = self._container.format.name
        if format_name.startswith("mov"):
            # The index, unlike the header's count, omits the frames that an edit list removes.
            return self._has_pending_error or self._packet_count < len(self._stream.index_entries)
        if format_name == "avi":
            # The header counts ticks. A stream copy pads each frame to several with empty chunks.
            tick_count = max(self._end_timestamp, (self._last_dts or 0) + self._max_dts_step)
            return self._has_pending_error or tick_count < self._stream.frames
        return self._has_pending_error

    def _count_packet(self, packet: "av.Packet[av.VideoStream]") -> None:
        self._packet_count += 1
        self._end_timestamp = max(packet.dts or 0, packet.pts or 0) + (packet.duration or 1)
        if packet.dts is not None and self._last_dts is not None:
            self._max_dts_step = max(self._max_dts_step, packet.dts - self._last_dts)
        self._last_dts = packet.dts

    def _check_frame(self, frame: av.VideoFrame) -> bool:
        """Update the state with the next `frame`, and return whether it is suspect."""
        if frame.is_corrupt or self._follows_gap(frame):
            self._record_corruption()
        if frame.key_frame and not self._needs_keyframe and not self._has_pending_error:
            self._is_corrupt = False
        self._has_pending_error = False
        return self._is_corrupt

    def _follows_gap(self, frame: av.VideoFrame) -> bool:
        """Return whether frames are missing before `frame`, if the format has a fixed rate.

        A timestamp that decreases is the start of a joined file.
        """
        previous_time, self._previous_time = self._previous_time, frame.time
        if self._frame_interval is None or previous_time is None or frame.time is None:
            return False
        elapsed_frames = (frame.time - previous_time) / self._frame_interval
        if -_MAX_REORDER_FRAMES < elapsed_frames < 0.5:
            # FFmpeg gave it a neighbour's time, as when its header spans two packets.
            self._previous_time = previous_time + self._frame_interval
        return elapsed_frames > 1.6

    def _record_corruption(self) -> None:
        self._is_corrupt = self._needs_keyframe = self._has_pending_error = True
