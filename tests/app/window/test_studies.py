from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from tests.support.exams import scan_numbered_exam
from tests.support.studies import create_test_study, submit_next_case, transfer_package
from wcirs_app.cli import main
from wcirs_app.state import active_time
from wcirs_app.window.commands import list_shortcuts
from wcirs_core.library import Library
from wcirs_core.study.merging import merge_results
from wcirs_core.study.packing import write_packages
from wcirs_core.study.plan import StudyDesign
from wcirs_core.study.studies import Study


@pytest.fixture
def coordinator_library(tmp_path):
    """A second library with one scanned exam; the window opens the default library."""
    with Library(tmp_path / "home") as library:
        scan_numbered_exam(library, tmp_path)
        yield library


def enter_path(driver, path):
    driver.type_text(str(path))
    driver.press_keys("Return")


def test_study_case_is_blinded_and_records_active_time(
    start_window, coordinator_library, tmp_path, monkeypatch
):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(active_time, "time", clock)
    study = create_test_study(coordinator_library, coordinator_library.exams(), readers=["Dr B"])
    driver = start_window(reader="A")
    driver.window.import_controller.import_paths(write_packages(study, tmp_path / "packages"))
    assert driver.dialog.text() == "This package is for Dr B. Is that you?"
    driver.press_keys("Alt+Y")
    driver.wait_until(lambda: driver.window.studies_page.panel)
    driver.press_keys("Return")
    reading_room = driver.reading_room
    assert (
        reading_room.banner.patient_label.text(),
        reading_room.banner.scan_status_label.text(),
    ) == (
        "Case 1 of 1",
        "Unaided arm",
    )
    assert (
        driver.list_verdicts(),
        reading_room.timeline.timeline_painter.lanes,
        reading_room.banner.warning_label.text(),
    ) == ([], [], "")
    keys = {
        key for menu in driver.window.menus.menu_bar.values() for key, _ in list_shortcuts(menu)
    }
    assert "Ctrl+Return" in keys
    assert not keys & {"W", "Ctrl+M", "Ctrl+P", "Ctrl+R", "Ctrl+Shift+R", "Ctrl+E", "Ctrl+I"}

    for clock.now, key_names in ((4, "Right"), (10, "A 3"), (1000, "O")):
        driver.press_keys(key_names)
    for clock.now in range(1000, 2000, 10):
        driver.exam_state.cursor.mark_displayed([])
        driver.exam_state.cursor.advance_playback()
    submit_spy = Mock(wraps=driver.exam_state.viewing_progress.submit_case)
    driver.exam_state.viewing_progress.submit_case = submit_spy
    driver.press_keys("Ctrl+Return Alt+S")
    submit_spy.assert_called_once()
    assert driver.window.studies_page.panel.table.rows == [
        ("Case 1 of 1", "60", "00:01:10", "Submitted")
    ]
    driver.press_keys("Return")
    assert "Every case is submitted" in driver.dismiss_message()
    driver.press_keys("Ctrl+S")
    driver.save_as(results_path := tmp_path / "mine.wcirs-results")
    merge_results(study, [results_path])
    ((_, _, read),) = study.list_reads()
    assert [
        (record.lesion.label, record.lesion.first, record.verdict) for record in read.marks
    ] == [("ulcer", 1, "confirmed")]
    assert read.active_seconds == 10 + 30 + 30, "idle time and unattended playback count 30 s each"
    assert (driver.window.queue.jobs, driver.library.exams()) == ([], [])


def test_cli_opens_package_argument_in_window(
    start_window, coordinator_library, tmp_path, monkeypatch
):
    def launch_window(directory, model, device, name, jobs, study_files, single_stage):
        driver = start_window(*jobs, reader=name, study_files=study_files)
        driver.press_keys("Alt+Y")
        driver.wait_until(lambda: driver.window.studies_page.panel)
        observed_states.append((driver.window.preferences.reader, driver.dialog))

    observed_states = []
    monkeypatch.setattr("wcirs_app.window.launch.launch_window", launch_window)
    (package,) = write_packages(
        create_test_study(coordinator_library, coordinator_library.exams(), readers=["Dr B"]),
        tmp_path / "out",
    )
    with pytest.raises(SystemExit):
        main([str(package)])
    assert observed_states == [("Dr B", None)]


