"""Record which exports of a watched directory have been imported, and store that directory.

A record outlives its exam, so that a deleted exam is not imported again. It therefore holds a
digest instead of the path, which can contain a patient's name.
"""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from wcirs_core.files import stage_output
from wcirs_core.library.layout import WATCHED_DIRECTORY_FILE
from wcirs_core.library.library import Library


class IntakeRecord(NamedTuple):
    signature: str
    exam_id: int | None
    """The first exam that the export produced, or None if that has been deleted."""


def find_intake_record(library: Library, path: Path) -> IntakeRecord | None:
    query = "SELECT signature, exam FROM intake_records WHERE path_digest = ?"
    row = library._db.execute(query, [_hash_path(path)]).fetchone()
    return IntakeRecord(*row) if row else None


def save_intake_record(library: Library, path: Path, record: IntakeRecord) -> None:
    with library.open_transaction():
        library._db.execute(
            "REPLACE INTO intake_records VALUES (?, ?, ?)", [_hash_path(path), *record]
        )


def load_watched_directory(library: Library) -> Path | None:
    """Return the directory that the window watches, or None."""
    path = library.directory / WATCHED_DIRECTORY_FILE
    return Path(os.fsdecode(path.read_bytes())) if path.exists() else None


def save_watched_directory(library: Library, directory: Path | None) -> None:
    path = library.directory / WATCHED_DIRECTORY_FILE
    if directory is None:
        path.unlink(missing_ok=True)
        return
    with stage_output(path, replace=True) as staging_path:
        staging_path.touch(0o600)
        staging_path.write_bytes(os.fsencode(directory))


def _hash_path(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()
