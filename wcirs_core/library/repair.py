"""Rebuild a lost or corrupt image store from the exam's source files.

The source is decoded with the exam's own import version, and the result replaces the old store
only if it matches everything that is known about the images that were read.
"""

from collections.abc import Generator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from wcirs_core.control import Control
from wcirs_core.errors import NotFoundError, StorageError, WcirsError
from wcirs_core.files import create_scratch_directory
from wcirs_core.library.changes import record_change
from wcirs_core.library.disk import require_free_space
from wcirs_core.library.encoding import iter_encoded_batches
from wcirs_core.library.exams import Exam
from wcirs_core.library.image_store import EncodedImage, ImageStore
from wcirs_core.library.library import Library
from wcirs_core.library.manifest import (
    Manifest,
    ManifestEntry,
    create_entry,
    is_structure_intact,
    load_manifest,
    replace_manifest,
    verify_images,
)
from wcirs_core.library.source import ExamSource, reopen_source
from wcirs_core.media.clip import Clip, TruncatedClipError
from wcirs_core.media.images import ImageReader


def repair_store(
    library: Library, exam: Exam, source: ExamSource | None = None, control: Control | None = None
) -> bool:
    """Verify every image of `exam`, rebuild its store if needed, and return whether it was rebuilt.

    `source` defaults to the files that the exam was imported from. Raises StorageError, and
    changes nothing, if they no longer give the same images.
    """
    control = control or Control()
    store_path = library.store_files.get_path(exam.source_hash)
    manifest = load_manifest(library._db, exam.id)
    intact_entries = _find_intact_images(store_path, exam, manifest, control)
    if len(intact_entries) == exam.image_count and is_structure_intact(store_path):
        if exam.is_import_finished and len(manifest) < exam.image_count:
            # Later checks can then compare checksums instead of decoding.
            with library.open_transaction():
                replace_manifest(library._db, exam.id, intact_entries.values())
        return False
    source = source or _reopen_source(library, exam, control)
    if source.hash != exam.source_hash:
        raise _create_repair_error(exam, f"{source.name} is a different recording")
    with (
        library.store_files.lock_store(exam.source_hash),
        create_scratch_directory(store_path.parent) as directory,
    ):
        exam = library.exam(exam.id)
        rebuilt_path = directory / store_path.name
        entries = _rebuild_store(rebuilt_path, exam, source, intact_entries | manifest, control)
        library.store_files.remove_store(exam.source_hash)
        rebuilt_path.rename(store_path)
        with library.open_transaction():
            replace_manifest(library._db, exam.id, entries)
            record_change(library._db, "recording", "rebuilt", after=source.name, exam_id=exam.id)
    return True


def _reopen_source(library: Library, exam: Exam, control: Control) -> ExamSource:
    try:
        return reopen_source(library, exam, control)
    except NotFoundError:
        raise NotFoundError(
            f"Images of exam {exam.id} are missing or damaged, and its source files have moved or "
            "changed; open or scan the original files to rebuild the images."
        ) from None


def _find_intact_images(
    store_path: Path, exam: Exam, manifest: Manifest, control: Control
) -> Manifest:
    intact_entries = {}
    with closing(verify_images(store_path, exam.image_count, manifest)) as entries:
        for image_index, entry in enumerate(entries):
            control.check_interrupt()
            if entry is not None:
                intact_entries[image_index] = entry
    return intact_entries


def _rebuild_store(
    path: Path, exam: Exam, source: ExamSource, expected_entries: Manifest, control: Control
) -> list[ManifestEntry]:
    """Write the images of `exam` to a new store at `path`, and return their manifest entries."""
    entries = []
    with ImageStore(path) as store, closing(_decode_images(exam, source, control)) as batches:
        for batch in batches:
            for image in batch:
                entry = create_entry(image)
                if not entry.is_same_image(expected_entries.get(image.record.number, entry)):
                    cause = f"the source now gives a different image {image.record.number + 1:,}"
                    raise _create_repair_error(exam, cause)
                entries.append(entry)
            require_free_space(path.parent, 0)
            store.append_images(batch)
    return entries


def _decode_images(
    exam: Exam, source: ExamSource, control: Control
) -> Generator[list[EncodedImage]]:
    """Yield the first `exam.image_count` images of `source` in batches."""
    if exam.import_version == 1 and any(map(_is_mirrored, source.clips)):
        raise _create_repair_error(exam, "its first import ignored the video's mirror matrix")
    reader = ImageReader(source.clips, exam.import_version)
    with closing(iter_encoded_batches(reader, control)) as batches:
        for batch, progress in batches:
            yield [image for image in batch if image.record.number < exam.image_count]
            if progress.image_count >= exam.image_count and not exam.is_import_finished:
                break
    source.require_unchanged(0, reader.clip_index)
    expected_counts = exam.image_count, exam.frame_count
    is_same_length = (reader.image_count, reader.frame_count) == expected_counts
    if reader.image_count < exam.image_count or (exam.is_import_finished and not is_same_length):
        raise _create_repair_error(
            exam,
            f"the source now gives {reader.image_count:,} images in {reader.frame_count:,} frames "
            f"instead of {exam.image_count:,} in {exam.frame_count:,}",
        )


def _is_mirrored(clip: Clip) -> bool:
    with suppress(TruncatedClipError, WcirsError):  # an unreadable clip has no images
        return not clip.is_still and any(
            frame.is_mirrored for frame in islice(clip.decode_frames(), 1)
        )
    return False


def _create_repair_error(exam: Exam, cause: str) -> StorageError:
    return StorageError(
        f"The images of exam {exam.id} cannot be rebuilt, because {cause}; nothing was changed, "
        "and a backup can restore them."
    )
