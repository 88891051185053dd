"""Link the cursor to the findings: open a finding, and select the one that is on screen."""

from collections.abc import Sequence

import numpy as np
from psygnal import Signal

from wcirs_app.state.cursor import Cursor
from wcirs_app.state.finding_list import CONTEXT_IMAGE_COUNT, FindingList
from wcirs_core.library import Finding, Verdict


class FindingNavigator:
    finding_opened = Signal(Finding)

    def __init__(self, cursor: Cursor, finding_list: FindingList) -> None:
        self._cursor, self._finding_list = cursor, finding_list
        cursor.moved.connect(self._sync_selection_to_cursor)
        finding_list.selection_changed.connect(finding_list.clear_just_decided)
        finding_list.changed.connect(self._select_if_unselected)
        self._restore_selection()

    def is_finding_on(self, finding: Finding, image_index: int) -> bool:
        """Return whether the image belongs to `finding`, whose range spans other cameras too."""
        lesion, get_camera = finding.lesion, self._cursor.cameras.get_camera
        return lesion.first <= image_index <= lesion.last and (
            get_camera(image_index) == get_camera(lesion.best)
            or bool(lesion.get_boxes(image_index))
        )

    def list_loop_images(self, finding: Finding) -> Sequence[int]:
        """Return the finding's images and `CONTEXT_IMAGE_COUNT` on each side, in its camera."""
        lesion, cameras = finding.lesion, self._cursor.cameras
        margin = CONTEXT_IMAGE_COUNT * cameras.count
        start = max(0, lesion.first - margin)
        stop = min(self._cursor.image_count, lesion.last + margin + 1)
        if cameras.count == 1:
            return range(start, stop)
        is_same_camera = cameras.indices[start:stop] == cameras.get_camera(lesion.best)
        image_indices: list[int] = (start + np.flatnonzero(is_same_camera)).tolist()
        return image_indices

    def get_visible_findings(self, image_index: int) -> list[Finding]:
        """Return the findings whose boxes the viewer draws, with the current one last."""
        current = self._finding_list.current_finding
        unrejected = [
            finding
            for finding in self._finding_list.find_overlapping(image_index, image_index)
            if finding.verdict is not Verdict.REJECTED
        ]
        return [finding for finding in unrejected if finding is not current] + (
            [current] if current else []
        )

    def go_to_finding(self, finding: Finding | None, extend_selection: bool = False) -> None:
        """Select `finding` and show its best image. An active loop moves to that finding."""
        if finding is None:
            return
        self._finding_list.clear_just_decided()
        retained_ids = [
            selected.id
            for selected in self._finding_list.selection
            if extend_selection and selected.id != finding.id
        ]
        self._finding_list.select_findings([*retained_ids, finding.id])
        self._finding_list.last_opened_id = finding.id
        is_looping = self._cursor.loop is not None
        self._cursor.set_playback(
            int(is_looping), self.list_loop_images(finding) if is_looping else None
        )
        self._cursor.go_to(finding.lesion.best)
        self.finding_opened.emit(finding)

    def select_all(self) -> None:
        """Select every listed finding, keeping the current one or else opening one."""
        finding_list = self._finding_list
        self.go_to_finding(finding_list.current_finding or finding_list.get_adjacent_finding(0))
        if current := finding_list.current_finding:
            listed = finding_list.listed_findings
            other_ids = [finding.id for finding in listed if finding is not current]
            finding_list.select_findings([*other_ids, current.id])

    def toggle_loop(self) -> None:
        """Start looping the current finding, or stop and return to its best image."""
        self._finding_list.clear_just_decided()
        if self._cursor.loop is not None:
            self._cursor.set_playback(0)
            self.go_to_finding(self._finding_list.current_finding)
        elif current := self._finding_list.current_finding:
            self._cursor.set_playback(1, self.list_loop_images(current))

    def _restore_selection(self) -> None:
        """Select the finding on the image where the reader stopped, and resume the list there."""
        self._select_if_unselected()
        current = self._finding_list.current_finding
        if (
            current
            and current.lesion.best == self._cursor.image_index
            and self._cursor.displayed_mask.any()
        ):
            self._finding_list.last_opened_id = current.id

    def _select_if_unselected(self) -> None:
        """Select a finding on the current image, so that no box is drawn without a selection."""
        if self._finding_list.current_finding is None and (
            finding := self._find_finding_at_cursor()
        ):
            self._finding_list.select_findings([finding.id])

    def _find_finding_at_cursor(self) -> Finding | None:
        """Return the first listed finding on the image, preferring one whose best image it is."""
        image_index = self._cursor.image_index
        candidates = self._finding_list.find_overlapping(image_index, image_index)
        return min(
            (finding for finding in candidates if self.is_finding_on(finding, image_index)),
            key=lambda finding: (finding.lesion.best != image_index, finding.verdict is not None),
            default=None,
        )

    def _sync_selection_to_cursor(self) -> None:
        """Keep the selection on the displayed finding, so no decision applies off screen."""
        image_index, current = self._cursor.image_index, self._finding_list.current_finding
        if not self._cursor.loop:
            self._finding_list.clear_just_decided()
        if current and (self._cursor.loop or self.is_finding_on(current, image_index)):
            return
        if finding := self._find_finding_at_cursor():
            self._finding_list.select_findings([finding.id])
        elif not (current and image_index in self.list_loop_images(current)):
            self._finding_list.select_findings([])
