"""Check a library without modifying it.

No result contains a path or stored text, because either can contain a patient's name.
"""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from wcirs_core.library import schema
from wcirs_core.library.database import is_from_newer_version, open_read_only
from wcirs_core.library.disk import RESERVED_BYTES, is_on_network_mount, is_writable
from wcirs_core.library.layout import DATABASE_FILE, IMAGES_DIRECTORY, get_store_path
from wcirs_core.library.manifest import is_structure_intact, load_manifest, verify_images

ProgressCallback = Callable[[int, int], None]
"""Receives the completed and the total amount of work. It may raise to cancel."""
_PROGRESS_INTERVAL = 256


@dataclass
class Health:
    """The result of a library check. `problems` is empty if the library is intact."""

    exists: bool = False
    exams: int | None = None
    """The exam count, including study cases, or None if the database is unreadable."""
    free_bytes: int | None = None
    problems: list[str] = field(default_factory=list)


def check_library(
    directory: Path, on_progress: ProgressCallback = lambda done, total: None
) -> Health:
    """Check the directory, the database and every image. `on_progress` counts images."""
    with _collect_problems() as health:
        _check_directory(directory, health, on_progress)
    return health


def check_library_contents(
    directory: Path, on_progress: ProgressCallback = lambda done, total: None
) -> Health:
    """Check the database and every image, but not the location, as is right for a backup."""
    with _collect_problems() as health:
        health.exists = True
        _check_database(directory, health, on_progress)
    return health


@contextmanager
def _collect_problems() -> Iterator[Health]:
    """Yield a new `Health`, and append any I/O or database error to its problems."""
    health = Health()
    try:
        yield health
    except OSError as error:
        health.problems.append(f"The library cannot be read: {error.strerror}.")
    except sqlite3.DatabaseError as error:
        cause = getattr(error, "sqlite_errorname", "damaged text")  # its message can quote a row
        health.problems.append(f"The library's database cannot be read ({cause}).")


def _check_directory(directory: Path, health: Health, on_progress: ProgressCallback) -> None:
    existing_directory = next(path for path in (directory, *directory.parents) if path.exists())
    database_path = directory / DATABASE_FILE
    health.exists = database_path.exists()
    health.free_bytes = shutil.disk_usage(existing_directory).free
    if health.free_bytes < RESERVED_BYTES:
        health.problems.append("The library's disk is too full for another exam.")
    if is_on_network_mount(directory):
        health.problems.append("The library's folder is on a network share.")
    if not is_writable(database_path):
        health.problems.append("The library's folder cannot be written to.")
    if not health.exists:
        if any(directory.glob(f"{IMAGES_DIRECTORY}/*.sqlite")):
            health.problems.append("The library has images, but its database is missing.")
        return
    if (
        os.name == "posix"
        and directory.stat().st_mode & 0o011
        and database_path.stat().st_mode & 0o044
    ):
        health.problems.append("Other users of this computer can read the library.")
    _check_database(directory, health, on_progress)


def _check_database(directory: Path, health: Health, on_progress: ProgressCallback) -> None:
    with open_read_only(directory / DATABASE_FILE) as db:
        if is_from_newer_version(db, schema.migrations):
            health.problems.append("The library was saved by a newer version of WCIRS Reader.")
            return
        is_database_intact = db.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
        if not is_database_intact or db.execute("PRAGMA foreign_key_check").fetchall():
            health.problems.append("The library's database is damaged.")
            return
        query = "SELECT id, source_hash, images, package FROM exams ORDER BY id"
        exams = db.execute(query).fetchall()
    health.exams = len(exams)
    verified_count, total_count = 0, sum(image_count for _, _, image_count, _ in exams)
    for exam_id, source_hash, image_count, package_id in exams:
        # One connection per exam, because a long-lived snapshot would block an erasure.
        with open_read_only(directory / DATABASE_FILE) as db:
            manifest = load_manifest(db, exam_id)
        path, is_intact = get_store_path(directory, source_hash), True
        with closing(verify_images(path, image_count, manifest)) as entries:
            for entry in entries:
                is_intact &= entry is not None
                verified_count += 1
                if verified_count % _PROGRESS_INTERVAL == 0 or verified_count == total_count:
                    on_progress(verified_count, total_count)
        if not (is_intact and is_structure_intact(path)):
            remedy = "opening its study package" if package_id else f"`wcirs repair {exam_id}`"
            health.problems.append(
                f"Images of exam {exam_id} are missing or damaged; {remedy} rebuilds them."
            )
