"""A script that scans a file in the real window, raises errors containing its path, and quits."""

import faulthandler
import os
import sys
from pathlib import Path

from PySide6.QtCore import QTimer, qWarning
from PySide6.QtWidgets import QApplication, QFileDialog

from wcirs_app.cli import main
from wcirs_app.state.scan_queue import ScanJob
from wcirs_app.window.main_window import MainWindow

SOURCE_PATH = Path(sys.argv[1]).absolute()


def raise_lookup_error(*_):
    raise LookupError(SOURCE_PATH)


def iter_steps(window):
    while not (window.reading_room and window.reading_room.exam_state.exam.is_scanned):
        yield
    dialog = QFileDialog(window, directory=str(SOURCE_PATH.parent))
    dialog.show()
    dialog.selectFile(SOURCE_PATH.name)
    dialog.accept()
    dialog.deleteLater()
    qWarning(str(SOURCE_PATH))
    QTimer.singleShot(0, raise_lookup_error)
    window.queue.enqueue_job(ScanJob("Faulty", raise_lookup_error))
    window.import_controller.import_paths([SOURCE_PATH.with_suffix(".mp4")])
    while window.queue.jobs:
        yield
    QApplication.exit()


def start_jobs_and_run_steps(window, *arguments, start_jobs=MainWindow.start_jobs):
    start_jobs(window, *arguments)
    remaining_steps = iter_steps(window)
    timer = QTimer(window, interval=50)
    timer.timeout.connect(lambda: next(remaining_steps, None))
    timer.start()


os.nice = lambda _: 0  # a low-priority scan can take minutes on a loaded machine
os.sched_setscheduler = lambda *_: None
MainWindow.start_jobs = start_jobs_and_run_steps
faulthandler.dump_traceback_later(120, exit=True)  # killing strace would leave this running
try:
    main([str(SOURCE_PATH), "--reader", "A", "--device", "cpu"])
finally:
    print(*sys.modules)
