"""The timeline widget: click or drag to seek, scroll to zoom, and hover to preview."""

from PySide6.QtCore import QEvent, QLineF, QPoint, QPointF, QRectF, Qt
from PySide6.QtGui import (
    QImage,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QPixmap,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QWidget

from wcirs_app.qt import create_font
from wcirs_app.state.exam_state import ExamState
from wcirs_app.state.timeline_range import TimelineRange
from wcirs_app.window import theme
from wcirs_app.window.image_cache import ImageCache, fit_image_rect
from wcirs_app.window.reading_room.timeline_painter import (
    AXIS_HEIGHT,
    TimelinePainter,
    list_lane_labels,
    render_markers,
)
from wcirs_app.window.widgets import WHEEL_STEP_ANGLE
from wcirs_core.library import Finding

_HIT_TOLERANCE = 4  # pixels on each side of a marker in which a click selects it


class Timeline(QWidget):
    def __init__(self, page: QWidget, exam_state: ExamState, image_cache: ImageCache) -> None:
        super().__init__(mouseTracking=True, accessibleName="Timeline")
        self._exam_state = exam_state
        self.visible_range = TimelineRange(exam_state.exam.expected_image_count)
        self.preview = TimelinePreview(page, exam_state, image_cache)
        self._background: QPixmap | None = None
        self._markers: QImage | None = None
        self._are_lanes_visible = True
        self._update_layout()
        self.visible_range.changed.connect(self._update_layout)
        exam_state.finding_list.changed.connect(self._on_findings_changed)
        exam_state.changed.connect(self._on_exam_changed)
        exam_state.cursor.moved.connect(self._on_cursor_moved)
        exam_state.finding_list.selection_changed.connect(self._on_cursor_moved)

    def zoom_by(self, factor: float) -> None:
        """Zoom by `factor` about the current image."""
        self.visible_range.zoom_by(factor, self._exam_state.cursor.image_index)

    def set_lanes_visible(self, is_visible: bool) -> None:
        self._are_lanes_visible = is_visible
        self._update_layout()

    def paintEvent(self, event: QPaintEvent) -> None:
        pixel_ratio = self.devicePixelRatioF()
        if self._background is None or self._background.devicePixelRatio() != pixel_ratio:
            self._background = QPixmap(self.size() * pixel_ratio)
            self._background.setDevicePixelRatio(pixel_ratio)
            self._background.fill(theme.PANEL)
            with QPainter(self._background) as painter:
                self.timeline_painter.paint_background(painter)
        if self._markers is None:
            self._markers = render_markers(
                self._exam_state.finding_list.table, self.timeline_painter, self.width()
            )
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._background)
            self.timeline_painter.set_clip_rect(painter)
            painter.drawImage(0, self.timeline_painter.lanes_top, self._markers)
            self.timeline_painter.paint_undisplayed(painter)
            painter.setPen(QPen(theme.TEXT, 1))
            if current := self._exam_state.finding_list.current_finding:
                painter.drawRect(
                    self.timeline_painter.get_marker_rect(current).adjusted(-2, -1, 1, 0)
                )
            x = self.timeline_painter.map_to_x(self._exam_state.cursor.image_index + 0.5)
            painter.setPen(QPen(Qt.GlobalColor.white, 2))
            painter.drawLine(QLineF(x, AXIS_HEIGHT - 4, x, self.height()))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_layout()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if finding := self._find_finding_at(event.position()):
            self._exam_state.navigator.go_to_finding(finding)
        elif event.position().x() >= self.timeline_painter.track.left():
            self._exam_state.cursor.seek_same_camera(
                self.timeline_painter.map_to_image_index(event.position().x())
            )

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        x = event.position().x()
        cursor, image_count = self._exam_state.cursor, self._exam_state.exam.image_count
        image_index = self.timeline_painter.map_to_image_index(x)
        if image_index < image_count:
            image_index = cursor.match_camera(image_index)
        if event.buttons():
            cursor.seek_same_camera(image_index)
        elif finding := self._find_finding_at(event.position()):
            image_index = finding.lesion.best
        if event.buttons() or image_index >= image_count or x < self.timeline_painter.track.left():
            self.preview.hide()
        else:
            self.preview.show_above(image_index, self.mapToGlobal(QPoint(round(x), 0)))

    def leaveEvent(self, event: QEvent) -> None:
        self.preview.hide()

    def wheelEvent(self, event: QWheelEvent) -> None:
        angle_delta = event.angleDelta()
        if event.modifiers() & Qt.KeyboardModifier.ShiftModifier or abs(angle_delta.x()) > abs(
            angle_delta.y()
        ):
            self.visible_range.pan_by(-0.1 * (angle_delta.x() + angle_delta.y()) / WHEEL_STEP_ANGLE)
        else:
            self.visible_range.zoom_by(
                1.5 ** (angle_delta.y() / WHEEL_STEP_ANGLE),
                self.timeline_painter.map_to_image_index(event.position().x()),
            )

    def _find_finding_at(self, position: QPointF) -> Finding | None:
        """Return the finding whose marker is nearest to `position`, within `_HIT_TOLERANCE`."""
        first = self.timeline_painter.map_to_image_index(position.x() - _HIT_TOLERANCE)
        last = self.timeline_painter.map_to_image_index(position.x() + _HIT_TOLERANCE)
        get_rect = self.timeline_painter.get_marker_rect
        candidates = self._exam_state.finding_list.find_overlapping(first, last, listed_only=False)
        hits = [
            finding
            for finding in candidates
            if get_rect(finding).adjusted(-_HIT_TOLERANCE, 0, _HIT_TOLERANCE, 0).contains(position)
        ]
        return min(
            hits, key=lambda hit: abs(get_rect(hit).center().x() - position.x()), default=None
        )

    def _update_layout(self) -> None:
        self.timeline_painter = TimelinePainter(self._exam_state, self.visible_range, self.width())
        self._background = self._markers = None
        self.setFixedHeight(
            self.timeline_painter.height
            if self._are_lanes_visible
            else self.timeline_painter.lanes_top
        )
        self.update()

    def _on_findings_changed(self) -> None:
        if list_lane_labels(self._exam_state) != self.timeline_painter.lanes:
            self._update_layout()
        self._markers = None
        self.update()

    def _on_exam_changed(self) -> None:
        self.visible_range.set_image_count(self._exam_state.exam.expected_image_count)

    def _on_cursor_moved(self) -> None:
        self.visible_range.ensure_visible(self._exam_state.cursor.image_index)
        self.update()


class TimelinePreview(QWidget):
    """The thumbnail shown on hover. It is a child of `page`, so it can overlap the viewer."""

    def __init__(self, page: QWidget, exam_state: ExamState, image_cache: ImageCache) -> None:
        super().__init__(page, visible=False)
        self._page, self._exam_state, self._image_cache = page, exam_state, image_cache
        self.image_index = 0
        self.setFixedSize(172, 194)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)

    def show_above(self, image_index: int, global_point: QPoint) -> None:
        self.image_index, point = image_index, self._page.mapFromGlobal(global_point)
        left = max(0, min(point.x() - self.width() // 2, self._page.width() - self.width()))
        self.move(left, point.y() - self.height())
        self.show()
        self.raise_()
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        qimage = self._image_cache.get_image(self.image_index)
        time_text = self._exam_state.clock.format_image_time(self.image_index)
        text = "  ·  ".join(filter(None, (f"Image {self.image_index + 1:,}", time_text)))
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.fillRect(self.rect(), theme.RAISED)
            painter.drawImage(fit_image_rect(qimage, QRectF(3, 3, 166, 166)), qimage)
            painter.setFont(create_font(12))
            painter.drawText(QRectF(0, 170, 172, 22), Qt.AlignmentFlag.AlignCenter, text)
