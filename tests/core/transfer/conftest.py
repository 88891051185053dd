import pytest

from wcirs_core.library import Library


@pytest.fixture
def remote(tmp_path):
    with Library(tmp_path / "remote") as remote_library:
        yield remote_library
