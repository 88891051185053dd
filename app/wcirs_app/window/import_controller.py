"""Turn the paths that the reader opens into scan jobs, and report how those jobs end."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from wcirs_app.state.scan_queue import (
    ScanJob,
    ScanQueue,
    create_demo_job,
    create_import_job,
    create_recording_job,
)
from wcirs_app.window import dialogs
from wcirs_app.window.recording_dialog import ask_recordings
from wcirs_core.media.stills import STILL_SUFFIXES
from wcirs_core.study.file_names import is_study_file
from wcirs_core.transfer.file_names import is_exam_file

if TYPE_CHECKING:
    from wcirs_core.media.recordings import Recording


class ImportController:
    def __init__(
        self,
        window: QWidget,
        queue: ScanQueue,
        on_enqueued: Callable[[Sequence[ScanJob]], object],
        open_study_files: Callable[[Sequence[Path]], object],
        import_exam_files: Callable[[Sequence[Path]], object],
    ) -> None:
        self._window, self._queue, self._on_enqueued = window, queue, on_enqueued
        self._open_study_files, self._import_exam_files = open_study_files, import_exam_files

    def import_paths(self, paths: Sequence[Path]) -> None:
        """Import recordings or exam files, or open study files.

        Several recordings are joined only after confirmation: they may be of different patients.
        """

        def import_combined() -> None:
            self.enqueue_jobs([create_import_job(paths)])

        def import_separately() -> None:
            self.enqueue_jobs([create_import_job([path]) for path in paths])

        if any(map(is_study_file, paths)):
            with dialogs.report_errors(self._window):
                self._open_study_files(paths)
        elif any(map(is_exam_file, paths)):
            self._import_exam_files(paths)
        elif len(paths) == 1 or all(path.suffix.lower() in STILL_SUFFIXES for path in paths):
            import_combined()
        else:
            dialogs.ask_question(
                self._window,
                f"Are these {len(paths):,} recordings parts of one exam, or an exam each?",
                {"&One exam": import_combined, "An exam &each": import_separately},
            )

    def ask_files(self) -> None:
        title = "Open a video, clips, stills or DICOM files"
        dialogs.ask_open_paths(self._window, title, False, self.import_paths)

    def ask_directory(self) -> None:
        dialogs.ask_open_paths(self._window, "Open a folder", True, self.import_paths)

    def open_demo(self) -> None:
        self.enqueue_jobs([create_demo_job()])

    def enqueue_jobs(self, jobs: Sequence[ScanJob]) -> None:
        for job in jobs:
            self._queue.enqueue_job(job)
        self._on_enqueued(jobs)

    def report_finished_jobs(self) -> None:
        """Show the errors and warnings of the queue, and ask about ambiguous recordings."""
        for job in self._queue.take_finished_jobs():
            if job.error_message:
                dialogs.show_message(self._window, job.error_message)
            elif job.recordings:
                ask_recordings(self._window, job.recordings, self._import_recordings)
        while self._queue.warnings:
            dialogs.show_message(self._window, self._queue.warnings.pop(0))

    def _import_recordings(self, recordings: Sequence["Recording"]) -> None:
        self.enqueue_jobs(list(map(create_recording_job, recordings)))
