import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QAction, QImage
from PySide6.QtTest import QTest

from tests.support.exams import EXPECTED_FINDINGS, summarise_findings
from tests.support.images import decode_image_number
from wcirs_app.window.commands import list_shortcuts
from wcirs_core.library import Verdict
from wcirs_core.pixels import Box

LEFT_BUTTON = Qt.MouseButton.LeftButton


def grab_tiles(viewer):
    """Return the RGB pixels of each tile, from a screenshot."""
    tiles = []
    for tile in viewer.compute_tiles():
        screenshot = (
            viewer.grab(tile.clip_rect.toRect())
            .toImage()
            .convertToFormat(QImage.Format.Format_RGBX8888)
        )
        tiles.append(
            np.array(screenshot.constBits()).reshape(screenshot.height(), screenshot.width(), 4)[
                ..., :3
            ]
        )
    return tiles


def drag_pointer(viewer, start, end):
    (tile,) = viewer.compute_tiles()
    start, end = (
        (tile.image_rect.topLeft() + QPointF(*point) * tile.scale).toPoint()
        for point in (start, end)
    )
    QTest.mousePress(viewer, LEFT_BUTTON, pos=start)
    QTest.mouseMove(viewer, end)
    QTest.mouseRelease(viewer, LEFT_BUTTON, pos=end)


def test_viewer_shows_current_image_with_unaltered_colours(room_driver):
    viewer = room_driver.reading_room.viewer
    room_driver.press_keys("Down")
    assert room_driver.reading_room.playback_bar.position_label.text().startswith("Image 21 of 60")
    assert list(map(decode_image_number, grab_tiles(viewer))) == [20]
    room_driver.press_keys("Home")
    stored_mean = room_driver.exam_state.store.pixels(0).mean(axis=(0, 1))
    assert grab_tiles(viewer)[0].mean(axis=(0, 1)) == pytest.approx(stored_mean, abs=1)
    room_driver.press_keys("Right V V")
    assert list(map(decode_image_number, grab_tiles(viewer))) == [1, 2, 3, 4]


def test_viewer_hides_boxes_while_h_is_held(room_driver):
    room_driver.press_keys("Down")

    def is_box_visible():
        image = grab_tiles(room_driver.reading_room.viewer)[0].astype(int)
        return (image[..., 2] > image[..., 0] + 60).any()

    assert is_box_visible()
    QTest.keyPress(room_driver.reading_room, Qt.Key.Key_H)
    assert not is_box_visible()
    QTest.keyRelease(room_driver.reading_room, Qt.Key.Key_H)
    assert is_box_visible()


def test_viewer_draws_box_label_below_pane_name(room_driver, monkeypatch):
    room_driver.reading_room.decision_editor.add_box(0, Box(0, 0, 20, 20))
    room_driver.press_keys("V")
    tag_bottoms = {}
    monkeypatch.setattr(
        "wcirs_app.window.reading_room.viewer.draw_tag",
        lambda painter, bottom_left, text, colour: tag_bottoms.update({text: bottom_left.y()}),
    )
    room_driver.reading_room.viewer.grab()
    assert tag_bottoms["Other  Confirmed"] - tag_bottoms["1, current"] >= 18


def test_zoomed_viewer_centres_on_opened_finding(room_driver):
    room_driver.press_keys("Z Z Z Z Down")
    (tile,) = room_driver.reading_room.viewer.compute_tiles()
    assert tile.map_to_image(tile.clip_rect.center()) == pytest.approx((36, 72), abs=1)


def test_undo_and_redo_return_to_finding(room_driver):
    room_driver.press_keys("Down C R Ctrl+Z")
    assert room_driver.list_verdicts() == [None, Verdict.CONFIRMED, None, None]
    assert room_driver.exam_state.cursor.image_index == 40
    room_driver.press_keys("Ctrl+Z Ctrl+Y Ctrl+Y")
    assert room_driver.list_verdicts() == [None, Verdict.CONFIRMED, Verdict.REJECTED, None]


def test_comment_field_suppresses_shortcuts(room_driver):
    room_driver.press_keys("Down K C R Space Down F5 A Delete Backspace Return")
    assert room_driver.list_verdicts() == [None] * 4
    assert room_driver.exam_state.read.findings()[1].decision.comment == "cr"
    assert room_driver.exam_state.cursor.image_index == 20
    assert room_driver.exam_state.landmarks.get_marked_images() == {}


def test_comment_field_saves_to_original_finding_on_selection_change(room_driver):
    room_driver.press_keys("Down K")
    room_driver.type_text("first")
    QTest.mouseClick(
        room_driver.reading_room.gallery.viewport(),
        LEFT_BUTTON,
        pos=room_driver.reading_room.gallery.get_tile_rect(1).center().toPoint(),
    )
    comments = [finding.decision.comment for finding in room_driver.exam_state.read.findings()]
    assert comments == ["", "first", "", ""]
    assert room_driver.reading_room.findings_panel.comment_field.text() == ""


def test_playback_stops_when_dialog_opens(room_driver):
    room_driver.press_keys("- - - - Space")
    assert room_driver.exam_state.cursor.direction == 1
    room_driver.press_keys("F1")
    assert room_driver.exam_state.cursor.direction == 0


