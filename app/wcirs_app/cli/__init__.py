"""The `wcirs` command. Each command imports its dependencies when it runs, for fast start-up."""

import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from typer.main import get_group

from wcirs_app.cli import (
    assessment,
    evaluation,
    exams,
    exports,
    inference,
    intake,
    maintenance,
    pacs,
    scanning,
    study,
    training,
    transfer,
    unit,
    vocabulary,
    window,
)
from wcirs_app.cli.console import print_message
from wcirs_core import __version__
from wcirs_core.errors import EXPECTED_ERRORS, format_error
from wcirs_core.formatting import DISCLAIMER

app = typer.Typer(
    help=f"Read capsule endoscopy. `wcirs [PATH...]` opens the window.\n\n{DISCLAIMER}",
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,  # they print local variables, which hold patient data
)
for module in (
    window,
    scanning,
    exams,
    intake,
    assessment,
    vocabulary,
    exports,
    pacs,
    study,
    maintenance,
    inference,
    training,
    evaluation,
    unit,
):
    app.add_typer(module.commands)
app.add_typer(transfer.commands, name="transfer")


@app.callback(invoke_without_command=True)
def _print_version(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        print(f"wcirs {__version__}")
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command in `arguments`, by default those of the process, and exit."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may not fit the encoding
    if not (arguments and _is_command_name(arguments[0])):
        arguments.insert(0, "open")
    try:
        app(arguments, "wcirs")
    except EXPECTED_ERRORS as error:
        print_message(format_error(error))
        sys.exit(1)


def _is_command_name(argument: str) -> bool:
    """Return whether `argument` is a command name or a top-level option, and not a path.

    A word that is not an existing path counts as a command, so that a mistyped command prints a
    usage error and does not open the window.
    """
    if argument.isalpha():
        return not Path(argument).exists() or argument in get_group(app).commands
    return argument in ("-h", "--help", "--version")
