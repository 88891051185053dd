"""The reading room's page, which assembles the banner, viewer, findings panel and timeline."""

import time
from functools import partial

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent, QPixmap
from PySide6.QtWidgets import QDialog, QLabel, QSplitter, QWidget

from wcirs_app.state.box_editor import BoxEditor
from wcirs_app.state.decision_editor import DecisionEditor
from wcirs_app.state.exam_state import ExamState
from wcirs_app.state.heatmap_state import HeatmapState
from wcirs_app.state.preferences import Preferences
from wcirs_app.state.scan_queue import ScanQueue
from wcirs_app.state.view_state import ViewState
from wcirs_app.window import dialogs
from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.exporting import ExportController
from wcirs_app.window.image_cache import ImageCache, convert_to_qimage
from wcirs_app.window.names import VIEW_MODE_NAMES
from wcirs_app.window.reading_room.banner import Banner
from wcirs_app.window.reading_room.clip_export import ClipExporter
from wcirs_app.window.reading_room.comparison_pane import ComparisonPane
from wcirs_app.window.reading_room.findings_panel import FindingsPanel
from wcirs_app.window.reading_room.gallery import Gallery
from wcirs_app.window.reading_room.labels import show_label_menu
from wcirs_app.window.reading_room.playback_bar import PlaybackBar
from wcirs_app.window.reading_room.timeline import Timeline
from wcirs_app.window.reading_room.tool_column import ToolColumn
from wcirs_app.window.reading_room.viewer import Viewer
from wcirs_app.window.scan_controls import ScanControls
from wcirs_app.window.widgets import (
    create_column_layout,
    create_label,
    create_row_layout,
    disable_child_focus,
    wrap_layout,
)
from wcirs_core.detection.regrouping import regroup_findings, set_view_mode
from wcirs_core.domain.model_card import SensitivityLevel
from wcirs_core.errors import NotFoundError
from wcirs_core.formatting import format_count
from wcirs_core.library import Verdict
from wcirs_core.library.cameras import ViewMode

_SAVE_VIEWING_INTERVAL_SECONDS = 3
_PANEL_WIDTH = 450


