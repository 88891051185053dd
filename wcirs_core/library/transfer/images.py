"""Read an exam's images for a transfer, and install a received image store."""

import json
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing

from pydantic import TypeAdapter

from wcirs_core.errors import InvalidStateError, StorageError
from wcirs_core.files import flush_path
from wcirs_core.library.disk import require_free_space
from wcirs_core.library.exams import Exam
from wcirs_core.library.image_store import EncodedImage, ImageRecord, ImageStore
from wcirs_core.library.library import Library
from wcirs_core.library.manifest import (
    ManifestEntry,
    create_entry,
    is_store_intact,
    load_manifest,
    replace_manifest,
    verify_images,
)

_MAX_BATCH_BYTES = 8 << 20
_HEADER_ADAPTER = TypeAdapter(tuple[ImageRecord, int])


def iter_image_messages(library: Library, exam: Exam) -> Generator[bytes]:
    """Yield each verified image as a JSON line `[record, JPEG size]`, its JPEG and its border."""
    store_path = library.store_files.get_path(exam.source_hash)
    manifest = load_manifest(library._db, exam.id)
    with (
        library.images(exam) as store,
        closing(verify_images(store_path, exam.image_count, manifest)) as entries,
    ):
        records = store.iter_records()
        for entry in entries:
            if entry is None:
                raise StorageError(
                    f"Images of exam {exam.id} are damaged; `wcirs repair {exam.id}` rebuilds them."
                )
            record = next(records)
            jpeg = store.read_jpeg(record.number)
            header = json.dumps([record, len(jpeg)]).encode()
            yield b"".join((header, b"\n", jpeg, store.read_border_jpeg(record.number) or b""))


def store_image_messages(
    staging_library: Library, exam: Exam, messages: Iterable[bytes]
) -> list[ManifestEntry]:
    """Write the image store of `exam`, and return its manifest. Raises ValueError if malformed."""
    entries: list[ManifestEntry] = []
    batch, batch_bytes = [], 0
    with ImageStore(staging_library.store_files.get_path(exam.source_hash)) as store:
        for message in messages:
            header, _, content = message.partition(b"\n")
            record, jpeg_size = _HEADER_ADAPTER.validate_json(header)
            if record.number != len(entries) or record.number >= exam.image_count:
                raise ValueError(f"Expected image index {len(entries)}; got {record.number}.")
            batch.append(EncodedImage(record, content[:jpeg_size], content[jpeg_size:] or None))
            entries.append(create_entry(batch[-1]))
            batch_bytes += len(message)
            if batch_bytes > _MAX_BATCH_BYTES or len(entries) == exam.image_count:
                require_free_space(staging_library.directory, 0)
                store.append_images(batch)
                batch, batch_bytes = [], 0
    if len(entries) != exam.image_count:
        raise ValueError(f"Expected {exam.image_count} images; got {len(entries)}.")
    return entries


def require_same_images(library: Library, exam: Exam, entries: Sequence[ManifestEntry]) -> None:
    """Raise InvalidStateError unless `entries` describe the images of `exam`, in the same order."""
    if not exam.is_import_finished:
        raise InvalidStateError(
            f"Exam {exam.id} is the same recording, and its import has not finished; "
            "finish or delete it first."
        )
    store_path = library.store_files.get_path(exam.source_hash)
    manifest = load_manifest(library._db, exam.id)
    local_entries = manifest.values() or verify_images(store_path, exam.image_count, {})
    if len(entries) != exam.image_count or not all(
        local_entry is None or local_entry.is_same_image(entry)
        for local_entry, entry in zip(local_entries, entries, strict=False)
    ):
        raise InvalidStateError(
            f"Exam {exam.id} is the same recording, but its images are numbered or cropped "
            "differently, so findings would be on the wrong images; import the file into "
            "another library."
        )


def has_intact_store(library: Library, exam: Exam) -> bool:
    store_path = library.store_files.get_path(exam.source_hash)
    return is_store_intact(store_path, exam.image_count, load_manifest(library._db, exam.id))


def move_store(staging_library: Library, library: Library, source_hash: str) -> None:
    """Move the staged store into `library`, replacing any other. Requires the store's lock."""
    library.store_files.remove_store(source_hash)
    store_path = library.store_files.get_path(source_hash)
    staging_library.store_files.get_path(source_hash).rename(store_path)
    flush_path(store_path.parent)


def save_manifest(library: Library, exam_id: int, entries: Sequence[ManifestEntry]) -> None:
    replace_manifest(library._db, exam_id, entries)
