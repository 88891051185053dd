"""Pair recordings with their truth tables, by file name."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from wcirs_core.datasets.entries import is_hidden
from wcirs_core.datasets.table import TABLE_SUFFIXES
from wcirs_core.datasets.truth_table import is_truth_table
from wcirs_core.errors import InvalidInputError, NotFoundError
from wcirs_core.files import format_file_name
from wcirs_core.media.file_types import VIDEO_SUFFIXES

_RECORDING_SUFFIXES = (*VIDEO_SUFFIXES, ".dcm")
_DATASET_DIRECTORY_NAMES = ("images", "test", "train", "val", "valid", "validation")


class ExamPair(NamedTuple):
    recording_path: Path
    truth_path: Path


def has_whole_exams(path: Path) -> bool:
    """Return whether `path` is a recording, or a directory of recordings with truth tables."""
    if not path.is_dir():
        return _is_recording_file(path)
    children = _list_children(path)
    if any(child.name.casefold() in ("frames.csv", "data.yaml") for child in children):
        return False
    tables = _index_tables(path)
    return any(
        _is_exam_directory(child, tables[key][0]) if child.is_dir() else _is_recording_file(child)
        for child in children
        if (key := _get_key(child)) in tables
    )


def find_exam_pairs(path: Path, truth_path: Path | None = None) -> tuple[list[ExamPair], list[str]]:
    """Return the pairs at `path`, and a warning for each file that has no counterpart.

    If `truth_path` is a file, `path` is one exam. Otherwise each table has the name of its
    recording, and is in the directory `truth_path`, by default beside the recording.
    """
    for required_path in filter(None, (path, truth_path)):
        if not required_path.exists():
            raise NotFoundError(f"There is no file or directory at {required_path}.")
    if truth_path and not truth_path.is_dir():
        return [ExamPair(path, truth_path)], []
    table_directory = truth_path or (path if path.is_dir() else path.parent)
    tables, recordings = _index_tables(table_directory), defaultdict(list)
    for child in _list_children(path) if path.is_dir() else [path]:
        is_exam_directory = child.is_dir() and _get_key(child) in tables
        if child == path or is_exam_directory or _is_recording_file(child):
            recordings[_get_key(child)].append(child)
    pairs = [
        ExamPair(_require_one_path(paths), _require_one_path(tables[key]))
        for key, paths in recordings.items()
        if key in tables
    ]
    if not pairs:
        raise NotFoundError(
            f"{table_directory} has no truth table with the name of a recording at {path}, "
            "such as exam.csv for exam.mp4; name the table with --truth."
        )
    warnings = [
        f"Left out: {format_file_name(paths[0])}, which has no {counterpart} of the same name."
        for index, counterpart_index, counterpart in (
            (recordings, tables, "truth table"),
            (tables, recordings, "recording"),
        )
        for key, paths in index.items()
        if path.is_dir() and key not in counterpart_index
    ]
    return pairs, warnings


def _list_children(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if not is_hidden(path.name))


def _is_recording_file(path: Path) -> bool:
    return path.suffix.lower() in _RECORDING_SUFFIXES


def _is_exam_directory(directory: Path, table_path: Path) -> bool:
    """Distinguish an exam from a data set's frames, which can also have a table of their name."""
    return _get_key(directory) not in _DATASET_DIRECTORY_NAMES and is_truth_table(table_path)


def _get_key(path: Path) -> str:
    return (path.name if path.is_dir() else path.stem).casefold()


def _index_tables(directory: Path) -> dict[str, list[Path]]:
    tables = defaultdict(list)
    for path in _list_children(directory):
        if path.suffix.lower() in TABLE_SUFFIXES:
            tables[_get_key(path)].append(path)
    return tables


def _require_one_path(paths: list[Path]) -> Path:
    if len(paths) > 1:
        raise InvalidInputError(
            f"{paths[0]} and {paths[1].name} have the same name, so their pairing is ambiguous; "
            "rename one."
        )
    return paths[0]
