import shutil

import numpy as np

from tests.support.external_models import write_external_model
from wcirs_app.state.scan_queue import create_import_job
from wcirs_core.detection.model_registry import ModelRegistry
from wcirs_core.media.synthetic import write_synthetic_exam
from wcirs_resources import BUNDLED_MODEL


def add_model(driver, path):
    driver.wait_until(lambda: driver.dialog.table.rowCount())
    driver.press_keys("Alt+A")
    driver.type_text(str(path))
    driver.press_keys("Return")


def test_models_dialog_adds_default_model_used_by_rescan(start_window, exam, tmp_path):
    driver = start_window()
    driver.press_keys("Ctrl+M")
    add_model(driver, write_external_model(tmp_path / "external.onnx"))
    driver.wait_until(lambda: driver.dialog.table.rowCount() == 2)
    driver.press_keys("Alt+D")
    driver.wait_until(lambda: driver.dialog.table.item(1, 1).text() == "yes")
    assert ModelRegistry().get_default_name() == "external"
    driver.press_keys("Escape Return C")
    driver.reading_room.scan_controls.confirm_rescan()
    driver.press_keys("Alt+S")
    driver.wait_until(
        lambda: (
            (current_exam := driver.exam_state.exam).is_scanned and current_exam.scan != exam.scan
        )
    )
    assert driver.exam_state.exam.scan.card.name == "external"
    assert "polyp-like" in [
        finding.lesion.label for finding in driver.exam_state.finding_list.listed_findings
    ]
    driver.wait_until(lambda: not driver.window.queue.jobs)
    driver.reading_room.scan_controls.confirm_rescan()
    driver.press_keys("Alt+S")
    assert "already scanned" in driver.dismiss_message()


def test_models_dialog_rejects_checkpoint_with_export_instructions(start_window, tmp_path):
    driver = start_window()
    driver.press_keys("Ctrl+M")
    add_model(driver, shutil.copy(BUNDLED_MODEL, tmp_path / "best.pt"))
    assert "format=onnx" in driver.dismiss_message()


def test_heatmap_overlays_only_its_source_image(start_window, tmp_path):
    write_synthetic_exam(tmp_path / "a.mp4", image_count=160)
    driver = start_window(create_import_job([tmp_path / "a.mp4"]))
    driver.wait_until(lambda: driver.reading_room and driver.exam_state.exam.is_scanned)
    driver.press_keys("Down")
    viewer, heatmap_state = driver.reading_room.viewer, driver.reading_room.heatmap_state

    def get_box_centre_pixel():
        (tile,), lesion = (
            viewer.compute_tiles(),
            driver.exam_state.finding_list.current_finding.lesion,
        )
        x, y = np.reshape(lesion.get_boxes(lesion.best)[0], (2, 2)).mean(0) * tile.scale
        return (
            viewer.grab()
            .toImage()
            .pixel(int(tile.image_rect.x() + x), int(tile.image_rect.y() + y))
        )

    original_pixel = get_box_centre_pixel()
    driver.press_keys("W")
    driver.wait_until(lambda: heatmap_state.overlay_image is not None)
    assert get_box_centre_pixel() != original_pixel
    driver.exam_state.cursor.step_images(1)
    assert heatmap_state.overlay_image is None
    driver.press_keys("Left W")
    assert get_box_centre_pixel() == original_pixel
