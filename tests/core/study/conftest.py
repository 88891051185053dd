import pytest

from wcirs_core.library import Library


@pytest.fixture
def site_library(tmp_path):
    """A reader's library."""
    with Library(tmp_path / "site") as library:
        yield library
