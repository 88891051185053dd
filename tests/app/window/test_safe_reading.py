"""Rapid key sequences, and edits by another process, in the real window."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from wcirs_core.clinical.assessment import Assessment
from wcirs_core.clinical.landmarks import Landmarks
from wcirs_core.clinical.scores import Lewis
from wcirs_core.library import Verdict
from wcirs_core.library.timing import ManualTiming
from wcirs_core.media.clip import Patient
from wcirs_core.reports.signing import sign

CONFIRMED, REJECTED = Verdict.CONFIRMED, Verdict.REJECTED


def list_grades(driver):
    return [finding.decision.saurin for finding in driver.exam_state.read.findings()]


def get_worklist_status(driver):
    return driver.window.worklist.view.model().index(0, 7).data()


def test_grade_and_comment_apply_to_finding_just_decided(room_driver):
    room_driver.press_keys("Down C P P P K")
    room_driver.type_text("fresh")
    room_driver.press_keys("Return")
    assert (
        "bleeding on image 21" in room_driver.reading_room.findings_panel.annotation_target.text()
    )
    assert room_driver.window.statusBar().currentMessage() == "Bleeding on image 21 commented on."
    room_driver.press_keys("R")
    assert room_driver.list_verdicts() == [None, CONFIRMED, REJECTED, None]
    assert list_grades(room_driver) == [None, "P2", None, None]
    assert room_driver.exam_state.read.findings()[1].decision.comment == "fresh"


@pytest.mark.parametrize("keys", ["Escape", "Right", "O", "Down Up"])
def test_grade_applies_to_current_finding_after_navigation(room_driver, keys):
    room_driver.press_keys(f"Down C {keys} P")
    assert list_grades(room_driver) == [None, None, "P0", None]


def test_grade_applies_to_decided_finding_hidden_by_filter(room_driver):
    room_driver.exam_state.finding_list.set_filters(None, Verdict.CLEARED)
    room_driver.press_keys("Down 3 P")
    assert list_grades(room_driver) == [None, "P0", None, None]


@pytest.mark.parametrize("key", ["2", "C", "Backspace", "M"])
def test_selection_asks_before_replacing_decisions(room_driver, key):
    room_driver.press_keys(f"Down R R Ctrl+A {key}")
    assert "2 earlier decisions" in room_driver.dialog.text()
    room_driver.press_keys("Return")
    assert room_driver.list_verdicts() == [None, REJECTED, REJECTED, None]


def test_selection_question_offers_all_or_undecided(room_driver):
    room_driver.press_keys("Down R R Ctrl+A C Alt+N")
    assert room_driver.list_verdicts() == [CONFIRMED, REJECTED, REJECTED, CONFIRMED]
    room_driver.press_keys("Ctrl+A C Alt+A")
    assert room_driver.list_verdicts() == [CONFIRMED] * 4


def test_add_marks_clicked_pane(room_driver):
    room_driver.press_keys("V V")
    viewer = room_driver.reading_room.viewer
    position = viewer.compute_tiles()[2].clip_rect.center().toPoint()
    QTest.mouseClick(viewer, Qt.MouseButton.LeftButton, pos=position)
    room_driver.press_keys("A F5")
    assert room_driver.exam_state.read.findings()[0].lesion.best == 2
    assert room_driver.exam_state.landmarks == Landmarks(gastric=2)
    assert [tile.image_index for tile in viewer.compute_tiles()] == [0, 1, 2, 3]


@pytest.mark.parametrize("pane_count", [1, 2, 4])
def test_playback_rate_counts_images(room_driver, pane_count):
    cursor = room_driver.exam_state.cursor
    cursor.set_tile_count(pane_count)
    cursor.set_playback(1)
    cursor.advance_playback()
    assert cursor.image_index / cursor.step_interval_seconds == pytest.approx(12)


def test_reopening_selects_finding_and_resumes_list(room_driver, start_window):
    room_driver.press_keys("Down Down")
    room_driver.close_window()
    reopened = start_window()
    reopened.press_keys("Return C")
    assert reopened.list_verdicts() == [None, None, CONFIRMED, None]
    assert reopened.exam_state.finding_list.current_finding.id == 1


def test_signing_asks_about_each_omission(room_driver):
    room_driver.press_keys("Down R R R R Ctrl+R Alt+G")
    for expected in ("patient is not identified", "No conclusion", "5 of 60"):
        assert expected in room_driver.dialog.details_label.text()
    assert room_driver.dialog.ok_button.text() == "Sign &anyway"


def test_signed_status_shows_in_banner_worklist_and_delete(start_window, library, exam):
    read = library.read(exam, "A")
    read.decide(2, CONFIRMED)
    sign(library, read, accept_issues=True)
    driver = start_window()
    assert get_worklist_status(driver) == "Signed, version 1"
    driver.press_keys("Return")
    banner = driver.reading_room.banner.signature_label
    assert banner.isVisible()
    assert banner.text().startswith("Signed, version 1.")
    driver.press_keys("Down R")
    driver.wait_until(lambda: "changed since signing" in banner.text())
    driver.press_keys("Ctrl+W")
    assert get_worklist_status(driver) == "Signed, version 1, changed since signing"
    driver.close_window()
    second_driver = start_window(reader="B")
    assert get_worklist_status(second_driver) == "Signed by A, version 1, changed since signing"
    second_driver.press_keys("Delete")
    assert "Report version 1, signed by A" in second_driver.dismiss_message()


@pytest.mark.parametrize("typed_text", ["", "Anaemia"])
def test_report_dialog_writes_only_edited_fields(room_driver, library, exam, typed_text):
    read = library.read(exam, "A")
    read.save_entry(Assessment(complications="two\nlines"))
    room_driver.press_keys("Ctrl+R")
    room_driver.type_text(typed_text)
    read.update_entry(Assessment, conclusion="From elsewhere")
    room_driver.press_keys("Escape")
    assert read.get_entry(Assessment) == Assessment(
        complications="two\nlines", conclusion="From elsewhere"
    )
    assert library.exam(exam.id).referral.indication == typed_text


def test_report_dialog_shows_external_edits(room_driver, library, exam):
    room_driver.press_keys("Ctrl+R")
    assessment = Assessment(conclusion="From elsewhere", adequate=False, lewis=Lewis())
    library.read(exam, "A").save_entry(assessment)
    room_driver.wait_until(
        lambda: vars(assessment).items() <= room_driver.dialog.form.get_values().items()
    )
    assert room_driver.dialog.form.get_edits() == {}


def test_detail_dialogs_write_only_edited_fields(room_driver, library, exam):
    room_driver.press_keys("Ctrl+I")
    room_driver.type_text("Typed")
    library.set_details(exam, Patient(identifier="17"), None)
    room_driver.press_keys("Return Ctrl+T")
    library.set_manual_timing(exam, ManualTiming(2))
    room_driver.press_keys("Return")
    assert library.exam(exam.id).patient == Patient("Typed", "17")
    assert library.get_manual_timing(exam) == ManualTiming(2)


def test_room_follows_external_clock(room_driver, library, exam):
    room_driver.press_keys("F6 Down")
    library.set_manual_timing(exam, ManualTiming(1))
    room_driver.wait_until(
        lambda: "00:00:20" in room_driver.reading_room.playback_bar.position_label.text()
    )
    location = room_driver.reading_room.gallery.format_location(
        room_driver.exam_state.finding_list.current_finding
    )
    assert location == ("00:00:20", "tertile 2")
