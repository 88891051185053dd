"""Read a study's cases from a spreadsheet: one exam per row, with image ranges to exclude."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from wcirs_core.datasets.truth_table import locate_errors
from wcirs_core.errors import InvalidInputError, NotFoundError
from wcirs_core.library import Exam, Library
from wcirs_core.study.ranges import ImageRanges, parse_ranges
from wcirs_core.tables import has_columns, read_table

_IDENTIFIER_COLUMNS: dict[str, Callable[[Exam], Sequence[str]]] = {
    "exam": lambda exam: [str(exam.id), f"{exam.id}.0"],
    "patient_id": lambda exam: [exam.patient.identifier, exam.patient.identifier.lstrip("0")],
    "recording": lambda exam: [exam.name, Path(exam.name).stem],
}
"""The columns that identify an exam, and their accepted values. Spreadsheets drop leading zeros."""
IDENTIFIER_COLUMN_NAMES = tuple(_IDENTIFIER_COLUMNS)
IDENTIFIER_ALIASES = {
    "exam": ("exam_id", "exam_number"),
    "recording": ("file", "file_name", "video"),
}
_COLUMN_ALIASES = {
    **IDENTIFIER_ALIASES,
    "leave_out": ("left_out", "images_to_leave_out", "exclude", "excluded", "omit"),
}
_RANGE_PATTERN = re.compile(r"\d[\d,]*\s*(-|\u2013|to)\s*(\d[\d,]*|end)\s*([;,].*)?", re.I)


ExamIndex: TypeAlias = dict[tuple[str, str], set[int]]
"""Maps a column and a lower-case identifier to the IDs of the exams that it matches."""


class Choice(NamedTuple):
    """An exam selected for a study, and the image ranges to exclude from it."""

    exam: Exam
    left_out: ImageRanges = ()


def read_case_list(library: Library, path: Path) -> list[Choice]:
    """Return the exams that the table at `path` lists, in its order."""
    exams_by_id = {exam.id: exam for exam in library.exams()}
    exam_index = index_exams(exams_by_id.values())
    choices: dict[int, Choice] = {}
    for line_number, row in _read_rows(path):
        with locate_errors(path, line_number):
            exam = exams_by_id[find_exam_id(row, exam_index)]
            if exam.id in choices:
                raise InvalidInputError(f"Exam {exam.id} is listed twice.")
            choices[exam.id] = Choice(
                exam, parse_ranges(_get_excluded_ranges(row), exam.image_count)
            )
    if not choices:
        raise InvalidInputError(f"{path} lists no exam.")
    return list(choices.values())


def _read_rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    for identifier_column in _IDENTIFIER_COLUMNS:
        for columns in ([identifier_column, "leave_out"], [identifier_column]):
            if has_columns(path, columns, _COLUMN_ALIASES):
                return read_table(path, columns, _COLUMN_ALIASES)
    raise InvalidInputError(f"{path} has no column called exam, patient ID or recording.")


def index_exams(exams: Iterable[Exam]) -> ExamIndex:
    exam_index: ExamIndex = defaultdict(set)
    for exam in exams:
        for column, list_identifiers in _IDENTIFIER_COLUMNS.items():
            for identifier in list_identifiers(exam):
                exam_index[column, identifier.casefold()].add(exam.id)
    return exam_index


def find_exam_id(
    row: Mapping[str, str],
    exam_index: ExamIndex,
    columns: Iterable[str] = IDENTIFIER_COLUMN_NAMES,
    scope: str = "library",
) -> int:
    """Return the exam that all identifiers match, so that a typo cannot select another patient.

    `scope` names the exams of `exam_index` in an error message.
    """
    identifiers = {column: row[column] for column in columns if row.get(column)}
    if not identifiers:
        raise InvalidInputError("The row names no exam.")
    matching_ids = set.intersection(
        *(exam_index[column, identifier.casefold()] for column, identifier in identifiers.items())
    )
    description = " and ".join(
        f"{column.replace('_', ' ')} '{identifier}'" for column, identifier in identifiers.items()
    )
    if len(matching_ids) > 1:
        raise InvalidInputError(
            f"Several exams fit {description}; give the number in an 'exam' column."
        )
    if not matching_ids:
        raise NotFoundError(f"Nothing in this {scope} fits {description}.")
    return matching_ids.pop()


def _get_excluded_ranges(row: Mapping[str, str]) -> str:
    """Return the text of the row's excluded ranges.

    Ranges under an unknown header are rejected, because ignoring them could disclose a face.
    """
    if "leave_out" in row:
        return row["leave_out"]
    for column, cell in row.items():
        if column not in _IDENTIFIER_COLUMNS and _RANGE_PATTERN.fullmatch(cell):
            raise InvalidInputError(
                f"'{cell}' looks like images to leave out; "
                "head its column 'leave out', or add an empty column of that name."
            )
    return ""
