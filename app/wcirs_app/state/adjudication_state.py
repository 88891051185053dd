"""The adjudication page's state: the listed candidates, the current one and its image."""

from itertools import filterfalse

import numpy as np
from psygnal import Signal

from wcirs_app.state.finding_list import CONTEXT_IMAGE_COUNT
from wcirs_core.domain.lesion import Lesion
from wcirs_core.errors import InvalidStateError
from wcirs_core.library.cameras import Cameras, load_cameras
from wcirs_core.library.image_store import ImageStore
from wcirs_core.pixels import Box
from wcirs_core.study.adjudication import Adjudication, Basis, Ruling
from wcirs_core.study.candidates import Candidate
from wcirs_core.study.protocol import Case


def _list_loop_images(candidate: Candidate, cameras: Cameras) -> list[int]:
    """Return the included images of the candidate's cameras, with context on each side."""
    included = candidate.case.get_included_indices()
    lesion_cameras = [cameras.get_camera(lesion.best) for lesion in candidate.lesions]
    included = included[np.isin(cameras.indices[included], lesion_cameras)]
    first, last = included.searchsorted([candidate.first, candidate.last]).tolist()
    start, stop = max(first - CONTEXT_IMAGE_COUNT, 0), last + CONTEXT_IMAGE_COUNT + 1
    image_indices: list[int] = included[start:stop].tolist()
    return image_indices


def _list_case_images(case: Case, cameras: Cameras) -> list[int]:
    """Return every included image, one camera after the other, so that playback is continuous."""
    included = case.get_included_indices()
    image_indices: list[int] = included[cameras.indices[included].argsort(kind="stable")].tolist()
    return image_indices


