import pytest
from PySide6.QtCore import Qt

from tests.support.driver import WindowDriver
from wcirs_app.state import scan_queue
from wcirs_app.window.theme import apply_theme


@pytest.fixture(scope="session", autouse=True)
def application_theme(qapp):
    qapp.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
    apply_theme(qapp)


@pytest.fixture
def start_window(qtbot, monkeypatch):
    """A function that opens a window and returns its driver. The default scanner is real."""
    # A low-priority scan thread gets almost no CPU time while other test workers are busy.
    monkeypatch.setattr(scan_queue, "lower_thread_priority", lambda: None)
    drivers = []

    def create_driver(*jobs, reader="A", scanner=None, study_files=()):
        drivers.append(WindowDriver(qtbot, reader, jobs, scanner, study_files))
        return drivers[-1]

    yield create_driver
    for driver in drivers:
        driver.close_window()


@pytest.fixture
def room_driver(start_window, exam):
    """A driver whose window shows the first image of `exam` in the reading room."""
    driver = start_window()
    driver.press_keys("Return")
    return driver
