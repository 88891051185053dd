"""A reader's edits to bookmarks. Each edit is stored before it is shown, and can be undone."""

from functools import partial

from wcirs_app.state.exam_state import ExamState
from wcirs_app.state.undo_stack import UndoCommand
from wcirs_core.clinical.bookmarks import Bookmark, Bookmarks
from wcirs_core.formatting import format_image_range, format_sentence_case


class BookmarkEditor:
    def __init__(self, exam_state: ExamState) -> None:
        self._exam_state = exam_state

    def load_bookmarks(self) -> Bookmarks:
        return self._exam_state.read.get_entry(Bookmarks)

    def set_bookmark(self, image_index: int, bookmark: Bookmark | None) -> None:
        """Store `bookmark` for `image_index`, or remove that image's bookmark if it is None."""
        previous_bookmark = self.load_bookmarks().find_bookmark(image_index)
        if bookmark == previous_bookmark:
            return
        self._store_bookmark(image_index, bookmark)
        outcome = "saved" if bookmark else "removed"
        description = f"bookmark on {format_image_range(image_index, image_index)} {outcome}"
        self._exam_state.undo_stack.record_command(
            UndoCommand(
                description,
                partial(self._store_bookmark, image_index, previous_bookmark),
                partial(self._store_bookmark, image_index, bookmark),
            )
        )
        self._exam_state.message_posted.emit(f"{format_sentence_case(description)}.")

    def _store_bookmark(self, image_index: int, bookmark: Bookmark | None) -> None:
        with self._exam_state.library.open_transaction():
            bookmarks = self.load_bookmarks().remove_bookmark(image_index)
            self._exam_state.read.save_entry(
                bookmarks.add_bookmark(bookmark) if bookmark else bookmarks
            )
        self._exam_state.changed.emit()
