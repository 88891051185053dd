"""Open an exam's files as clips, and hash them."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from wcirs_core.errors import InvalidInputError, WcirsError
from wcirs_core.media.clip import Clip
from wcirs_core.media.file_types import is_dicom, is_still, reject_proprietary_format
from wcirs_core.media.stills import open_still
from wcirs_core.media.video import open_video

_CHUNK_BYTES = 1 << 22


def open_clips(
    files: Sequence[Path], check_interrupt: Callable[[], None] = lambda: None
) -> list[Clip]:
    """Return one clip for each of `files`, in the same order.

    An unreadable file among several raises its error only when decoded, so the others are read.
    """
    clips = []
    for file in files:
        check_interrupt()
        clips.append(_open_clip(file) if len(files) == 1 else open_clip_or_defer_error(file))
    return clips


def open_clip_or_defer_error(path: Path) -> Clip:
    """Open `path`; if it is unreadable, return a clip that raises the error when it is read."""
    try:
        return _open_clip(path)
    except WcirsError:
        return Clip(path, lambda: _open_clip(path).decode_frames(), expected_frame_count=1)


def hash_file(path: Path, checkpoint: Callable[[], None] = lambda: None) -> bytes:
    """Return the SHA-256 digest of `path`. `checkpoint` is called often, and may raise to stop."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            checkpoint()
            digest.update(chunk)
    return digest.digest()


def combine_digests(digests: Iterable[bytes]) -> str:
    """Return the hash that identifies an exam, from its files' `digests` in order of name."""
    return hashlib.sha256(b"".join(digests)).hexdigest()


def _open_clip(path: Path) -> Clip:
    reject_proprietary_format(path)
    if is_still(path):
        return open_still(path)
    if not path.stat().st_size:
        raise InvalidInputError(f"{path.name} is empty.")
    if is_dicom(path):
        from wcirs_core.media.dicom import open_dicom  # pydicom is slow to import

        return open_dicom(path)
    return open_video(path)
