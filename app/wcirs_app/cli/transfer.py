"""Commands that move an exam between libraries."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option, Typer

from wcirs_app.cli.console import open_progress_bar, print_json, print_line, print_message
from wcirs_app.cli.options import (
    ActorOption,
    ExamIdArgument,
    JsonOption,
    LibraryOption,
    OverwriteOption,
)
from wcirs_core.errors import InvalidInputError

commands = Typer(
    help="Move an exam, with its reads and reports, between computers.", no_args_is_help=True
)
_PASSPHRASE_VARIABLE = "WCIRS_PASSPHRASE"
PassphraseFileOption = Annotated[
    Path | None,
    Option(
        "--passphrase-file",
        help="A UTF-8 file whose first line is the passphrase.",
        show_default=f"{_PASSPHRASE_VARIABLE}, or a prompt on a terminal",
    ),
]


@commands.command("export")
def export_exam_file(
    exam_id: ExamIdArgument,
    output_path: Annotated[Path, Option("--out", help="The .wcirs-exam file to write.")],
    passphrase_path: PassphraseFileOption = None,
    overwrite: OverwriteOption = False,
    actor: ActorOption = None,
    as_json: JsonOption = False,
    library_directory: LibraryOption = None,
) -> None:
    """Write an exam with its images, scan, reads, reports and audit trail to one file."""
    from wcirs_core.files import require_writable
    from wcirs_core.library import Library
    from wcirs_core.transfer.exporting import export_exam, require_transferable

    require_writable(output_path, overwrite)
    with Library(library_directory, actor) as library:
        exam = require_transferable(library, exam_id)
        passphrase = _load_passphrase(passphrase_path)
        if passphrase is None and sys.stdin.isatty():
            passphrase = _prompt_passphrase("Passphrase (empty for no encryption)", True)
        with open_progress_bar() as show_progress:
            export_exam(
                library,
                exam,
                output_path,
                passphrase,
                overwrite,
                lambda completed, total: show_progress(completed, total, "Exporting"),
            )
    if as_json:
        print_json({"exam": exam.id, "out": str(output_path), "encrypted": passphrase is not None})
    else:
        print_line(f"Wrote exam {exam.id} to {output_path}.")
    if passphrase is None:
        print_message(
            "The file holds patient data and is not encrypted; --passphrase-file encrypts it."
        )


@commands.command("import")
def import_file(
    path: Annotated[Path, Argument(metavar="FILE", help="A .wcirs-exam file.")],
    passphrase_path: PassphraseFileOption = None,
    actor: ActorOption = None,
    as_json: JsonOption = False,
    library_directory: LibraryOption = None,
) -> None:
    """Add a transferred exam to the library, or merge its reads into the same exam."""
    from wcirs_core.library import Library
    from wcirs_core.transfer.container import is_encrypted
    from wcirs_core.transfer.importing import import_exam_file

    passphrase = None
    if is_encrypted(path):
        passphrase = _load_passphrase(passphrase_path)
        if passphrase is None and sys.stdin.isatty():
            passphrase = _prompt_passphrase("Passphrase", False)
    with Library(library_directory, actor) as library, open_progress_bar() as show_progress:
        result = import_exam_file(
            library,
            path,
            passphrase,
            lambda completed, total: show_progress(completed, total, "Importing"),
        )
    if as_json:
        print_json(result._asdict() | {"exam": result.exam.id})
    else:
        print_line(result.summary)
    for conflict in result.conflicts:
        print_message(conflict)


def _load_passphrase(path: Path | None) -> str | None:
    """Return the first line of `path`, or else the environment's passphrase, or None.

    No option takes the passphrase itself, because other users can list a process's arguments.
    """
    if path is None:
        return os.environ.get(_PASSPHRASE_VARIABLE)
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.readline().removesuffix("\n")
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8 text.") from None


def _prompt_passphrase(prompt: str, needs_confirmation: bool) -> str | None:
    passphrase = typer.prompt(
        prompt,
        default="",
        show_default=False,
        hide_input=True,
        confirmation_prompt=needs_confirmation,
        err=True,
    )
    return str(passphrase) or None
