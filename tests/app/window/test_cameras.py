import json

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.support.exams import create_scripted_scanner
from tests.support.images import create_field_mask, create_numbered_image
from tests.support.videos import write_video
from wcirs_app.cli import app
from wcirs_core.library.cameras import ViewMode
from wcirs_core.reports.describe import describe_proposals, describe_read

FRAME_COUNT = 20
SECOND_CAMERA_OFFSET = 2730  # alternating bits, so that the cameras' images always differ


def compose_frame(frame_index):
    frame = np.zeros((160, 320, 3), np.uint8)
    for left, image_number in ((16, frame_index), (176, SECOND_CAMERA_OFFSET + frame_index)):
        frame[16:144, left : left + 128] = (
            create_numbered_image(image_number, 128) * create_field_mask(128)[..., None]
        )
    return frame


@pytest.fixture
def exam(library, tmp_path):
    """Bleeding on images 10, 12 and 14 (camera 1), and an erosion on image 13 (camera 2)."""
    video = write_video(tmp_path / "cameras.mp4", list(map(compose_frame, range(FRAME_COUNT))))
    scripted_detections = dict.fromkeys((5, 6, 7), ("bleeding", 0.8))
    scripted_detections[SECOND_CAMERA_OFFSET + 6] = ("erosion", 0.8)
    return create_scripted_scanner(scripted_detections).scan(library, [video])


def list_playback_steps(cursor, direction=1):
    steps = []
    cursor.set_playback(direction)
    while cursor.direction:
        steps.append(cursor.get_visible_indices())
        cursor.mark_displayed(steps[-1])
        cursor.advance_playback()
    return steps


def test_playback_keeps_each_camera_in_its_pane(room_driver):
    cursor = room_driver.exam_state.cursor
    assert list_playback_steps(cursor) == [[index, index + 1] for index in range(0, 40, 2)]
    room_driver.press_keys("E Shift+V")
    assert list_playback_steps(cursor, -1) == [[index] for index in range(39, 0, -2)]
    room_driver.press_keys("End Left V")
    assert cursor.get_visible_indices() == [37, 39]


def test_selection_loop_and_merge_stay_within_camera(room_driver):
    exam_state = room_driver.exam_state
    room_driver.press_keys("Down")
    assert list(
        exam_state.navigator.list_loop_images(exam_state.finding_list.current_finding)
    ) == list(range(2, 24, 2))
    room_driver.press_keys("E")
    assert (exam_state.cursor.image_index, exam_state.finding_list.current_finding) == (11, None)
    room_driver.press_keys("Right")
    assert exam_state.finding_list.current_finding.lesion.label == "erosion"
    room_driver.press_keys("Ctrl+A M")
    assert "Camera 1, Camera 2" in room_driver.dismiss_message()


def test_reports_name_camera_until_views_are_consecutive(room_driver, library, exam):
    room_driver.press_keys("Down C C")
    read = library.read(exam, "A")
    for describe in (describe_read, describe_proposals):
        figures = describe(library, exam, read).figures
        assert [dict(figure.rows)["Camera"] for figure in figures] == ["Camera 1", "Camera 2"]
    room_driver.reading_room.set_view_mode(ViewMode.CONSECUTIVE)
    room_driver.wait_until(lambda: room_driver.exam_state.cameras.count == 1)
    room_driver.press_keys("Home Right")
    assert room_driver.exam_state.cursor.get_visible_indices() == [1]
    figures = describe_read(library, read.load_exam(), read).figures
    assert ["Camera" in dict(figure.rows) for figure in figures] == [False, False]


def test_views_command_changes_cameras_in_json(exam):
    def list_cameras():
        document = json.loads(CliRunner().invoke(app, ["show", "1", "--json"]).stdout)
        return document["cameras"], [finding["camera"] for finding in document["findings"]]

    assert list_cameras() == (2, [0, 1])
    assert CliRunner().invoke(app, ["views", "1", "Consecutive"]).exit_code == 0
    assert list_cameras() == (1, [0, 0])
