"""View quality and suggested landmarks in the window and on the command line."""

import json

import pytest
from typer.testing import CliRunner

from tests.support.contexts import (
    FIRST_CAECAL,
    FIRST_DUODENAL,
    IMAGE_COUNT,
    REDUCED_IMAGES,
    scan_context_exam,
)
from tests.support.exams import create_scripted_scanner
from wcirs_app.cli import app
from wcirs_app.window import theme
from wcirs_app.window.reading_room.timeline_painter import QUALITY_HEIGHT, QUALITY_TOP
from wcirs_core.clinical.landmarks import Landmarks
from wcirs_core.library.exams import save_problems
from wcirs_core.library.timing import ManualTiming
from wcirs_core.media.clip import Problem
from wcirs_core.reports.signing import current_report


@pytest.fixture
def exam(library, tmp_path):
    return scan_context_exam(library, tmp_path)


def get_stored_landmarks(driver):
    return driver.exam_state.read.get_entry(Landmarks)


def get_status_message(driver):
    return driver.window.statusBar().currentMessage()


def show_exam_json():
    return json.loads(CliRunner().invoke(app, ["show", "1", "--json", "--images"]).stdout)


def test_keys_go_to_accept_and_undo_suggestions(room_driver):
    cursor, tool_column = room_driver.exam_state.cursor, room_driver.reading_room.tool_column
    visited_indices = []
    for keys in ("F", "F", "Left F", "F"):
        room_driver.press_keys(keys)
        visited_indices.append(cursor.image_index)
    assert visited_indices == [FIRST_DUODENAL, FIRST_CAECAL, FIRST_CAECAL, FIRST_DUODENAL]
    room_driver.press_keys("Right Shift+F")
    assert get_stored_landmarks(room_driver) == Landmarks()
    room_driver.press_keys("F Shift+F Shift+F")
    assert get_stored_landmarks(room_driver) == Landmarks(duodenal=FIRST_DUODENAL)
    room_driver.press_keys("F Shift+F")
    assert get_stored_landmarks(room_driver) == Landmarks(None, FIRST_DUODENAL, FIRST_CAECAL)
    assert not tool_column.suggestion_group.isVisible()
    room_driver.press_keys("Ctrl+Z Home F")
    assert get_stored_landmarks(room_driver) == Landmarks(duodenal=FIRST_DUODENAL)
    assert cursor.image_index == FIRST_CAECAL
    assert tool_column.suggestion_group.isVisible()
    room_driver.press_keys("Right F6 F")  # the caecal suggestion is now out of order
    assert cursor.image_index == FIRST_CAECAL + 1
    assert "supersede" in get_status_message(room_driver)


def test_report_and_form_use_only_accepted_landmarks(room_driver, library, exam):
    def get_form_note():
        room_driver.press_keys("Ctrl+R")
        text = room_driver.dialog.form.reduced_view_label.text()
        assert room_driver.dialog.form.get_values()["cleanliness"] is None
        room_driver.press_keys("Escape")
        return text

    def get_report_text():
        return repr(current_report(library, exam, library.read(exam, "A")))

    assert "%" not in get_form_note()
    room_driver.press_keys("F Shift+F F Shift+F")
    note = get_form_note()
    assert "First third: 0%  ·  Second third: 50%  ·  Last third: 100%" in note
    assert "time" not in note
    library.set_manual_timing(exam, ManualTiming(images_per_second=1))
    assert get_form_note().endswith("Tertile 1: 0%  ·  Tertile 2: 50%  ·  Tertile 3: 100%")
    save_problems(library._db, exam.id, [Problem(130, 159, "damaged")])
    library._db.conn.commit()
    assert "Tertile 3: –\nIt covers 67% of the time" in get_form_note()
    assert "0:01:30" in get_report_text()
    assert "reduced" not in get_report_text().lower()
    room_driver.press_keys("Ctrl+Z Ctrl+Z")
    assert "0:01:30" not in get_report_text()


def test_timeline_draws_curve_above_lanes(room_driver):
    def find_rows(image_index, colour):
        x = int(timeline.timeline_painter.map_to_x(image_index))
        rows = range(QUALITY_TOP, timeline.timeline_painter.lanes_top)
        return [y - QUALITY_TOP for y in rows if screenshot.pixelColor(x, y) == colour]

    timeline = room_driver.reading_room.timeline
    screenshot = timeline.grab().toImage()
    (clean_row,) = find_rows(FIRST_DUODENAL + 10, theme.MUTED)
    (reduced_row,) = find_rows(REDUCED_IMAGES[10], theme.WARNING)
    assert clean_row < QUALITY_HEIGHT / 2 < reduced_row


def test_outputs_disappear_after_scan_without_head(room_driver, library, exam):
    document = show_exam_json()
    assert document["suggested_landmarks"] == {"first_duodenal": 70, "first_caecal": 160}
    assert [image["view_quality"] for image in document["image_list"]] == [
        0.125 if index in REDUCED_IMAGES else 0.875 for index in range(IMAGE_COUNT)
    ]
    create_scripted_scanner().resume_scan(library, exam)
    document = show_exam_json()
    assert "suggested_landmarks" not in document
    assert "view_quality" not in document["image_list"][0]
    room_driver.press_keys("Shift+F F")
    assert room_driver.exam_state.cursor.image_index == 0
    assert "does not suggest" in get_status_message(room_driver)
    assert room_driver.reading_room.timeline.timeline_painter.lanes_top == QUALITY_TOP
    room_driver.press_keys("Ctrl+R")
    assert not room_driver.dialog.form.reduced_view_label.isVisible()
