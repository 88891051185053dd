"""The bar under the viewer: the playback controls and the current image's position."""

from PySide6.QtWidgets import QWidget

from wcirs_app.state.cursor import MOSAIC_TILE_COUNTS, PLAYBACK_RATES, TILE_COUNTS
from wcirs_app.state.exam_state import ExamState
from wcirs_app.window.widgets import (
    SPACER,
    ElidedLabel,
    ValueComboBox,
    create_button,
    create_row_layout,
)
from wcirs_core.formatting import format_count
from wcirs_core.library.timing import Clock, ClockSource


def format_capsule_time(clock: Clock, image_index: int) -> str:
    """Return the time of `image_index`, prefixed with "about" if it is an estimate."""
    time_text = clock.format_image_time(image_index)
    is_estimated = clock.source in (ClockSource.RATE, ClockSource.MANUAL)
    return f"{'about ' if is_estimated else ''}{time_text}" if time_text else "time unknown"


class PlaybackBar(QWidget):
    def __init__(self, exam_state: ExamState) -> None:
        super().__init__()
        self._exam_state = exam_state
        cursor = exam_state.cursor
        self._reverse_button = create_button("Reverse", lambda: cursor.toggle_playback(-1))
        self._play_button = create_button("Play", lambda: cursor.toggle_playback(1))
        self._loop_button = create_button("Loop", self._toggle_loop)
        for button, shortcut in (
            (self._reverse_button, "Shift+Space"),
            (self._play_button, "Space"),
            (self._loop_button, "O"),
        ):
            button.setCheckable(True)
            button.setToolTip(shortcut)
        self._rate_combo = ValueComboBox(
            {rate: f"{format_count(rate, 'image')}/s" for rate in PLAYBACK_RATES}, cursor.set_rate
        )
        self._tile_count_combo = ValueComboBox(
            {count: format_count(count, "image") for count in TILE_COUNTS + MOSAIC_TILE_COUNTS},
            cursor.set_tile_count,
        )
        self._all_cameras_button = create_button("All cameras", cursor.toggle_all_cameras)
        self._all_cameras_button.setCheckable(True)
        self._all_cameras_button.setToolTip("Shift+V. E switches to the next camera.")
        self.position_label = ElidedLabel()
        self.setLayout(
            create_row_layout(
                self._reverse_button,
                self._play_button,
                self._loop_button,
                self._rate_combo,
                self._tile_count_combo,
                self._all_cameras_button,
                SPACER,
                self.position_label,
                margin=6,
            )
        )
        for signal in (cursor.moved, cursor.changed, exam_state.changed):
            signal.connect(self._refresh_view)
        self._refresh_view()

    def _toggle_loop(self) -> None:
        self._exam_state.navigator.toggle_loop()
        self._refresh_view()

    def _refresh_view(self) -> None:
        exam_state, cursor = self._exam_state, self._exam_state.cursor
        self._reverse_button.setChecked(cursor.direction < 0)
        self._play_button.setChecked(cursor.direction > 0 and not cursor.loop)
        self._loop_button.setChecked(bool(cursor.loop))
        self._rate_combo.set_value(cursor.rate)
        self._tile_count_combo.set_value(cursor.tile_count)
        self._all_cameras_button.setVisible(exam_state.cameras.count > 1)
        self._all_cameras_button.setChecked(cursor.shows_all_cameras)
        parts = (
            f"Image {cursor.image_index + 1:,} of {cursor.image_count:,}",
            format_capsule_time(exam_state.clock, cursor.image_index),
            exam_state.locate_image(cursor.image_index).format_short(),
        )
        self.position_label.setText("  ·  ".join(filter(None, parts)))
