"""Remove every trace of deleted rows from a library's database file and write-ahead log (WAL).

A marker file records that an erasure is pending, so one that a crash or a concurrent reader
interrupts is completed when the library is next opened.
"""

import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from sqlite_utils import Database

from wcirs_core.library.database import checkpoint_wal

ERASURE_TIMEOUT_SECONDS = 10.0
_POLL_SECONDS = 0.1
_MARKER_SUFFIX = ".erasing"


def mark_erasure_pending(directory: Path) -> None:
    """Create a marker in the library `directory`. Call it within the deleting transaction."""
    (directory / f"{uuid4().hex}{_MARKER_SUFFIX}").touch(0o600)


def finish_erasure(db: Database, directory: Path, timeout_seconds: float) -> bool:
    """Complete any pending erasure, and return whether none remains.

    A reader with an older snapshot blocks it; `timeout_seconds` limits each wait for one.
    """
    markers = list(directory.glob(f"*{_MARKER_SUFFIX}"))
    if not markers:
        return True
    if not _wait_for_checkpoint(db, timeout_seconds):
        return False
    # secure_delete misses the stale copies of a row that B-tree rebalancing leaves in other pages.
    db.execute("VACUUM")
    if not _wait_for_checkpoint(db, timeout_seconds):
        return False
    is_busy, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if is_busy:
        return False
    for marker in markers:
        marker.unlink(missing_ok=True)
    return True


def resume_erasure(db: Database, directory: Path) -> None:
    """Complete an interrupted erasure if that is possible without waiting for a reader."""
    with suppress(sqlite3.OperationalError):  # a full disk must not prevent opening the library
        finish_erasure(db, directory, timeout_seconds=0)


def _wait_for_checkpoint(db: Database, timeout_seconds: float) -> bool:
    """Poll instead of using SQLite's busy handler, which blocks all writers while it waits."""
    deadline = time.monotonic() + timeout_seconds
    while not checkpoint_wal(db):
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True
