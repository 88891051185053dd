"""Demultiplex a video past any corruption, and collect FFmpeg's error messages."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias, cast

import av
from av.container import InputContainer

# Most warnings are harmless. Those with one of these keywords indicate lost data.
_DATA_LOSS_KEYWORDS = ("corrupt", "conceal", "damaged", "truncat", "invalid", "missing", "mismatch")
_JOIN_WINDOW_PACKETS = 4
_MAX_CONSECUTIVE_FAILURES = 100

DemuxedPacket: TypeAlias = "tuple[av.Packet[av.VideoStream] | None, bool]"


def read_packets(container: InputContainer, stream: av.VideoStream) -> Iterator[DemuxedPacket]:
    """Yield each packet, and whether demuxing it caused an error.

    The last packet is None, which flushes a decoder.
    """
    return _clear_join_errors(_demux_with_recovery(container, stream))


@contextmanager
def collect_ffmpeg_errors() -> Iterator[list[str]]:
    """Suppress FFmpeg's exceptions; yield a list that has its error messages after the block."""
    errors: list[str] = []
    with av.logging.Capture() as log:
        try:
            yield errors
        except av.FFmpegError as error:
            errors.append(str(error))
    errors += [
        message
        for level, _, message in log
        if level <= av.logging.ERROR
        or any(keyword in message.lower() for keyword in _DATA_LOSS_KEYWORDS)
    ]


def _demux_with_recovery(
    container: InputContainer, stream: av.VideoStream
) -> Iterator[DemuxedPacket]:
    packets, failure_count = _iter_video_packets(container, stream), 0
    while failure_count < _MAX_CONSECUTIVE_FAILURES:
        packet, has_raised = None, True
        with collect_ffmpeg_errors() as errors:
            packet, has_raised = next(packets, None), False
        if has_raised:  # an exception ends PyAV's iterator, but the demuxer can continue
            packets, failure_count = _iter_video_packets(container, stream), failure_count + 1
            continue
        yield packet, bool(errors or failure_count) or (packet is not None and packet.is_corrupt)
        if packet is None:
            return
        failure_count = 0
    yield None, True


def demux_packets(
    container: InputContainer, *streams: av.VideoStream
) -> "Iterator[av.Packet[Any]]":
    """Yield the packets of `streams`, or of all streams."""
    is_flushing = False
    try:
        for packet in container.demux(*streams):
            is_flushing = not packet.size
            yield packet
    except IndexError:
        # At the end of a file, PyAV yields an empty packet for each stream. Version 18 then fails
        # to look up any stream that began after the header.
        if not is_flushing:
            raise


def _iter_video_packets(
    container: InputContainer, stream: av.VideoStream
) -> "Iterator[av.Packet[av.VideoStream]]":
    """Yield the packets of `stream`, marking as corrupt any that follows skipped ASF blocks.

    The ASF demuxer skips overwritten blocks without an error. A timestamp gap is not sufficient
    evidence, since the frame rate may vary, so the gap must also span bytes that no packet
    contains.
    """
    previous, demuxed_bytes, block_size, previous_dts_step = None, 0, 0, math.inf
    for packet in demux_packets(container):
        if packet.stream is stream and packet.size:
            if container.format.name == "asf" and previous and packet.pos and previous.pos:
                stride, dts_step = (
                    packet.pos - previous.pos,
                    (packet.dts or 0) - (previous.dts or 0),
                )
                block_size = math.gcd(block_size, stride)
                packet.is_corrupt |= (
                    dts_step > 1.6 * previous_dts_step and stride > 1.1 * demuxed_bytes + block_size
                )
                previous_dts_step = dts_step
            previous, demuxed_bytes = packet, 0
            yield cast("av.Packet[av.VideoStream]", packet)
        demuxed_bytes += packet.size


def _clear_join_errors(packets: Iterator[DemuxedPacket]) -> Iterator[DemuxedPacket]:
    """Clear the error flags of the packets just before the timestamps restart.

    Concatenating two transport streams breaks their continuity counters without losing data.
    """
    window: list[DemuxedPacket] = []
    previous_dts = None
    for packet, has_error in packets:
        window.append((packet, has_error))
        if packet is not None and packet.dts is not None:
            if previous_dts is not None and packet.dts < previous_dts and packet.is_keyframe:
                window = [(buffered_packet, False) for buffered_packet, _ in window]
            previous_dts = packet.dts
        if len(window) > _JOIN_WINDOW_PACKETS:
            yield window.pop(0)
    yield from window
