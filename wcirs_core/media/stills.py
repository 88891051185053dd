"""Decode still image files, including multi-page TIFF and animated WebP."""

import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from wcirs_core.errors import InvalidInputError
from wcirs_core.media.clip import Clip, Frame, TruncatedClipError, is_disk_failure
from wcirs_core.pixels import decode_image

STILL_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff")

# By signature: the struct formats of an offset and of a directory's entry count, the size of an
# entry, and the position of the first directory's offset. The last two are BigTIFF.
_TIFF_LAYOUTS = {
    b"II*\0": ("<I", "<H", 12, 4),
    b"MM\0*": (">I", ">H", 12, 4),
    b"II+\0": ("<Q", "<Q", 20, 8),
    b"MM\0+": (">Q", ">Q", 20, 8),
}


def open_still(path: Path) -> Clip:
    """Return a clip for the image file at `path`, without reading it."""
    return Clip(path, partial(_iter_frames, path), expected_frame_count=1, is_still=True)


def _iter_frames(path: Path) -> Iterator[Frame]:
    data = path.read_bytes()
    if data[:4] in _TIFF_LAYOUTS:
        yield from _iter_tiff_pages(data, path.name)
        return
    yield Frame(decode_image(data, path.name))
    if data[8:16] == b"WEBPVP8X":  # the extended format, which can be animated
        yield from _iter_later_webp_frames(path)


def _iter_tiff_pages(data: bytes, name: str) -> Iterator[Frame]:
    """Decode each page as the only page of the file.

    OpenCV walks the whole chain of page directories in every call, which is quadratic over a
    file. So the header is pointed at each directory in turn, and the chain is cut after it.
    """
    offset_format, count_format, entry_size, header_position = _TIFF_LAYOUTS[data[:4]]
    buffer, visited_offsets = bytearray(data), set[int]()
    link_position = header_position
    try:
        while offset := struct.unpack_from(offset_format, data, link_position)[0]:
            if offset in visited_offsets:
                raise TruncatedClipError
            visited_offsets.add(offset)
            (entry_count,) = struct.unpack_from(count_format, data, offset)
            link_position = offset + struct.calcsize(count_format) + entry_count * entry_size
            struct.pack_into(offset_format, buffer, header_position, offset)
            struct.pack_into(offset_format, buffer, link_position, 0)
            yield Frame(decode_image(np.frombuffer(buffer, np.uint8), name))
    except (struct.error, OverflowError, IndexError):
        raise InvalidInputError(f"{name} is not a picture that can be read.") from None


def _iter_later_webp_frames(path: Path) -> Iterator[Frame]:
    from PIL import Image  # OpenCV decodes an animation only as a whole, in memory

    try:
        with Image.open(path) as animation:
            for frame_index in range(1, getattr(animation, "n_frames", 1)):
                animation.seek(frame_index)
                yield Frame(np.array(animation.convert("RGB")))
    except (EOFError, OSError) as error:
        if is_disk_failure(error):
            raise
        raise TruncatedClipError from None
