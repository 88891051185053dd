"""Find the exports in a directory that have finished copying.

The directory is polled, because change notifications do not cover network shares. Time is measured
on this computer's clock, because a copy can keep the modification times of its source.
"""

import hashlib
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from wcirs_core.errors import EXPECTED_ERRORS, InvalidInputError, format_error
from wcirs_core.intake.open_files import is_open_for_writing
from wcirs_core.library import Library
from wcirs_core.library.intake import find_intake_record
from wcirs_core.media.file_types import SIDECAR_SUFFIXES, is_still

DEFAULT_SETTLE_SECONDS = 20.0
RETRY_SECONDS = 300
_RECHECK_FACTOR = 10
"""An export that was processed is checked for changes after this many settle times."""
_MAX_LOOSE_STILL_COUNT = 10
_PARTIAL_SUFFIXES = (".crdownload", ".download", ".filepart", ".part", ".partial", ".tmp")
_SYSTEM_NAMES = ("$recycle.bin", "lost+found", "system volume information")


class Export(NamedTuple):
    """A file or a subdirectory of the watched directory, in the state that `signature` hashes."""

    path: Path
    signature: str


@dataclass
class _Observation:
    signature: str | None = None
    check_time: float = -math.inf
    """The earliest time at which the export is examined again."""
    is_dispatched: bool = False


def compute_signature(path: Path) -> str | None:
    """Hash the names, sizes and modification times of the files at `path`.

    Returns None if `path` has no file, or has one that is named as a partial copy.
    """
    files = sorted(filter(Path.is_file, path.rglob("*") if path.is_dir() else [path]))
    digest = hashlib.sha256()
    for file in files:
        if file.suffix.lower() in _PARTIAL_SUFFIXES:
            return None
        status = file.stat()
        digest.update(os.fsencode(f"{file}\0{status.st_size}\0{status.st_mtime_ns}\0"))
    return digest.hexdigest() if files else None


class DirectoryWatcher:
    """Returns each export once, after it has been unchanged for `settle_seconds`."""

    def __init__(
        self,
        library: Library,
        directory: Path | str,
        settle_seconds: float = DEFAULT_SETTLE_SECONDS,
        get_time: Callable[[], float] = time.monotonic,
    ) -> None:
        self.directory = Path(directory).resolve()
        library_directory = library.directory.resolve()
        contains_library = library_directory.is_relative_to(self.directory)
        if contains_library or self.directory.is_relative_to(library_directory):
            raise InvalidInputError(
                f"{self.directory} and the library {library_directory} must not contain each other."
            )
        if not 0 <= settle_seconds < math.inf:
            raise InvalidInputError(
                f"The settle time must be finite and at least 0 seconds; got {settle_seconds}."
            )
        self._settle_seconds, self._get_time = settle_seconds, get_time
        self._observations: dict[Path, _Observation] = {}
        self.warning: str | None = None
        """Why the latest poll skipped files, or could not read the directory."""

    @property
    def has_pending_exports(self) -> bool:
        """Whether an export is waiting for its settle time to pass."""
        return any(
            observation.signature and not observation.is_dispatched
            for observation in self._observations.values()
        )

    def poll_exports(self, library: Library) -> list[Export]:
        """Return the exports that have settled since the last call and are not in `library`."""
        try:
            paths = self._list_export_paths()
            self._observations = {
                path: self._observations.get(path) or _Observation() for path in paths
            }
            return [export for path in paths if (export := self._check_export(library, path))]
        except EXPECTED_ERRORS as error:
            self.warning, self._observations = format_error(error), {}
            return []

    def schedule_retry(self, export: Export, delay_seconds: float = RETRY_SECONDS) -> None:
        """Observe `export` again after `delay_seconds`, and return it even if it is unchanged."""
        # Updated in place, because the window polls on another thread.
        if observation := self._observations.get(export.path):
            observation.check_time = self._get_time() + delay_seconds
            observation.signature, observation.is_dispatched = None, False

    def _list_export_paths(self) -> list[Path]:
        paths = sorted(filter(_is_export, self.directory.iterdir()))
        if sum(map(is_still, paths)) <= _MAX_LOOSE_STILL_COUNT:
            self.warning = None
            return paths
        self.warning = (
            f"The stills directly in {self.directory} are not imported, because there are over "
            f"{_MAX_LOOSE_STILL_COUNT}; put each exam's stills in a subdirectory."
        )
        return [path for path in paths if not is_still(path)]

    def _check_export(self, library: Library, path: Path) -> Export | None:
        observation = self._observations[path]
        if self._get_time() < observation.check_time:
            return None
        try:
            signature = compute_signature(path)
        except FileNotFoundError:  # renamed or deleted during the check
            signature = None
        except OSError as error:  # a constant signature, so that the import reports the error
            signature = f"error {error.errno}"
        export = None
        if signature is None or signature != observation.signature:
            record = find_intake_record(library, path)
            observation.signature = signature
            observation.is_dispatched = record is not None and record.signature == signature
        elif not observation.is_dispatched and is_open_for_writing(path):
            observation.signature = None  # a stalled copy, which settles again once it is closed
        elif not observation.is_dispatched:
            export, observation.is_dispatched = Export(path, signature), True
        factor = _RECHECK_FACTOR if observation.is_dispatched else 1
        observation.check_time = self._get_time() + factor * self._settle_seconds
        return export


def _is_export(path: Path) -> bool:
    name = path.name.lower()
    if name.startswith((".", "~")) or name in _SYSTEM_NAMES or name.endswith(_PARTIAL_SUFFIXES):
        return False
    return not name.endswith(SIDECAR_SUFFIXES) or path.is_dir()
