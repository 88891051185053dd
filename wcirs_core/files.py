"""Write files atomically and durably, and overwrite them only on request."""

import os
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock

from wcirs_core.errors import StorageError

_SCRATCH_PREFIX = ".wcirs-"
_FLUSH_THREAD_COUNT = 32  # concurrent fsync calls overlap their disk latency


def format_file_name(path: Path) -> str:
    """Return the name of `path`, with U+FFFD for each byte that is not valid UTF-8."""
    return os.fsencode(path.name).decode(errors="replace")


def require_writable(path: Path, replace: bool) -> None:
    """Raise StorageError if `path` has no parent directory, or exists and `replace` is false.

    An empty directory counts as absent.
    """
    if os.path.lexists(path) and not replace and not _is_empty_directory(path):
        raise _create_exists_error(path)
    if not path.parent.is_dir():
        raise StorageError(f"There is no folder {path.parent} to write {path.name} in.")


@contextmanager
def stage_output(path: Path, replace: bool = False) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, which is flushed and moved to `path`."""
    require_writable(path, replace)
    fills_directory = _is_empty_directory(path)
    destination = path if fills_directory else path.parent
    with create_scratch_directory(destination) as scratch_directory:
        staging_path = scratch_directory / path.absolute().name
        yield staging_path
        with ThreadPoolExecutor(_FLUSH_THREAD_COUNT) as executor:
            list(executor.map(flush_path, [staging_path, *staging_path.rglob("*")]))
        if not (fills_directory and staging_path.is_dir()):
            (Path.replace if replace else _move_exclusively)(staging_path, path)
        elif _is_empty_directory(path):
            # The directory is retained: it has its owner's permissions and may be a mount point.
            for child in list(staging_path.iterdir()):
                _move_exclusively(child, path / child.name)
        else:
            raise _create_exists_error(path)
        flush_path(destination)


@contextmanager
def create_scratch_directory(parent: Path) -> Iterator[Path]:
    """Yield a private temporary directory in `parent`, for patient data that must not go to /tmp.

    It is locked while in use, so that `remove_stale_scratch` can recognise one that a crash left.
    """
    remove_stale_scratch(parent)
    scratch_directory = parent.absolute() / f"{_SCRATCH_PREFIX}{uuid4().hex[:12]}"
    try:
        # On Windows, mode 0o700 (as in mkdtemp) sets an owner-only ACL, which a staged file would
        # keep after its move. Any other mode inherits the ACL of `parent`.
        scratch_directory.mkdir(0o777 if sys.platform == "win32" else 0o700)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(parent)) from None
    lock = FileLock(scratch_directory / "lock", mode=0o600)
    try:
        with suppress(OSError):  # without lock support, no process can remove it as stale either
            lock.acquire()
        (scratch_directory / "work").mkdir()
        yield scratch_directory / "work"
    finally:
        lock.release()
        shutil.rmtree(scratch_directory, ignore_errors=True)


def remove_stale_scratch(parent: Path) -> None:
    """Remove the scratch directories in `parent` whose processes have terminated."""
    for work_directory in list(parent.glob(f"{_SCRATCH_PREFIX}*/work")):
        with suppress(OSError):
            with FileLock(work_directory.with_name("lock"), timeout=0, mode=0o600):
                pass
            shutil.rmtree(work_directory.parent)


def _move_exclusively(source: Path, destination: Path) -> None:
    """Move `source` by a hard link, which, unlike a rename, fails if `destination` exists."""
    try:
        os.link(source, destination)
    except OSError:  # `destination` exists, `source` is a directory, or no hard links (FAT)
        if os.path.lexists(destination):
            raise _create_exists_error(destination) from None
        source.rename(destination)


def flush_path(path: Path) -> None:
    """Flush `path` to disk, so that a power failure cannot leave a name without its data."""
    if path.is_dir():
        with suppress(OSError):  # Windows and some network mounts cannot flush a directory
            _sync_path(path, os.O_RDONLY)
    else:
        _sync_path(path, os.O_RDWR)


def _sync_path(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # where fsync leaves the data in the drive's cache
            import fcntl

            with suppress(OSError):  # not every file system supports it
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


def _is_empty_directory(path: Path) -> bool:
    return path.is_dir() and all(child.name.startswith(_SCRATCH_PREFIX) for child in path.iterdir())


def _create_exists_error(path: Path) -> StorageError:
    return StorageError(f"{path} already exists; choose another name or remove it.")
