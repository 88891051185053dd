from wcirs_app.window.report.dialog import ReportDialog
from wcirs_core.clinical.bookmarks import Bookmark, Bookmarks
from wcirs_core.clinical.term_kind import TermKind
from wcirs_core.library import Verdict
from wcirs_core.library.report_fields import load_report_fields
from wcirs_core.library.vocabulary import load_vocabulary


def test_report_editor_follows_decisions_made_while_open(room_driver):
    room_driver.press_keys("Ctrl+R")
    editor = room_driver.dialog
    room_driver.press_keys("Ctrl+R")
    viewer = room_driver.reading_room.viewer
    assert not editor.geometry().contains(viewer.mapToGlobal(viewer.rect().center()))
    room_driver.press_keys("Down 3 Ctrl+R Alt+L")
    assert room_driver.window.findChildren(ReportDialog) == [editor]
    room_driver.wait_until(
        lambda: "ulcer × 1 (image 21)" in editor.form.lewis.definitions_label.text()
    )
    room_driver.press_keys("C R Alt+A F9 Escape")
    assert room_driver.list_verdicts() == [None, Verdict.CONFIRMED, None, None]
    fields = load_report_fields(room_driver.exam_state.read)
    assert fields["conclusion"] == "Segment not determined: ulcer."


def test_report_editor_keeps_trailing_space_after_saving(room_driver):
    room_driver.press_keys("Ctrl+R")
    room_driver.type_text("Iron ")
    room_driver.wait_until(lambda: room_driver.exam_state.exam.referral.indication == "Iron")
    assert room_driver.dialog.form.get_values()["indication"] == "Iron "


def test_report_editor_saves_and_applies_phrases_and_templates(room_driver, library):
    room_driver.press_keys("Ctrl+R Ctrl+Space Return Alt+O")
    room_driver.type_text("A & B.")
    room_driver.press_keys("Ctrl+Space S F8 S")
    room_driver.type_text("Usual")
    room_driver.press_keys("Return Alt+O Ctrl+A")
    room_driver.type_text("Typed.")
    room_driver.press_keys("F8 Return Escape")
    assert load_vocabulary(library).get_terms(TermKind.CONCLUSION) == ("A & B.",)
    fields = load_report_fields(room_driver.exam_state.read)
    assert fields["indication"] == "Iron-deficiency anaemia"
    assert fields["conclusion"] == "Typed.\nA & B."


def test_new_label_and_appearance_apply_to_same_finding(room_driver):
    room_driver.press_keys("Down L N")
    room_driver.type_text("Suture")
    room_driver.press_keys("Return Shift+K 8 Tab Down Return")
    finding = room_driver.exam_state.read.get_finding(2)
    assert (finding.lesion.label, finding.verdict) == ("Suture", Verdict.CONFIRMED)
    assert finding.decision.format_appearance() == "flat, about 8 mm"


def test_bookmark_is_listed_and_undone(room_driver):
    read = room_driver.exam_state.read
    room_driver.press_keys("Right Shift+B")
    room_driver.type_text("Papilla")
    room_driver.press_keys("Return End Ctrl+B Return")
    assert room_driver.exam_state.cursor.image_index == 1
    assert read.get_entry(Bookmarks).items == (Bookmark(1, "Papilla"),)
    assert len(read.findings()) == 4
    room_driver.press_keys("Ctrl+Z")
    assert read.get_entry(Bookmarks) == Bookmarks()
