from tests.support.exams import create_scripted_scanner
from tests.support.transfers import decide_finding, export_last_exam
from tests.support.videos import write_numbered_video
from wcirs_app.state import intake_state
from wcirs_core.intake import watcher
from wcirs_core.library import Library, Verdict
from wcirs_core.transfer.importing import import_exam_file

PASSPHRASE = "four unrelated words"


def test_window_exports_and_merges_encrypted_exam(start_window, library, exam, tmp_path):
    driver, path = start_window(), tmp_path / "exam.wcirs-exam"
    driver.press_keys("Ctrl+Shift+T")
    driver.type_text(PASSPHRASE)
    driver.press_keys("Return")
    assert driver.dialog.windowTitle() == "Export the exam"
    driver.press_keys("Tab")
    driver.type_text(PASSPHRASE)
    driver.press_keys("Return")
    driver.save_as(path)

    with Library(tmp_path / "remote") as remote:
        import_exam_file(remote, path, PASSPHRASE)
        decide_finding(remote, 0, Verdict.CONFIRMED)
        returned_path = export_last_exam(remote, PASSPHRASE)
    decide_finding(library, 0, Verdict.REJECTED)
    driver.wait_until(lambda: not driver.window.status_bar.transfer_bar.is_busy)
    driver.window.import_controller.import_paths([returned_path])
    driver.type_text(PASSPHRASE)
    driver.press_keys("Return")
    assert "Ann (transferred)" in driver.dismiss_message()


def test_window_scans_watched_directory(start_window, tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "DEFAULT_SETTLE_SECONDS", 0)
    monkeypatch.setattr(intake_state, "POLL_INTERVAL_SECONDS", 0)
    (directory := tmp_path / "exports").mkdir()
    driver = start_window()
    driver.press_keys("Ctrl+Shift+W")
    driver.type_text(str(directory))
    driver.press_keys("Return")
    driver.close_window()
    (directory / "bad.mp4").write_bytes(b"not a video")
    write_numbered_video(directory / "good.mp4", range(10))

    driver = start_window(scanner=create_scripted_scanner())
    driver.wait_until(lambda: [exam for exam in driver.library.exams() if exam.is_scanned])
    driver.wait_until(lambda: driver.window.status_bar.intake_button.text() == "Intake: 1 problem")
    assert driver.dialog is None
    driver.press_keys("Ctrl+Shift+W")
    assert "bad.mp4" in driver.dialog.text()
    driver.press_keys("Alt+S")
    assert driver.window.status_bar.intake_button.state.directory is None
