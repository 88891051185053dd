"""Commands that audit, back up, repair and check a library."""

import platform
import re
import sqlite3
from dataclasses import asdict
from importlib.metadata import distributions
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument, BadParameter, Exit, Option, Typer

from wcirs_app.cli.console import (
    open_progress_bar,
    print_json,
    print_line,
    print_message,
    print_table,
)
from wcirs_app.cli.options import (
    ActorOption,
    ExamIdArgument,
    JsonOption,
    LibraryOption,
    OverwriteOption,
)
from wcirs_core import __version__
from wcirs_core.detection.engine import Device
from wcirs_core.errors import EXPECTED_ERRORS, NotFoundError, WcirsError
from wcirs_core.formatting import format_count

if TYPE_CHECKING:
    from wcirs_core.library.health import Health

commands = Typer()
_PACKAGES = ("PySide6_Essentials", "av", "numpy", "opencv-python-headless", "openvino", "pydicom")


@commands.command("audit")
def show_audit_trail(
    exam_id: Annotated[int | None, Argument(metavar="[EXAM]", show_default="all")] = None,
    study_id: Annotated[
        int | None, Option("--study", help="Print this study's trail, with its readers' changes.")
    ] = None,
    output_path: Annotated[
        Path | None, Option("--out", help="Write the trail to this CSV file.")
    ] = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
    library_directory: LibraryOption = None,
) -> None:
    """Print who changed what and when, with the earlier values."""
    from wcirs_core.library import Library
    from wcirs_core.library.audit import Event, audit_trail, export_audit_trail
    from wcirs_core.study.studies import Study

    if exam_id is not None and study_id is not None:
        raise BadParameter("specify either EXAM or --study, not both", param_hint="--study")
    with Library(library_directory) as library:
        if study_id is None:
            events = audit_trail(library, None if exam_id is None else library.exam(exam_id))
        else:
            events = Study(library, study_id).load_audit_trail()
    if output_path:
        export_audit_trail(events, output_path, overwrite)
    if as_json:
        print_json([event._asdict() for event in events])
    elif output_path:
        print_line(f"Wrote {format_count(len(events), 'change')} to {output_path}.")
    else:
        print_table([name.capitalize() for name in Event._fields], events)


@commands.command("backup")
def create_backup(
    output_directory: Annotated[
        Path, Argument(metavar="DIRECTORY", help="A new or empty directory.")
    ],
    library_directory: LibraryOption = None,
) -> None:
    """Copy the whole library, even while it is in use. The copy opens with --library."""
    from wcirs_core.library import Library
    from wcirs_core.library.backup import back_up
    from wcirs_core.library.layout import DATABASE_FILE, resolve_library_directory

    library_directory = resolve_library_directory(library_directory)
    # Opening a mistyped path would create an empty library and back that up.
    if not (library_directory / DATABASE_FILE).exists():
        raise NotFoundError(f"There is no library at {library_directory}.")
    with Library(library_directory) as library, open_progress_bar() as show_progress:
        health = back_up(
            library,
            output_directory,
            lambda completed, total: show_progress(completed, total, "Backing up"),
        )
    summary = "the library" if health.exams is None else format_count(health.exams, "exam")
    print_line(f"Backed up {summary} to {output_directory}.")
    for problem in health.problems:
        print_message(problem)
    raise Exit(bool(health.problems))


@commands.command("repair")
def repair_exam(
    exam_id: ExamIdArgument,
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[PATH]...", help="The exam's source files, if they have moved."),
    ] = None,
    actor: ActorOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Verify an exam's images, and rebuild lost or corrupt ones from its source files."""
    from wcirs_core.control import Control
    from wcirs_core.library import Library
    from wcirs_core.library.repair import repair_store
    from wcirs_core.library.source import open_source
    from wcirs_core.media.recordings import find_recording

    with Library(library_directory, actor) as library:
        exam = library.exam(exam_id)
        source = open_source(library, find_recording(paths), Control()) if paths else None
        is_rebuilt = repair_store(library, exam, source)
    state = "rebuilt" if is_rebuilt else "intact"
    print_line(f"The images of exam {exam.id} are {state}.")


