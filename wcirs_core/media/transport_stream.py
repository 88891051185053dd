"""Detect video in an MPEG transport stream that the demuxer skips without an error.

PyAV returns only the streams that FFmpeg found when it probed the start and the end of the file.
In a joined file, a middle part with another packet identifier (PID) is not among them.
"""

import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import IO

from wcirs_core.media.demuxing import DemuxedPacket

_CHUNK_BYTES = 4 << 20
# The sync byte, a PID with the payload unit start flag, and the flags of an unscrambled payload.
_PAYLOAD_START = re.compile(rb"\x47(?=[\x40-\x7f].[\x10-\x1f\x30-\x3f].)", re.DOTALL)
_VIDEO_PES_START = re.compile(rb"\x00\x00\x01[\xe0-\xef]")
_MIN_PES_COUNT = 2  # compressed data can match the two patterns once by coincidence


def flag_skipped_video(
    packets: Iterable[DemuxedPacket], file: IO[bytes], known_pids: Collection[int]
) -> Iterator[DemuxedPacket]:
    """Yield `packets`, with an error on each that follows video outside `known_pids`.

    `file` is a second handle on the transport stream, at position 0.
    """
    for packet, has_error in packets:
        stop = sys.maxsize if packet is None else packet.pos or 0
        has_skipped_video = False
        while file.tell() < stop and (chunk := file.read(min(stop - file.tell(), _CHUNK_BYTES))):
            pes_counts = Counter(pid for pid in _iter_video_pids(chunk) if pid not in known_pids)
            has_skipped_video |= max(pes_counts.values(), default=0) >= _MIN_PES_COUNT
        yield packet, has_error or has_skipped_video


def _iter_video_pids(data: bytes) -> Iterator[int]:
    """Yield the PID of each transport packet in `data` that starts a video PES packet.

    Packets are found by pattern, since a join may change their size and alignment.
    """
    for match in _PAYLOAD_START.finditer(data):
        start = match.start()
        has_adaptation_field = data[start + 3] & 0x20
        payload_start = start + 4 + (1 + data[start + 4] if has_adaptation_field else 0)
        if _VIDEO_PES_START.match(data, payload_start):
            yield int.from_bytes(data[start + 1 : start + 3]) & 0x1FFF
