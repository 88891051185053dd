"""Connections and transactions. A connection belongs to the thread that opened it."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock
from sqlite_utils import Database, Migrations

from wcirs_core.errors import UnsupportedVersionError
from wcirs_core.files import stage_output

MAX_ROW_ID = 2**63 - 1
"""sqlite3 raises OverflowError for a larger parameter."""
_BUSY_TIMEOUT_SECONDS = 30
_BACKUP_STEP_PAGES = 4096
_MAX_ROWS_PER_STATEMENT = 256
_MAX_WAL_BYTES = 4 << 20
_PRAGMAS = (
    "foreign_keys = ON",
    "synchronous = FULL",  # NORMAL can lose the last commits in a power failure
    "fullfsync = ON",  # on macOS, a plain fsync leaves the data in the drive's cache
    "secure_delete = ON",
    "temp_store = MEMORY",  # keeps patients' rows out of temporary files
    "wal_autocheckpoint = 0",  # replaced by checkpoint_wal
    f"journal_size_limit = {_MAX_WAL_BYTES}",
)


def open_database(path: Path, migrations: Migrations, keep_copy: bool = True) -> Database:
    """Open or create a database that only its owner can read, and apply pending `migrations`.

    With `keep_copy`, an existing database is first copied to `<path>.before-<migration>`.
    """
    if not path.exists():
        path.touch(0o600)  # SQLite gives its journal files the same mode
    db = Database(sqlite3.connect(path, timeout=_BUSY_TIMEOUT_SECONDS), execute_plugins=False)
    try:
        _apply_pragmas(db.conn)
        _apply_migrations(db, path, migrations, keep_copy)
    except BaseException:
        db.close()
        raise
    return db


def _apply_pragmas(connection: sqlite3.Connection) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def checkpoint_wal(db: Database) -> bool:
    """Copy the write-ahead log into the database file, and return whether all of it was copied.

    Before SQLite 3.51.3, a commit that resets the log during another connection's checkpoint can
    corrupt the database. `db` therefore holds the write lock while a second connection checkpoints.
    """
    uri = format_sqlite_uri(_get_database_path(db), "mode=rw")
    with (
        closing(sqlite3.connect(uri, uri=True, timeout=_BUSY_TIMEOUT_SECONDS)) as checkpointer,
        db.conn,
    ):
        _apply_pragmas(checkpointer)
        db.conn.execute("BEGIN IMMEDIATE")
        result = checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
    is_busy, frame_count, copied_count = result
    return not is_busy and copied_count == frame_count


def _get_database_path(db: Database) -> Path:
    query = "SELECT CAST(file AS BLOB) FROM pragma_database_list WHERE name = 'main'"
    return Path(os.fsdecode(db.execute(query).fetchone()[0]))


def is_from_newer_version(db: Database, migrations: Migrations) -> bool:
    """Return whether `db` has applied a migration that is not in `migrations`."""
    return not {migration.name for migration in migrations.applied(db)} <= _list_migration_names(
        migrations
    )


def remove_migration_copies(path: Path, migrations: Migrations) -> None:
    """Delete the copies that were made of the database at `path` before its migrations."""
    for name in _list_migration_names(migrations):
        _get_migration_copy_path(path, name).unlink(missing_ok=True)


def _list_migration_names(migrations: Migrations) -> set[str]:
    with Database(memory=True, execute_plugins=False) as empty_db:
        return {migration.name for migration in migrations.pending(empty_db)}


def _get_migration_copy_path(path: Path, migration: str) -> Path:
    return path.with_name(f"{path.name}.before-{migration}")


def _apply_migrations(db: Database, path: Path, migrations: Migrations, keep_copy: bool) -> None:
    if is_from_newer_version(db, migrations):
        raise UnsupportedVersionError(
            f"{path} was saved by a newer version of WCIRS Reader; update to open it."
        )
    if migrations.pending(db):
        with FileLock(path.parent / "migration.lock", mode=0o600):
            db.enable_wal()
            if keep_copy and migrations.applied(db) and (pending := migrations.pending(db)):
                copy_path = _get_migration_copy_path(path, pending[0].name)
                with stage_output(copy_path, replace=True) as staging_path:
                    copy_database(db.conn, staging_path)
            migrations.apply(db)


def copy_database(
    source: sqlite3.Connection,
    path: Path,
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> None:
    """Copy a snapshot of `source` to the owner-only file `path`, without blocking writers."""

    def report_progress(_: int, remaining_count: int, page_count: int) -> None:
        on_progress(1 - remaining_count / max(page_count, 1))

    path.unlink(missing_ok=True)
    path.touch(0o600)
    # No other process has the file open, and locking can fail on a network mount.
    with closing(sqlite3.connect(format_sqlite_uri(path, "nolock=1"), uri=True)) as copy, source:
        copy.execute("PRAGMA journal_mode = OFF")
        # Outside a transaction, every commit by another connection would restart the copy.
        source.execute("BEGIN")
        source.execute("SELECT count(*) FROM sqlite_schema").fetchall()
        source.backup(copy, pages=_BACKUP_STEP_PAGES, progress=report_progress)


def open_read_only(path: Path) -> Database:
    """Open the database at `path` without modifying it or creating a write-ahead log."""
    # A read-only connection creates a log unless it is immutable, and an immutable connection
    # ignores the commits in an existing log.
    has_log = path.with_name(f"{path.name}-wal").exists()
    options = f"mode=ro&immutable={int(not has_log)}"
    return Database(
        sqlite3.connect(format_sqlite_uri(path, options), uri=True), execute_plugins=False
    )


def format_sqlite_uri(path: Path, options: str) -> str:
    """Return a file URI. `Path.as_uri` gives a UNC path an authority, which SQLite rejects."""
    return f"file:{quote(os.fsencode(path), safe='')}?{options}"


@contextmanager
def open_transaction(db: Database) -> Iterator[None]:
    """Open a write transaction, or a savepoint if one is already open.

    The write lock is acquired immediately: a deferred transaction that reads first fails, without
    waiting, if another connection commits before its first write.
    """
    if db.conn.in_transaction:
        with db.atomic():
            yield
        return
    db.conn.execute("BEGIN IMMEDIATE")
    with db.conn:
        yield
    # The commit is durable, so a failed checkpoint is not the caller's error. The next one retries.
    with suppress(OSError, sqlite3.OperationalError):
        if Path(f"{_get_database_path(db)}-wal").stat().st_size > _MAX_WAL_BYTES:
            checkpoint_wal(db)


def insert_row(db: Database, table: str, row: Mapping[str, Any]) -> int:
    """Insert `row` and return its ID, without the schema queries of `Table.insert`."""
    columns = ", ".join(f'"{column}"' for column in row)
    statement = f"INSERT INTO {table} ({columns}) VALUES ({', '.join('?' * len(row))})"
    return db.execute(statement, list(row.values())).lastrowid or 0


def insert_rows(db: Database, table: str, rows: Sequence[Sequence[Any]]) -> None:
    """Insert complete `rows` with few statements. `executemany` releases the GIL for each row."""
    for start in range(0, len(rows), _MAX_ROWS_PER_STATEMENT):
        chunk = rows[start : start + _MAX_ROWS_PER_STATEMENT]
        placeholders = ",".join([f"({','.join('?' * len(chunk[0]))})"] * len(chunk))
        db.execute(f"INSERT INTO {table} VALUES {placeholders}", list(chain.from_iterable(chunk)))


def get_timestamp() -> str:
    """Return the current UTC time in ISO 8601 format, to the millisecond."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")
