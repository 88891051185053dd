"""The position in an exam, the playback settings, and the record of displayed images."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from psygnal import Signal

from wcirs_core.library.cameras import Cameras

PLAYBACK_RATES = (1, 2, 4, 6, 8, 12, 16, 24, 32, 48, 60, 100, 150)
"""Images per second, regardless of the number of panes."""
TILE_COUNTS = (1, 2, 4)
MOSAIC_TILE_COUNTS = (18, 32)
"""Grids of 6 x 3 and 8 x 4 panes, which fill a wide viewer."""
MAX_STEP_RATE = 60
"""Steps per second. A monitor would drop the images of faster steps."""
MAX_SKIPPED_IMAGES = 15
MAX_LOOP_RATE = 6


class Cursor:
    moved = Signal()
    """Emitted when `image_index` changes."""
    changed = Signal()
    """Emitted when the playback settings, the layout or the image count change."""

    def __init__(
        self, displayed_mask: NDArray[np.bool_], image_index: int, cameras: Cameras
    ) -> None:
        self.displayed_mask = displayed_mask
        self.cameras = cameras
        self.shows_all_cameras = True
        self.image_index = min(image_index, len(displayed_mask) - 1)
        """The current image, to which commands apply."""
        self._first_pane_index = self.image_index
        self.tile_count = 1
        """The number of panes per visible camera or, in a mosaic, in total."""
        self._tile_count_before_mosaic = 1
        self._indices_before_enlarging: list[int] = []
        self.direction = 0
        """1 while playing forward, -1 in reverse, and 0 while paused."""
        self._rate, self._mosaic_rate = 12, 32
        self.loop: Sequence[int] | None = None
        self.can_skip: Callable[[int, int], bool] | None = None
        """In quick view, tests whether its first image is redundant given its second."""
        self._is_paint_pending = False

    @property
    def image_count(self) -> int:
        return len(self.displayed_mask)

    @property
    def is_enlarged(self) -> bool:
        """Whether the current image temporarily fills the viewer in place of several panes."""
        return bool(self._indices_before_enlarging)

    @property
    def is_mosaic(self) -> bool:
        return self.tile_count in MOSAIC_TILE_COUNTS and not self.is_enlarged

    @property
    def shown_camera_count(self) -> int:
        return self.cameras.count if self.shows_all_cameras and not self.is_enlarged else 1

    @property
    def panes_per_camera(self) -> int:
        if self.is_mosaic:
            return math.ceil(self.tile_count / self.shown_camera_count)
        return 1 if self.is_enlarged else self.tile_count

    @property
    def pane_count(self) -> int:
        return self.panes_per_camera * self.shown_camera_count

    @property
    def rate(self) -> int:
        """Images per second. The mosaic has a separate rate, since it is read much faster."""
        rate = self._mosaic_rate if self.is_mosaic else self._rate
        return min(rate, MAX_STEP_RATE * self.pane_count)

    @property
    def step_interval_seconds(self) -> float:
        """The time between steps of playback. A step shows a new image in every pane."""
        return 1 / min(self.rate, MAX_LOOP_RATE) if self.loop else self.pane_count / self.rate

    def extend_image_count(self, image_count: int) -> None:
        """Grow to `image_count` images, as an import adds them."""
        if image_count > self.image_count:
            self.displayed_mask = np.pad(self.displayed_mask, (0, image_count - self.image_count))
            self.changed.emit()

    def get_visible_indices(self) -> list[int]:
        """Return the image of each pane, ordered by time and then by camera."""
        image_indices = [self._first_pane_index]
        for _ in range(self.panes_per_camera - 1):
            image_indices.append(self._get_next_playback_image(image_indices[-1], 1))
        return list(dict.fromkeys(chain(*map(self._list_simultaneous_visible, image_indices))))

    def mark_displayed(self, image_indices: list[int]) -> None:
        """Record that the viewer has painted `image_indices`, which unblocks playback."""
        self.displayed_mask[image_indices] = True
        self._is_paint_pending = False

    def go_to(self, image_index: int) -> None:
        """Move to `image_index`, clamped to the exam, without stopping playback."""
        image_index = max(0, min(image_index, self.image_count - 1))
        if image_index != self.image_index:
            self.image_index = self._first_pane_index = image_index
            self._is_paint_pending = True
            self.moved.emit()

    def select_pane(self, image_index: int) -> None:
        """Make `image_index`, which is on screen, current without changing what any pane shows."""
        self.set_playback(0)
        self._set_current_image(image_index)

    def seek_image(self, image_index: int) -> None:
        """Stop playback and move to `image_index`."""
        self.set_playback(0)
        self.go_to(image_index)

    def step_images(self, step_count: int) -> None:
        """Stop playback and move by `step_count` time steps, backward if it is negative."""
        image_index = self.image_index
        for _ in range(abs(step_count)):
            image_index = self._get_adjacent_image(image_index, 1 if step_count > 0 else -1)
        self.seek_image(image_index)

    def seek_same_camera(self, image_index: int) -> None:
        """Jump to the time of `image_index` without changing camera."""
        self.seek_image(self.match_camera(image_index))

    def match_camera(self, image_index: int) -> int:
        """Return the current camera's image at the time of `image_index`, or else that index."""
        image_index = max(0, min(image_index, self.image_count - 1))
        camera = self.cameras.get_camera(self.image_index)
        simultaneous = self.cameras.get_simultaneous_images(image_index)
        return next(
            (index for index in simultaneous if self.cameras.get_camera(index) == camera),
            image_index,
        )

    def switch_camera(self) -> None:
        """Make the next camera's image of the same time current."""
        simultaneous = self.cameras.get_simultaneous_images(self.image_index)
        image_index = simultaneous[(simultaneous.index(self.image_index) + 1) % len(simultaneous)]
        if self.shown_camera_count > 1:
            self.select_pane(image_index)
        else:
            self.seek_image(image_index)

    def toggle_all_cameras(self) -> None:
        self.shows_all_cameras = not self.shows_all_cameras
        self._indices_before_enlarging = []
        self._first_pane_index = self.image_index
        self.changed.emit()

    def set_cameras(self, cameras: Cameras) -> None:
        if cameras.count != self.cameras.count:
            self.set_playback(0)
            self._first_pane_index = self.image_index
        self.cameras = cameras
        self.changed.emit()

    def find_next_undisplayed(self) -> int | None:
        """Return the first undisplayed image from the current one, wrapping around at the end."""
        undisplayed_indices = np.flatnonzero(~self.displayed_mask)
        if not len(undisplayed_indices):
            return None
        position = np.searchsorted(undisplayed_indices, self.image_index)
        return int(undisplayed_indices[position % len(undisplayed_indices)])

    def set_playback(self, direction: int, loop: Sequence[int] | None = None) -> None:
        """Play in `direction`, or pause if it is 0. `loop` lists the image indices to repeat."""
        if (direction, loop) != (self.direction, self.loop):
            self.direction, self.loop = direction, loop
            self.changed.emit()

    def toggle_playback(self, direction: int) -> None:
        self.set_playback(0 if self.direction == direction else direction)

    def advance_playback(self) -> None:
        """Advance one step, unless the last step is still unpainted, so no image is dropped."""
        if self._is_paint_pending or not self.direction:
            return
        if self.loop:
            self.go_to(self.loop[bisect_right(self.loop, self.image_index) % len(self.loop)])
            return
        self._set_current_image(self.match_camera(self._first_pane_index))
        image_index = self.image_index
        for _ in range(self.panes_per_camera):
            image_index = self._get_next_playback_image(image_index, self.direction)
        if image_index == self.image_index:
            self.set_playback(0)
        self.go_to(image_index)

    def step_rate(self, step_count: int) -> None:
        """Move `step_count` entries through `PLAYBACK_RATES`, stopping at either end."""
        position = PLAYBACK_RATES.index(self.rate) + step_count
        self.set_rate(PLAYBACK_RATES[max(0, min(position, len(PLAYBACK_RATES) - 1))])

    def set_rate(self, rate: int) -> None:
        if self.is_mosaic:
            self._mosaic_rate = rate
        else:
            self._rate = rate
        self.changed.emit()

    def set_tile_count(self, tile_count: int) -> None:
        if self.tile_count in TILE_COUNTS:
            self._tile_count_before_mosaic = self.tile_count
        self.tile_count, self._first_pane_index = tile_count, self.image_index
        self._indices_before_enlarging = []
        self.changed.emit()

    def cycle_tile_count(self) -> None:
        """Select the next of `TILE_COUNTS`, or the first one after the last or a mosaic."""
        self.set_tile_count(next((count for count in TILE_COUNTS if count > self.tile_count), 1))

    def toggle_mosaic(self) -> None:
        """Show the smallest mosaic, or return to the layout that preceded it."""
        self.set_tile_count(
            self._tile_count_before_mosaic if self.is_mosaic else MOSAIC_TILE_COUNTS[0]
        )

    def toggle_enlarged(self) -> None:
        """Pause and show the current image alone, or return to the panes.

        The panes show the same images as before, if those include the current one.
        """
        self.set_playback(0)
        previous_indices = self._indices_before_enlarging
        can_enlarge = self.pane_count > 1
        self._indices_before_enlarging = self.get_visible_indices() if can_enlarge else []
        is_on_same_page = self.image_index in previous_indices
        self._first_pane_index = previous_indices[0] if is_on_same_page else self.image_index
        self.changed.emit()

    def step_pane(self, step_count: int) -> None:
        """Make the pane `step_count` panes away current, wrapping around at either end."""
        visible_indices = self.get_visible_indices()
        position = bisect_left(visible_indices, self.image_index) + step_count
        self.select_pane(visible_indices[position % len(visible_indices)])

    def set_quick_view(self, can_skip: Callable[[int, int], bool] | None) -> None:
        """Enable quick view with the predicate `can_skip`, or disable it with None."""
        self.can_skip, self._first_pane_index = can_skip, self.image_index
        self.changed.emit()

    def _set_current_image(self, image_index: int) -> None:
        if image_index != self.image_index:
            self.image_index = image_index
            self.moved.emit()

    def _list_simultaneous_visible(self, image_index: int) -> list[int]:
        if self.shown_camera_count > 1:
            return self.cameras.get_simultaneous_images(image_index)
        return [image_index]

    def _get_adjacent_image(self, image_index: int, direction: int) -> int:
        """Return the image one step away in `direction`, or `image_index` at the exam's end."""
        if self.shown_camera_count < self.cameras.count:
            return self.cameras.get_adjacent_image(image_index, direction)
        # Stepping by time, not by camera, also shows ranges in which one camera has no images.
        visible_indices = self._list_simultaneous_visible(image_index)
        adjacent_index = visible_indices[-1] + 1 if direction > 0 else visible_indices[0] - 1
        return (
            self.match_camera(adjacent_index)
            if 0 <= adjacent_index < self.image_count
            else image_index
        )

    def _get_next_playback_image(self, displayed_index: int, direction: int) -> int:
        """Return the adjacent image in `direction`, after any that quick view skips."""
        image_index = self._get_adjacent_image(displayed_index, direction)
        if can_skip := self.can_skip:
            for _ in range(MAX_SKIPPED_IMAGES):
                candidate_indices = self._list_simultaneous_visible(image_index)
                if not all(can_skip(index, displayed_index) for index in candidate_indices):
                    break
                image_index = self._get_adjacent_image(image_index, direction)
        return image_index
