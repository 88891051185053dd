"""Copy a library while it is in use. The copy is itself a library."""

import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from wcirs_core.errors import InvalidInputError
from wcirs_core.files import stage_output
from wcirs_core.library.database import copy_database, format_sqlite_uri, open_read_only
from wcirs_core.library.disk import require_free_space
from wcirs_core.library.health import Health, ProgressCallback, check_library_contents
from wcirs_core.library.layout import (
    DATABASE_FILE,
    DEFAULT_MODEL_FILE,
    DESTINATIONS_FILE,
    IMAGES_DIRECTORY,
    LETTERHEAD_FILE,
    MODELS_DIRECTORY,
    PREFERENCES_FILE,
)
from wcirs_core.library.library import Library

_PLAIN_FILE_PATTERNS = (
    PREFERENCES_FILE,
    LETTERHEAD_FILE,
    f"{MODELS_DIRECTORY}/*.wcirs",
    DEFAULT_MODEL_FILE,
    DESTINATIONS_FILE,
)
_STEPS_PER_PHASE = 1000


def back_up(
    library: Library,
    output_directory: Path,
    on_progress: ProgressCallback = lambda done, total: None,
) -> Health:
    """Copy `library` to the new or empty `output_directory`, and verify every copied image.

    Returns the copy's health, which includes any corruption copied from the library. Copying is
    the first half of the work that `on_progress` reports, and verification the second.
    """

    def report_copying(done: int, total: int) -> None:
        on_progress(_STEPS_PER_PHASE * done // total, 2 * _STEPS_PER_PHASE)

    def report_verification(done: int, total: int) -> None:
        on_progress(_STEPS_PER_PHASE + _STEPS_PER_PHASE * done // total, 2 * _STEPS_PER_PHASE)

    if output_directory.resolve().is_relative_to(library.directory.resolve()):
        raise InvalidInputError(
            f"{output_directory} is inside the library; choose a directory on another disk."
        )
    with stage_output(output_directory) as staging_path:
        staging_path.mkdir(0o700)
        copier = _LibraryCopier(library, staging_path, report_copying)
        existing_directory = (
            output_directory if output_directory.exists() else output_directory.parent
        )
        require_free_space(existing_directory, copier.total_bytes)
        copier.copy_files()
        return check_library_contents(staging_path, report_verification)


class _LibraryCopier:
    """Copies a consistent snapshot of a library into `staging_path`, reporting bytes copied."""

    def __init__(self, library: Library, staging_path: Path, on_progress: ProgressCallback) -> None:
        self._library, self._staging_path, self._on_progress = library, staging_path, on_progress
        store_paths = map(library.store_files.get_path, self._load_source_hashes())
        database_paths = [library.directory / DATABASE_FILE, *store_paths]
        self.total_bytes = sum(map(_get_database_size, database_paths))
        self._copied_bytes = 0

    def copy_files(self) -> None:
        get_store_path = self._library.store_files.get_path
        (self._staging_path / IMAGES_DIRECTORY).mkdir(0o700)
        while True:
            # Stores only grow, so one copied after the database has every image that it refers to.
            image_counts = self._copy_library_database()
            for source_hash, image_count in image_counts.items():
                self._copy_store(get_store_path(source_hash), image_count)
            deleted_hashes = image_counts.keys() - self._load_source_hashes()
            if not deleted_hashes:
                break
            for source_hash in deleted_hashes:
                self._get_copy_path(get_store_path(source_hash)).unlink(missing_ok=True)
        for pattern in _PLAIN_FILE_PATTERNS:
            for path in self._library.directory.glob(pattern):
                copy_path = self._get_copy_path(path)
                copy_path.parent.mkdir(0o700, exist_ok=True)
                copy_path.touch(0o600)
                shutil.copyfile(path, copy_path)

    def _copy_library_database(self) -> dict[str, int]:
        """Copy the main database, and return the image counts in the copy by source hash."""
        self._copy_database(self._library.directory / DATABASE_FILE)
        with open_read_only(self._staging_path / DATABASE_FILE) as db:
            return dict(db.execute("SELECT source_hash, images FROM exams"))

    def _copy_store(self, store_path: Path, image_count: int) -> None:
        """Copy an image store. A lost or corrupt one is skipped, so the others are still saved."""
        try:
            if _count_images(self._get_copy_path(store_path)) < image_count:
                self._copy_database(store_path)
        except sqlite3.DatabaseError as error:
            is_corrupt = error.sqlite_errorname in ("SQLITE_CORRUPT", "SQLITE_NOTADB")
            if store_path.exists() and not is_corrupt:
                raise
            self._get_copy_path(store_path).unlink(missing_ok=True)

    def _copy_database(self, path: Path) -> None:
        start_bytes, size = self._copied_bytes, _get_database_size(path)

        def report_progress(fraction: float) -> None:
            self._copied_bytes = min(start_bytes + round(fraction * size), self.total_bytes)
            self._on_progress(self._copied_bytes, self.total_bytes)

        with closing(sqlite3.connect(format_sqlite_uri(path, "mode=rw"), uri=True)) as source:
            copy_database(source, self._get_copy_path(path), report_progress)

    def _get_copy_path(self, path: Path) -> Path:
        return self._staging_path / path.relative_to(self._library.directory)

    def _load_source_hashes(self) -> set[str]:
        rows = self._library._db.execute("SELECT source_hash FROM exams")
        return {source_hash for (source_hash,) in rows}


def _count_images(store_path: Path) -> int:
    try:
        with open_read_only(store_path) as db:
            return int(db.execute("SELECT coalesce(max(number) + 1, 0) FROM pixels").fetchone()[0])
    except sqlite3.DatabaseError:
        return 0


def _get_database_size(database_path: Path) -> int:
    """Return the size in bytes of a database and of its write-ahead log, if they exist."""
    size = 0
    for path in (database_path, Path(f"{database_path}-wal")):
        with suppress(FileNotFoundError):
            size += path.stat().st_size
    return size
