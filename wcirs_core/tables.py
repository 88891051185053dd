"""Read CSV files as users save them, and write CSV files that are safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from wcirs_core.errors import InvalidInputError

ColumnAliases = Mapping[str, Sequence[str]]
"""Other names that a column may have, from the most to the least preferred."""

_SEPARATORS = ",;\t|"
_MAX_HEADER_ROW = 50


def read_text(path: Path) -> str:
    """Return the content of the UTF-8 file at `path`, without a byte-order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8 text; save it as UTF-8.") from None


def read_table(
    path: Path, columns: Collection[str], aliases: ColumnAliases | None = None
) -> list[tuple[int, dict[str, str]]]:
    """Return the line number and cells of each row under the first header that has all `columns`.

    The separator may be a comma, semicolon, tab or vertical bar. Rows above the header and empty
    rows are skipped. Column names are converted to lower case with underscores.
    """
    if (match := _find_header(path, columns, aliases or {})) is None:
        raise InvalidInputError(f"{path} has no header with the columns {', '.join(columns)}.")
    header, remaining_rows = match
    if duplicate_columns := [name for name in columns if header.count(name) > 1]:
        raise InvalidInputError(f"{path} has more than one column called {duplicate_columns[0]}.")
    rows = []
    for line_number, cells in remaining_rows:
        if any(cells[len(header) :]):
            raise InvalidInputError(
                f"{path}, line {line_number}: more cells than the header's {len(header)}."
            )
        if any(cells):
            rows.append(
                (line_number, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False)))
            )
    return rows


def has_columns(path: Path, columns: Collection[str], aliases: ColumnAliases | None = None) -> bool:
    """Return whether `read_table` would find a header with all `columns`."""
    return _find_header(path, columns, aliases or {}) is not None


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file in which no text cell can be evaluated as a formula."""
    # Without a byte-order mark, Excel reads UTF-8 as the local code page.
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file)
        writer.writerow(map(_escape_formula, columns))
        writer.writerows(map(_escape_formula, row) for row in rows)


def _find_header(
    path: Path, columns: Collection[str], aliases: ColumnAliases
) -> tuple[list[str], Iterator[tuple[int, list[str]]]] | None:
    """Return the normalised header and an iterator over the rows after it, or None."""
    text = read_text(path)
    for separator in _SEPARATORS:
        remaining_rows = _iter_rows(path, text, separator)
        for _, cells in islice(remaining_rows, _MAX_HEADER_ROW):
            header = _normalise_header(cells, aliases)
            if set(columns) <= set(header):
                return header, remaining_rows
    return None


def _iter_rows(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error:
        raise InvalidInputError(
            f"{path}, line {reader.line_num}: a cell is too long; a quotation mark may be open."
        ) from None


def _normalise_header(cells: Sequence[str], aliases: ColumnAliases) -> list[str]:
    names = [re.sub(r"[\s-]+", "_", cell.casefold()) for cell in cells]
    for column, alternatives in aliases.items():
        if present_name := next((name for name in (column, *alternatives) if name in names), None):
            names[names.index(present_name)] = column
    return names


def _escape_formula(cell: object) -> object:
    """Prefix an apostrophe to a text `cell` that a spreadsheet would evaluate as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
