"""Pause, stop, resume or repeat an exam's scan, from the worklist or the reading room."""

from collections.abc import Callable

from PySide6.QtWidgets import QWidget

from wcirs_app.state.scan_queue import ScanJob, ScanQueue, create_rescan_job, create_resume_job
from wcirs_app.window import dialogs
from wcirs_app.window.commands import Command
from wcirs_core.errors import InvalidStateError
from wcirs_core.library import Exam
from wcirs_core.reports.coverage import format_scan_coverage


class ScanControls:
    """Scan commands for the exam and job that `get_target` returns; either may be None."""

    def __init__(
        self,
        owner: QWidget,
        queue: ScanQueue,
        get_target: Callable[[], tuple[Exam | None, ScanJob | None]],
    ) -> None:
        self._owner, self._queue, self._get_target = owner, queue, get_target

    def toggle_pause(self) -> None:
        """Pause or resume the job, or queue a new one if the exam is only partly scanned."""
        exam, job = self._get_target()
        if job:
            job.control.set_paused(not job.control.is_paused)
        elif exam and not exam.is_scanned:
            self._queue.enqueue_job(create_resume_job(exam))
        elif exam and exam.is_second_stage_pending:
            self.run_second_stage()

    def run_second_stage(self) -> None:
        exam, _ = self._get_target()
        if exam and not exam.can_run_second_stage:
            raise InvalidStateError(
                f"No second stage can run for this exam: {format_scan_coverage(exam)}."
            )
        if exam:
            self._queue.enqueue_second_stage(exam, is_requested=True)

    def stop_scan(self) -> None:
        exam, job = self._get_target()
        if exam:
            self._queue.cancel_jobs(exam.id)
        elif job:
            job.control.cancel()

    def confirm_rescan(self) -> None:
        exam, job = self._get_target()
        if job:
            raise InvalidStateError("This exam is being scanned; stop that scan first.")
        if exam:
            question = (
                f"Scan this exam again with the model {self._queue.model_name}?\n\nFindings with a "
                "decision stay, and the others give way to the new scan's."
            )
            dialogs.ask_question(
                self._owner,
                question,
                {"&Scan": lambda: self._queue.enqueue_job(create_rescan_job(exam))},
            )

    def create_commands(self) -> list[Command]:
        return [
            Command("&Pause or resume the scan", self.toggle_pause, "Ctrl+P"),
            Command("&Stop the scan", self.stop_scan, "Ctrl+."),
            Command("Run the second stage", self.run_second_stage),
            Command("Scan a&gain…", self.confirm_rescan),
        ]