class _ModelCheck(NamedTuple):
    """The result of running the default model on one blank image."""

    model: str | None = None
    engine: str | None = None
    problems: tuple[str, ...] = ()


@commands.command("doctor")
def check_installation(
    as_json: JsonOption = False, library_directory: LibraryOption = None
) -> None:
    """Check the installation and the library. Prints no patient data and changes nothing."""
    from wcirs_core.library.health import check_library
    from wcirs_core.library.layout import resolve_library_directory

    with open_progress_bar() as show_progress:
        health = check_library(
            resolve_library_directory(library_directory),
            lambda completed, total: show_progress(completed, total, "Verifying"),
        )
    model_check = _check_default_model(library_directory)
    problems = [*_list_qt_problems(), *model_check.problems, *health.problems]
    versions = _get_versions()
    environment = {
        "system": platform.platform(),
        "device": _describe_device(),
        "engine": model_check.engine,
        "model": model_check.model,
    }
    if as_json:
        library = {name: value for name, value in asdict(health).items() if name != "problems"}
        print_json({"versions": versions, **environment, "library": library, "problems": problems})
    else:
        for name, value in (
            versions | environment | {"library": _summarise_health(health)}
        ).items():
            print_line(f"{name:24}{value or 'none'}")
    for problem in problems or ["No problem was found."]:
        print_message(problem)
    raise Exit(1 if problems else 0)


def _get_versions() -> dict[str, str | None]:
    core_versions = {
        "wcirs": __version__,
        "python": platform.python_version(),
        "sqlite": sqlite3.sqlite_version,
    }
    return core_versions | {
        name: next((distribution.version for distribution in distributions(name=name)), None)
        for name in (*_PACKAGES, "torch")
    }


def _describe_device() -> str:
    from wcirs_core.detection.devices import should_use_gpu

    try:
        should_use_gpu(Device.CUDA)
    except WcirsError as error:
        return f"CPU. {error}"
    return "CUDA"


def _check_default_model(library_directory: Path | None) -> _ModelCheck:
    import numpy as np

    from wcirs_core.detection.devices import load_detector
    from wcirs_core.detection.model_registry import BUNDLED_MODEL_NAME, ModelRegistry

    registry = ModelRegistry(library_directory)
    gpu_warnings: list[str] = []
    try:
        model = registry.load_model()
        detector = load_detector(model, Device.AUTO, gpu_warnings.append)
        detector.predict_images([np.zeros((64, 64, 3), np.uint8)], min_score=1)
        origin = (
            BUNDLED_MODEL_NAME if registry.get_default_name() == BUNDLED_MODEL_NAME else "added"
        )
    except EXPECTED_ERRORS:
        return _ModelCheck(problems=("The default model is missing or cannot be run.",))
    problems = ("The GPU failed, so scans fall back on the CPU.",) if gpu_warnings else ()
    return _ModelCheck(f"{origin}, SHA-256 {model.sha256[:12]}", detector.engine.name, problems)


def _list_qt_problems() -> list[str]:
    try:
        from wcirs_app.qt import load_display_plugin

        load_display_plugin()
    except (ImportError, OSError) as error:
        match = re.search(r"\blib[\w+-]+\.so[.\d]*", str(error.__cause__ or error))
        library_name = match[0] if match else "a library"
        return [f"The window cannot open, because Qt cannot load {library_name}."]
    return []


def _summarise_health(health: "Health") -> str:
    exam_summary = "not read" if health.exams is None else format_count(health.exams, "exam")
    free_space = "" if health.free_bytes is None else f", {health.free_bytes / 1e9:,.1f} GB free"
    return (exam_summary if health.exists else "not made yet") + free_space
