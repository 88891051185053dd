"""Go to the landmarks that the model suggests, and accept them into the read."""

from dataclasses import replace

from wcirs_app.state.exam_state import ExamState
from wcirs_app.state.landmark_editor import toggle_landmark
from wcirs_core.clinical.landmarks import Landmark, list_time_conflicts
from wcirs_core.errors import InvalidInputError

LANDMARK_KEYS = dict(zip(Landmark, ("F5", "F6", "F7"), strict=True))
GO_TO_SUGGESTION_KEY, ACCEPT_SUGGESTION_KEY = "F", "Shift+F"


def get_pending_suggestions(exam_state: ExamState) -> dict[Landmark, int]:
    """Return the image index of each suggestion that the reader's landmarks leave possible."""
    suggested_images = exam_state.context.suggested_images if exam_state.context else {}
    return {
        landmark: image_index
        for landmark, image_index in suggested_images.items()
        if _can_mark(exam_state, landmark, image_index)
    }


def find_current_suggestion(exam_state: ExamState) -> Landmark | None:
    """Return the pending suggestion at the current image, in any camera, or None."""
    image_indices = exam_state.cameras.get_simultaneous_images(exam_state.cursor.image_index)
    suggestions = get_pending_suggestions(exam_state)
    return next(
        (landmark for landmark, index in suggestions.items() if index in image_indices), None
    )


def go_to_suggestion(exam_state: ExamState) -> None:
    """Go to the nearest pending suggestion or, from one suggestion, to the other."""
    suggestions = get_pending_suggestions(exam_state)
    if not suggestions:
        exam_state.message_posted.emit(_explain_no_suggestion(exam_state))
        return
    cursor, current = exam_state.cursor, find_current_suggestion(exam_state)
    landmark = min(
        suggestions,
        key=lambda other: (other is current, abs(suggestions[other] - cursor.image_index)),
    )
    cursor.seek_same_camera(suggestions[landmark])
    exam_state.message_posted.emit(
        f"The model suggests image {cursor.image_index + 1:,} as the first {landmark} image. "
        f"{ACCEPT_SUGGESTION_KEY} accepts it; {LANDMARK_KEYS[landmark]} marks another image."
    )


def accept_suggestion(exam_state: ExamState) -> None:
    """Mark the current image if it is a suggestion, so that none is accepted off screen."""
    exam_state.reload_exam()
    if landmark := find_current_suggestion(exam_state):
        toggle_landmark(exam_state, landmark)
    elif get_pending_suggestions(exam_state):
        exam_state.message_posted.emit(
            f"This image is not a suggested landmark. {GO_TO_SUGGESTION_KEY} goes to one."
        )
    else:
        exam_state.message_posted.emit(_explain_no_suggestion(exam_state))


def _can_mark(exam_state: ExamState, landmark: Landmark, image_index: int) -> bool:
    """Return whether `landmark` is unmarked, and would be in order at `image_index`."""
    if landmark in exam_state.landmarks.get_marked_images():
        return False
    try:
        landmarks = replace(exam_state.landmarks, **{landmark.value: image_index})
    except InvalidInputError:
        return False
    return not list_time_conflicts(landmarks, exam_state.clock.time_of)


def _explain_no_suggestion(exam_state: ExamState) -> str:
    if exam_state.exam.is_scan_pending:
        return "No landmark is suggested before the scan has finished."
    if exam_state.context is None:
        return "The model that scanned this exam does not suggest landmarks."
    if exam_state.context.suggested_images:
        return "Your landmarks supersede the model's suggestions."
    return "The model suggests no landmark in this exam."
