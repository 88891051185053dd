"""Replace the exams that were imported from an export before it had finished copying.

An export's path can be reused for another patient, so only equal images identify such an exam.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wcirs_core.errors import InvalidStateError
from wcirs_core.library.changes import record_change
from wcirs_core.library.exams import Exam
from wcirs_core.library.library import Library
from wcirs_core.library.manifest import load_manifest

PARTIAL_COPY_OMISSION = "it was imported before its files had finished copying"


class PartialImport(NamedTuple):
    exam_id: int
    is_deleted: bool


def retire_partial_imports(library: Library, export_path: Path, exam: Exam) -> list[PartialImport]:
    """Mark each earlier exam from `export_path` that is a part of `exam` as incomplete.

    It is then deleted, unless a user has worked on it or `exam` lacks one of its intact images.
    """
    earlier_exams = [
        earlier_exam
        for earlier_exam in map(library.exam, _find_earlier_exam_ids(library, export_path, exam))
        if earlier_exam.image_count < exam.image_count
        or (earlier_exam.image_count == exam.image_count and earlier_exam.problems)
    ]
    checksums = set(_load_checksums(library, exam).values()) if earlier_exams else set()
    partial_imports = []
    for earlier_exam in earlier_exams:
        shared_indices = {
            image_index
            for image_index, checksum in _load_checksums(library, earlier_exam).items()
            if checksum in checksums
        }
        if 2 * len(shared_indices) <= earlier_exam.image_count:
            continue
        is_redundant = _is_covered(earlier_exam, shared_indices) and not _has_user_work(
            library, earlier_exam
        )
        _mark_incomplete(library, earlier_exam)
        is_deleted = False
        if is_redundant:
            with suppress(InvalidStateError):  # it is a case of a study, or is being scanned
                library.delete_exam(earlier_exam)
                is_deleted = True
        partial_imports.append(PartialImport(earlier_exam.id, is_deleted))
    return partial_imports


def _find_earlier_exam_ids(library: Library, export_path: Path, exam: Exam) -> list[int]:
    """Return the exams older than `exam` whose first file is, or is within, `export_path`."""
    query = """SELECT exam FROM exams CROSS JOIN clips ON exam = id AND number = 0
        WHERE id < :exam AND (path = :path OR substr(path, 1, length(:prefix)) = :prefix)"""
    path = os.fsencode(export_path)
    parameters = {"exam": exam.id, "path": path, "prefix": path + os.fsencode(os.sep)}
    return [exam_id for (exam_id,) in library._db.execute(query, parameters)]


def _load_checksums(library: Library, exam: Exam) -> dict[int, tuple[int, int]]:
    """Return checksums by image index. They omit the clip number, which a late file shifts."""
    manifest = load_manifest(library._db, exam.id)
    return {image_index: (entry.jpeg_crc, entry.colour) for image_index, entry in manifest.items()}


def _is_covered(exam: Exam, image_indices: set[int]) -> bool:
    """Return whether `image_indices` holds every image of `exam` outside its damaged ranges."""
    damaged_ranges = (range(first, last + 1) for first, last, _ in exam.damage)
    return image_indices.union(*damaged_ranges).issuperset(range(exam.image_count))


def _has_user_work(library: Library, exam: Exam) -> bool:
    """Return whether anyone has opened `exam`, or changed it after its import and scan."""
    query = """SELECT 1 FROM changes
        WHERE exam = ? AND subject != 'scan' AND field != 'imported' LIMIT 1"""
    return bool(library.list_all_reads(exam) or library._db.execute(query, [exam.id]).fetchone())


def _mark_incomplete(library: Library, exam: Exam) -> None:
    if PARTIAL_COPY_OMISSION not in exam.omissions:
        omissions_json = json.dumps([*exam.omissions, PARTIAL_COPY_OMISSION])
        with library.open_transaction():
            library._db.table("exams").update(exam.id, {"omissions": omissions_json})
            record_change(
                library._db, "recording", "incomplete", after=PARTIAL_COPY_OMISSION, exam_id=exam.id
            )
