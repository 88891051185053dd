"""Exports keep their file names, columns, pseudonyms and enum values."""

import pytest
import yaml

from tests.compatibility.released import assert_matches_release, read_csv_rows, read_output_files
from wcirs_core.clinical.assessment import Cleanliness
from wcirs_core.clinical.lesions import Saurin
from wcirs_core.clinical.scores import (
    CECDAI_FACTORS,
    STENOSIS_FACTORS,
    ULCER_FACTORS,
    VILLI_FACTORS,
)
from wcirs_core.domain.model_card import OutputLayout


@pytest.mark.parametrize(
    ("name", "command_line"),
    [
        ("export_csv", "export 1 2 3 4 --format csv"),
        ("audit_csv", "audit 2"),
        ("study_key", "study key 1"),
    ],
)
def test_csv_output_matches_release(run_command, tmp_path, name, command_line):
    run_command(f"{command_line} --out table.csv")
    assert_matches_release(read_csv_rows(tmp_path / "table.csv"), name)


@pytest.mark.parametrize("export_format", ["images", "coco", "redcap"])
def test_export_directory_matches_release(run_command, tmp_path, export_format):
    run_command(f"export 1 2 3 --format {export_format} --out export")
    files = read_output_files(tmp_path / "export")
    # Keyed by field name, so that a field can be added.
    dictionary_rows = files.pop("redcap-dictionary.csv", [])
    fields = {row["Variable / Field Name"]: row for row in dictionary_rows}
    assert_matches_release({"files": files, "redcap_fields": fields}, f"export_{export_format}")


def test_yolo_export_matches_release(run_command, tmp_path):
    run_command("export 1 2 3 --format yolo --out export")
    directory = tmp_path / "export"
    files = read_output_files(directory)
    del files["redcap-dictionary.csv"]
    files["data.yaml"] = yaml.safe_load((directory / "data.yaml").read_bytes())
    files["data.yaml"]["names"] = list(files["data.yaml"]["names"].values())
    for path in directory.glob("labels/*/*.txt"):
        files[path.relative_to(directory).as_posix()] = path.read_text()
    assert_matches_release(files, "export_yolo")


@pytest.mark.parametrize(
    ("enum_class", "values"),
    [
        (Cleanliness, {"excellent", "good", "fair", "poor"}),
        (Saurin, {"P0", "P1", "P2"}),
        (OutputLayout, {"Ultralytics", "YOLOv5", "Ultralytics end-to-end"}),
    ],
)
def test_stored_enum_has_released_values(enum_class, values):
    """The command tree and the fixtures cover the other stored enums."""
    assert values <= {member.value for member in enum_class}


def test_score_factors_have_released_choices():
    scores = {
        "villi": VILLI_FACTORS,
        "ulcers": ULCER_FACTORS,
        "stenosis": STENOSIS_FACTORS,
        "cecdai": CECDAI_FACTORS,
    }
    choices = {name: [factor.points for factor in factors] for name, factors in scores.items()}
    assert_matches_release(choices, "score_choices")
