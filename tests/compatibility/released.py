"""The files that commit c217d87 saved, and comparison with the outputs that it gave."""

import csv
import json
import zipfile
from pathlib import Path

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"
EXPECTED_DIRECTORY = Path(__file__).parent / "expected"
MODEL_PATH = FIXTURE_DIRECTORY / "model.wcirs"
VIDEO_PATH = FIXTURE_DIRECTORY / "exam.mp4"
RESULTS_PATH = FIXTURE_DIRECTORY / "aided.wcirs-results"
ANY_VALUE = "<any>"
"""In an expected output, the value of a key that depends on the time, the computer or training."""


def extract_library(directory, archive_name="library.zip"):
    """Extract a released library into the new `directory`, and return `directory`."""
    directory.mkdir(0o700)
    with zipfile.ZipFile(FIXTURE_DIRECTORY / archive_name) as archive:
        archive.extractall(directory)
    return directory


def load_expected(name):
    return json.loads((EXPECTED_DIRECTORY / f"{name}.json").read_bytes())


def assert_matches_release(actual, name):
    """Assert that `actual` has every key and value of the recorded output `name`."""
    assert list(find_differences(actual, load_expected(name))) == []


def find_differences(actual, expected, location="$"):
    """Yield a message for each value of `expected` that is missing or different in `actual`.

    Additional dictionary keys in `actual` are allowed.
    """
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            if key in actual:
                yield from find_differences(actual[key], value, f"{location}.{key}")
            else:
                yield f"{location}.{key} is missing"
    elif isinstance(expected, list) and isinstance(actual, list) and len(actual) == len(expected):
        for index, value in enumerate(expected):
            yield from find_differences(actual[index], value, f"{location}[{index}]")
    elif expected not in (ANY_VALUE, actual):
        yield f"{location} is {actual!r}; expected {expected!r}"


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_output_files(directory):
    """Map each file's relative path to its parsed content, or to None for HTML, text and images."""
    readers = {".csv": read_csv_rows, ".json": lambda path: json.loads(path.read_bytes())}
    return {
        path.relative_to(directory).as_posix(): (
            readers[path.suffix](path) if path.suffix in readers else None
        )
        for path in sorted(directory.rglob("*.*"))
    }


def read_archive_documents(path):
    """Map each member's name to its parsed JSON, or to None for a binary member."""
    with zipfile.ZipFile(path) as archive:
        return {
            name: json.loads(archive.read(name)) if name.endswith(".json") else None
            for name in archive.namelist()
        }
