"""Import an exam: commit its encoded images to the image store and the library, in batches."""

import os
from collections.abc import Generator, Iterable
from contextlib import closing
from itertools import chain
from uuid import uuid4

from sqlite_utils import Database

from wcirs_core.control import Control
from wcirs_core.errors import InvalidInputError, InvalidStateError
from wcirs_core.library.changes import record_change
from wcirs_core.library.database import get_timestamp, insert_row, open_transaction
from wcirs_core.library.disk import require_free_space
from wcirs_core.library.encoding import EncodedBatch, iter_encoded_batches
from wcirs_core.library.exams import find_exam, save_problems, serialise_details
from wcirs_core.library.image_store import EncodedImage, ImageStore
from wcirs_core.library.library import Library
from wcirs_core.library.manifest import record_manifest
from wcirs_core.library.source import ExamSource, store_source_details
from wcirs_core.library.timing import find_recorded_clock
from wcirs_core.media.images import IMPORT_VERSION, ImageReader, ReaderProgress

MAX_IMAGE_COUNT = 2_000_000


def import_exam(library: Library, source: ExamSource, control: Control) -> None:
    """Import an exam, or resume its import.

    The exam is created only after the first batch has been decoded and the estimated size fits on
    the disk. No seek is reliable, so a resumed import decodes from the start and skips the images
    that are already stored.
    """
    existing_exam = library.find_exam(source.hash)
    import_version = existing_exam.import_version if existing_exam else IMPORT_VERSION
    reader = ImageReader(source.clips, import_version)
    with closing(_iter_verified_batches(reader, source, control)) as batches:
        first_images, first_progress = first_batch = next(batches)
        store_path = library.store_files.get_path(source.hash)
        mean_jpeg_bytes = sum(len(image.jpeg) for image in first_images) / len(first_images)
        stored_bytes = store_path.stat().st_size if store_path.exists() else 0
        total_bytes = mean_jpeg_bytes * _estimate_image_count(first_progress)
        require_free_space(library.directory, total_bytes - stored_bytes)
        with library.store_files.track_pending_store(source.hash), ImageStore(store_path) as store:
            # A store without an exam remains from a crash, possibly of another import version.
            if store.count_images() and not existing_exam:
                store.clear()
            _store_batches(library, store, source, reader, chain([first_batch], batches))


def _store_batches(
    library: Library,
    store: ImageStore,
    source: ExamSource,
    reader: ImageReader,
    batches: Iterable[EncodedBatch],
) -> None:
    """Commit each batch to `store` and then to `library`, and mark the import as finished."""
    db, stored_count = library._db, store.count_images()
    exam_id = final_problem_count = 0
    for batch, progress in batches:
        require_free_space(library.directory, 0)
        stored_images = [image for image in batch if image.record.number < stored_count]
        _require_same_images(store, stored_images)
        store.append_images(batch[len(stored_images) :])
        with open_transaction(db):
            exam_id = exam_id or _register_exam(db, source)
            record_manifest(db, exam_id, batch)
            db.execute(
                "UPDATE exams SET view_count = max(view_count, ?) WHERE id = ?",
                [max(image.record.view_count for image in batch), exam_id],
            )
            final_problem_count = _save_progress(db, exam_id, progress, final_problem_count)
    final_values = {
        "import_finished": True,
        "recorded_clock": find_recorded_clock(store),
        "expected_images": reader.image_count,
    }
    with open_transaction(db):
        _save_progress(db, exam_id, reader.get_progress(), final_problem_count)
        db.table("exams").update(exam_id, final_values)


def _iter_verified_batches(
    reader: ImageReader, source: ExamSource, control: Control
) -> Generator[EncodedBatch]:
    """Yield each encoded batch after checking that its source files have not changed."""
    first_clip_index = 0
    with closing(iter_encoded_batches(reader, control)) as batches:
        for batch in batches:
            source.require_unchanged(first_clip_index, batch.progress.clip_index)
            first_clip_index = batch.progress.clip_index
            yield batch
    source.require_unchanged(first_clip_index, reader.clip_index)


def _require_same_images(store: ImageStore, images: list[EncodedImage]) -> None:
    """Check that a resumed import numbers `images` as the interrupted one did."""
    if not images:
        return
    start, stop = images[0].record.number, images[-1].record.number + 1
    clips, frames = (store.read_column(name, start, stop) for name in ("clip", "frame"))
    for (record, _, _), clip, frame in zip(images, clips, frames, strict=True):
        if (record.clip, record.frame) != (clip, frame):
            raise InvalidStateError(
                f"The import cannot resume, because image {record.number + 1:,} now decodes from "
                "a different frame; delete the exam and open its files again."
            )


def _estimate_image_count(progress: ReaderProgress) -> int:
    """Extrapolate the exam's image count. Raises InvalidInputError above `MAX_IMAGE_COUNT`."""
    extrapolated_count = progress.expected_frame_count * progress.image_count / progress.frame_count
    image_count = max(progress.image_count, round(extrapolated_count))
    if image_count > MAX_IMAGE_COUNT:
        raise InvalidInputError(
            f"The exam has about {image_count:,} images, "
            f"which is more than the limit of {MAX_IMAGE_COUNT:,} images."
        )
    return image_count


def _register_exam(db: Database, source: ExamSource) -> int:
    """Create the exam unless it exists, store its current file paths, and return its ID."""
    clips = source.clips
    if existing_exam := find_exam(db, source.hash):
        exam_id = existing_exam.id
    else:
        patient_clip = next((clip for clip in clips if any(clip.patient)), clips[0])
        row = {
            "uuid": str(uuid4()),
            "source_hash": source.hash,
            "name": source.name,
            **serialise_details(patient_clip.patient, patient_clip.exam_date),
            "synthetic": any(clip.is_synthetic for clip in clips),
            "imported_at": get_timestamp(),
            "import_version": IMPORT_VERSION,
        }
        exam_id = insert_row(db, "exams", row)
        store_source_details(db, exam_id, source)
        record_change(db, "recording", "imported", after=source.name, exam_id=exam_id)
    clip_rows = [
        (exam_id, clip_index, os.fsencode(clip.path.absolute()))
        for clip_index, clip in enumerate(clips)
    ]
    db.conn.executemany("REPLACE INTO clips VALUES (?, ?, ?)", clip_rows)
    return exam_id


def _save_progress(db: Database, exam_id: int, progress: ReaderProgress, problem_index: int) -> int:
    """Store the reader's counters, and its problems from `problem_index` on.

    Returns the number of problems that are final, which excludes the last: it can still extend.
    """
    db.execute(
        """UPDATE exams SET frames = max(frames, ?), images = max(images, ?),
        expected_images = max(images, ?) WHERE id = ?""",
        [progress.frame_count, progress.image_count, _estimate_image_count(progress), exam_id],
    )
    save_problems(db, exam_id, progress.problems[problem_index:], problem_index)
    return max(len(progress.problems) - 1, 0)
