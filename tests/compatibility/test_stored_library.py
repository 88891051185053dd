"""A library of format version 1 opens with all of its content."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.compatibility.released import assert_matches_release, extract_library, find_differences
from wcirs_app.state.preferences import Preferences
from wcirs_core.library import Library, Verdict
from wcirs_core.reports.html import render_html
from wcirs_core.reports.signing import current_report, sign


def query_rows(database_path, sql):
    with closing(sqlite3.connect(database_path)) as connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(sql)]


def read_schema(database_path):
    """Map each table, index and trigger to its type and its columns' types."""
    return {
        entry["name"]: {
            "type": entry["type"],
            "columns": {
                column["name"]: column["type"]
                for column in query_rows(database_path, f'PRAGMA table_info("{entry["name"]}")')
            },
        }
        for entry in query_rows(database_path, "SELECT name, type FROM sqlite_master")
    }


def find_lost_rows(original_path, migrated_path):
    """Yield each row of the original database that the migrated one does not hold unchanged."""
    for table, entry in read_schema(original_path).items():
        if entry["type"] == "table" and not table.startswith("sqlite_"):
            columns = ", ".join(f'"{column}"' for column in entry["columns"])
            sql = f"SELECT {columns} FROM {table}"
            migrated_rows = query_rows(migrated_path, sql)
            original_rows = query_rows(original_path, sql)
            yield from ((table, row) for row in original_rows if row not in migrated_rows)


@pytest.mark.parametrize(
    ("archive_name", "exam_count"), [("library.zip", 4), ("reader-library.zip", 0)]
)
def test_library_migration_preserves_schema_and_rows(tmp_path, archive_name, exam_count):
    original = extract_library(tmp_path / "original", archive_name)
    migrated = extract_library(tmp_path / "migrated", archive_name)
    with Library(migrated) as library:
        assert len(library.exams()) == exam_count
        for exam in library.exams():
            library.images(exam).close()

    original_paths = list(original.rglob("*.sqlite"))
    assert len(original_paths) == 5
    for original_path in original_paths:
        migrated_path = migrated / original_path.relative_to(original)
        assert list(find_differences(read_schema(migrated_path), read_schema(original_path))) == []
        assert list(find_lost_rows(original_path, migrated_path)) == []


def test_new_library_has_released_schema(tmp_path):
    original = extract_library(tmp_path / "original")
    with Library(tmp_path / "new"):
        pass
    new_path = tmp_path / "new" / "library.sqlite"
    expected_schema = read_schema(original / "library.sqlite")
    assert list(find_differences(read_schema(new_path), expected_schema)) == []
    migrations = query_rows(new_path, "SELECT migration_set, name FROM _sqlite_migrations")
    assert {"migration_set": "library", "name": "create_tables"} in migrations


def test_image_store_returns_stored_pixels(released_library):
    with released_library.images(released_library.exam(1)) as store:
        image = store.pixels(6)
    assert image.shape == (96, 96, 3)
    assert image[38, 38].tolist() == pytest.approx([200, 0, 0], abs=20)


@pytest.mark.parametrize(
    ("exam_id", "expected_seconds"),
    [(1, 600), (2, 1), (3, 3002), (4, 1)],
    ids=["typed", "dicom", "burned-in", "rate"],
)
def test_clock_returns_stored_time(released_library, exam_id, expected_seconds):
    assert released_library.clock(released_library.exam(exam_id)).time_of(2) == expected_seconds


def test_current_report_remains_signed(released_library, library_directory):
    """Fails if a stored landmark, score or decision is lost, or if report text is reworded."""
    exam = released_library.exam(1)
    report = current_report(released_library, exam, released_library.read(exam, "Reader A"))
    sql = "SELECT content FROM signed_reports WHERE version = 2"
    (row,) = query_rows(library_directory / "library.sqlite", sql)
    assert list(find_differences(report.model_dump(mode="json"), json.loads(row["content"]))) == []


def test_report_command_renders_earlier_signed_version(run_command, tmp_path):
    run_command("report 1 --version 1 --out report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Version 1, signed by Reader A" in page
    assert "First conclusion" in page
    assert "Fresh blood, 5 × 5 mm" in page


def test_sign_amends_released_report(released_library):
    exam = released_library.exam(1)
    read = released_library.read(exam, "Reader A")
    read.decide(2, Verdict.CONFIRMED)
    report = sign(released_library, read)
    assert (report.signature.version, report.amends) == (3, 2)
    with released_library.images(exam) as store:
        page = render_html(report, store)
    assert "Amended conclusion" in page
    assert "Worst tertile 600 + stenosis 14 × 24 × 7 = 2,952" in page


def test_preferences_load_stored_values(library_directory):
    preferences = Preferences.load_file(library_directory)
    assert (preferences.reader, preferences.paper) == ("Reader A", "letter")


def test_audit_trail_keeps_wording_of_new_changes(run_command):
    run_command("patient 3 --name 'Synthetic 3' --id TEST-3 --born 1970-05-06 --by editor")
    run_command("clock 3 --rate 4 --by editor")
    run_command("clock 3 --at 1=0:00:00 --at 4=0:00:30 --by editor")
    run_command("regroup 3 fewest --by editor")
    run_command("decide 4 8 unsure --reader editor")
    run_command("study rule 1 C02-15-586116 bleeding --by editor")
    events = [event for event in run_command("audit --json") if event["by"] == "editor"]
    assert_matches_release(events, "audit_new_changes")


def test_clock_command_stores_released_timing_keys(run_command, library_directory):
    run_command("clock 3 --at 1=0:00:00 --at 4=0:00:30")
    (row,) = query_rows(
        library_directory / "library.sqlite", "SELECT * FROM timings WHERE exam = 3"
    )
    expected = {"images_per_second": None, "typed": [[0, 0], [3, 30]]}
    assert list(find_differences(json.loads(row["timing"]), expected)) == []
