from datetime import date

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from tests.app.window.test_reading_room import grab_tiles
from tests.support.exams import scan_numbered_exam
from tests.support.images import decode_image_number
from tests.support.videos import read_images
from wcirs_app.window import theme
from wcirs_app.window.image_cache import map_box_to_screen
from wcirs_core.clinical.landmarks import Landmarks
from wcirs_core.media.clip import Patient
from wcirs_core.pixels import Box, read_image

LEFT_BUTTON = Qt.MouseButton.LeftButton


def list_pane_indices(driver):
    return [tile.image_index for tile in driver.reading_room.viewer.compute_tiles()]


def test_enhancement_changes_only_the_marked_viewer(room_driver):
    reading_room, viewer = room_driver.reading_room, room_driver.reading_room.viewer
    (original,) = grab_tiles(viewer)
    gallery_image = reading_room.gallery.grab().toImage()
    for key in ("F2", "Shift+F2", "F3", "F4"):
        room_driver.press_keys(key)
        assert (grab_tiles(viewer)[0][:200] != original[:200]).any()
        assert viewer.grab().toImage().pixelColor(0, 50) == theme.WARNING
        assert reading_room.gallery.grab().toImage() == gallery_image
        room_driver.press_keys("Shift+F4")
        assert np.array_equal(grab_tiles(viewer)[0], original)
        assert viewer.grab().toImage().pixelColor(0, 50) != theme.WARNING


def test_mosaic_plays_every_image_and_restores_layout_and_rate(room_driver):
    cursor = room_driver.exam_state.cursor
    room_driver.press_keys("V Shift+M")
    assert list(map(decode_image_number, grab_tiles(room_driver.reading_room.viewer)[1:])) == list(
        range(1, 18)
    )
    room_driver.press_keys("+ + + Space")
    assert cursor.rate == 100
    room_driver.wait_until(lambda: not cursor.direction)
    assert cursor.displayed_mask.all()
    room_driver.press_keys("Shift+M")
    assert (cursor.pane_count, cursor.rate) == (2, 12)


def test_reduced_mosaic_pane_maps_to_stored_pixels(room_driver):
    room_driver.exam_state.cursor.set_tile_count(32)
    room_driver.reading_room.viewer.setFixedWidth(400)
    tile = room_driver.reading_room.viewer.compute_tiles()[5]
    assert tile.image.width() < 96
    assert tile.map_to_image(tile.image_rect.bottomRight()) == pytest.approx((96, 96))
    box_rect = map_box_to_screen(Box(0, 0, 96, 96), tile.image, tile.image_rect)
    assert box_rect.getRect() == pytest.approx(tile.image_rect.getRect())


def test_enlarged_pane_returns_to_same_page(room_driver):
    viewer = room_driver.reading_room.viewer
    room_driver.press_keys("Shift+M , , Return")
    assert list_pane_indices(room_driver) == [16]
    room_driver.press_keys("Left Esc")
    assert list_pane_indices(room_driver) == list(range(18))
    centre = viewer.compute_tiles()[3].clip_rect.center().toPoint()
    QTest.mouseClick(viewer, LEFT_BUTTON, pos=centre)
    QTest.mouseDClick(viewer, LEFT_BUTTON, pos=centre)
    assert list_pane_indices(room_driver) == [3]
    assert len(room_driver.exam_state.read.findings()) == 4


def test_full_screen_accepts_comment_and_ends_with_the_page(room_driver):
    panel = room_driver.reading_room.findings_panel
    room_driver.press_keys("Down F11")
    assert room_driver.window.isFullScreen()
    room_driver.press_keys("K C R Return")
    assert room_driver.exam_state.read.findings()[1].decision.comment == "cr"
    assert room_driver.list_verdicts() == [None] * 4
    assert not panel.isVisible()
    room_driver.press_keys("Ctrl+W")
    assert not room_driver.window.isFullScreen()


def test_landmark_buttons_show_stored_state(room_driver):
    gastric, duodenal, *_ = room_driver.reading_room.tool_column.buttons.values()
    room_driver.press_keys("Right")
    duodenal.click()
    room_driver.press_keys("Right")
    gastric.click()
    assert "must come before" in room_driver.dismiss_message()
    assert room_driver.exam_state.landmarks == Landmarks(duodenal=1)
    assert (gastric.isChecked(), duodenal.isChecked()) == (False, True)


def test_saved_image_is_not_enhanced(room_driver, tmp_path):
    room_driver.press_keys("Down F2 F4 Ctrl+S")
    room_driver.save_as(tmp_path / "a.png")
    assert np.array_equal(read_image(tmp_path / "a.png"), room_driver.exam_state.store.pixels(20))


def test_clip_outside_landmarks_needs_confirmation(room_driver, tmp_path):
    room_driver.press_keys("Down Ctrl+Shift+S Return")
    assert room_driver.dialog.windowTitle() == "Save a clip"
    room_driver.press_keys("Alt+I Return")
    room_driver.save_as(tmp_path / "a.mp4")
    images, _ = read_images(tmp_path / "a.mp4")
    assert len(images) == 9


def test_comparison_follows_cursor_until_patient_differs(room_driver, tmp_path):
    library, pane = room_driver.library, room_driver.reading_room.comparison_pane
    earlier = scan_numbered_exam(library, tmp_path, images=30)
    library.read(earlier, "B").update_entry(Landmarks, duodenal=4, caecal=14)
    room_driver.press_keys("Y")
    assert "empty or a placeholder" in room_driver.dismiss_message()
    for year, exam in enumerate((earlier, room_driver.exam_state.exam), 2020):
        library.set_details(exam, Patient(identifier="H40712"), date(year, 1, 1))
    room_driver.reading_room.refresh_view()
    room_driver.press_keys("Down F6 Down F7 Left Left Left Left Y")
    room_driver.wait_until(pane.isVisible)
    assert pane.state.compute_image_index() == 12
    room_driver.press_keys("] ] ] [")
    assert pane.state.compute_image_index() == 14
    assert [read.reader for read in library.list_all_reads(earlier)] == ["B"]
    library.set_details(room_driver.exam_state.exam, Patient(identifier="H50000"), None)
    room_driver.wait_until(pane.isHidden)


def test_mosaic_shows_other_panes_if_one_image_is_corrupt(room_driver, monkeypatch):
    store = room_driver.exam_state.store
    read_jpeg = store.read_jpeg
    monkeypatch.setattr(store, "read_jpeg", lambda index: b"?" if index == 3 else read_jpeg(index))
    room_driver.press_keys("Shift+M")
    tiles = grab_tiles(room_driver.reading_room.viewer)
    assert list(map(decode_image_number, tiles[9:])) == list(range(9, 18))
