"""The names of the files that sites exchange."""

import re
from pathlib import Path

PACKAGE_SUFFIX = "wcirs-study"
RESULTS_SUFFIX = "wcirs-results"


def build_file_name(*words: str, suffix: str) -> str:
    """Join `words` into a file name that is valid on every file system."""
    parts = (re.sub(r"\W+", "-", word)[:24].strip("-") for word in words)
    return f"{'-'.join(filter(None, parts))}.{suffix}"


def is_study_file(path: Path) -> bool:
    return path.suffix[1:].lower() in (PACKAGE_SUFFIX, RESULTS_SUFFIX)
