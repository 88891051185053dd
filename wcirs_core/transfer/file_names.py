"""The names of exam files. This module imports no library code, for a fast start-up."""

from pathlib import Path

EXAM_SUFFIX = "wcirs-exam"


def is_exam_file(path: Path) -> bool:
    return path.suffix[1:].lower() == EXAM_SUFFIX
