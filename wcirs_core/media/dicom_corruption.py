"""Detect corrupt frames of JPEG Lossless and JPEG-LS, which pylibjpeg decodes without an error."""

import io
from collections.abc import Generator
from pathlib import Path

import av
import pydicom
import simplejpeg
from pydicom import uid
from pydicom.encaps import generate_frames

from wcirs_core.media.demuxing import collect_ffmpeg_errors


def iter_corruption_flags(path: Path, syntax: uid.UID, frame_count: int) -> Generator[bool]:
    """Yield whether each frame is corrupt, or nothing for another transfer `syntax`."""
    if syntax in uid.JPEGLSTransferSyntaxes:
        is_corrupt = _is_jpeg_ls_corrupt
    elif syntax in (uid.JPEGLossless, uid.JPEGLosslessSV1):
        is_corrupt = _is_lossless_jpeg_corrupt
    else:
        return
    with path.open("rb") as file:
        pydicom.filereader.read_partial(file, lambda tag, *_: tag == "PixelData")
        file.seek(12, io.SEEK_CUR)  # the tag, type and length of Pixel Data
        yield from map(is_corrupt, generate_frames(file, number_of_frames=frame_count))


def _is_lossless_jpeg_corrupt(encoded: bytes) -> bool:
    try:
        is_grey = simplejpeg.decode_jpeg_header(encoded)[2] == "Gray"
        simplejpeg.decode_jpeg(encoded, "GRAY" if is_grey else "RGB", strict=True)
    except ValueError as error:
        # It also rejects valid frames that it does not support, such as those of over 8 bits.
        return str(error).startswith(("Corrupt JPEG data", "Premature end", "Unsupported marker"))
    return False


def _is_jpeg_ls_corrupt(encoded: bytes) -> bool:
    decoder = av.CodecContext.create("jpegls", "r")
    decoder.thread_count, decoder.options = 1, {"err_detect": "explode"}
    with collect_ffmpeg_errors() as messages:
        decoder.decode(av.Packet(encoded))
    return bool(messages) and not any("implemented" in message for message in messages)
