"""The pane that shows the patient's earlier exam beside the viewer. It is read-only."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import QWidget

from wcirs_app.qt import create_font
from wcirs_app.state.comparison_state import ComparisonState, EarlierExam, load_earlier_exam
from wcirs_app.state.exam_state import ExamState
from wcirs_app.state.view_state import ViewState
from wcirs_app.window import theme
from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.image_cache import fit_image_rect, load_qimage, map_box_to_screen
from wcirs_app.window.reading_room.marks import create_box_pen, draw_tag, format_finding_name
from wcirs_app.window.reading_room.playback_bar import format_capsule_time
from wcirs_app.window.widgets import WheelAccumulator
from wcirs_core.clinical.landmarks import locate_image
from wcirs_core.library import Verdict
from wcirs_core.library.image_store import ImageStore

_ROW_HEIGHT = 20
_CAPTION_HEIGHT = 2 * _ROW_HEIGHT + 4


class ComparisonPane(QWidget):
    def __init__(
        self, exam_state: ExamState, view_state: ViewState, executor: BackgroundExecutor
    ) -> None:
        super().__init__(minimumWidth=240, accessibleName="Earlier exam", visible=False)
        self._exam_state, self._view_state, self._executor = exam_state, view_state, executor
        self._store: ImageStore | None = None
        self._wheel_accumulator = WheelAccumulator()
        self.state = ComparisonState(exam_state)
        for signal in (self.state.changed, view_state.changed, exam_state.cursor.moved):
            signal.connect(self._refresh_view)

    def toggle_comparison(self) -> None:
        if self.state.earlier:
            self.state.set_earlier_exam(None)
        else:
            self.open_next_exam()

    def open_next_exam(self) -> None:
        """Load the patient's latest earlier exam, or the one before the open one, and show it."""
        exam, reader = self._exam_state.exam, self._exam_state.read.reader
        shown_id = self.state.earlier.exam.id if self.state.earlier else None
        self._executor.submit_task(
            self,
            lambda library: load_earlier_exam(library, exam, reader, shown_id),
            self._show_exam,
        )

    def close_store(self) -> None:
        if self._store:
            self._store.close()
            self._store = None

    def paintEvent(self, event: QPaintEvent) -> None:
        earlier = self.state.earlier
        if not (earlier and self._store):
            return
        image_index = self.state.compute_image_index()
        qimage = load_qimage(self._store, image_index, self._view_state.enhancement)
        bounds = QRectF(self.rect()).adjusted(3, _CAPTION_HEIGHT, -3, -_CAPTION_HEIGHT)
        image_rect = fit_image_rect(qimage, bounds)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.fillRect(self.rect(), theme.RAISED)
            painter.drawImage(image_rect, qimage)
            self._paint_captions(painter, earlier, image_index)
            for finding in [] if self._view_state.boxes_hidden else earlier.confirmed_findings:
                if not finding.lesion.first <= image_index <= finding.lesion.last:
                    continue
                for box in finding.lesion.get_boxes(image_index):
                    box_rect = map_box_to_screen(box, qimage, image_rect)
                    painter.setPen(create_box_pen(Verdict.CONFIRMED, 1))
                    painter.drawRect(box_rect)
                    corner = QPointF(
                        box_rect.left(), max(box_rect.top(), bounds.top() + _ROW_HEIGHT)
                    )
                    colour = theme.VERDICT_COLOURS[Verdict.CONFIRMED]
                    draw_tag(painter, corner, format_finding_name(finding), colour)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.state.shift_offset(-self._wheel_accumulator.take_steps(event))

    def _show_exam(self, earlier: EarlierExam) -> None:
        store = self._exam_state.library.images(earlier.exam)
        self.close_store()
        self._store = store
        self.state.set_earlier_exam(earlier)

    def _refresh_view(self) -> None:
        if not self.state.earlier:
            self.close_store()
        self.setVisible(self._store is not None)
        self.update()

    def _paint_captions(self, painter: QPainter, earlier: EarlierExam, image_index: int) -> None:
        exam, clock, offset = earlier.exam, earlier.clock, self.state.offset
        location = locate_image(
            image_index, earlier.landmarks, clock.time_of, clock.last_timed_image
        )
        title = f"Earlier exam of {exam.exam_date}" if exam.exam_date else "Other exam, undated"
        position = (
            earlier.cameras.get_name(image_index),
            f"Image {image_index + 1:,} of {exam.image_count:,}",
            format_capsule_time(clock, image_index),
            location.format_short(),
        )
        notes = (
            offset and f"Moved by {offset:+,} images",
            self._view_state.enhancement.description and "Enhanced",
        )
        bottom = self.height() - _CAPTION_HEIGHT
        for top, parts, colour in (
            (2, (title, f"ID {exam.patient.identifier}"), theme.WARNING),
            (2 + _ROW_HEIGHT, position, theme.TEXT),
            (bottom, (self.state.alignment.description,), theme.TEXT),
            (bottom + _ROW_HEIGHT, notes, theme.WARNING),
        ):
            painter.setFont(create_font(12, bold=colour is theme.WARNING))
            painter.setPen(colour)
            text = "  ·  ".join(str(part) for part in parts if part)
            painter.drawText(
                QRectF(0, top, self.width(), _ROW_HEIGHT),
                Qt.AlignmentFlag.AlignCenter,
                painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, self.width()),
            )
