"""Complete reads in the real window, using only the keyboard."""

import csv

from tests.support.exams import create_scripted_scanner
from tests.support.images import add_text_border, create_numbered_image
from tests.support.pdfs import read_pdf
from tests.support.videos import write_video
from wcirs_app.state.scan_queue import create_demo_job, create_import_job
from wcirs_core.library import Verdict


def test_real_clip_read_saves_report_and_persists_decisions(
    start_window, capsule_data_directory, tmp_path
):
    job = create_import_job([capsule_data_directory / "exams" / "olympus-a.mp4"])
    update_progress = job.update_progress

    def pause_midway(progress):
        update_progress(progress)
        if progress.exam.scanned_count == 512:
            job.control.set_paused(True)

    job.update_progress = pause_midway
    driver = start_window(job)
    driver.wait_until(lambda: driver.reading_room and driver.exam_state.exam.scanned_count == 512)
    findings = driver.exam_state.finding_list.listed_findings
    assert len(findings) >= 2, "findings arrive before the scan ends"
    assert any(finding.lesion.first < 204 for finding in findings), "the clip's lesions are found"
    assert "Partial scan" in driver.reading_room.banner.warning_label.text()
    timeline = driver.reading_room.timeline
    assert all(
        timeline.rect().contains(
            timeline.timeline_painter.get_marker_rect(finding).center().toPoint()
        )
        for finding in findings
    )

    driver.press_keys("Down C Ctrl+P R")
    driver.wait_until(lambda: driver.exam_state.exam.is_scanned)
    assert driver.exam_state.exam.scanned_count == 860
    driver.press_keys("Ctrl+R Alt+S")
    driver.save_as(tmp_path / "report.pdf")
    text, image_count, _ = read_pdf(tmp_path / "report.pdf")
    assert f"Confirmed findings (1) 1. {findings[0].lesion.label.capitalize()}" in text
    assert f"Image {findings[0].lesion.best + 1}" in text
    assert image_count == 1
    driver.close_window()

    reopened = start_window()
    reopened.press_keys("Return")
    verdicts = {
        finding.id: finding.verdict
        for finding in reopened.exam_state.finding_list.listed_findings
        if finding.verdict
    }
    assert verdicts == {findings[0].id: Verdict.CONFIRMED, findings[1].id: Verdict.REJECTED}


def test_demo_is_labelled_synthetic_and_lists_model_detections(start_window):
    driver = start_window(create_demo_job())
    driver.wait_until(lambda: driver.reading_room and driver.exam_state.exam.is_scanned)
    assert driver.reading_room.banner.warning_label.text().startswith("Synthetic exam")
    detections = set(driver.library._db.execute("SELECT image, score FROM detections"))
    proposals = {
        (finding.lesion.best, finding.score)
        for finding in driver.exam_state.finding_list.listed_findings
    }
    assert len(proposals) >= 3
    assert proposals <= detections
    labels = set(driver.library._db.execute("SELECT image, label FROM detections"))
    for finding in driver.exam_state.finding_list.listed_findings:
        lesion = finding.lesion
        assert any(
            (index, lesion.label) in labels for index in range(lesion.first, lesion.last + 1)
        )
    assert driver.exam_state.clock.format_image_time(120) == "00:01:00"


def test_keyboard_read_from_first_start_produces_signed_report(start_window, tmp_path):
    video = write_video(
        tmp_path / "exam.mpg",
        [add_text_border(create_numbered_image(index), 15 * index) for index in range(60)],
    )
    driver = start_window(reader=None, scanner=create_scripted_scanner())
    driver.type_text("Reader One")
    driver.press_keys("Return Ctrl+O")
    driver.type_text(str(video))
    driver.press_keys("Return")
    driver.wait_until(lambda: driver.reading_room and driver.exam_state.exam.is_scanned)

    driver.press_keys("B Escape Ctrl+I")
    driver.type_text("Case, Test")
    driver.press_keys("Return Right F5 Right Right F6 T")
    driver.type_text("0:12:45")
    driver.press_keys("Return F7")
    assert driver.reading_room.banner.patient_label.text() == "Case, Test"

    driver.press_keys("Down P P P K")
    driver.type_text("cru 123 <b>fresh</b>")
    driver.press_keys("Return C R 3 U")
    assert driver.list_verdicts() == [
        Verdict.CONFIRMED,
        Verdict.CONFIRMED,
        Verdict.REJECTED,
        Verdict.UNSURE,
    ]

    driver.press_keys("Home V V + + + + + Space")
    driver.wait_until(lambda: not driver.exam_state.cursor.direction)
    driver.press_keys("V T")
    driver.type_text("31")
    driver.press_keys("Return A D Ctrl+Right 6 Ctrl+R")
    driver.type_text("Anaemia")
    driver.press_keys("Alt+O")
    driver.type_text("Bleeding in the second tertile.")
    driver.press_keys("Alt+C Alt+I Tab Down Tab Down Alt+G Alt+S")
    driver.wait_until(
        lambda: driver.dialog.displayed_report and driver.dialog.displayed_report.signature
    )
    driver.press_keys("Alt+S")
    driver.save_as(tmp_path / "report.pdf")
    driver.press_keys("Escape Ctrl+E")
    driver.save_as(tmp_path / "findings.csv")

    text, image_count, page_count = read_pdf(tmp_path / "report.pdf")
    for expected in (
        "Version 1, signed by Reader One",
        "Case, Test",
        "Anaemia",
        "Small-bowel transit 00:12:00",
        "1. Ulcer",
        "2. Bleeding",
        "3. Erythema",
        "Image 21 at 00:05:00",
        "second tertile",
        "Saurin P2",
        "cru 123 <b>fresh</b>",
        "Marked by the reader",
        "Proximal (1 × 1 + 0) + distal (0 × 0 + 0) = 1",
        "60 of 60 images were displayed",
        "Bleeding in the second tertile.",
    ):
        assert expected in text
    assert (image_count, page_count) == (7, 2)  # 3 confirmed, 1 unsure, 3 landmarks
    with (tmp_path / "findings.csv").open(encoding="utf-8-sig") as csv_file:
        assert [row["decision"] for row in csv.DictReader(csv_file)] == [
            *["confirmed"] * 3,
            "rejected",
            "unsure",
        ]
    driver.press_keys("Ctrl+W")
    assert driver.window.worklist.view.model().index(0, 7).data() == "Signed, version 1"
