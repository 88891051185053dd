"""A view of a read that any colleague can open."""

from contextlib import AbstractContextManager
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from wcirs_core.errors import InvalidStateError
from wcirs_core.library.exams import Exam
from wcirs_core.library.library import Library
from wcirs_core.library.reads import Read


class ReadOnlyRead(Read):
    """A read whose edits and signatures raise InvalidStateError."""

    def save_viewing_progress(
        self, position: int, displayed: NDArray[np.bool_], seconds: float = 0
    ) -> None:
        """Store nothing: the images that a colleague views were not displayed to the reader."""

    def add_signed_report(self, version: int, content: str) -> None:
        self._reject_edit()

    def _open_edit_transaction(self) -> AbstractContextManager[None]:  # type: ignore[override]
        self._reject_edit()

    def _reject_edit(self) -> NoReturn:
        raise InvalidStateError(f"The read by {self.reader} is open for viewing only.")


def view_read(library: Library, exam: Exam, reader: str) -> ReadOnlyRead:
    """Return the existing clinical read by `reader`. A study case raises InvalidStateError."""
    (read,) = library.list_reads(library.exam(exam.id), reader)
    return ReadOnlyRead(library._db, read.id, read.exam_id, read.reader)
