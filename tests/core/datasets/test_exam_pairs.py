import pytest

from wcirs_core.datasets.exam_pairs import has_whole_exams


@pytest.mark.parametrize(
    ("name", "table", "expected"),
    [
        ("exam-1", "first image,last image,label\n2,3,erosion\n", True),
        ("exam-1", "image,label\n2 to 3,erosion\n", True),
        ("frames-1", "image,label\n2.jpg,erosion\n", False),
        ("frames-1", "file,x1\n2.jpg,0\n", False),
        ("train", "image,label\n2,erosion\n", False),
    ],
)
def test_has_whole_exams_recognises_subdirectory_by_its_table(tmp_path, name, table, expected):
    (tmp_path / name).mkdir()
    (tmp_path / f"{name}.csv").write_text(table)
    assert has_whole_exams(tmp_path) is expected
