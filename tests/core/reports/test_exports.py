import csv

import pytest

from tests.support.exams import SCRIPTED_DETECTIONS
from tests.support.images import decode_image_number
from wcirs_core.errors import WcirsError
from wcirs_core.library import Verdict
from wcirs_core.pixels import read_image
from wcirs_core.reports.exports import export_csv, export_images


def read_columns(path, *columns):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [tuple(row[column] for column in columns) for row in csv.DictReader(file)]


def test_export_csv_writes_row_per_finding_and_read(library, exam, tmp_path):
    library.read(exam, "A").decide(1, Verdict.CONFIRMED)
    library.read(exam, "B").decide(1, Verdict.REJECTED)
    assert export_csv(library, [exam], tmp_path / "all.csv") == 8
    rows = read_columns(
        tmp_path / "all.csv", "reader", "label", "first_image", "best_image", "decision"
    )
    assert rows[:2] == [("A", "erosion", "6", "8", "confirmed"), ("A", "bleeding", "21", "21", "")]
    assert rows[4] == ("B", "erosion", "6", "8", "rejected")
    assert export_csv(library, [exam], tmp_path / "b.csv", reader="b") == 4


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1"])
def test_export_csv_escapes_formulas(library, exam, tmp_path, text):
    read = library.read(exam, text)
    read.save_findings([read.findings()[0].revise_decision(comment=text)])
    export_csv(library, [exam], tmp_path / "a.csv")
    assert read_columns(tmp_path / "a.csv", "reader", "comment")[0] == (
        f"'{text.strip()}",
        f"'{text}",
    )


def test_export_images_names_files_by_image_number(library, exam, tmp_path):
    flagged_indices = sorted(
        image_index for image_index, (_, score) in SCRIPTED_DETECTIONS.items() if score >= 0.5
    )
    assert export_images(library, [exam], tmp_path / "out") == len(flagged_indices)
    indices_by_file_name = {
        path.name: decode_image_number(read_image(path))
        for path in (tmp_path / "out").glob("*.jpg")
    }
    assert indices_by_file_name == {
        f"exam1-image{image_index + 1:06}.jpg": image_index for image_index in flagged_indices
    }
    assert read_columns(tmp_path / "out" / "boxes.csv", "image", "x1", "y2")[0] == (
        "6",
        "24.0",
        "84.0",
    )


def test_export_images_accepts_empty_directory(library, exam, tmp_path):
    (tmp_path / "out").mkdir()
    export_images(library, [exam], tmp_path / "out")
    assert sorted(path.suffix for path in (tmp_path / "out").iterdir()) == [
        ".csv",
        *[".jpg"] * 8,
        ".txt",
    ]


def test_failed_export_leaves_directory_unchanged(library, exam, tmp_path):
    directory = tmp_path / "out"
    directory.mkdir()
    (directory / "a.csv").write_text("existing")
    with pytest.raises(WcirsError, match=r"a\.csv already exists"):
        export_csv(library, [exam], directory / "a.csv")
    with pytest.raises(WcirsError, match="already exists"):
        export_images(library, [exam], directory)
    with pytest.raises(WcirsError, match="Nobody"):
        export_images(library, [exam], directory / "images", reader="Nobody")
    assert [(path.name, path.read_text()) for path in directory.iterdir()] == [
        ("a.csv", "existing")
    ]
