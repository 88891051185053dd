"""The window's watched directory, whose settled exports become jobs of the scan queue."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from wcirs_app.state.scan_queue import ScanJob, ScanQueue
from wcirs_core.control import CancelledError
from wcirs_core.files import format_file_name
from wcirs_core.library import Exam, Library
from wcirs_core.library.intake import load_watched_directory, save_watched_directory

if TYPE_CHECKING:
    from wcirs_core.detection.scanner import Scanner
    from wcirs_core.intake.watcher import DirectoryWatcher, Export

POLL_INTERVAL_SECONDS = 2.0


class IntakeState:
    """Polls on a worker thread, because a network share can block for a long time."""

    def __init__(self, library: Library, queue: ScanQueue) -> None:
        self._library, self._queue = library, queue
        self._executor = ThreadPoolExecutor(1, "intake")
        self._poll_future: Future[list[ScanJob]] | None = None
        self._next_poll_time = 0.0
        self._watcher: DirectoryWatcher | None = None
        self._problems_by_path: dict[Path, list[str]] = {}
        self.directory = load_watched_directory(library)

    def list_problems(self) -> list[str]:
        """Return the problems of the directory, and those of each export's latest attempt."""
        warning = self._watcher.warning if self._watcher else None
        return ([warning] if warning else []) + [
            f"{format_file_name(path)}: {problem}"
            for path, problems in self._problems_by_path.copy().items()
            for problem in problems
        ]

    def clear_problems(self) -> None:
        self._problems_by_path.clear()

    def set_directory(self, directory: Path | None) -> None:
        """Watch `directory` now and at later starts, or stop watching for None."""
        watcher = _create_watcher(self._library, directory) if directory else None
        save_watched_directory(self._library, watcher.directory if watcher else None)
        self.directory = watcher.directory if watcher else None
        self._watcher, self._poll_future = watcher, None

    def enqueue_settled_exports(self) -> None:
        """Queue the jobs of a finished poll, and start the next poll when it is due."""
        if self._poll_future and self._poll_future.done():
            future, self._poll_future = self._poll_future, None
            for job in future.result():
                self._queue.enqueue_job(job)
        if self.directory and not self._poll_future and monotonic() >= self._next_poll_time:
            self._next_poll_time = monotonic() + POLL_INTERVAL_SECONDS
            self._watcher = self._watcher or _create_watcher(self._library, self.directory)
            self._poll_future = self._executor.submit(self._poll_directory, self._watcher)

    def close(self) -> None:
        self._executor.shutdown()

    def _poll_directory(self, watcher: "DirectoryWatcher") -> list[ScanJob]:
        with Library(self._library.directory) as library:
            return [self._create_job(watcher, export) for export in watcher.poll_exports(library)]

    def _create_job(self, watcher: "DirectoryWatcher", export: "Export") -> ScanJob:
        def run_scan(scanner: "Scanner", library: Library, job: ScanJob) -> Exam:
            from wcirs_core.intake.processing import process_export

            result = process_export(
                library, scanner, watcher, export, job.control, job.update_progress
            )
            self._problems_by_path[export.path] = result.problems
            if not result.exams:
                raise CancelledError  # an error would open a dialog during another exam's read
            return result.exams[-1]

        return ScanJob(format_file_name(export.path), run_scan)


def _create_watcher(library: Library, directory: Path) -> "DirectoryWatcher":
    # Deferred, because it imports the image libraries, which would delay the window.
    from wcirs_core.intake.watcher import DEFAULT_SETTLE_SECONDS, DirectoryWatcher

    return DirectoryWatcher(library, directory, DEFAULT_SETTLE_SECONDS)
