import threading

from tests.support import dicom_peers as peers
from wcirs_core.archive.destinations import load_destinations, save_destination
from wcirs_core.media.clip import Patient


def wait_for_status(driver, text):
    driver.wait_until(lambda: text in driver.dialog.runner.label.text())


def test_send_dialog_saves_destination_and_sends(library, exam, start_window, tmp_path):
    peers.sign_two_findings(library, exam)
    driver = start_window()
    driver.press_keys("Return Ctrl+Shift+A")
    wait_for_status(driver, "Version 1")
    assert not driver.dialog.send_button.isEnabled()
    with peers.run_storescp(tmp_path / "archive") as archive:
        driver.press_keys("Alt+A")
        for text in ("PACS", archive.host, str(archive.port), archive.called_aet):
            driver.type_text(text)
            driver.press_keys("Tab")
        driver.press_keys("Alt+T")
        wait_for_status(driver, "succeeded")
        driver.press_keys("Return Alt+S")
        wait_for_status(driver, "Complete: 3 of 3")
    assert load_destinations(library) == {"PACS": archive}
    assert len(list((tmp_path / "archive").iterdir())) == 3
    assert "Complete: 3 of 3" in driver.dialog.history.toPlainText()


def test_send_dialog_refuses_draft(room_driver):
    room_driver.press_keys("Ctrl+Shift+A")
    wait_for_status(room_driver, "is a draft")
    assert not room_driver.dialog.send_button.isEnabled()


def test_send_failure_is_shown_after_dialog_closes(library, exam, start_window):
    peers.sign_two_findings(library, exam)
    is_dialog_closed = threading.Event()
    with peers.run_scripted_server(lambda event: is_dialog_closed.wait(60) and 0xA700) as archive:
        save_destination(library, "PACS", archive)
        driver = start_window()
        driver.press_keys("Return Ctrl+Shift+A")
        wait_for_status(driver, "Version 1")
        driver.press_keys("Alt+S Escape")
        is_dialog_closed.set()
        assert "0xA700" in driver.dismiss_message()


def test_order_dialog_asks_before_replacing_patient(library, exam, start_window, tmp_path):
    library.set_details(exam, Patient("Typed, Name"), None)
    orders = [peers.create_order(1, "Case^One"), peers.create_order(2, "Other^Two")]
    with peers.run_wlmscpfs(tmp_path / "worklist", orders) as worklist:
        save_destination(library, "RIS", worklist)
        driver = start_window()
        driver.press_keys("Ctrl+Shift+I")
        driver.type_text("Case")
        driver.press_keys("Return")
        wait_for_status(driver, "1 order")
    driver.press_keys("Return")
    assert "Typed, Name" in driver.dismiss_message()
    assert library.exam(exam.id).patient.identifier == ""
    driver.press_keys("Alt+U Alt+R")
    assert library.exam(exam.id).identifiers.accession_number == "A1"
    assert driver.dialog is None
