"""A reader's edits to landmarks. Each edit is stored before it is shown, and can be undone."""

from functools import partial

from wcirs_app.state.exam_state import ExamState
from wcirs_app.state.undo_stack import UndoCommand
from wcirs_core.clinical.landmarks import Landmark, Landmarks


def toggle_landmark(exam_state: ExamState, landmark: Landmark) -> None:
    """Mark the current image as `landmark`, or remove the mark if it is already there."""
    old_index = exam_state.read.get_entry(Landmarks).get_marked_images().get(landmark)
    is_removal = old_index == exam_state.cursor.image_index
    new_index = None if is_removal else exam_state.cursor.image_index
    _set_landmark(exam_state, landmark, new_index)
    description = f"first {landmark} image {'removed' if is_removal else 'marked'}"
    exam_state.undo_stack.record_command(
        UndoCommand(
            description,
            partial(_set_landmark, exam_state, landmark, old_index),
            partial(_set_landmark, exam_state, landmark, new_index),
        )
    )
    exam_state.message_posted.emit(f"{description.capitalize()}.")


def _set_landmark(exam_state: ExamState, landmark: Landmark, image_index: int | None) -> None:
    exam_state.landmarks = exam_state.read.update_entry(Landmarks, **{landmark.value: image_index})
    exam_state.changed.emit()