class ReadingRoom(QWidget):
    close_requested = Signal()

    def __init__(
        self,
        exam_state: ExamState,
        scan_queue: ScanQueue,
        executor: BackgroundExecutor,
        preferences: Preferences,
    ) -> None:
        super().__init__(focusPolicy=Qt.FocusPolicy.StrongFocus)
        self.exam_state, self.preferences = exam_state, preferences
        self._scan_queue, self.executor = scan_queue, executor
        self._viewing_saved_at = time.monotonic()
        self._is_hide_key_down = self.is_full_screen = False
        self.view_state = ViewState()
        self.view_state.changed.connect(exam_state.viewing_progress.activity_timer.record_activity)
        self.heatmap_state = HeatmapState(exam_state, scan_queue.model)
        self.decision_editor = DecisionEditor(exam_state, partial(dialogs.ask_question, self))
        self.box_editor = BoxEditor(exam_state, self.decision_editor)
        self.export_controller = ExportController(
            self, executor, exam_state.exam, exam_state.message_posted.emit
        )
        self.clip_exporter = ClipExporter(self, exam_state, self.export_controller)
        self.scan_controls = ScanControls(
            self, scan_queue, lambda: (exam_state.exam, scan_queue.find_job(exam_state.exam.id))
        )
        self._image_cache = image_cache = ImageCache(exam_state.store)
        is_case = exam_state.exam.is_case
        on_finish = self.confirm_submission if is_case else self.open_report
        self.banner = Banner(
            exam_state.read.reader,
            is_case,
            self.scan_controls,
            self.close_requested.emit,
            on_finish,
        )
        self.viewer = Viewer(
            exam_state, self.view_state, self.box_editor, self.heatmap_state, image_cache
        )
        self.playback_bar = PlaybackBar(exam_state)
        self.gallery = Gallery(exam_state, self.view_state, image_cache)
        self.findings_panel = FindingsPanel(
            exam_state, self.decision_editor, self.gallery, self.regroup_findings
        )
        self.timeline = Timeline(self, exam_state, image_cache)
        self.tool_column = ToolColumn(exam_state, self.view_state)
        self.comparison_pane = ComparisonPane(exam_state, self.view_state, executor)
        viewer_row = create_row_layout(self.tool_column, spacing=0)
        for pane in (self.viewer, self.comparison_pane):
            viewer_row.addWidget(pane, stretch=1)
        viewer_layout = create_column_layout(viewer_row, self.playback_bar, spacing=0)
        viewer_layout.setStretch(0, 1)
        self._splitter = QSplitter(childrenCollapsible=False)
        self._splitter.addWidget(wrap_layout(viewer_layout))
        self._splitter.addWidget(self.findings_panel)
        self._splitter.setStretchFactor(0, 1)
        self._splitter.setSizes([2 * _PANEL_WIDTH, _PANEL_WIDTH])
        layout = create_column_layout(self.banner, self._splitter, self.timeline, spacing=0)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        disable_child_focus(self)
        self.findings_panel.comment_field.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.findings_panel.comment_field.finished.connect(self._finish_comment)
        self.refresh_view()

    def refresh_view(self) -> None:
        """Reload the exam, update the banner, and periodically save the viewing progress."""
        self.exam_state.reload_exam()
        self.heatmap_state.poll_heatmap()
        self.banner.show_exam(
            self.exam_state.exam, self._scan_queue.find_job(self.exam_state.exam.id)
        )
        self.banner.show_signatures(self.exam_state.read_statuses)
        if time.monotonic() - self._viewing_saved_at > _SAVE_VIEWING_INTERVAL_SECONDS:
            self._viewing_saved_at = time.monotonic()
            self.exam_state.viewing_progress.save_progress()

    def close_page(self) -> None:
        """Dismiss open dialogs, save pending edits and release the exam."""
        for dialog in self.findChildren(QDialog):
            if dialog.isVisible():  # rejecting a closed dialog would emit its result twice
                dialog.reject()
        if self.is_full_screen:
            self.toggle_full_screen()
        self.heatmap_state.close()
        self._image_cache.close()
        self.comparison_pane.close_store()
        self.findings_panel.comment_field.save_comment()
        self.exam_state.close()

    def open_report(self) -> None:
        from wcirs_app.window.report.dialog import ReportDialog

        self.findings_panel.comment_field.save_comment()
        self.exam_state.viewing_progress.save_progress()
        editor = next(filter(QWidget.isVisible, self.findChildren(ReportDialog)), None)
        editor = editor or ReportDialog(self, self.exam_state, self.executor, self.preferences)
        editor.show()
        editor.activateWindow()

    def confirm_submission(self) -> None:
        """Ask for confirmation, then submit the study case and close the page."""

        def submit_and_close() -> None:
            exam_state.viewing_progress.submit_case()
            self.close_requested.emit()

        self.findings_panel.comment_field.save_comment()
        exam_state, exam = self.exam_state, self.exam_state.exam
        verdict_counts = exam_state.finding_list.count_verdicts()
        confirmed_count = verdict_counts[Verdict.CONFIRMED]
        undecided_count = verdict_counts[Verdict.CLEARED]
        question = (
            f"Submit {exam.name.lower()}? It is then locked, and does not open again.\n\n"
            f"You have confirmed {format_count(confirmed_count, 'finding')}, and had "
            f"{exam_state.cursor.displayed_mask.sum():,} of {exam.image_count:,} images on screen."
        )
        if undecided_count:
            question += f"\n\nStill undecided: {format_count(undecided_count, 'finding')}."
        dialogs.ask_question(
            self, question, {"Submit &anyway" if undecided_count else "&Submit": submit_and_close}
        )

    def regroup_findings(self, sensitivity_level: SensitivityLevel) -> None:
        """Regroup the stored detections at `sensitivity_level`, in the background."""
        exam = self.exam_state.exam
        self.executor.submit_task(
            self,
            lambda library: regroup_findings(library, exam, sensitivity_level),
            lambda _: self.refresh_view(),
        )

    def set_view_mode(self, mode: ViewMode) -> None:
        """Store how the views of a frame are interpreted and regroup, in the background."""

        def show_result(_: object) -> None:
            self.refresh_view()
            self.exam_state.message_posted.emit(
                f"The views are treated as {VIEW_MODE_NAMES[mode].lower()}."
            )

        exam = self.exam_state.exam
        self.executor.submit_task(
            self, lambda library: set_view_mode(library, exam, mode), show_result
        )

    def toggle_full_screen(self) -> None:
        """Fill the screen and hide the findings panel and the timeline's lanes, or restore them."""
        self.is_full_screen = not self.is_full_screen
        self.findings_panel.setVisible(not self.is_full_screen)
        self.timeline.set_lanes_visible(not self.is_full_screen)
        window, flag = self.window(), Qt.WindowState.WindowFullScreen
        state = window.windowState()
        window.setWindowState(state | flag if self.is_full_screen else state & ~flag)

    def leave_mode(self) -> None:
        """End the first active one of: annotating the previous finding, enlarging, full screen."""
        if self.exam_state.finding_list.previous_target:
            self.exam_state.finding_list.clear_just_decided()
        elif self.exam_state.cursor.is_enlarged:
            self.exam_state.cursor.toggle_enlarged()
        elif self.is_full_screen:
            self.toggle_full_screen()

    def edit_comment(self) -> None:
        """Focus the comment field. In full screen, its panel is shown until the edit ends."""
        comment_field = self.findings_panel.comment_field
        if comment_field.isEnabled():
            self.findings_panel.show()
            comment_field.setFocus()

    def toggle_wide_gallery(self) -> None:
        self.gallery.animates_all_tiles = is_wide = not self.gallery.animates_all_tiles
        panel_width = self.width() * 3 // 5 if is_wide else _PANEL_WIDTH
        self._splitter.setSizes([self.width() - panel_width, panel_width])

    def show_label_menu(self) -> None:
        anchor = self.findings_panel.summary_label
        show_label_menu(anchor, self.exam_state, self.decision_editor.set_label)

    def show_border(self) -> None:
        """Open a dialog with the lettered border of the current clip."""
        border = self.exam_state.store.read_border(self.exam_state.cursor.image_index)
        if border is None:
            raise NotFoundError("This recording has no lettered border.")
        pixmap = QPixmap.fromImage(convert_to_qimage(border))
        dialog = dialogs.Dialog(self, "The recording's border")
        image_label = QLabel(
            pixmap=pixmap.scaledToHeight(
                min(pixmap.height(), 576), Qt.TransformationMode.SmoothTransformation
            )
        )
        note_label = create_label(
            "From the first image of this clip. It is never exported.", "muted"
        )
        dialog.setLayout(
            create_column_layout(
                create_label(self.banner.patient_label.text(), "heading", wrap=True),
                image_label,
                note_label,
                margin=12,
            )
        )
        dialogs.open_dialog(dialog)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        self._handle_hide_key(event)

    def keyReleaseEvent(self, event: QKeyEvent) -> None:
        self._handle_hide_key(event)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        # Images played behind a dialog or another program would count as displayed.
        if event.reason() != Qt.FocusReason.PopupFocusReason:
            self.exam_state.cursor.set_playback(0)
        if self._is_hide_key_down:  # another widget will receive the release event
            self._is_hide_key_down = False
            self.view_state.set_boxes_hidden(False)

    def _finish_comment(self) -> None:
        self.setFocus()
        self.findings_panel.setVisible(not self.is_full_screen)

    def _handle_hide_key(self, event: QKeyEvent) -> None:
        """Hide the boxes while H is held down."""
        if event.key() != Qt.Key.Key_H or not self.hasFocus():
            event.ignore()
        elif not event.isAutoRepeat():
            self._is_hide_key_down = event.type() == QEvent.Type.KeyPress
            self.view_state.set_boxes_hidden(self._is_hide_key_down)
