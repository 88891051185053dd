"""Terminal output: results on stdout, progress and messages on stderr.

Control characters are replaced by spaces, so that text from a file cannot send escape sequences to
the terminal. `rich` is imported on first use, because opening the window does not need it.
"""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

_CONTROL_CHARACTERS = dict.fromkeys([*range(32), *range(127, 160)], " ")
_MAX_WRAPPED_ROW_COUNT = 200
"""A longer or redirected table is only padded: rich takes a millisecond to wrap each row."""


def print_message(message: str) -> None:
    """Print a warning, an error or a status message to stderr."""
    print(message.translate(_CONTROL_CHARACTERS), file=sys.stderr)


def print_line(description: str) -> None:
    """Print one line of a result to stdout."""
    print(description.translate(_CONTROL_CHARACTERS))


def print_json(document: object) -> None:
    print(json.dumps(document, allow_nan=False))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `rows` under the headings `columns`. A None cell is blank."""
    from rich.cells import cell_len, set_cell_size

    text_rows = [
        ["" if cell is None else str(cell).translate(_CONTROL_CHARACTERS) for cell in row]
        for row in rows
    ]
    if len(text_rows) > _MAX_WRAPPED_ROW_COUNT or not sys.stdout.isatty():
        lines = [columns, *text_rows]
        widths = [max(map(cell_len, cells)) for cells in zip(*lines, strict=True)]
        for cells in lines:
            print("  ".join(map(set_cell_size, cells, widths)).rstrip())
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*columns, box=None, pad_edge=False)
    for cells in text_rows:
        table.add_row(*map(Text, cells))
    Console().print(table)


@contextmanager
def open_progress_bar() -> Iterator[Callable[[float, float, str], None]]:
    """Yield a function of (completed, total, description). The bar appears only on a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True)
    columns = (BarColumn(24), TextColumn("{task.description}", markup=False))
    is_disabled = not console.is_terminal
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=is_disabled
    ) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda completed, total, description: bar.update(
            task, completed=completed, total=total, description=description
        )