def test_studies_page_lists_only_current_readers_packages(
    start_window, library, coordinator_library, tmp_path
):
    transfer_package(
        create_test_study(coordinator_library, coordinator_library.exams(), StudyDesign.AIDED),
        library,
        tmp_path,
    )
    driver = start_window(reader="A")
    driver.press_keys("Ctrl+U Return Down C Ctrl+Return")
    assert "Still undecided: 3 findings" in driver.dismiss_message()
    driver.press_keys("Alt+F E")
    driver.type_text("B")
    driver.press_keys("Return")
    assert (driver.reading_room, driver.window.studies_page.panel) == (None, None)


def test_studies_page_runs_study_from_protocol_to_analysis(start_window, library, exam, tmp_path):
    (case_list_path := tmp_path / "cases.csv").write_text("exam,leave out\n1,51-end\n")
    driver = start_window(reader="J")
    driver.press_keys("Ctrl+U Ctrl+N")
    driver.type_text("Trial")
    driver.dialog.readers.setPlainText("A\n\nB\n")
    driver.dialog.design.set_value(StudyDesign.AIDED)
    driver.press_keys("Return")
    assert "needs from 1 to 5,000 cases" in driver.dismiss_message()
    driver.dialog.load_case_list([case_list_path])
    driver.press_keys("Return")
    driver.wait_until(lambda: driver.window.studies_page.panel)
    study = Study(library, 1)
    assert (study.protocol.plan.readers, study.protocol.cases[0].left_out) == (
        ("A", "B"),
        ((50, 59),),
    )

    (package_directory := tmp_path / "packages").mkdir()
    driver.press_keys("Alt+P")
    enter_path(driver, package_directory)
    driver.wait_until(lambda: len(list(package_directory.glob("*.wcirs-study"))) == 2)
    with Library(tmp_path / "site") as reader_library:
        for name, added_indices in (("A", [12, 48]), ("B", [28])):
            package = transfer_package(study, reader_library, tmp_path, name)
            submit_next_case(reader_library, package, added_indices)
            package.save_results(tmp_path / f"{name}.wcirs-results")
    driver.window.import_controller.import_paths(sorted(tmp_path.glob("*.wcirs-results")))
    assert driver.dismiss_message() == "A, aided: 1 read merged.\nB, aided: 1 read merged."

    driver.press_keys("Alt+J")
    driver.wait_until(lambda: driver.window.adjudication_page)
    page = driver.window.adjudication_page
    driver.press_keys("2 S R Right Right")
    assert page.state.image_index == 44, "excluded images must be skipped"
    assert [(image_range, consensus[:7]) for _, image_range, _, consensus in page.table.rows] == [
        ("13", "Erosion"),
        ("29", "Same as"),
        ("49", "No lesi"),
    ]
    assert study.load_audit_trail()[-1].by == "J"
    driver.press_keys("Ctrl+W Alt+A")
    driver.save_as(tmp_path / "analysis")
    analysis_text = (tmp_path / "analysis" / "analysis.html").read_text("utf-8")
    assert "100% of lesions found" in analysis_text
    assert "Model alone<b>No sensitivity" in analysis_text


def test_window_shows_decisions_from_another_connection(room_driver, library, exam):
    room_driver.press_keys("Down C")
    library.read(exam, "A").decide(4, "rejected")
    room_driver.wait_until(
        lambda: room_driver.exam_state.finding_list.findings[4].verdict == "rejected"
    )
    assert room_driver.exam_state.finding_list.current_finding.id == 3


def test_audit_export_attributes_patient_edit_to_reader(room_driver, tmp_path):
    room_driver.press_keys("Ctrl+I")
    room_driver.type_text("Test")
    room_driver.press_keys("Return Ctrl+W Alt+F A")
    room_driver.save_as(path := tmp_path / "trail.csv")
    assert path.read_text("utf-8-sig").endswith(",A,1,details,patient name,,Test\n")
