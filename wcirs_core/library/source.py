"""Identify the source files of an exam, and store their order, identifiers and omissions."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from sqlite_utils import Database

from wcirs_core.control import Control
from wcirs_core.errors import InvalidStateError, NotFoundError, WcirsError
from wcirs_core.files import format_file_name
from wcirs_core.library.database import open_transaction
from wcirs_core.library.exams import Exam, find_exam, load_exam
from wcirs_core.library.library import Library
from wcirs_core.media.clip import Clip
from wcirs_core.media.discovery import sort_by_name
from wcirs_core.media.file_types import is_dicom
from wcirs_core.media.identifiers import DicomIdentifiers
from wcirs_core.media.ordering import normalise_timezones, sort_clips
from wcirs_core.media.recordings import Recording, get_identifiers, group_by_study
from wcirs_core.media.sources import (
    combine_digests,
    hash_file,
    open_clip_or_defer_error,
    open_clips,
)

_FileSignature = tuple[int, int] | None
"""A file's size in bytes and modification time in nanoseconds, or None if it is missing."""


@dataclass(frozen=True)
class ExamSource:
    """The source files of one exam."""

    clips: Sequence[Clip]
    """The clips in import order."""
    hash: str
    """The hash of the files in name order, so that it is independent of the import order."""
    name: str
    file_signatures: Sequence[_FileSignature] = ()
    """The signature of each clip's file, taken before the file was hashed."""
    clip_order: Sequence[int] = ()
    """For each clip, the index of its file in order of name."""
    omissions: Sequence[str] = ()

    def require_unchanged(self, first_index: int, last_index: int) -> None:
        """Raise if a clip file in the inclusive index range has changed since it was hashed.

        Images or damage decoded from other bytes must not be stored under this hash.
        """
        for index in range(first_index, last_index + 1):
            if _get_file_signature(path := self.clips[index].path) != self.file_signatures[index]:
                raise InvalidStateError(
                    f"{format_file_name(path)} went away or changed during the import; "
                    "open the exam again once its files are complete."
                )


def open_source(library: Library, recording: Recording, control: Control) -> ExamSource:
    """Hash `recording` and order its clips. An exam in `library` keeps the order that it has."""
    db, clips = library._db, {clip.path: clip for clip in recording.clips}
    signatures = {path: _get_file_signature(path) for path in [*clips, *recording.ignored_files]}
    get_digest = cache(partial(hash_file, checkpoint=control.check_interrupt))
    files = list(clips)
    exam = find_exam(db, source_hash := combine_digests(map(get_digest, files)))
    for candidate_files in () if exam else _list_version_1_selections(recording):
        candidate_hash = combine_digests(map(get_digest, candidate_files))
        candidate_exam = find_exam(db, candidate_hash)
        if candidate_exam and _load_clip_order(db, candidate_exam) is None:
            exam, source_hash, files = candidate_exam, candidate_hash, candidate_files
            break
    if exam:
        order = _load_clip_order(db, exam) or range(len(files))
        _update_existing_exam(db, exam, recording)
    else:
        order = sort_clips(recording.clips, control.check_interrupt)
    files = [files[index] for index in order]
    return ExamSource(
        [clips.get(file) or open_clip_or_defer_error(file) for file in files],
        source_hash,
        recording.name,
        [signatures[file] for file in files],
        order,
        recording.omissions or (),
    )


def reopen_source(library: Library, exam: Exam, control: Control) -> ExamSource:
    """Open the files at the paths that `exam` was imported from, in the order of that import."""
    files = library.list_source_paths(exam)
    order = _load_clip_order(library._db, exam) or range(len(files))
    signatures = list(map(_get_file_signature, files))
    if files and all(file.is_file() for file in files):
        files_by_name = [file for _, file in sorted(zip(order, files, strict=True))]
        digests = (hash_file(file, control.check_interrupt) for file in files_by_name)
        if combine_digests(digests) == exam.source_hash:
            clips = normalise_timezones(open_clips(files_by_name, control.check_interrupt))
            ordered_clips = [clips[index] for index in order]
            return ExamSource(ordered_clips, exam.source_hash, exam.name, signatures, order)
    raise NotFoundError(f"The files of {exam.name} have moved or changed; open them to continue.")


def store_source_details(db: Database, exam_id: int, source: ExamSource) -> None:
    """Store the clip order, identifiers and omissions of a new exam, within a transaction."""
    db.execute("INSERT INTO clip_orders VALUES (?, ?)", [exam_id, json.dumps([*source.clip_order])])
    _store_identifiers(db, exam_id, source.clips)
    _store_omissions(db, exam_id, source.omissions)


def recover_identifiers(library: Library, exam: Exam) -> Exam:
    """Read the DICOM identifiers of an exam that was imported before they were stored.

    The exam is returned unchanged if its files have moved or changed.
    """
    if exam.identifiers is not None:
        return exam
    try:
        has_dicom = any(map(is_dicom, library.list_source_paths(exam)))
        clips = reopen_source(library, exam, Control()).clips if has_dicom else ()
    except (WcirsError, OSError):
        return exam
    with open_transaction(library._db):
        _store_identifiers(library._db, exam.id, clips)
    return load_exam(library._db, exam.id)


def _list_version_1_selections(recording: Recording) -> Iterator[list[Path]]:
    """Yield the files that version 1 may have hashed: it took documents and artwork for images."""
    files = [clip.path for clip in recording.clips]
    directories = {file.parent for file in files}
    siblings = [file for file in recording.ignored_files if file.parent in directories]
    for ignored_files in (siblings, list(filter(is_dicom, recording.ignored_files))):
        if ignored_files:
            yield sort_by_name([*files, *ignored_files])


def _update_existing_exam(db: Database, exam: Exam, recording: Recording) -> None:
    omissions = [*(exam.omissions if recording.omissions is None else recording.omissions)]
    if _load_clip_order(db, exam) is None and any(clip.other_cameras for clip in recording.clips):
        omissions.append("only the first video stream was imported; delete and reimport the exam")
    if exam.identifiers is None or set(omissions) != set(exam.omissions):
        with open_transaction(db):
            if exam.identifiers is None:  # stored ones may be from a modality worklist
                _store_identifiers(db, exam.id, recording.clips)
            _store_omissions(db, exam.id, omissions)


def _load_clip_order(db: Database, exam: Exam) -> list[int] | None:
    """Return the stored clip order, or None for a version 1 exam, which is in name order."""
    row = db.execute("SELECT file_indices FROM clip_orders WHERE exam = ?", [exam.id]).fetchone()
    return json.loads(row[0]) if row else None


def _store_identifiers(db: Database, exam_id: int, clips: Sequence[Clip]) -> None:
    # Version 1 could join several studies, and then no study's identifiers are the exam's.
    identifiers = get_identifiers(clips) if len(group_by_study(clips)) == 1 else DicomIdentifiers()
    text = json.dumps(identifiers._asdict())
    db.execute("UPDATE exams SET dicom_identifiers = ? WHERE id = ?", [text, exam_id])


def _store_omissions(db: Database, exam_id: int, omissions: Sequence[str]) -> None:
    text = json.dumps(list(dict.fromkeys(omissions)))
    db.execute("UPDATE exams SET omissions = ? WHERE id = ?", [text, exam_id])


def _get_file_signature(path: Path) -> _FileSignature:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