def test_label_menu_sets_label(room_driver):
    room_driver.press_keys("Down L Down Return")
    assert room_driver.exam_state.read.findings()[1].lesion.label == "mass or tumour"


def test_drag_draws_moves_and_resizes_box_in_image_coordinates(room_driver):
    viewer = room_driver.reading_room.viewer

    def get_box():
        return room_driver.exam_state.read.findings()[0].lesion.get_boxes(0)[0]

    drag_pointer(viewer, (50, 40), (10, 20))
    assert get_box() == pytest.approx((10, 20, 50, 40), abs=0.5)
    drag_pointer(viewer, (30, 30), (35, 40))
    assert get_box() == pytest.approx((15, 30, 55, 50), abs=0.5)
    room_driver.press_keys("Z")
    drag_pointer(viewer, (55, 50), (60, 70))
    assert get_box() == pytest.approx((15, 30, 60, 70), abs=0.5)
    room_driver.press_keys("Ctrl+Z Ctrl+Z Ctrl+Z")
    assert summarise_findings(room_driver.exam_state.read.findings()) == EXPECTED_FINDINGS


def test_timeline_marker_is_visible_and_clickable_in_long_exam(room_driver):
    timeline = room_driver.reading_room.timeline
    room_driver.exam_state.finding_list.update_findings([], removed=[1, 3, 4])
    timeline.visible_range.set_image_count(100_000)
    marker_rect = timeline.timeline_painter.get_marker_rect(
        room_driver.exam_state.finding_list.findings[2]
    )
    screenshot = timeline.grab(marker_rect.toRect()).toImage()
    assert (
        sum(
            screenshot.pixelColor(x, y).blue() > 200
            for x in range(screenshot.width())
            for y in range(screenshot.height())
        )
        >= 16
    )
    QTest.mouseMove(timeline, marker_rect.center().toPoint() + QPoint(1, 0))
    assert (timeline.preview.isVisible(), timeline.preview.image_index) == (True, 20)
    QTest.mouseClick(timeline, LEFT_BUTTON, pos=marker_rect.center().toPoint())
    assert room_driver.exam_state.cursor.image_index == 20


def test_reopening_restores_position_and_displayed_images(room_driver, start_window):
    room_driver.press_keys("Right Right Down")
    room_driver.close_window()
    reopened = start_window()
    reopened.press_keys("Return")
    assert reopened.exam_state.cursor.image_index == 20
    assert np.flatnonzero(reopened.exam_state.cursor.displayed_mask).tolist() == [0, 1, 2, 20]


def test_report_dialog_saves_pending_text_on_window_close(room_driver, library, exam):
    room_driver.press_keys("Ctrl+R")
    room_driver.type_text("typed")
    room_driver.close_window()
    assert library.exam(exam.id).referral.indication == "typed"


def test_signing_incomplete_read_defaults_to_cancel(room_driver):
    room_driver.press_keys("Ctrl+R Alt+G")
    assert "4 undecided findings" in room_driver.dialog.details_label.text()
    room_driver.press_keys("Return")
    assert room_driver.exam_state.read.list_signed_reports() == []
    room_driver.press_keys("Alt+G Alt+A")
    assert "4 findings undecided" in room_driver.exam_state.read.list_signed_reports()[0]


def test_invalid_landmark_shows_error_and_keeps_landmarks(room_driver):
    room_driver.press_keys("Right F7 Right F6")
    assert (
        room_driver.dismiss_message()
        == "The first duodenal image must come before the first caecal one."
    )
    assert room_driver.exam_state.landmarks.get_marked_images() == {"caecal": 1}


def test_failed_save_leaves_finding_undecided(room_driver):
    room_driver.press_keys("Down")
    room_driver.library._db.execute("PRAGMA query_only = ON")
    room_driver.press_keys("C")
    assert "library cannot be used" in room_driver.dismiss_message()
    current = room_driver.exam_state.finding_list.current_finding
    assert (current.id, current.verdict) == (2, None)
    room_driver.library._db.execute("PRAGMA query_only = OFF")


def test_sensitivity_menu_regroups_findings(room_driver):
    (action,) = (
        action
        for action in room_driver.window.findChildren(QAction)
        if action.text() == "Most findings"
    )
    action.trigger()
    room_driver.wait_until(lambda: len(room_driver.exam_state.finding_list.listed_findings) == 5)


def test_shortcuts_are_unique_and_documented(room_driver, pytestconfig):
    keys = [
        key
        for menu_items in room_driver.window.menus.menu_bar.values()
        for key, _ in list_shortcuts(menu_items)
    ]
    assert len(keys) == len(set(keys)) > 60
    pages = (pytestconfig.rootpath / "docs").glob("*.md")
    manual_text = "".join(page.read_text(encoding="utf-8") for page in pages)
    assert [key for key in keys if f"`{key.removeprefix('Hold ')}`" not in manual_text] == []


def test_window_fits_small_screen_with_long_patient_name(room_driver):
    room_driver.press_keys("Ctrl+I")
    room_driver.type_text("Long name " * 40)
    room_driver.press_keys("Return Ctrl+R")
    for window in (room_driver.window, room_driver.dialog):
        assert window.minimumSizeHint().width() <= 1366
        assert window.minimumSizeHint().height() <= 700
