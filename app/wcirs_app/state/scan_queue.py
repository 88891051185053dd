"""The detector threads, which keep the model loaded and scan queued exams in order.

Second stages have their own thread, which waits while any first stage runs.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from wcirs_app.state.thread_priority import lower_thread_priority
from wcirs_core.control import CancelledError, Control
from wcirs_core.detection.engine import Device
from wcirs_core.detection.model import Model
from wcirs_core.detection.model_registry import ModelRegistry
from wcirs_core.detection.progress import Progress
from wcirs_core.errors import (
    EXPECTED_ERRORS,
    InvalidStateError,
    NotFoundError,
    format_error,
    log_traceback,
)
from wcirs_core.files import format_file_name
from wcirs_core.library import Exam, Library

if TYPE_CHECKING:
    from wcirs_core.detection.scanner import Scanner
    from wcirs_core.media.recordings import Recording

_YIELD_POLL_SECONDS = 0.1


@dataclass(eq=False)
class ScanJob:
    """A queued scan. The detector thread writes its fields, and the window polls them."""

    name: str
    task: Callable[["Scanner", Library, "ScanJob"], Exam]
    exam_id: int | None = None
    control: Control = field(default_factory=Control)
    progress: Progress | None = None
    has_started: bool = False
    has_ended: bool = False
    error_message: str | None = None
    recordings: Sequence["Recording"] = ()
    """Set instead of `error_message` if the paths hold several exams for the reader to select."""
    is_second_stage: bool = False
    opening_text: str = "Opening"
    """The status from the job's start until its first progress."""

    def update_progress(self, progress: Progress) -> None:
        self.progress, self.exam_id = progress, progress.exam.id

    @property
    def status_text(self) -> str:
        if self.control.is_paused:
            return "Paused"
        if self.is_second_stage:
            return str(self.progress or "Second stage pending")
        if not self.has_started:
            return "Waiting"
        return f"Scanning: {self.progress}" if self.progress else self.opening_text


def create_import_job(paths: Sequence[Path]) -> ScanJob:
    """Return a job that imports and scans `paths` as one exam."""

    def run_scan(scanner: "Scanner", library: Library, job: ScanJob) -> Exam:
        from wcirs_core.media.recordings import MultipleRecordingsError

        try:
            return scanner.scan(library, paths, job.control, job.update_progress)
        except MultipleRecordingsError as error:
            job.recordings = error.recordings
            raise CancelledError from None

    return ScanJob(format_file_name(paths[0]), run_scan)


def create_recording_job(recording: "Recording") -> ScanJob:
    """Return a job that imports and scans one of the recordings found in a set of paths."""

    def run_scan(scanner: "Scanner", library: Library, job: ScanJob) -> Exam:
        return scanner.scan_recording(library, recording, job.control, job.update_progress)

    return ScanJob(recording.name, run_scan)


def create_resume_job(exam: Exam) -> ScanJob:
    """Return a job that continues the interrupted scan of `exam`."""

    def run_scan(scanner: "Scanner", library: Library, job: ScanJob) -> Exam:
        return scanner.resume_scan(library, exam, job.control, job.update_progress)

    return ScanJob(exam.name, run_scan, exam.id)


def create_rescan_job(exam: Exam) -> ScanJob:
    """Return a job that scans `exam` with the current model, unless that model already has."""

    def run_scan(scanner: "Scanner", library: Library, job: ScanJob) -> Exam:
        if exam.is_scanned and scanner.has_same_model(exam):
            raise InvalidStateError(
                "That model has already scanned this exam; File > Models has others."
            )
        return scanner.resume_scan(library, exam, job.control, job.update_progress)

    return ScanJob(exam.name, run_scan, exam.id)


def create_demo_job() -> ScanJob:
    """Return a job that generates the synthetic exam, if it is missing, and scans it."""

    def run_scan(scanner: "Scanner", library: Library, job: ScanJob) -> Exam:
        from wcirs_core.media.synthetic import write_synthetic_exam

        video_path = library.directory / "synthetic-demo.mp4"
        if not video_path.exists():
            write_synthetic_exam(video_path, checkpoint=job.control.check_interrupt)
        return scanner.scan(library, [video_path], job.control, job.update_progress)

    return ScanJob("Synthetic demo", run_scan, opening_text="Generating images")


def _create_second_stage_job(exam: Exam, control: Control, is_requested: bool) -> ScanJob:
    def run_scan(scanner: "Scanner", library: Library, job: ScanJob) -> Exam:
        try:
            return scanner.run_second_stage(library, exam, job.control, job.update_progress)
        except (InvalidStateError, NotFoundError):
            # Another process has the exam, or its model is missing. The exam shows as pending.
            if is_requested:
                raise
            raise CancelledError from None

    return ScanJob(exam.name, run_scan, exam.id, control, is_second_stage=True)


