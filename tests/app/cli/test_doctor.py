import os
import shutil
from datetime import date
from types import SimpleNamespace

import pytest

from tests.support.exams import scan_numbered_exam
from wcirs_app import qt
from wcirs_core import __version__
from wcirs_core.library import Library
from wcirs_core.library.health import check_library
from wcirs_core.media.clip import Patient


@pytest.fixture(scope="module")
def template_library_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("Zzyzx")
    with Library(directory / "library") as library:
        exam = scan_numbered_exam(library, directory, images=9)
        library.set_details(exam, Patient("Zzyzx, Q", "Zzyzx1", date(1951, 2, 3)), None)
    return directory / "library"


@pytest.fixture
def library_directory(template_library_directory, tmp_path):
    return shutil.copytree(template_library_directory, tmp_path / "Zzyzx #1?")


def read_directory_contents(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def test_doctor_describes_valid_library_without_changing_it(run_cli, library_directory):
    expected_contents = read_directory_contents(library_directory)
    json_result, text_result = (
        run_cli("doctor", "--library", library_directory, *options) for options in (["--json"], [])
    )
    assert (json_result.exit_code, text_result.exit_code, json_result.json["problems"]) == (
        0,
        0,
        [],
    )
    assert json_result.json["versions"]["wcirs"] == __version__
    assert json_result.json["versions"]["openvino"] in text_result.stdout
    assert json_result.json["engine"] in text_result.stdout
    assert json_result.json["library"]["exams"] == 1
    assert "Zzyzx" not in str(json_result) + str(text_result)
    assert read_directory_contents(library_directory) == expected_contents


def test_check_library_creates_no_library(tmp_path):
    health = check_library(tmp_path / "new" / "library")
    assert (health.exists, health.problems, read_directory_contents(tmp_path)) == (False, [], {})


def test_check_library_sees_commits_of_open_library(library_directory):
    with Library(library_directory) as library:
        library.delete_exam(library.exam(1))
        scan_numbered_exam(library, library_directory, images=3)
        scan_numbered_exam(library, library_directory, images=4)
        health = check_library(library_directory)
    assert (health.exams, health.problems) == (2, [])


def find_store_path(directory):
    (store,) = directory.glob("images/*.sqlite")
    return store


def corrupt_database_page(directory):
    with Library(directory) as library:
        query = "SELECT rootpage FROM sqlite_schema WHERE name = 'clips'"
        (page,) = library._db.execute(query).fetchone()
    with (directory / "library.sqlite").open("r+b") as file:
        file.seek(4096 * (page - 1))
        file.write(b"\xff" * 4096)


def add_unknown_migration(directory):
    with Library(directory) as library:
        row = {"migration_set": "library", "name": "later", "applied_at": ""}
        library._db.table("_sqlite_migrations").insert(row)


CORRUPTIONS = {
    "exam 1 are missing": lambda directory: find_store_path(directory).unlink(),
    "missing or damaged": lambda directory: os.truncate(find_store_path(directory), 5000),
    "database is missing": lambda directory: (directory / "library.sqlite").unlink(),
    "cannot be read": lambda directory: (directory / "library.sqlite").write_text("Zzyzx" * 99),
    "The library's database": corrupt_database_page,
    "newer version": add_unknown_migration,
}
if os.name == "posix":
    CORRUPTIONS["Other users"] = lambda directory: [
        path.chmod(0o755) for path in [directory, *directory.iterdir()]
    ]


@pytest.mark.parametrize("expected_text", CORRUPTIONS)
def test_check_library_reports_corruption_without_path_or_repair(library_directory, expected_text):
    CORRUPTIONS[expected_text](library_directory)
    expected_contents = read_directory_contents(library_directory)
    (problem,) = check_library(library_directory).problems
    assert expected_text in problem
    assert "Zzyzx" not in problem
    assert read_directory_contents(library_directory) == expected_contents


def test_doctor_lists_all_problems_and_exits_1(run_cli, library_directory, monkeypatch):
    def raise_missing_library_error():
        cause = OSError("/Zzyzx/libxcb-cursor.so.0: cannot open shared object file")
        raise OSError("The bundle's loader failed on /Zzyzx/libqxcb.so.") from cause

    monkeypatch.setattr(qt, "load_display_plugin", raise_missing_library_error)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    (library_directory / "models").mkdir()
    (library_directory / "models" / "Zzyzx.wcirs").write_bytes(b"PK")
    (library_directory / "models" / "default.txt").write_text("Zzyzx")
    result = run_cli("doctor", "--library", library_directory, "--json")
    assert (result.exit_code, result.json["engine"]) == (1, None)
    assert result.json["problems"] == result.stderr.splitlines()
    assert result.json["problems"] == [
        "The window cannot open, because Qt cannot load libxcb-cursor.so.0.",
        "The default model is missing or cannot be run.",
        "The library's disk is too full for another exam.",
    ]
    assert "Zzyzx" not in str(result)
