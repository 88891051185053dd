from wcirs_app.state.worklist_state import Column
from wcirs_app.window.widgets import TextTable
from wcirs_core.library import Verdict
from wcirs_core.library.handovers import hand_over_read
from wcirs_core.reports.signing import sign


def get_first_row(driver):
    model = driver.window.worklist.view.model()
    return {column.value: model.index(0, index).data() for index, column in enumerate(Column)}


def test_hand_over_and_take_over_by_keyboard(start_window, exam):
    driver = start_window(reader="Nurse")
    driver.press_keys("Return Down C F8")
    driver.type_text("Consultant")
    driver.press_keys("Return")
    assert get_first_row(driver)["Read"] == "Handed over to Consultant"
    driver.close_window()
    driver = start_window(reader="Consultant")
    driver.press_keys("Ctrl+4 Return Alt+T")
    assert driver.list_verdicts().count(Verdict.CONFIRMED) == 1
    driver.press_keys("Down R Ctrl+D")
    assert driver.dialog.windowTitle() == "Differences"
    (difference,) = driver.dialog.findChild(TextTable).rows
    assert (difference[1], difference[3]) == ("verdict", "rejected")
    driver.press_keys("Escape Ctrl+W Ctrl+1")
    assert get_first_row(driver)["Read"] == "In progress; pre-read by Nurse"


def test_handed_over_read_opens_read_only_and_can_be_recalled(start_window, library, exam):
    read = library.read(exam, "A")
    read.decide(read.findings()[0].id, Verdict.UNSURE)
    hand_over_read(library, read)
    driver = start_window()
    driver.press_keys("Return Down C")
    assert "viewing only" in driver.dismiss_message()
    driver.press_keys("F8 Down C")
    assert Verdict.CONFIRMED in driver.list_verdicts()


def test_colleague_views_read_and_signed_report(start_window, library, exam):
    read = library.read(exam, "B")
    read.decide(read.findings()[0].id, Verdict.CONFIRMED)
    report = sign(library, read, True)
    driver = start_window()
    driver.press_keys("F9 Return")
    assert driver.list_verdicts() == [Verdict.CONFIRMED, None, None, None]
    driver.press_keys("End Ctrl+R")
    driver.wait_until(lambda: driver.dialog.displayed_report)
    assert driver.dialog.displayed_report.signature == report.signature
    driver.press_keys("Escape Ctrl+W")
    assert [other.reader for other in library.list_all_reads(exam)] == ["B"]
    assert not read.get_displayed_mask(exam.image_count).any()


def test_worklist_assigns_marks_urgent_and_filters(start_window, exam):
    driver = start_window()
    driver.press_keys("Ctrl+2")
    assert driver.window.worklist.view.model().rowCount() == 0
    driver.press_keys("Ctrl+1 Ctrl+G Ctrl+K")
    driver.type_text("a")
    driver.press_keys("Return Ctrl+2")
    row = get_first_row(driver)
    assert (row["Assignee"], row["Priority"]) == ("a", "Urgent. Model suspects bleeding")


def test_patient_dialog_saves_identifiers_and_referral(start_window, library, exam):
    driver = start_window()
    driver.press_keys("Ctrl+I Tab Tab Tab Tab M Tab Tab")
    driver.type_text("Anaemia")
    driver.press_keys("Return")
    exam = library.exam(exam.id)
    assert (exam.identifiers.sex, exam.referral.indication) == ("M", "Anaemia")


def test_reader_change_closes_previous_read_if_takeover_is_cancelled(room_driver, library, exam):
    read = library.read(exam, "Nurse")
    read.decide(read.findings()[0].id, Verdict.UNSURE)
    hand_over_read(library, read)
    room_driver.window.ask_reader()
    room_driver.type_text("B")
    room_driver.press_keys("Return")
    assert "Nurse has pre-read" in room_driver.dismiss_message()
    assert room_driver.reading_room is None


def test_differences_without_pre_read_shows_message(room_driver):
    room_driver.press_keys("Ctrl+D")
    assert "nothing to compare" in room_driver.dismiss_message()
    assert room_driver.dialog is None
