"""Drive the real window by sending key events to the focused widget."""

from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QMessageBox

from wcirs_app.state.scan_queue import ScanQueue
from wcirs_app.window.main_window import MainWindow
from wcirs_app.window.report.dialog import ReportDialog
from wcirs_app.window.task_dialog import TaskDialog
from wcirs_app.window.unit.reads_dialog import DifferencesDialog
from wcirs_core.library import Library

TIMEOUT_MILLISECONDS = 90_000


class WindowDriver:
    def __init__(self, qtbot, reader, jobs, scanner, study_files):
        self._qtbot = qtbot
        self.library = Library()
        queue = ScanQueue(self.library.directory)
        if scanner:
            queue.load_scanner = lambda: scanner
        self.window = MainWindow(self.library, queue, reader)
        self.window.show()
        self.window.start_jobs(jobs, study_files)
        self.activate_top_window()

    @property
    def reading_room(self):
        return self.window.reading_room

    @property
    def exam_state(self):
        return self.window.reading_room.exam_state

    @property
    def dialog(self):
        """The modal dialog, or else the report editor if it is the active window."""
        active_window = QApplication.activeWindow()
        is_editor = isinstance(active_window, ReportDialog) and active_window.isVisible()
        return QApplication.activeModalWidget() or (active_window if is_editor else None)

    def activate_top_window(self):
        """Activate `dialog`, or else the main window, as a window manager would."""
        QApplication.processEvents()
        self._qtbot.waitUntil(self._is_dialog_ready, timeout=TIMEOUT_MILLISECONDS)
        top_window = self.dialog or self.window
        if not top_window.isActiveWindow():
            top_window.activateWindow()
            self._qtbot.waitUntil(top_window.isActiveWindow)

    def press_keys(self, keys):
        """Press each key sequence in the space-separated string `keys`."""
        for name in keys.split():
            self.activate_top_window()
            key = QKeySequence(name)[0]
            QTest.keyClick(self._get_focused_widget(), key.key(), key.keyboardModifiers())
            if "Alt+" in name:
                self._qtbot.wait(150)  # a mnemonic clicks its button after a 100 ms animation
        self.activate_top_window()

    def type_text(self, text):
        self.activate_top_window()
        QTest.keyClicks(self._get_focused_widget(), text)

    def wait_until(self, condition):
        self._qtbot.waitUntil(lambda: bool(condition()), timeout=TIMEOUT_MILLISECONDS)
        self.activate_top_window()

    def save_as(self, path):
        """Wait for a file dialog, enter `path`, and wait until it exists."""
        self.wait_until(lambda: isinstance(self.dialog, QFileDialog))
        self.press_keys("Ctrl+A")
        self.type_text(str(path))
        self.press_keys("Return")
        self.wait_until(path.exists)

    def dismiss_message(self):
        """Wait for a message box, close it with Escape and return its text."""
        self.wait_until(lambda: isinstance(self.dialog, QMessageBox))
        text = self.dialog.text()
        self.press_keys("Escape")
        return text

    def list_verdicts(self):
        return [finding.verdict for finding in self.exam_state.read.findings()]

    def close_window(self):
        if self.window:
            self.window.close()
            self.window.deleteLater()
            self._qtbot.wait(1)
            self.library.close()
            self.window = None

    def _is_dialog_ready(self):
        return not (
            isinstance(self.dialog, TaskDialog | DifferencesDialog) and self.window.executor.is_busy
        )

    def _get_focused_widget(self):
        return (
            QApplication.activePopupWidget()
            or QApplication.focusWidget()
            or self.dialog
            or self.window
        )
