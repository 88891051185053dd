"""Time each feature of the window on an exam of the usual size, and on one of ten times that size.

    python benchmarks/window_features.py exam.mp4 [--cameras 2]

The usual exam has 50,000 images, a clock and 500 findings, of which a pre-reader has confirmed 10
and rejected the rest. "Blocked" is the longest CPU time for which the GUI thread handles no input.
"Total" is the CPU time of all threads until the result is on screen. It needs a display.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from long_exam import add_long_exam
from PySide6.QtCore import QEvent
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QApplication, QDialog, QLineEdit, QPushButton

from wcirs_app.state.scan_queue import ScanQueue
from wcirs_app.window.launch import reduce_interpreter_pauses
from wcirs_app.window.main_window import MainWindow
from wcirs_app.window.theme import apply_theme
from wcirs_core.library import Exam, Library, Verdict, handovers

IMAGE_COUNT, FINDING_COUNT, CONFIRMED_INTERVAL = 50_000, 500, 50
SIZE_FACTORS = (1, 10)


class Timing(NamedTuple):
    blocked_seconds: float
    total_seconds: float


def create_pre_read_exam(library: Library, video: Path, factor: int, cameras: int) -> Exam:
    """Return an exam of `factor` times the usual size, which a colleague has handed over."""
    exam = add_long_exam(library, video, factor * IMAGE_COUNT, factor * FINDING_COUNT, cameras)
    read = library.read(exam, "B")
    read.save_findings(
        [
            finding.revise_decision(
                verdict=Verdict.REJECTED if index % CONFIRMED_INTERVAL else Verdict.CONFIRMED
            )
            for index, finding in enumerate(read.findings())
        ]
    )
    handovers.hand_over_read(library, read)
    return library.exam(exam.id)


def time_feature(window: MainWindow, action: Callable[[], object]) -> Timing:
    """Run `action`, and handle events until its background tasks and their callbacks have ended."""
    blocked_seconds, start = 0.0, time.process_time()

    def run_blocking(function: Callable[[], object]) -> None:
        nonlocal blocked_seconds
        thread_start = time.thread_time()
        function()
        QApplication.processEvents()
        blocked_seconds = max(blocked_seconds, time.thread_time() - thread_start)

    run_blocking(action)
    while window.executor.is_busy:
        time.sleep(0.01)
        run_blocking(lambda: None)
    run_blocking(lambda: QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete))
    return Timing(blocked_seconds, time.process_time() - start)


def press_keys(window: MainWindow, *keys: str) -> None:
    """Trigger the menu command of each of `keys`."""
    for key in map(QKeySequence, keys):
        actions = window.findChildren(QAction)
        next(action for action in actions if key in action.shortcuts()).trigger()


def click_button(text: str) -> None:
    """Click the button of the modal or report dialog whose label starts with `text`."""
    dialog = QApplication.activeModalWidget() or list_dialogs()[0]
    buttons = dialog.findChildren(QPushButton)
    next(button for button in buttons if button.text().replace("&", "").startswith(text)).click()


def enter_text(text: str) -> None:
    QApplication.activeModalWidget().findChild(QLineEdit).setText(text)


def list_dialogs() -> list[QDialog]:
    widgets = QApplication.topLevelWidgets()
    return [widget for widget in widgets if isinstance(widget, QDialog) and widget.isVisible()]


def close_dialogs() -> None:
    for dialog in list_dialogs():
        dialog.reject()


def iter_features(window: MainWindow, exam: Exam) -> Iterator[tuple[str, Callable[[], object]]]:
    """Yield the steps of one read in order. A step without a name only prepares the next one."""

    def seek_fraction(fraction: float) -> None:
        window.reading_room.exam_state.cursor.seek_image(int(fraction * exam.image_count))

    press, click = partial(partial, press_keys, window), partial(partial, click_button)
    yield "", lambda: window.open_exam(exam)
    yield "Take over a pre-read and open it", click("Take over")
    yield "Go to a suggested landmark", press("F")
    for fraction, key in ((0.1, "F5"), (0.2, "F6")):
        yield "", partial(seek_fraction, fraction)
        yield "", press(key)
    yield "", lambda: seek_fraction(0.9)
    yield "Mark a landmark", press("F7")
    yield "Next finding", press("Down")
    yield "Decision", press("C")
    yield "Grade", press("P")
    yield "Split a finding", press("Down", "Right", "Right", "S")
    yield "Undo", press("Ctrl+Z")
    yield "Add a lesion", press("A")
    yield "100 images on", press("PgDown")
    yield "Show one camera", press("Shift+V")
    yield "100 images on, in one camera", press("PgDown")
    yield "Open the mosaic, in one camera", press("Shift+M")
    yield "Quick view in the mosaic", press("Q")
    yield "Enhance the mosaic", press("F2", "F3", "F4")
    yield "", press("Q", "Shift+M", "Shift+V", "Shift+F4")
    yield "Wide gallery", press("G")
    yield "Zoom the timeline", press("G", "X")
    yield "Next image not yet shown", press("N")
    yield "Open the earlier exam", press("Y")
    yield "", press("Y")
    for name, key in (
        ("Size and morphology dialog", "Shift+K"),
        ("Patient dialog", "Ctrl+I"),
        ("Letterhead dialog", "Ctrl+L"),
        ("Models dialog", "Ctrl+M"),
        ("Shortcut sheet", "F1"),
        ("Hand-over dialog", "F8"),
        ("List of reads", "F9"),
        ("Differences from the pre-read", "Ctrl+D"),
    ):
        yield "", press("Down")
        yield name, press(key)
        yield "", close_dialogs
    yield "Open the report and its preview", press("Ctrl+R")
    yield "Ask to sign", click("Sign")
    yield "Sign", click("Sign")
    yield "", close_dialogs
    yield "Decision after signing", press("Down", "U")
    yield "Poll after that decision", window.reading_room.refresh_view
    yield "Open the amended report", press("Ctrl+R")
    yield "Ask to sign the amendment", click("Sign")
    yield "", lambda: enter_text("A further finding")
    yield "Sign the amendment", click("Sign")
    yield "", close_dialogs
    yield "Select every finding", press("Ctrl+A")
    yield "", press("R")
    yield "Reject every finding", click("Replace all")
    yield "Undo that", press("Ctrl+Z")
    yield "Back to the worklist", press("Ctrl+W")
    yield "Open the exam", lambda: window.open_exam(exam)
    yield "", press("Ctrl+T")
    yield "", lambda: enter_text("3")
    yield "Set the capsule time", click("OK")
    yield "", press("Ctrl+W")
    yield "Ask to delete the exam", press("Del")
    yield "", close_dialogs
    yield "Open the studies", press("Ctrl+U")


def time_features(library: Library, exam: Exam) -> dict[str, Timing]:
    window = MainWindow(library, ScanQueue(library.directory), "A")
    reduce_interpreter_pauses()
    window.show()
    while not window.windowHandle().isExposed():
        QApplication.processEvents()
    timings = {name: time_feature(window, action) for name, action in iter_features(window, exam)}
    window.close()
    return timings


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("video", type=Path)
    parser.add_argument("--cameras", type=int, default=2)
    options = parser.parse_args()
    apply_theme(QApplication())
    runs = []
    for factor in SIZE_FACTORS:
        with tempfile.TemporaryDirectory() as name, Library(Path(name, "library")) as library:
            exam = create_pre_read_exam(library, options.video, factor, options.cameras)
            runs.append(time_features(library, exam))
    print(f"{'CPU milliseconds':40}{'Blocked':>8}{'Total':>8}{'10x: blocked':>16}{'Total':>8}")
    for name in filter(None, runs[0]):
        usual, large = ([1000 * seconds for seconds in run[name]] for run in runs)
        print(f"{name:40}{usual[0]:8.0f}{usual[1]:8.0f}{large[0]:16.0f}{large[1]:8.0f}")


if __name__ == "__main__":
    main()
