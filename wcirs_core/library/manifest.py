"""An exam's image manifest: checksums of each stored image, kept outside its image store.

It detects a corrupt store, and proves that a rebuilt one has the images that were read.
"""

import sqlite3
import struct
import zlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import simplejpeg
from sqlite_utils import Database

from wcirs_core.library.database import open_read_only
from wcirs_core.library.image_store import EncodedImage
from wcirs_core.threads import iter_chunks

_ENTRY_FORMAT = struct.Struct("<3I")
_ENTRIES_PER_ROW = 256
_COLOUR_TOLERANCE = 2
# A missing row or a NULL value raises TypeError.
_CORRUPTION_ERRORS = (sqlite3.DatabaseError, struct.error, TypeError, ValueError)
_IMAGE_QUERY = """SELECT clip, frame, x, y, colour, jpeg FROM images JOIN pixels USING (number)
    WHERE number = ?"""


class ManifestEntry(NamedTuple):
    jpeg_crc: int
    geometry_crc: int
    """Covers the clip, the frame and the rectangle that the image was cropped from."""
    colour: int
    """The mean colour, as 0xRRGGBB."""

    def is_same_image(self, other: "ManifestEntry") -> bool:
        """Compare without `jpeg_crc`, which depends on the versions of the codecs."""
        channels = zip(self.colour.to_bytes(4), other.colour.to_bytes(4), strict=True)
        return self.geometry_crc == other.geometry_crc and all(
            abs(first - second) <= _COLOUR_TOLERANCE for first, second in channels
        )


Manifest = dict[int, ManifestEntry]
"""Entries by image index. It is empty for an exam that the first release imported."""


def create_entry(image: EncodedImage) -> ManifestEntry:
    record = image.record
    return _create_entry(record.clip, record.frame, record.x, record.y, record.colour, image.jpeg)


def record_manifest(db: Database, exam_id: int, images: Sequence[EncodedImage]) -> None:
    """Append the `images` that the exam's manifest lacks. Batches must start at image 0."""
    query = "SELECT first, entries FROM image_manifests WHERE exam = ? ORDER BY first DESC LIMIT 1"
    first_index, packed = db.execute(query, [exam_id]).fetchone() or (0, b"")
    entries = list(_unpack_entries(packed))
    entry_count = first_index + len(entries)
    entries += [create_entry(image) for image in images if image.record.number >= entry_count]
    _save_entries(db, exam_id, first_index, entries)


def replace_manifest(db: Database, exam_id: int, entries: Iterable[ManifestEntry]) -> None:
    db.execute("DELETE FROM image_manifests WHERE exam = ?", [exam_id])
    _save_entries(db, exam_id, 0, entries)


def _save_entries(
    db: Database, exam_id: int, first_index: int, entries: Iterable[ManifestEntry]
) -> None:
    for row_index, chunk in enumerate(iter_chunks(entries, _ENTRIES_PER_ROW)):
        packed = b"".join(_ENTRY_FORMAT.pack(*entry) for entry in chunk)
        row = [exam_id, first_index + row_index * _ENTRIES_PER_ROW, packed]
        db.execute("REPLACE INTO image_manifests (exam, first, entries) VALUES (?, ?, ?)", row)


def _unpack_entries(packed: bytes) -> Iterator[ManifestEntry]:
    return map(ManifestEntry._make, _ENTRY_FORMAT.iter_unpack(packed))


def load_manifest(db: Database, exam_id: int) -> Manifest:
    """Return the exam's manifest. `db` may be a library that has not been migrated yet."""
    manifest: Manifest = {}
    if db.table("image_manifests").exists():
        query = "SELECT first, entries FROM image_manifests WHERE exam = ?"
        for first_index, packed in db.execute(query, [exam_id]):
            manifest.update(enumerate(_unpack_entries(packed), first_index))
    return manifest


def verify_images(
    store_path: Path, image_count: int, manifest: Manifest
) -> Generator[ManifestEntry | None]:
    """Yield the entry of each of the first `image_count` images, or None if it is lost or corrupt.

    An image that `manifest` does not cover is verified by decoding it. The store is not modified.
    """
    try:
        db = open_read_only(store_path)
    except sqlite3.DatabaseError:
        yield from [None] * image_count
        return
    with db:
        for image_index in range(image_count):
            yield _verify_image(db, image_index, manifest.get(image_index))


def is_store_intact(store_path: Path, image_count: int, manifest: Manifest) -> bool:
    with closing(verify_images(store_path, image_count, manifest)) as entries:
        return None not in entries and is_structure_intact(store_path)


def is_structure_intact(store_path: Path) -> bool:
    """Check the store's indexes and the tables that `verify_images` does not read."""
    try:
        with open_read_only(store_path) as db:
            return bool(db.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)])
    except (sqlite3.DatabaseError, UnicodeDecodeError):
        return False


def _verify_image(
    db: Database, image_index: int, expected: ManifestEntry | None
) -> ManifestEntry | None:
    try:
        row = db.conn.execute(_IMAGE_QUERY, [image_index]).fetchone()
        entry = _create_entry(*row)
        if expected is None:
            # Unlike OpenCV, a strict decoder rejects a corrupt entropy-coded segment.
            simplejpeg.decode_jpeg(row[-1], "GRAY", min_height=1, min_width=1, strict=True)
    except _CORRUPTION_ERRORS:
        return None
    return entry if expected in (None, entry) else None


def _create_entry(clip: int, frame: int, x: int, y: int, colour: int, jpeg: bytes) -> ManifestEntry:
    height, width, _, _ = simplejpeg.decode_jpeg_header(jpeg)
    geometry = struct.pack("<6q", clip, frame, x, y, width, height)
    return ManifestEntry(zlib.crc32(jpeg), zlib.crc32(geometry), colour & 0xFFFFFF)
