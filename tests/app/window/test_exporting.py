from wcirs_core.library import Verdict
from wcirs_core.training.datasets import read_frames


def test_export_annotations_writes_dataset_by_keyboard(room_driver, tmp_path):
    room_driver.exam_state.read.decide(2, Verdict.CONFIRMED)
    room_driver.exam_state.read.decide(4, Verdict.REJECTED)
    room_driver.reading_room.export_controller.export_annotations("A")
    room_driver.press_keys("Tab Down Alt+O")
    room_driver.press_keys("Return")
    room_driver.save_as(tmp_path / "out")
    assert "val split is empty" in room_driver.dismiss_message()
    frames = read_frames(tmp_path / "out" / "data.yaml")
    assert [(*frame.lesions, *frame.absent_labels) for frame in frames] == [
        ("bleeding",),
        ("erosion",),
    ]


def test_export_table_overwrites_only_after_confirmation(room_driver, tmp_path):
    def export_table():
        room_driver.press_keys("Ctrl+E")
        room_driver.press_keys("Ctrl+A")
        room_driver.type_text(str(table_path.with_suffix("")))
        room_driver.press_keys("Return")

    (table_path := tmp_path / "existing.csv").write_text("existing")
    export_table()
    assert room_driver.dismiss_message() == "existing.csv already exists. Replace it?"
    assert table_path.read_text() == "existing"
    export_table()
    room_driver.press_keys("Alt+R")
    room_driver.wait_until(lambda: b"erosion" in table_path.read_bytes())
