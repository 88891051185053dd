"""Decode one video on several cores, with the same frames and errors as a single decoder.

FFmpeg's own threading would log an error at a later packet, so each decoder here has one thread.
Additional decoders speculatively decode later segments, starting from a keyframe in the previous
segment (the pre-roll). Not every keyframe is a random access point, so a speculation is accepted
only if it has no error and its pre-roll reproduces the last frames of the previous segment.
Otherwise the previous segment's decoder continues.

Only the pixels that conceal a corrupt region can differ, since they come from reused buffers.
"""

import io
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from wcirs_core import threads
from wcirs_core.media.demuxing import DemuxedPacket, collect_ffmpeg_errors

_MAX_SPECULATIVE_DECODERS = 4  # decoding is about a quarter of the CPU time outside the network
_PREROLL_PACKETS = 8  # from a keyframe; enough to pass the frames that reference earlier ones
_COMPARED_PACKETS = 2  # at the end of the pre-roll
_MIN_SEGMENT_PACKETS, _MAX_SEGMENT_PACKETS = 64, 512
_MAX_SEGMENT_BYTES = 32 << 20  # compressed
_MAX_DECODED_BYTES = 128 << 20  # per segment; enough for H.264's usual 250 frames at 576 px


class DecodedPacket(NamedTuple):
    """The result of passing one packet to a decoder."""

    packet: "av.Packet[av.VideoStream] | None"
    has_demux_error: bool
    frames: list[av.VideoFrame]
    """The frames that the decoder returned for `packet`."""
    errors: list[str]

    @property
    def is_clean(self) -> bool:
        return not (
            self.has_demux_error or self.errors or any(frame.is_corrupt for frame in self.frames)
        )


class _Segment(NamedTuple):
    preroll: list[DemuxedPacket]
    """The last packets of the previous segment if they start with a keyframe, or else empty."""
    packets: list[DemuxedPacket]


class _Speculation(NamedTuple):
    segment: _Segment
    decoder: av.VideoCodecContext | None
    decoded: list[DecodedPacket]
    """The results for the pre-roll and the packets, or empty if decoding was abandoned."""


def decode_packets(
    packets: Iterable[DemuxedPacket], stream: av.VideoStream
) -> Generator[DecodedPacket]:
    """Yield the result of decoding each of the `packets` of `stream`, in order."""
    decoder = stream.codec_context
    if not threads.has_spare_cores():
        yield from _decode_sequentially(decoder, packets)
        return
    idle_decoders: list[av.VideoCodecContext] = []
    recent_packets: deque[DecodedPacket] = deque(maxlen=_COMPARED_PACKETS)
    pending = (
        _Speculation(
            segment,
            (idle_decoders.pop() if idle_decoders else _create_decoder(stream))
            if segment.preroll
            else None,
            [],
        )
        for segment in _split_segments(packets)
    )
    worker_count = min(max(threads.CPU_COUNT // 4, 1), _MAX_SPECULATIVE_DECODERS)
    with closing(
        threads.map_with_prefetch(_decode_speculatively, pending, worker_count)
    ) as speculations:
        for segment, spare_decoder, speculated in speculations:
            if spare_decoder and _has_equal_frames(
                speculated[_PREROLL_PACKETS - _COMPARED_PACKETS : _PREROLL_PACKETS], recent_packets
            ):
                decoder, spare_decoder, results = (
                    spare_decoder,
                    decoder,
                    iter(speculated[_PREROLL_PACKETS:]),
                )
            else:
                results = _decode_sequentially(decoder, segment.packets)
            idle_decoders += [spare_decoder] if spare_decoder else []
            for decoded in results:
                recent_packets.append(decoded)
                yield decoded


def _create_decoder(stream: av.VideoStream) -> av.VideoCodecContext:
    """Return a new decoder with the parameters of `stream`, such as its colour and rotation.

    Opening the file again would parse its whole index, and take the GIL several times per frame.
    """
    with av.open(io.BytesIO(), "w", "null") as container:
        decoder = container.add_stream_from_template(stream, opaque=True).codec_context
    decoder.codec_tag = stream.codec_context.codec_tag
    return decoder


def _decode_sequentially(
    decoder: av.VideoCodecContext, packets: Iterable[DemuxedPacket]
) -> Iterator[DecodedPacket]:
    if not decoder.is_open:
        decoder.thread_count = 1
    for packet, has_demux_error in packets:
        frames = []
        with collect_ffmpeg_errors() as errors:
            frames = decoder.decode(packet)
        yield DecodedPacket(packet, has_demux_error, frames, errors)


def _split_segments(packets: Iterable[DemuxedPacket]) -> Iterator[_Segment]:
    segment, byte_count = _Segment([], []), 0
    for packet, has_demux_error in packets:
        segment.packets.append((packet, has_demux_error))
        byte_count += packet.size if packet else 0
        preroll = (
            segment.packets[-_PREROLL_PACKETS:]
            if len(segment.packets) >= _MIN_SEGMENT_PACKETS
            else []
        )
        has_preroll = bool(preroll and preroll[0][0] and preroll[0][0].is_keyframe)
        if (
            has_preroll
            or len(segment.packets) == _MAX_SEGMENT_PACKETS
            or byte_count > _MAX_SEGMENT_BYTES
        ):
            yield segment
            segment, byte_count = _Segment(preroll if has_preroll else [], []), 0
    if segment.packets:
        yield segment


def _decode_speculatively(speculation: _Speculation) -> _Speculation:
    if speculation.decoder is None:
        return speculation
    speculation.decoder.flush_buffers()
    results, byte_count = [], 0
    for index, decoded in enumerate(
        _decode_sequentially(speculation.decoder, chain(*speculation.segment))
    ):
        byte_count += sum(map(_count_frame_bytes, decoded.frames))
        if byte_count > _MAX_DECODED_BYTES or (
            index >= _PREROLL_PACKETS - _COMPARED_PACKETS and not decoded.is_clean
        ):
            return speculation
        results.append(decoded)
    return speculation._replace(decoded=results)


def _count_frame_bytes(frame: av.VideoFrame) -> int:
    return frame.width * frame.height * frame.format.padded_bits_per_pixel // 8


def _has_equal_frames(
    speculated: Sequence[DecodedPacket], reference: Sequence[DecodedPacket]
) -> bool:
    """Return whether each packet gave the same frames, with at least one frame and no error."""
    actual, expected = (
        [
            [(frame.pts, _convert_to_rgb(frame).tobytes()) for frame in decoded.frames]
            for decoded in packets
        ]
        for packets in (speculated, reference)
    )
    return any(actual) and actual == expected and all(decoded.is_clean for decoded in reference)


def _convert_to_rgb(frame: av.VideoFrame) -> NDArray[np.generic]:
    """Return the pixels of `frame` without the uninitialised padding of its planes."""
    return frame.reformat(format="rgb24", threads=1).to_ndarray()
