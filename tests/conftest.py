import os
import threading
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.bundled_model import cache_bundled_model
from tests.support.exams import scan_numbered_exam
from tests.support.second_stage import TwoStageModel
from wcirs_core.library import Library

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

SLOW_DIRECTORIES = ("tests/core/training/", "tests/faults/", "tests/app/")


def pytest_collection_modifyitems(items):
    """Run slow files first, so that parallel workers end on quick ones and finish together."""
    items.sort(key=lambda item: not item.nodeid.startswith(SLOW_DIRECTORIES))


def pytest_addoption(parser):
    parser.addoption(
        "--moments",
        type=int,
        default=5,
        help="crash points per fault type in tests/faults/test_moments.py (at most 140)",
    )


@pytest.fixture(scope="session", autouse=True)
def isolated_session_library(tmp_path_factory):
    """Give module and session fixtures a default library that is private to this worker."""
    with pytest.MonkeyPatch.context() as patched:
        patched.setenv("WCIRS_LIBRARY", str(tmp_path_factory.mktemp("session") / "library"))
        yield


@pytest.fixture(scope="session", autouse=True)
def cached_bundled_model():
    with pytest.MonkeyPatch.context() as patched:
        cache_bundled_model(patched)
        yield


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    """Give each test a separate default library, and fail it if it leaves a thread running."""
    monkeypatch.setenv("WCIRS_LIBRARY", str(tmp_path / "library"))
    initial_threads = set(threading.enumerate())
    yield
    assert [
        thread.name
        for thread in threading.enumerate()
        if thread not in initial_threads and not thread.daemon
    ] == []


@pytest.fixture(scope="session")
def capsule_data_directory():
    directory = Path(
        os.environ.get("WCIRS_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")
    )
    if not (directory / "frames.csv").exists():
        pytest.skip("the capsule data set is absent; set WCIRS_TEST_DATA to its directory")
    return directory


@pytest.fixture
def library():
    with Library() as library:
        yield library


@pytest.fixture
def exam(library, tmp_path):
    """A scanned exam of 60 numbered images, with `tests.support.exams.EXPECTED_FINDINGS`."""
    return scan_numbered_exam(library, tmp_path)


@pytest.fixture
def two_stages(tmp_path, monkeypatch):
    return TwoStageModel(tmp_path / "two-stage.wcirs", monkeypatch)
