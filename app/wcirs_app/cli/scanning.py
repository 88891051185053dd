"""Commands that import and scan exams."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Typer

from wcirs_app.cli.console import open_progress_bar, print_json, print_message
from wcirs_app.cli.options import (
    DeviceOption,
    ExamIdArgument,
    JsonOption,
    LibraryOption,
    ListImagesOption,
    ModelOption,
    SeparateExamsOption,
    SingleStageOption,
)
from wcirs_core.control import CancelledError
from wcirs_core.detection.engine import Device
from wcirs_core.errors import EXPECTED_ERRORS, format_error

if TYPE_CHECKING:
    from wcirs_core.detection.progress import ProgressCallback
    from wcirs_core.media.recordings import Recording

commands = Typer()


@commands.command("scan")
def scan_exams(
    paths: Annotated[
        list[Path], Argument(help="Videos, stills, DICOM files, or directories of them.")
    ],
    separate_exams: SeparateExamsOption = False,
    as_json: JsonOption = False,
    include_images: ListImagesOption = False,
    library_directory: LibraryOption = None,
    model_path: ModelOption = None,
    device: DeviceOption = Device.AUTO,
    single_stage: SingleStageOption = False,
) -> None:
    """Import the paths as one exam and scan it, or resume its interrupted scan."""
    from wcirs_app.cli.documents import print_exam, serialise_exam
    from wcirs_core.detection.model_registry import BUNDLED_MODEL_NAME, ModelRegistry
    from wcirs_core.detection.scanner import Scanner
    from wcirs_core.intake.processing import list_import_problems
    from wcirs_core.library import Exam, Library

    registry, deferred_exams = ModelRegistry(library_directory), list[Exam]()
    # An upgrade changes the bundled model, which is not a request to scan again.
    is_model_chosen = model_path is not None or registry.get_default_name() != BUNDLED_MODEL_NAME
    scanner = Scanner(
        registry.load_model(model_path),
        device,
        single_stage=single_stage,
        rescan=is_model_chosen,
        defer_second_stage=deferred_exams.append,
    )
    exams, documents, error_messages = [], [], list[str]()
    with Library(library_directory) as library:
        # Every first stage precedes the second stages, so that each exam is readable early.
        for recording in _iter_recordings(paths, separate_exams, error_messages):
            with _collect_error(error_messages), _open_scan_progress() as on_progress:
                exams.append(scanner.scan_recording(library, recording, on_progress=on_progress))
        for exam in exams:
            with _collect_error(error_messages):
                if exam in deferred_exams:
                    with _open_scan_progress() as on_progress:
                        exam = scanner.run_second_stage(library, exam, on_progress=on_progress)
                if not scanner.has_same_model(exam):
                    print_message(
                        f"Exam {exam.id} keeps its scan by another model; "
                        f"--model {BUNDLED_MODEL_NAME} scans it again."
                    )
                error_messages += list_import_problems(exam)
                findings = library.list_findings(exam)
                if as_json:
                    documents.append(serialise_exam(library, exam, findings, include_images))
                else:
                    print_exam(library, exam, findings, include_images)
    if as_json and (separate_exams or documents):
        print_json(documents if separate_exams else documents[0])
    for message in error_messages:
        print_message(message)
    raise Exit(bool(error_messages))


@commands.command("rescore")
def run_second_stage(
    exam_id: ExamIdArgument,
    as_json: JsonOption = False,
    library_directory: LibraryOption = None,
    model_path: ModelOption = None,
    device: DeviceOption = Device.AUTO,
) -> None:
    """Run the second stage of an exam's scan, if it is pending or was left out."""
    from wcirs_app.cli.documents import print_exam_document
    from wcirs_core.detection.model_registry import ModelRegistry
    from wcirs_core.detection.scanner import Scanner
    from wcirs_core.library import Library

    scanner = Scanner(ModelRegistry(library_directory).load_model(model_path), device)
    with Library(library_directory) as library:
        with _open_scan_progress() as on_progress:
            exam = scanner.run_second_stage(library, library.exam(exam_id), on_progress=on_progress)
        print_exam_document(library, exam, library.list_findings(exam), as_json)


def _iter_recordings(
    paths: list[Path], is_separate: bool, error_messages: list[str]
) -> Iterator["Recording"]:
    """Yield the recordings to scan, and append the message of each failure to `error_messages`."""
    from wcirs_core.media.recordings import find_recording, find_recordings, split_paths

    for group in split_paths(paths) if is_separate else [paths]:
        with _collect_error(error_messages):
            yield from find_recordings(group) if is_separate else [find_recording(group)]


@contextmanager
def _collect_error(error_messages: list[str]) -> Iterator[None]:
    """Append the message of an expected error to `error_messages`. Ctrl+C ends the command."""
    try:
        yield
    except KeyboardInterrupt:
        raise CancelledError from None
    except BrokenPipeError:  # Typer exits silently if standard output has been closed
        raise
    except EXPECTED_ERRORS as error:
        error_messages.append(format_error(error))


@contextmanager
def _open_scan_progress() -> Iterator["ProgressCallback"]:
    with open_progress_bar() as show_progress:
        yield lambda progress: show_progress(
            progress.fraction, 1, f"Exam {progress.exam.id}: {progress}"
        )
