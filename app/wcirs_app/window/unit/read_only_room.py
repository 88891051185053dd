"""The reading room for a colleague's read, or for a read that has been handed over."""

from wcirs_app.state.exam_state import ExamState
from wcirs_app.state.preferences import Preferences
from wcirs_app.state.scan_queue import ScanQueue
from wcirs_app.window import dialogs
from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.reading_room.page import ReadingRoom


class ReadOnlyRoom(ReadingRoom):
    """Shows an `ExamState` whose read is a `ReadOnlyRead`, which rejects every edit."""

    def __init__(
        self,
        exam_state: ExamState,
        scan_queue: ScanQueue,
        executor: BackgroundExecutor,
        preferences: Preferences,
    ) -> None:
        super().__init__(exam_state, scan_queue, executor, preferences)
        self.findings_panel.comment_field.setReadOnly(True)

    def refresh_view(self) -> None:
        super().refresh_view()
        self.banner.signature_label.hide()  # its advice is about editing

    def open_report(self) -> None:
        from wcirs_app.window.unit.report_viewer import ReportViewer

        read = self.exam_state.read
        dialogs.open_dialog(ReportViewer(self, read, self.executor, self.preferences))