class AdjudicationState:
    changed = Signal()
    """Emitted when the list, a ruling or the current candidate changes."""
    moved = Signal()
    """Emitted when only the displayed image or its boxes change."""

    def __init__(self, adjudication: Adjudication) -> None:
        self.adjudication = adjudication
        self.includes_agreed = False
        self.boxes_hidden = False
        self.listed_candidates: list[Candidate] = []
        self.current_candidate: Candidate | None = None
        self.current_case: Case | None = None
        self.shows_whole_exam = False
        self.image_indices: list[int] = []
        """The whole case, or else the current candidate's images and their context."""
        self.position = 0
        """The displayed image's position in `image_indices`."""
        self.marked_index: int | None = None
        """The image at which the next added lesion starts, if one is marked."""
        self.store: ImageStore | None = None
        self._cameras: Cameras | None = None
        self._update_list()

    @property
    def image_index(self) -> int:
        return self.image_indices[self.position] if self.current_case else 0

    @property
    def is_at_exam_end(self) -> bool:
        return self.shows_whole_exam and self.position == len(self.image_indices) - 1

    def close(self) -> None:
        if self.store:
            self.store.close()

    def toggle_agreed(self) -> None:
        """Include or exclude the candidates on which all readers agree."""
        self.includes_agreed = not self.includes_agreed
        self._update_list()

    def toggle_boxes(self) -> None:
        self.boxes_hidden = not self.boxes_hidden
        self.moved.emit()

    def toggle_whole_exam(self) -> None:
        """Switch between every image of the case and those around the current candidate."""
        if self.current_case is None:
            self.select_adjacent_case(0)
        elif self.shows_whole_exam:
            self.shows_whole_exam = False
            self.select_candidate(self.current_candidate or self._find_first_candidate())
        else:
            self.shows_whole_exam = True
            self.select_candidate(self.current_candidate, self.image_index)

    def get_visible_boxes(self) -> set[Box]:
        """Return the boxes on the displayed image: in the whole exam, every candidate's."""
        if self.boxes_hidden or self.current_case is None:
            return set()
        candidates = filter(None, [self.current_candidate])
        if self.shows_whole_exam:
            candidates = filter(
                self._is_displayed, self.adjudication.list_candidates(self.current_case)
            )
        lesions = (lesion for candidate in candidates for lesion in candidate.lesions)
        return {box for lesion in lesions for box in lesion.get_boxes(self.image_index)}

    def select_candidate(self, candidate: Candidate | None, image_index: int | None = None) -> None:
        """Make `candidate` current, and show `image_index` or else its best image."""
        if candidate:
            cameras = self._open_case(candidate.case)
            self.image_indices = (
                _list_case_images(candidate.case, cameras)
                if self.shows_whole_exam
                else _list_loop_images(candidate, cameras)
            )
            if image_index is None:
                image_index = max(candidate.lesions, key=lambda lesion: bool(lesion.boxes)).best
            self.position = self.image_indices.index(image_index)
        elif not self.shows_whole_exam:
            self.current_case = None
        self.current_candidate = candidate
        self.changed.emit()

    def select_adjacent_candidate(self, step_count: int) -> None:
        """Move `step_count` rows through the list, stopping at either end."""
        if self.current_candidate:
            position = self.listed_candidates.index(self.current_candidate) + step_count
            self.select_candidate(
                self.listed_candidates[max(0, min(position, len(self.listed_candidates) - 1))]
            )
        else:
            self.select_candidate(self._find_first_candidate())

    def select_adjacent_case(self, step_count: int) -> None:
        """Show the whole exam that is `step_count` cases away, from its first image."""
        cases = list(self.adjudication.proposals)
        if not cases:
            raise InvalidStateError("No reader's results have been merged yet.")
        position = cases.index(self.current_case) + step_count if self.current_case else 0
        case = cases[max(0, min(position, len(cases) - 1))]
        self.image_indices = _list_case_images(case, self._open_case(case))
        self.shows_whole_exam, self.position = True, 0
        self.select_candidate(None)

    def step_images(self, step_count: int) -> None:
        """Move `step_count` images. A candidate's images wrap around, and a whole exam does not."""
        if self.current_case:
            position, image_count = self.position + step_count, len(self.image_indices)
            if self.shows_whole_exam:
                position = max(0, min(position, image_count - 1))
            self.show_image(position % image_count)

    def show_image(self, position: int) -> None:
        """Display the image at `position` in `image_indices`."""
        self.position = position
        self.moved.emit()

    def toggle_mark(self) -> None:
        """Mark the displayed image as the start of the next added lesion, or clear the mark."""
        self.marked_index = self.image_index if self.marked_index is None else None
        self.moved.emit()

    def add_lesion(self, label: str, box: Box | None = None) -> None:
        """Add a lesion on the displayed image, and from any marked image, and select it."""
        if self.current_case is None:
            raise InvalidStateError("No exam is displayed; press E to show a whole exam.")
        image_index = self.image_index
        bounds = image_index, image_index if self.marked_index is None else self.marked_index
        lesion = Lesion(label, min(bounds), max(bounds), image_index)
        candidate = self.adjudication.add_lesion(
            self.current_case, lesion.replace_boxes(image_index, [box] if box else [])
        )
        self.current_candidate, self.marked_index = candidate, None
        self._update_list()

    def record_ruling(self, ruling: Ruling) -> None:
        """Store `ruling` for the current candidate. Outside a whole exam, go to the next one."""
        if candidate := self.current_candidate:
            if self.shows_whole_exam and not self._is_displayed(candidate):
                raise InvalidStateError(
                    f"Image {self.image_index + 1:,} is not part of the selected candidate; "
                    "press A to add a lesion here, or E to return to the candidate."
                )
            self.adjudication.record_ruling(candidate, ruling)
            if self.shows_whole_exam:
                self.changed.emit()
            else:
                position = self.listed_candidates.index(candidate)
                self.select_candidate(self._find_next_unsettled(position) or candidate)

    def merge_with_previous(self) -> None:
        """Rule that the current candidate is the same lesion as the preceding one."""
        if self.current_candidate:
            previous = self.adjudication.find_previous_lesion(self.current_candidate)
            self.record_ruling(Ruling(same_as=previous.id))

    def _open_case(self, case: Case) -> Cameras:
        if case != self.current_case or self._cameras is None:
            library = self.adjudication.study.library
            exam = library.exam(case.exam)
            store = library.images(exam)
            self.close()
            self.store, self._cameras = store, load_cameras(exam, store)
            self.current_case, self.marked_index = case, None
        return self._cameras

    def _is_displayed(self, candidate: Candidate) -> bool:
        return candidate.first <= self.image_index <= candidate.last

    def _update_list(self) -> None:
        self.listed_candidates = [
            candidate
            for candidate in self.adjudication.candidates.values()
            if self.includes_agreed
            or candidate.is_disputed
            or self.adjudication.get_basis(candidate) in (Basis.RULING, Basis.ADJUDICATOR)
        ]
        if self.current_candidate in self.listed_candidates:
            self.select_candidate(self.current_candidate)
        else:
            self.select_candidate(None if self.shows_whole_exam else self._find_first_candidate())

    def _find_first_candidate(self) -> Candidate | None:
        return self._find_next_unsettled(0) or next(iter(self.listed_candidates), None)

    def _find_next_unsettled(self, start: int) -> Candidate | None:
        """Return the first candidate without a consensus from row `start`, wrapping around."""
        candidates = self.listed_candidates[start:] + self.listed_candidates[:start]
        return next(filterfalse(self.adjudication.get_consensus, candidates), None)