class _YieldingControl(Control):
    """Also blocks while `should_yield` returns True."""

    def __init__(self, should_yield: Callable[[], bool]) -> None:
        super().__init__()
        self._should_yield = should_yield

    def check_interrupt(self) -> None:
        while self._should_yield() and not self.is_cancelled:
            time.sleep(_YIELD_POLL_SECONDS)
        super().check_interrupt()


class ScanQueue:
    def __init__(
        self,
        library_directory: Path,
        model: Path | None = None,
        device: Device = Device.AUTO,
        single_stage: bool = False,
    ) -> None:
        """`single_stage` leaves out every second stage that the reader does not request."""
        self._is_single_stage = single_stage
        self._library_directory, self.device = library_directory, device
        self.model_registry = ModelRegistry(library_directory)
        self.model = model
        """The path of a model that overrides the library's default."""
        self._cached_scanner: tuple[tuple[Path, int], Scanner] | None = None
        self.warnings: list[str] = []
        """Messages for the window to show, such as a GPU failure."""
        self._scanner_lock = threading.Lock()
        self._executor = ThreadPoolExecutor(1, "detector", lower_thread_priority)
        self._second_stage_executor = ThreadPoolExecutor(1, "second stage", lower_thread_priority)
        self._deferred_exams: deque[Exam] = deque()
        self.jobs: list[ScanJob] = []

    @property
    def model_name(self) -> str:
        return (
            format_file_name(self.model) if self.model else self.model_registry.get_default_name()
        )

    def enqueue_job(self, job: ScanJob) -> None:
        self.jobs.append(job)
        executor = self._second_stage_executor if job.is_second_stage else self._executor
        executor.submit(self._run_job, job)

    def enqueue_second_stage(self, exam: Exam, is_requested: bool = False) -> None:
        """Queue the second stage of `exam`, at the reader's request or automatically, once."""
        is_queued = any(job.is_second_stage and job.exam_id == exam.id for job in self.jobs)
        if not is_queued and (is_requested or not self._is_single_stage):
            control = _YieldingControl(self._is_first_stage_running)
            self.enqueue_job(_create_second_stage_job(exam, control, is_requested))

    def preload_scanner(self) -> None:
        """Load the model on the detector thread. The next job repeats and reports any failure."""
        self._executor.submit(self.load_scanner)

    def find_job(self, exam_id: int) -> ScanJob | None:
        return next((job for job in self.jobs if job.exam_id == exam_id), None)

    def cancel_jobs(self, exam_id: int) -> None:
        for job in self.jobs:
            if job.exam_id == exam_id:
                job.control.cancel()

    def take_finished_jobs(self) -> list[ScanJob]:
        """Remove and return the jobs that have ended or were cancelled before they started.

        It also queues the second stages that those jobs have deferred.
        """
        finished_jobs = [
            job
            for job in self.jobs
            if job.has_ended or (job.control.is_cancelled and not job.has_started)
        ]
        self.jobs = [job for job in self.jobs if job not in finished_jobs]
        while self._deferred_exams:
            self.enqueue_second_stage(self._deferred_exams.popleft())
        return finished_jobs

    def close(self) -> None:
        """Cancel all jobs and wait for the detector threads to exit."""
        for job in self.jobs:
            job.control.cancel()
        self._executor.shutdown()
        self._second_stage_executor.shutdown()

    def load_scanner(self) -> "Scanner":
        """Return the scanner for the current model, reloading it if the model file changed."""
        # Deferred, because it imports the video libraries, which would delay the window.
        from wcirs_core.detection.scanner import Scanner

        path = self.model_registry.resolve_path(self.model)
        cache_key = (path, path.stat().st_mtime_ns)
        with self._scanner_lock:
            if not self._cached_scanner or self._cached_scanner[0] != cache_key:
                scanner = Scanner(
                    Model.load(path),
                    self.device,
                    self.warnings.append,
                    single_stage=self._is_single_stage,
                    rescan=False,
                    defer_second_stage=self._deferred_exams.append,
                )
                _ = scanner.detector  # loads the engine, so that the first scan does not wait
                self._cached_scanner = cache_key, scanner
            return self._cached_scanner[1]

    def _is_first_stage_running(self) -> bool:
        return any(
            job.has_started and not (job.has_ended or job.is_second_stage or job.control.is_paused)
            for job in self.jobs
        )

    def _run_job(self, job: ScanJob) -> None:
        job.has_started = True
        try:
            job.control.check_interrupt()
            with Library(self._library_directory) as library:
                job.exam_id = job.task(self.load_scanner(), library, job).id
        except CancelledError:
            pass
        except Exception as error:  # noqa: BLE001 - the window reports it; later jobs still run
            job.error_message = format_error(error)
            if not isinstance(error, EXPECTED_ERRORS):
                log_traceback(error)
        finally:
            job.has_ended = True
