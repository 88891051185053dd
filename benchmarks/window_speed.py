"""Time what a reader waits for, in the real window, with and without a scan running.

    python benchmarks/window_speed.py exam.mp4 [--images 100000] [--findings 5000] [--viewing-only]

The long exam repeats the video's images, and has findings at random positions. The video should
show a lesion near its start, for the time to the first finding. It needs a display.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from long_exam import add_long_exam, copy_video
from PySide6.QtWidgets import QApplication

from wcirs_app.report_files import save_report
from wcirs_app.state.bookmark_editor import BookmarkEditor
from wcirs_app.state.cursor import MOSAIC_TILE_COUNTS, Cursor
from wcirs_app.state.enhancement import NO_ENHANCEMENT, Enhancement
from wcirs_app.state.landmark_editor import toggle_landmark
from wcirs_app.state.scan_queue import ScanQueue, create_import_job
from wcirs_app.window.launch import reduce_interpreter_pauses
from wcirs_app.window.main_window import MainWindow
from wcirs_app.window.reading_room.page import ReadingRoom
from wcirs_app.window.theme import apply_theme
from wcirs_core.clinical.bookmarks import Bookmark
from wcirs_core.clinical.landmarks import Landmark
from wcirs_core.library import Exam, Library, Verdict
from wcirs_core.reports.describe import describe_read
from wcirs_core.reports.exports import export_images

STARTUP_SCRIPT = """
import os, sys
from wcirs_app.cli import main
from wcirs_app.window.main_window import MainWindow
MainWindow.paintEvent = lambda *_: os._exit(0)
main(["--library", sys.argv[1], "--reader", "A"])
"""


def time_action(action: Callable[[], object]) -> float:
    """Return the seconds until the result of `action` is painted."""
    start = time.perf_counter()
    action()
    QApplication.processEvents()
    return time.perf_counter() - start


def print_timing(name: str, elapsed_seconds: float) -> None:
    print(f"{name:68}{1000 * elapsed_seconds:6.0f} ms")


def wait_until(condition: Callable[[], object]) -> None:
    while not condition():
        QApplication.processEvents()
        time.sleep(0.005)


def time_keys(reading_room: ReadingRoom, name_suffix: str) -> None:
    rng, exam_state = random.Random(1), reading_room.exam_state
    zooms = iter([2, 0.5] * 50)
    actions = {
        "Jump to any image": lambda: exam_state.cursor.seek_image(
            rng.randrange(exam_state.exam.image_count)
        ),
        "Decision, on disk and on screen": lambda: reading_room.decision_editor.set_verdict(
            Verdict.REJECTED
        ),
        "Timeline, redrawn whole": lambda: reading_room.timeline.zoom_by(next(zooms)),
    }
    for name, action in actions.items():
        exam_state.navigator.go_to_finding(exam_state.finding_list.find_next_undecided())
        times = []
        for _ in range(100):
            times.append(time_action(action))
            time.sleep(0.02)
        print_timing(f"{name}{name_suffix} (95th percentile)", np.percentile(times, 95))


def time_repeatedly(name: str, action: Callable[[], object], prepare: Callable[[], object]) -> None:
    """Print the 95th percentiles of the elapsed and CPU times of `action`, run after `prepare`."""
    elapsed_times, cpu_times = [], []
    for _ in range(40):
        time_action(prepare)
        time.sleep(0.02)
        start = time.process_time()
        elapsed_times.append(time_action(action))
        cpu_times.append(time.process_time() - start)
    elapsed_ms, cpu_ms = 1000 * np.percentile([elapsed_times, cpu_times], 95, axis=1)
    print(f"{name + ' (95th percentile)':68}{elapsed_ms:6.0f} ms, CPU {cpu_ms:.0f} ms")


def time_mosaic_playback(cursor: Cursor, rate: int) -> None:
    """Print the images per second that the mosaic achieves at the setting `rate`."""
    cursor.set_rate(rate)
    time_action(lambda: cursor.seek_image(0))
    cursor.set_playback(1)
    start, cpu_start = time.perf_counter(), time.process_time()
    wait_until(lambda: cursor.image_index >= 4 * rate)
    achieved_rate = cursor.image_index / (time.perf_counter() - start)
    cpu_ms = 1000 * (time.process_time() - cpu_start) / cursor.image_index
    cursor.set_playback(0)
    name = f"Mosaic playback, set to {rate} images/s"
    print(f"{name:68}{achieved_rate:6.0f} images/s, CPU {cpu_ms:.1f} ms per image")


def time_viewing_tools(room: ReadingRoom) -> None:
    """Time each viewing tool at random positions, so that no image is cached."""
    rng, exam_state, view_state = random.Random(2), room.exam_state, room.view_state
    cursor, pane = exam_state.cursor, room.comparison_pane

    def jump() -> None:
        cursor.seek_image(rng.randrange(cursor.image_count // 10, cursor.image_count * 9 // 10))

    def reset_view() -> None:
        view_state.set_enhancement(NO_ENHANCEMENT)
        cursor.set_tile_count(1)
        jump()

    def add_bookmark() -> None:
        bookmark = Bookmark(cursor.image_index, "Papilla")
        BookmarkEditor(exam_state).set_bookmark(cursor.image_index, bookmark)

    def show_mosaic() -> None:
        cursor.set_tile_count(MOSAIC_TILE_COUNTS[0])
        jump()

    for name, action, prepare in (
        ("Brightness", lambda: view_state.step_brightness(1), reset_view),
        ("Sharpening", view_state.cycle_sharpness, reset_view),
        ("Vessel contrast", view_state.toggle_vessel_contrast, reset_view),
        (
            "Jump with all filters",
            jump,
            lambda: view_state.set_enhancement(Enhancement(2, 2, True)),
        ),
        ("Open the mosaic", cursor.toggle_mosaic, reset_view),
        ("Enlarge a pane", cursor.toggle_enlarged, show_mosaic),
        ("Select a pane", lambda: cursor.step_pane(1), show_mosaic),
        ("Jump in the mosaic", jump, show_mosaic),
        ("Full screen, on and off", room.toggle_full_screen, reset_view),
        (
            "Landmark, on disk and on screen",
            lambda: toggle_landmark(exam_state, Landmark.DUODENAL),
            jump,
        ),
        ("Bookmark, on disk and on screen", add_bookmark, jump),
    ):
        time_repeatedly(name, action, prepare)
    print_timing(
        "Open the earlier exam (loads in the background)",
        time_action(lambda: (pane.toggle_comparison(), wait_until(pane.isVisible))),
    )
    time_repeatedly("Jump beside the earlier exam", jump, reset_view)
    time_repeatedly("Step the earlier exam", lambda: pane.state.shift_offset(-1), jump)
    pane.toggle_comparison()
    show_mosaic()
    for rate in (100, 150):
        time_mosaic_playback(cursor, rate)
    reset_view()


def time_output(library: Library, exam: Exam, directory: Path) -> None:
    read = library.read(exam, "B")
    read.save_findings(
        [finding.revise_decision(verdict=Verdict.CONFIRMED) for finding in read.findings()[:50]]
    )
    with library.images(exam) as store:
        elapsed_seconds = time_action(
            lambda: save_report(describe_read(library, exam, read), store, directory / "a.pdf")
        )
    print_timing("PDF with 50 findings", elapsed_seconds)
    read.withdraw_findings([finding.id for finding in read.findings()[250:]])
    print_timing(
        "Export of 1,000 images",
        time_action(lambda: export_images(library, [exam], directory / "out", "B")),
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("video", type=Path)
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--findings", type=int, default=5000)
    parser.add_argument("--viewing-only", action="store_true", help="stop after the viewing tools")
    options = parser.parse_args()
    apply_theme(app := QApplication())
    with tempfile.TemporaryDirectory() as name, Library(Path(name, "library")) as library:
        exam = add_long_exam(library, options.video, options.images, options.findings)
        copies = [copy_video(options.video, Path(name), size) for size in range(2, 13)]
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        startup_command = [sys.executable, "-c", STARTUP_SCRIPT, library.directory]
        startup_times = [
            time_action(lambda: subprocess.run(startup_command, check=True)) for _ in range(5)
        ]
        print_timing("Window up, the first time", startup_times[0])
        print_timing("Window up (median of five)", np.median(startup_times))
        window = MainWindow(library, ScanQueue(library.directory), "A")
        reduce_interpreter_pauses()
        window.show()
        window.start_jobs()
        wait_until(window.windowHandle().isExposed)
        print_timing("Open the long exam", time_action(lambda: window.open_exam(exam)))
        time_keys(window.reading_room, "")
        time_viewing_tools(window.reading_room)
        if options.viewing_only:
            window.close()
            return

        window.show_worklist()
        print_timing(
            "Load the model (in the background, after start-up)",
            time_action(window.queue.load_scanner),
        )
        window.import_controller.import_paths(copies[:1])
        first = time_action(
            lambda: wait_until(
                lambda: (
                    window.reading_room
                    and window.reading_room.exam_state.finding_list.listed_findings
                )
            )
        )
        print_timing("First finding after dropping a file", first)
        for copy in copies[1:]:
            window.queue.enqueue_job(create_import_job([copy]))
        print_timing(
            "Open the long exam, during a scan", time_action(lambda: window.open_exam(exam))
        )
        time_keys(window.reading_room, ", during a scan")
        if all(job.has_ended for job in window.queue.jobs):
            raise SystemExit("The scans ended before the timing did; use a longer video.")
        window.close()
        app.processEvents()
        time_output(library, exam, Path(name))


if __name__ == "__main__":
    main()
