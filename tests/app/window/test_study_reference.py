import pytest
from PySide6.QtCore import QPoint, Qt

from tests.support.studies import create_test_study, submit_next_case, transfer_package
from wcirs_app.cli import main
from wcirs_app.window.studies.adjudication_viewer import AdjudicationViewer
from wcirs_core.library import Library
from wcirs_core.study.merging import merge_results
from wcirs_core.study.plan import StudyDesign
from wcirs_core.study.reference import load_added_lesions, load_expert_reference


@pytest.fixture
def study(library, exam, tmp_path):
    """A study whose only reader rejected every proposal, so that nothing is in dispute."""
    study = create_test_study(library, [exam], StudyDesign.AIDED, left_out=((0, 1),))
    with Library(tmp_path / "site") as site:
        package = transfer_package(study, site, tmp_path)
        submit_next_case(site, package)
        package.save_results(tmp_path / "results")
    merge_results(study, [tmp_path / "results"])
    return study


def test_adjudicator_plays_whole_exam_and_adds_lesions(start_window, study, qtbot, tmp_path):
    driver = start_window(reader="J")
    driver.press_keys("Ctrl+U Alt+J")
    driver.wait_until(lambda: driver.window.adjudication_page)
    page = driver.window.adjudication_page
    driver.press_keys("E")
    assert page.state.image_indices == list(range(2, 60))
    page.state.show_image(55)
    driver.press_keys("Space")
    driver.wait_until(lambda: page.state.image_index == 59)
    page.state.show_image(26)
    driver.press_keys("[ Right Right A U Return 2")
    page.state.show_image(48)
    driver.press_keys("R")
    assert "not part of the selected candidate" in driver.dismiss_message()
    viewer = page.findChild(AdjudicationViewer)
    centre = viewer.rect().center()
    qtbot.mousePress(viewer, Qt.MouseButton.LeftButton, pos=centre)
    qtbot.mouseRelease(viewer, Qt.MouseButton.LeftButton, pos=QPoint(1, 1))
    driver.press_keys("Return")
    ranged, boxed = load_added_lesions(study)["C01"]
    assert (ranged.label, ranged.first, ranged.last) == ("ulcer", 28, 30)
    half_size = page.state.store.pixels(50).shape[0] / 2
    assert boxed.get_boxes(50) == [pytest.approx((0, 0, half_size, half_size), abs=1)]
    assert [row[-1] for row in page.table.rows] == ["Erosion", "Other"]

    driver.press_keys("Ctrl+W Alt+L Alt+Y")
    driver.save_as(tmp_path / "yolo")
    assert len(list((tmp_path / "yolo").glob("labels/*/*.txt"))) == 1


def test_reference_dialog_imports_table(start_window, study, tmp_path):
    (path := tmp_path / "truth.csv").write_text("exam,image,label\n1,7,erosion\n")
    driver = start_window(reader="J")
    driver.press_keys("Ctrl+U Alt+R")
    driver.type_text(str(path))
    driver.press_keys("Return")
    label = driver.window.studies_page.panel.reference_label
    driver.wait_until(lambda: label.text().startswith("An expert's table"))
    assert not load_expert_reference(study).is_aided
    driver.press_keys("Alt+R Alt+S Down Tab")
    driver.type_text("a")
    driver.press_keys("Return")
    driver.wait_until(lambda: label.text().startswith("The reads of A"))
    driver.press_keys("Alt+R Alt+S End Return")
    driver.wait_until(lambda: load_expert_reference(study) is None)


def test_protocol_dialog_estimates_sample_size_for_margin(start_window, exam, capsys):
    driver = start_window(reader="J")
    driver.press_keys("Ctrl+U Ctrl+N")
    driver.dialog.margin.setValue(5)
    driver.press_keys("Alt+Z")
    with pytest.raises(SystemExit, match="0"):
        main(["study", "size", "--readers", "6", "--margin", "5"])
    expected = capsys.readouterr().out
    assert "non-inferiority within 5 points" in expected
    assert driver.dialog.estimate_label.text().split() == expected.split()
