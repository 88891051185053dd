"""The adjudication page's image, on which a drag draws the box of an added lesion."""

from collections.abc import Callable

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QImage, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from wcirs_app.state.adjudication_state import AdjudicationState
from wcirs_app.state.box_editor import has_minimum_size
from wcirs_app.window import theme
from wcirs_app.window.image_cache import fit_image_rect, load_qimage, map_box_to_screen
from wcirs_core.pixels import Box

_EMPTY_TEXT = "Nothing is in dispute. Ctrl+L lists what is agreed, and E shows whole exams."


class AdjudicationViewer(QWidget):
    def __init__(self, state: AdjudicationState, on_box: Callable[[Box], object]) -> None:
        super().__init__(minimumWidth=320, minimumHeight=260, accessibleName="Viewer")
        self._state, self._on_box = state, on_box
        self._drag_rect: QRectF | None = None
        # A box belongs to the image on which it was begun.
        state.moved.connect(self._cancel_drag)
        state.changed.connect(self._cancel_drag)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), Qt.GlobalColor.black)
            if (qimage := self._load_image()) is None:
                painter.setPen(theme.MUTED)
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, _EMPTY_TEXT)
                return
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            target_rect = fit_image_rect(qimage, QRectF(self.rect()))
            painter.drawImage(target_rect, qimage)
            painter.setPen(QPen(theme.ACCENT, 2))
            for box in self._state.get_visible_boxes():
                painter.drawRect(map_box_to_screen(box, qimage, target_rect))
            if self._drag_rect is not None:
                painter.drawRect(self._drag_rect.normalized())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() is Qt.MouseButton.LeftButton:
            self._drag_rect = QRectF(event.position(), QPointF(event.position()))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._drag_rect is not None:
            self._drag_rect.setBottomRight(event.position())
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        drag_rect, qimage = self._drag_rect, self._load_image()
        self._cancel_drag()
        if drag_rect is None or qimage is None:
            return
        target_rect = fit_image_rect(qimage, QRectF(self.rect()))
        drag_rect.setBottomRight(event.position())
        rect = drag_rect.normalized().translated(-target_rect.topLeft())
        scale = qimage.width() / target_rect.width()
        box = Box(rect.left(), rect.top(), rect.right(), rect.bottom()).scale_by(scale, scale)
        if has_minimum_size(box := box.clip_to_image(qimage.width(), qimage.height())):
            self._on_box(box.round_corners())

    def _cancel_drag(self) -> None:
        self._drag_rect = None
        self.update()

    def _load_image(self) -> QImage | None:
        state = self._state
        return (
            load_qimage(state.store, state.image_index)
            if state.current_case and state.store
            else None
        )
