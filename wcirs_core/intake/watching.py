"""Watch a directory, and run second stages only while no export waits for its first stage."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

from wcirs_core.control import CancelledError, Control
from wcirs_core.detection.engine import Device
from wcirs_core.detection.model import Model
from wcirs_core.detection.progress import Progress
from wcirs_core.detection.scanner import Scanner
from wcirs_core.errors import InvalidStateError, NotFoundError, format_error
from wcirs_core.intake.processing import ChildControl, IntakeResult, collect_error, process_export
from wcirs_core.intake.watcher import DirectoryWatcher, Export
from wcirs_core.library import Exam, Library

_POLL_SECONDS = 0.5


def watch_directory(
    library: Library,
    watcher: DirectoryWatcher,
    model: Model | None = None,
    device: Device = Device.AUTO,
    *,
    single_stage: bool = False,
    control: Control | None = None,
    stop_when_idle: bool = False,
    on_rescored: Callable[[Exam], object] = lambda exam: None,
) -> Iterator[IntakeResult]:
    """Yield the result of each export after its first stage, until `control` is cancelled.

    `on_rescored` receives each exam whose second stage finishes, including those that were pending
    in `library` at the start. With `stop_when_idle`, it ends once no export or second stage is
    waiting. A directory that becomes unavailable is reported once and polled again.
    """
    control, previous_warning = control or Control(), None
    deferred_exams, exports = deque[Exam](), deque[Export]()
    scanner = Scanner(
        model,
        device,
        single_stage=single_stage,
        rescan=False,
        defer_second_stage=deferred_exams.append,
    )
    if not single_stage:
        deferred_exams += (
            exam
            for exam in library.exams()
            if exam.is_second_stage_pending and scanner.has_same_model(exam)
        )
    next_poll_time = 0.0

    def poll_exports() -> bool:
        nonlocal next_poll_time
        if time.monotonic() >= next_poll_time:
            exports.extend(watcher.poll_exports(library))
            next_poll_time = time.monotonic() + _POLL_SECONDS
        return bool(exports)

    while not control.is_cancelled:
        poll_exports()
        if watcher.warning and watcher.warning != previous_warning:
            yield IntakeResult(watcher.directory, [], [watcher.warning])
        previous_warning = watcher.warning
        result = IntakeResult(watcher.directory, [], [])
        with suppress(CancelledError):  # an interrupted second stage stays first in the queue
            if exports:
                result = process_export(library, scanner, watcher, exports.popleft(), control)
            elif deferred_exams:
                result.problems.extend(
                    _rescore_exam(
                        library, scanner, deferred_exams[0], control, poll_exports, on_rescored
                    )
                )
                deferred_exams.popleft()
            elif stop_when_idle and not watcher.has_pending_exports:
                return
            else:
                time.sleep(_POLL_SECONDS)
        if result.exams or result.problems:
            yield result


def _rescore_exam(
    library: Library,
    scanner: Scanner,
    exam: Exam,
    control: Control,
    should_stop: Callable[[], bool],
    on_rescored: Callable[[Exam], object],
) -> list[str]:
    """Run the second stage of `exam`, and return its error messages.

    Raises `CancelledError` once `should_stop` returns True. The stored batches are retained.
    """
    stage_control, errors = ChildControl(control), list[Exception]()

    def cancel_if_requested(progress: Progress) -> None:
        if should_stop():
            stage_control.cancel()

    rescored_exam = None
    # The suppressed errors mean that another process is scanning the exam, or has deleted it.
    with collect_error(errors), suppress(InvalidStateError, NotFoundError):
        rescored_exam = scanner.run_second_stage(library, exam, stage_control, cancel_if_requested)
    if rescored_exam:
        on_rescored(rescored_exam)
    return [f"The second stage of exam {exam.id} failed: {format_error(error)}" for error in errors]
