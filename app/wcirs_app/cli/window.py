"""Commands that open the window."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from wcirs_app.cli.options import (
    DeviceOption,
    LibraryOption,
    ModelOption,
    SeparateExamsOption,
    SingleStageOption,
)
from wcirs_core.detection.engine import Device
from wcirs_core.errors import NotFoundError
from wcirs_core.study.file_names import is_study_file
from wcirs_core.transfer.file_names import is_exam_file

commands = Typer()
WindowReaderOption = Annotated[
    str | None, Option("--reader", help="The reader's name.", show_default="the last reader")
]


@commands.command("open")
def open_window(
    paths: Annotated[
        list[Path] | None,
        Argument(
            help="One exam's files or directory, an exam file, or a study's package or results."
        ),
    ] = None,
    separate_exams: SeparateExamsOption = False,
    reader: WindowReaderOption = None,
    library_directory: LibraryOption = None,
    model_path: ModelOption = None,
    device: DeviceOption = Device.AUTO,
    single_stage: SingleStageOption = False,
) -> None:
    """Open the window and import any paths. This is the default command."""
    from wcirs_app.state.scan_queue import ScanJob, create_import_job, create_recording_job
    from wcirs_app.window.launch import launch_window

    if paths and any(is_study_file(path) or is_exam_file(path) for path in paths):
        if missing_paths := [path for path in paths if not path.is_file()]:
            raise NotFoundError(f"There is no file at {missing_paths[0]}.")
        launch_window(library_directory, model_path, device, reader, [], paths, single_stage)
        return
    jobs: list[ScanJob] = []
    if paths:
        from wcirs_core.media.recordings import find_recordings, require_readable, split_paths

        for group in split_paths(paths) if separate_exams else [paths]:
            require_readable(recordings := find_recordings(group))
            if separate_exams or len(recordings) == 1:
                jobs += map(create_recording_job, recordings)
            else:  # the window asks which of the recordings to import
                jobs.append(create_import_job(group))
    launch_window(library_directory, model_path, device, reader, jobs, single_stage=single_stage)


@commands.command("demo")
def open_demo(
    reader: WindowReaderOption = None,
    library_directory: LibraryOption = None,
    model_path: ModelOption = None,
    device: DeviceOption = Device.AUTO,
    single_stage: SingleStageOption = False,
) -> None:
    """Open the window on a generated, synthetic exam, which the model scans live."""
    from wcirs_app.state.scan_queue import create_demo_job
    from wcirs_app.window.launch import launch_window

    launch_window(
        library_directory,
        model_path,
        device,
        reader,
        [create_demo_job()],
        single_stage=single_stage,
    )
