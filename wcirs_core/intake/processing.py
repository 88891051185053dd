"""Import and scan settled exports, so that a failure of one blocks no other."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from wcirs_core.control import CancelledError, Control
from wcirs_core.detection.progress import ProgressCallback
from wcirs_core.detection.scanner import Scanner
from wcirs_core.errors import EXPECTED_ERRORS, InvalidInputError, format_error, log_traceback
from wcirs_core.intake.watcher import DirectoryWatcher, Export, compute_signature
from wcirs_core.library import Exam, Library
from wcirs_core.library.intake import IntakeRecord, find_intake_record, save_intake_record
from wcirs_core.library.partial_imports import retire_partial_imports
from wcirs_core.media.recordings import find_recordings


class IntakeResult(NamedTuple):
    path: Path
    exams: list[Exam]
    problems: list[str]
    replaced_exam_ids: Sequence[int] = ()
    """The deleted exams that were imported from `path` before it had finished copying."""


class ChildControl(Control):
    """Obeys `parent`, but does not cancel it. A scan that fails cancels its own control."""

    def __init__(self, parent: Control) -> None:
        super().__init__()
        self._parent = parent

    def check_interrupt(self) -> None:
        super().check_interrupt()
        self._parent.check_interrupt()


def process_export(
    library: Library,
    scanner: Scanner,
    watcher: DirectoryWatcher,
    export: Export,
    control: Control,
    on_progress: ProgressCallback = lambda progress: None,
) -> IntakeResult:
    """Import and scan each recording in `export`. Only cancellation raises.

    A failure that the export's content did not cause, such as a full disk, is retried later.
    """
    exams, problems, errors = list[Exam](), list[str](), list[Exception]()
    replaced_exam_ids = list[int]()
    with collect_error(errors):
        if compute_signature(export.path) != export.signature:  # changed while it was queued
            watcher.schedule_retry(export, delay_seconds=0)
            return IntakeResult(export.path, [], [])
        for recording in find_recordings([export.path], control.check_interrupt):
            with collect_error(errors):
                scan_control = ChildControl(control)
                exams.append(scanner.scan_recording(library, recording, scan_control, on_progress))
        partial_exam_ids = []
        for exam in exams:
            for exam_id, is_deleted in retire_partial_imports(library, export.path, exam):
                partial_exam_ids.append(exam_id)
                if is_deleted:
                    replaced_exam_ids.append(exam_id)
                else:
                    problems.append(
                        f"Exam {exam_id} was imported before the export had finished copying, "
                        f"and is marked incomplete; read exam {exam.id} instead."
                    )
        if exams and not errors:
            problems += _record_export(library, export, exams, partial_exam_ids)
    if not all(isinstance(error, InvalidInputError) for error in errors):
        watcher.schedule_retry(export)
    problems += (problem for exam in exams for problem in list_import_problems(exam))
    return IntakeResult(
        export.path, exams, [*map(format_error, errors), *problems], replaced_exam_ids
    )


def list_import_problems(exam: Exam) -> list[str]:
    """Return a sentence for each omitted part of the recording, and one if it is damaged."""
    problems = [f"Exam {exam.id} is incomplete: {message}." for message in exam.omissions]
    if len(exam.damage) > len(exam.omissions):
        problems.append(
            f"{exam.name} is damaged, so exam {exam.id} may have wrong or missing images."
        )
    return problems


@contextmanager
def collect_error(errors: list[Exception]) -> Iterator[None]:
    """Append any exception except `CancelledError` to `errors`, instead of raising it."""
    try:
        yield
    except CancelledError:
        raise
    except Exception as error:  # noqa: BLE001 - nobody is present to restart the watch
        errors.append(error)
        if not isinstance(error, EXPECTED_ERRORS):
            log_traceback(error)


def _record_export(
    library: Library, export: Export, exams: list[Exam], partial_exam_ids: list[int]
) -> list[str]:
    """Record `export` as imported. Return a warning if an earlier state is an unrelated exam."""
    previous_record = find_intake_record(library, export.path)
    save_intake_record(library, export.path, IntakeRecord(export.signature, exams[0].id))
    related_ids = (None, *partial_exam_ids, *(exam.id for exam in exams))
    if previous_record and previous_record.exam_id not in related_ids:
        return [
            f"The export changed after it was imported as exam {previous_record.exam_id}, and is "
            f"now exam {exams[0].id}; if the first copy was incomplete, delete exam "
            f"{previous_record.exam_id}."
        ]
    return []
