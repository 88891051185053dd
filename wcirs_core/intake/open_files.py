"""Detect a copy that has stalled, from the files that its process still has open."""

from pathlib import Path

import psutil


def is_open_for_writing(path: Path) -> bool:
    """Return whether a process has `path`, or a file within it, open for writing.

    Only Linux reports the mode of an open file, and only for processes that the user may inspect.
    """
    return psutil.LINUX and any(
        file.mode != "r" and Path(file.path).is_relative_to(path)
        for process in psutil.process_iter(["open_files"])
        for file in process.info["open_files"] or ()
    )
