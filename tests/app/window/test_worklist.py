from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent

from tests.support.exams import create_scripted_scanner, scan_numbered_exam
from tests.support.videos import write_numbered_video
from wcirs_app.state.scan_queue import create_import_job
from wcirs_core.library import Library
from wcirs_core.media.clip import Patient
from wcirs_resources import BUNDLED_MODEL


def get_column_texts(driver, column_index):
    model = driver.window.worklist.view.model()
    return [model.index(row, column_index).data() for row in range(model.rowCount())]


def drop_files(driver, *paths):
    mime_data = QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(path) for path in paths])
    button_and_modifiers = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    driver.window.dropEvent(
        QDropEvent(QPointF(), Qt.DropAction.CopyAction, mime_data, *button_and_modifiers)
    )


def test_drop_of_several_recordings_asks_before_joining(start_window, tmp_path):
    driver = start_window(scanner=create_scripted_scanner())
    drop_files(
        driver,
        *(write_numbered_video(tmp_path / f"{count}.mp4", range(count)) for count in (9, 12)),
    )
    driver.press_keys("Alt+E")
    driver.wait_until(lambda: get_column_texts(driver, 6) == ["Scanned", "Scanned"])
    assert get_column_texts(driver, 4) == ["12.mp4", "9.mp4"]


def test_drop_of_invalid_file_shows_error_and_creates_no_exam(start_window, tmp_path):
    (tmp_path / "a.mp4").write_text("not a video")
    driver = start_window(scanner=create_scripted_scanner())
    drop_files(driver, tmp_path / "a.mp4")
    assert driver.dismiss_message() == "a.mp4 is not a video or picture that can be read."
    assert get_column_texts(driver, 0) == []


def test_stopped_scan_shows_progress_and_resumes_on_restart(start_window, tmp_path):
    job = create_import_job([write_numbered_video(tmp_path / "a.mp4", range(60))])
    update_progress = job.update_progress
    job.update_progress = lambda progress: (
        update_progress(progress),
        job.control.set_paused(progress.exam.scanned_count == 28),
    )
    driver = start_window(job, scanner=create_scripted_scanner())
    driver.wait_until(
        lambda: (
            driver.reading_room and driver.reading_room.banner.scan_status_label.text() == "Paused"
        )
    )
    driver.press_keys("Ctrl+. Ctrl+W")
    driver.wait_until(lambda: get_column_texts(driver, 6) == ["Partly scanned (47%)"])
    driver.close_window()
    restarted_driver = start_window(scanner=create_scripted_scanner())
    restarted_driver.wait_until(lambda: get_column_texts(restarted_driver, 6) == ["Scanned"])


def test_window_close_stops_scans_at_next_batch(start_window, library, tmp_path):
    videos = [write_numbered_video(tmp_path / f"{count}.mp4", range(count)) for count in (60, 9)]
    running_job, queued_job = (create_import_job([video]) for video in videos)
    update_progress = running_job.update_progress
    running_job.update_progress = lambda progress: (
        update_progress(progress),
        running_job.control.set_paused(progress.exam.scanned_count == 28),
    )
    driver = start_window(running_job, queued_job, scanner=create_scripted_scanner())
    driver.wait_until(lambda: running_job.control.is_paused)
    driver.close_window()
    assert [(job.has_ended, job.error_message) for job in (running_job, queued_job)] == [
        (True, None)
    ] * 2
    (exam,) = library.exams()
    assert exam.scanned_count == 28
    assert create_scripted_scanner().resume_scan(library, exam).problems == []


def test_corrupt_default_model_shows_error_and_creates_no_exam(start_window, library, tmp_path):
    (library.directory / "models").mkdir()
    (library.directory / "models" / "default.txt").write_text("truncated")
    (library.directory / "models" / "truncated.wcirs").write_bytes(BUNDLED_MODEL.read_bytes()[:-99])
    driver = start_window(create_import_job([write_numbered_video(tmp_path / "a.mp4", range(9))]))
    assert "truncated.wcirs is damaged" in driver.dismiss_message()
    assert library.exams() == []


def test_backup_command_copies_library_during_read(room_driver, tmp_path):
    room_driver.press_keys("Down C Alt+F B")
    room_driver.save_as(tmp_path / "backup")
    room_driver.wait_until(lambda: "Backed up" in room_driver.window.statusBar().currentMessage())
    with Library(tmp_path / "backup") as restored:
        assert restored._db["decisions"].count == 1


def test_search_and_delete_apply_to_filtered_exam(start_window, library, exam, tmp_path):
    library.set_details(exam, Patient("First"), None)
    other_exam = scan_numbered_exam(library, tmp_path, images=9)
    driver = start_window()
    driver.press_keys("Ctrl+F")
    driver.type_text("fIr")
    driver.press_keys("Return Delete")
    assert get_column_texts(driver, 0) == ["First"]
    assert "Delete the exam of First?" in driver.dismiss_message()
    assert len(library.exams()) == 2
    driver.press_keys("Delete Alt+D")
    driver.wait_until(lambda: get_column_texts(driver, 0) == [])
    assert library.exams() == [other_exam]
