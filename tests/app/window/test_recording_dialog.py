from PySide6.QtWidgets import QListWidget

from tests.support.exams import create_scripted_scanner
from tests.support.images import create_numbered_image
from tests.support.videos import write_dicom


def test_window_offers_one_exam_per_dicom_study(start_window, library, tmp_path):
    (directory := tmp_path / "disc").mkdir()
    for index, name in enumerate(("First", "Second", "Third")):
        write_dicom(
            directory / f"IM{index}",
            [create_numbered_image(index)],
            PatientID="0",
            PatientName=name,
        )
    driver = start_window(scanner=create_scripted_scanner())
    driver.window.import_controller.import_paths([directory])
    driver.wait_until(lambda: driver.dialog)
    assert "Second" in driver.dialog.findChild(QListWidget).item(1).text()
    assert library.exams() == []
    driver.press_keys("Down Space Return")
    driver.wait_until(lambda: not driver.window.queue.jobs)
    assert [exam.patient.name for exam in library.exams()] == ["First", "Third"]
