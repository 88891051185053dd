"""The command that watches a directory for exports."""

import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from wcirs_app.cli.console import print_json, print_line, print_message
from wcirs_app.cli.options import (
    DeviceOption,
    JsonOption,
    LibraryOption,
    ModelOption,
    SingleStageOption,
)
from wcirs_core.detection.engine import Device
from wcirs_core.errors import NotFoundError
from wcirs_core.files import format_file_name

commands = Typer()


@commands.command("watch")
def watch_for_exports(
    directory: Annotated[Path, Argument(help="Each file or subdirectory in it is one export.")],
    settle_seconds: Annotated[
        float | None,
        Option(
            "--settle-seconds",
            min=0,
            help="How long an export must be unchanged before it is imported.",
            show_default="20",
        ),
    ] = None,
    stop_when_idle: Annotated[
        bool, Option("--once", help="Exit when every export has been scanned.")
    ] = False,
    as_json: JsonOption = False,
    library_directory: LibraryOption = None,
    model_path: ModelOption = None,
    device: DeviceOption = Device.AUTO,
    single_stage: SingleStageOption = False,
) -> None:
    """Import and scan each export in a directory once it has finished copying, until stopped."""
    from wcirs_core.detection.model_registry import ModelRegistry
    from wcirs_core.intake.watcher import DEFAULT_SETTLE_SECONDS, DirectoryWatcher
    from wcirs_core.intake.watching import watch_directory
    from wcirs_core.library import Exam, Library
    from wcirs_core.reports.coverage import format_scan_status

    def print_status(exam: Exam) -> None:
        if not as_json:
            print_line(f"{exam.name}: exam {exam.id}. {format_scan_status(exam)}")
            sys.stdout.flush()

    if not directory.is_dir():
        raise NotFoundError(f"There is no directory at {directory} to watch.")
    model = ModelRegistry(library_directory).load_model(model_path)
    documents = []
    settle_seconds = DEFAULT_SETTLE_SECONDS if settle_seconds is None else settle_seconds
    with Library(library_directory) as library:
        watcher = DirectoryWatcher(library, directory, settle_seconds)
        previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            print_message(f"Watching {watcher.directory}. Ctrl+C stops.")
            for path, exams, problems, replaced_exam_ids in watch_directory(
                library,
                watcher,
                model,
                device,
                single_stage=single_stage,
                stop_when_idle=stop_when_idle,
                on_rescored=print_status,
            ):
                exam_ids, name = [exam.id for exam in exams], format_file_name(path)
                documents.append(
                    {
                        "path": str(path),
                        "exams": exam_ids,
                        "replaced_exams": list(replaced_exam_ids),
                        "problems": problems,
                    }
                )
                for exam in exams:
                    print_status(exam)
                for exam_id in replaced_exam_ids:
                    print_message(
                        f"{name}: exam {exam_id} was deleted, because it was a part of this export."
                    )
                for problem in problems:
                    print_message(f"{name}: {problem}")
        signal.signal(signal.SIGTERM, previous_handler)
    if as_json:
        print_json(documents)
    raise Exit(any(document["problems"] for document in documents))
