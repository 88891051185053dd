"""Start the application and run it until its window closes."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QMessageBox

from wcirs_app.state.scan_queue import ScanJob, ScanQueue
from wcirs_app.window.dialogs import show_error
from wcirs_app.window.main_window import MainWindow
from wcirs_app.window.theme import apply_theme
from wcirs_core.detection.devices import should_run_on_gpu
from wcirs_core.detection.engine import Device
from wcirs_core.detection.model_registry import ModelRegistry
from wcirs_core.errors import EXPECTED_ERRORS, DeviceError, log_traceback
from wcirs_core.library import Library

_SWITCH_INTERVAL_SECONDS = 0.0005
_PRELOAD_DELAY_MILLISECONDS = 500
"""The model is loaded after the first paint, so that a dropped file does not wait for it."""


def reduce_interpreter_pauses() -> None:
    """Configure the garbage collector and the GIL so that neither delays a key press."""
    gc.freeze()  # a full collection would traverse every imported module
    # The GUI thread must reacquire the GIL from background threads after each Qt call.
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)


def launch_window(
    directory: Path | None,
    model: Path | None,
    device: Device,
    reader: str | None,
    jobs: Sequence[ScanJob],
    study_files: Sequence[Path] = (),
    single_stage: bool = False,
) -> None:
    """Run the window on the library in `directory` until it closes.

    `jobs` are queued and `study_files` are opened at start-up. A `directory`, `model` or `reader`
    of None selects the default.
    """
    # An invalid --model or --device must fail on the command line, not later in a dialog.
    if model or device is Device.CUDA:
        loaded_model = ModelRegistry(directory).load_model(model)
        if device is Device.CUDA:
            should_run_on_gpu(loaded_model, device)
    if sys.platform == "linux" and not any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))
    ):
        raise DeviceError(
            "There is no display for the window: neither DISPLAY nor WAYLAND_DISPLAY is set. "
            "`wcirs scan` works without one."
        )
    app = QApplication(["WCIRS Reader"])
    apply_theme(app)
    with Library(directory) as library:
        window = MainWindow(
            library, ScanQueue(library.directory, model, device, single_stage), reader
        )

        def handle_exception(
            error_type: type[BaseException], error: BaseException, traceback: TracebackType | None
        ) -> None:
            if not isinstance(error, EXPECTED_ERRORS):
                log_traceback(error)
            # Show one dialog at a time, since an error raised while painting recurs immediately.
            if not isinstance(app.activeModalWidget(), QMessageBox):
                show_error(app.activeModalWidget() or window, error)

        sys.excepthook = handle_exception
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: app.exit())
        reduce_interpreter_pauses()
        window.showMaximized()
        window.start_jobs(jobs, study_files)
        QTimer.singleShot(_PRELOAD_DELAY_MILLISECONDS, window.queue.preload_scanner)
        app.exec()
        window.shut_down()
