from pathlib import Path

import numpy as np
import pypdf
from PySide6.QtGui import QPageRanges
from PySide6.QtWidgets import QFileDialog

from tests.support.pdfs import extract_page_text
from wcirs_app.state.preferences import Preferences
from wcirs_core.domain.lesion import Lesion
from wcirs_core.library import Verdict
from wcirs_core.pixels import write_image
from wcirs_core.reports.letterhead import load_letterhead
from wcirs_core.reports.signing import current_report, load_signed_report, sign


def build_report(library, exam):
    return current_report(library, exam, library.read(exam, "A"))


def test_letterhead_dialog_saves_by_keyboard(start_window, tmp_path):
    write_image(tmp_path / "logo.png", np.zeros((20, 30, 3), np.uint8))
    driver = start_window()
    driver.press_keys("Ctrl+L")
    driver.type_text("Unit")
    driver.press_keys("Tab")
    driver.type_text("Road")
    driver.press_keys("Alt+L")
    driver.type_text(str(tmp_path / "logo.png"))
    driver.press_keys("Return Alt+U Return")
    letterhead = load_letterhead(driver.library.directory)
    assert (letterhead.name, letterhead.address, letterhead.logo.width) == ("Unit", "Road", 30)


def test_signing_dialog_requires_reason_for_amendment(room_driver):
    library, read = room_driver.library, room_driver.exam_state.read
    sign(library, read, accept_issues=True)
    read.decide(1, Verdict.CONFIRMED)
    room_driver.press_keys("Ctrl+R Alt+G Return")
    assert len(read.list_signed_reports()) == 1
    room_driver.type_text("Missed lesion")
    room_driver.press_keys("Return")
    assert load_signed_report(read, 2).amendment.reason == "Missed lesion"


def test_save_report_remembers_directory(room_driver, tmp_path):
    controller, directory = room_driver.reading_room.export_controller, tmp_path / "reports"
    directory.mkdir()
    controller.save_report(build_report, room_driver.window.preferences)
    room_driver.save_as(directory / "a.html")
    room_driver.wait_until(lambda: "Saved" in room_driver.window.statusBar().currentMessage())
    controller.save_report(build_report, Preferences.load_file(room_driver.library.directory))
    room_driver.wait_until(lambda: isinstance(room_driver.dialog, QFileDialog))
    default_path = Path(room_driver.dialog.selectedFiles()[0])
    room_driver.press_keys("Escape")
    assert default_path.parent == directory
    assert default_path.match("exam1_*_capsule-report_v1-draft.pdf")


def test_print_report_prints_selected_pages(room_driver, tmp_path):
    lesions = [Lesion("ulcer", index, index, index) for index in range(12)]
    room_driver.exam_state.read.add_findings(lesions, verdict=Verdict.CONFIRMED)
    room_driver.reading_room.export_controller.print_report(build_report, Preferences())
    room_driver.activate_top_window()
    printer = room_driver.dialog.printer()
    printer.setOutputFileName(str(tmp_path / "printed.pdf"))
    printer.setPageRanges(QPageRanges.fromString("2"))
    room_driver.dialog.done(1)  # `accept` would replace these settings with the dialog's
    room_driver.wait_until(lambda: "Sent" in room_driver.window.statusBar().currentMessage())
    (page,) = pypdf.PdfReader(tmp_path / "printed.pdf").pages
    assert "12. Ulcer" in extract_page_text(page)
    assert "Page 2 of 2" in extract_page_text(page)
