"""Lock and remove image store files, so that none outlives its exam."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from sqlite_utils import Database

from wcirs_core.errors import InvalidStateError
from wcirs_core.library import image_store
from wcirs_core.library.database import remove_migration_copies
from wcirs_core.library.exams import find_exam
from wcirs_core.library.layout import IMAGES_DIRECTORY, get_store_path

LOCK_PREFIX_LENGTH = 16
"""The number of leading hexadecimal digits of a source hash that identify its lock."""


class StoreFiles:
    """The image store files of the library in `directory`."""

    def __init__(self, directory: Path, db: Database) -> None:
        self._directory, self._db = directory, db

    def get_path(self, source_hash: str) -> Path:
        return get_store_path(self._directory, source_hash)

    def remove_store(self, source_hash: str) -> None:
        path = self.get_path(source_hash)
        remove_migration_copies(path, image_store.migrations)
        for suffix in ("", "-wal", "-shm"):
            path.with_name(path.name + suffix).unlink(missing_ok=True)

    @contextmanager
    def lock_store(self, source_hash: str, timeout_seconds: float = 0) -> Iterator[None]:
        """Hold the exclusive lock for importing, scanning, regrouping or deleting an exam.

        Raises InvalidStateError if it is not acquired within `timeout_seconds`.
        """
        lock = FileLock(
            self._directory / IMAGES_DIRECTORY / f"{source_hash[:LOCK_PREFIX_LENGTH]}.lock",
            mode=0o600,
        )
        try:
            lock.acquire(timeout=timeout_seconds)
        except Timeout:
            raise InvalidStateError(
                "This exam is being scanned; try again when that has ended."
            ) from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def track_pending_store(self, source_hash: str) -> Iterator[None]:
        """On exit, remove any store with this lock prefix that has no exam. Requires the lock.

        No user could see or delete such a store. After a crash, a marker file makes
        `remove_orphaned_stores` remove it.
        """
        marker_path = self._directory / f"{source_hash[:LOCK_PREFIX_LENGTH]}.adding"
        marker_path.touch(0o600)
        try:
            yield
        finally:
            self._remove_marked_stores(marker_path)

    def remove_orphaned_stores(self) -> None:
        """Remove the stores that a crash left without an exam. Locked stores are skipped."""
        for marker_path in list(self._directory.glob(f"{'[0-9a-f]' * LOCK_PREFIX_LENGTH}.adding")):
            with suppress(InvalidStateError), self.lock_store(marker_path.stem):
                self._remove_marked_stores(marker_path)

    def _remove_marked_stores(self, marker_path: Path) -> None:
        for path in list(self._directory.glob(f"{IMAGES_DIRECTORY}/{marker_path.stem}*.sqlite")):
            if not find_exam(self._db, path.stem):
                self.remove_store(path.stem)
        marker_path.unlink(missing_ok=True)
