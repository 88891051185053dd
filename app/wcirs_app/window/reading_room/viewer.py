"""The viewer: the current images with their boxes. A tag marks any change of colour."""

from operator import itemgetter
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt, QTimer
from PySide6.QtGui import QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QWheelEvent
from PySide6.QtWidgets import QWidget

from wcirs_app.qt import create_font
from wcirs_app.state.box_editor import BoxDrag, BoxEditor, Point
from wcirs_app.state.decision_editor import format_findings
from wcirs_app.state.exam_state import ExamState
from wcirs_app.state.heatmap_state import HeatmapState
from wcirs_app.state.view_state import ViewState
from wcirs_app.window import theme
from wcirs_app.window.dialogs import report_errors
from wcirs_app.window.image_cache import (
    ImageCache,
    convert_to_qimage,
    fit_image_rect,
    map_box_to_screen,
)
from wcirs_app.window.reading_room.marks import (
    VERDICT_NAMES,
    create_box_pen,
    draw_tag,
    format_finding_name,
)
from wcirs_app.window.widgets import WHEEL_STEP_ANGLE, WheelAccumulator
from wcirs_core.library import Finding, Verdict
from wcirs_core.pixels import Box

_EDGE_TOLERANCE = 7  # screen pixels around a box's edge in which a press drags that edge
_TAG_ROW_HEIGHT = 20
_STATUS_ROW_HEIGHT = 22
_PANE_MARGIN = 3


class Tile(NamedTuple):
    """The image of one pane and its geometry in widget coordinates."""

    image_index: int
    image: QImage
    clip_rect: QRectF
    image_rect: QRectF
    """The bounds of the whole image, which exceed `clip_rect` when zoomed."""

    @property
    def scale(self) -> float:
        return self.image_rect.width() / self.image.deviceIndependentSize().width()

    def map_to_image(self, position: QPointF) -> Point:
        point = (position - self.image_rect.topLeft()) / self.scale
        return point.x(), point.y()


class _PointerDrag(NamedTuple):
    box_drag: BoxDrag
    tile: Tile
    press_position: QPointF


class Viewer(QWidget):
    def __init__(
        self,
        exam_state: ExamState,
        view_state: ViewState,
        box_editor: BoxEditor,
        heatmap_state: HeatmapState,
        image_cache: ImageCache,
    ) -> None:
        super().__init__(minimumWidth=320, minimumHeight=260, accessibleName="Viewer")
        self._exam_state, self._view_state = exam_state, view_state
        self._box_editor, self._image_cache = box_editor, image_cache
        self._heatmap_state = heatmap_state
        self._drag: _PointerDrag | None = None
        self._pan_origin: QPointF | None = None
        self._wheel_accumulator = WheelAccumulator()
        self._playback_timer = QTimer(self, timerType=Qt.TimerType.PreciseTimer)
        self._playback_timer.timeout.connect(exam_state.cursor.advance_playback)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        finding_list, cursor = exam_state.finding_list, exam_state.cursor
        for signal in (
            cursor.moved,
            cursor.changed,
            finding_list.changed,
            finding_list.selection_changed,
            finding_list.annotation_targets_changed,
            view_state.changed,
            heatmap_state.changed,
        ):
            signal.connect(self._refresh_view)
        exam_state.navigator.finding_opened.connect(self._centre_on_finding)

    def compute_tiles(self) -> list[Tile]:
        """Return the tile of each visible image, in pane order."""
        cursor, view_state = self._exam_state.cursor, self._view_state
        tiles = []
        image_indices = cursor.get_visible_indices()
        pane_rects = self._compute_pane_rects(cursor.pane_count)
        qimages = self._load_images(image_indices, pane_rects[0].width() - 2 * _PANE_MARGIN)
        for image_index, qimage, pane_rect in zip(image_indices, qimages, pane_rects, strict=False):
            bounds = pane_rect.adjusted(_PANE_MARGIN, _PANE_MARGIN, -_PANE_MARGIN, -_PANE_MARGIN)
            fitted_rect = fit_image_rect(qimage, bounds)
            image_rect = QRectF(QPointF(), fitted_rect.size() * view_state.zoom)
            image_rect.moveTopLeft(
                fitted_rect.center()
                - QPointF(
                    view_state.centre[0] * image_rect.width(),
                    view_state.centre[1] * image_rect.height(),
                )
            )
            tiles.append(
                Tile(
                    image_index,
                    qimage,
                    pane_rect if view_state.zoom > 1 else fitted_rect,
                    image_rect,
                )
            )
        return tiles

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), Qt.GlobalColor.black)
            painter.setRenderHints(
                QPainter.RenderHint.SmoothPixmapTransform | QPainter.RenderHint.Antialiasing
            )
            painter.setFont(create_font(12))
            tiles = self.compute_tiles()
            overlay_image = (
                None if self._view_state.boxes_hidden else self._heatmap_state.overlay_image
            )
            for tile in tiles:
                painter.setClipRect(tile.clip_rect)
                painter.drawImage(tile.image_rect, tile.image)
                if (
                    overlay_image is not None
                    and tile.image_index == self._exam_state.cursor.image_index
                ):
                    painter.drawImage(tile.image_rect, convert_to_qimage(overlay_image))
                self._paint_boxes(painter, tile)
                if self._has_pane_names():
                    self._paint_pane_name(painter, tile)
            painter.setClipping(False)
            self._paint_status(painter)
        self._exam_state.cursor.mark_displayed([tile.image_index for tile in tiles])

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            self._pan_origin = event.position()
        elif tile := self._find_tile_at(event.position()):
            self._exam_state.cursor.select_pane(tile.image_index)
            if self._view_state.boxes_hidden:
                return
            force_new_box = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
            drag = self._box_editor.begin_drag(
                tile.image_index,
                tile.map_to_image(event.position()),
                _EDGE_TOLERANCE / tile.scale,
                force_new_box,
            )
            self._drag = _PointerDrag(drag, tile, event.position())

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            self.mousePressEvent(event)
        elif self._find_tile_at(event.position()):
            self._exam_state.cursor.toggle_enlarged()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._pan_origin is not None:
            offset, self._pan_origin = self._pan_origin - event.position(), event.position()
            image_rect = self.compute_tiles()[0].image_rect
            self._view_state.pan_by(
                offset.x() / image_rect.width(), offset.y() / image_rect.height()
            )
        elif self._drag:
            box_drag, tile, press_position = self._drag
            # A small movement during a click does not start a drag.
            distance = (event.position() - press_position).manhattanLength()
            if box_drag.box or distance > _EDGE_TOLERANCE:
                box_drag.move_to(tile.map_to_image(event.position()))
                self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        drag, self._drag, self._pan_origin = self._drag, None, None
        self.update()
        if drag:
            with report_errors(self):
                self._box_editor.finish_drag(drag.box_drag)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if not event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            if steps := self._wheel_accumulator.take_steps(event):
                cursor = self._exam_state.cursor
                cursor.step_images(-steps * cursor.panes_per_camera)
        elif tile := self._find_tile_at(event.position()):
            x, y = tile.map_to_image(event.position())
            size = tile.image.deviceIndependentSize()
            anchor = (x / size.width(), y / size.height())
            self._view_state.zoom_by(1.25 ** (event.angleDelta().y() / WHEEL_STEP_ANGLE), anchor)

    def _load_images(self, image_indices: list[int], pane_width: float) -> list[QImage]:
        """Return the enhanced images, which in a mosaic are reduced to about `pane_width`."""
        enhancement = self._view_state.enhancement
        if not self._exam_state.cursor.is_mosaic:
            return [self._image_cache.get_image(index, enhancement) for index in image_indices]
        size = round(pane_width * self._view_state.zoom * self.devicePixelRatioF())
        return self._image_cache.get_thumbnails(image_indices, enhancement, size)

    def _paint_status(self, painter: QPainter) -> None:
        """Paint a tag for each active mode, and a frame while the images are enhanced."""
        texts = self._list_status_texts()
        if self._exam_state.cursor.is_mosaic and texts:
            texts = ["   |   ".join(texts)]
        for line_index, text in enumerate(texts):
            corner = QPointF(8, self.height() - 4 - _STATUS_ROW_HEIGHT * line_index)
            draw_tag(painter, corner, text, theme.WARNING)
        if self._view_state.enhancement.description:
            painter.setPen(QPen(theme.WARNING, 4))
            painter.drawRect(self.rect())

    def _compute_pane_rects(self, pane_count: int) -> list[QRectF]:
        """Return a centred grid of the largest squares that fit, in row-major order."""
        bounds = QRectF(self.rect())
        if pane_count == 1:
            return [bounds]
        cursor = self._exam_state.cursor
        if cursor.is_mosaic:  # a status tag would cover much of a small pane
            bounds.adjust(0, 0, 0, -_STATUS_ROW_HEIGHT)
        min_columns = min(cursor.shown_camera_count, 2)
        size_by_column_count = {
            columns: min(bounds.width() / columns, bounds.height() * columns / pane_count)
            for columns in range(min_columns, pane_count + 1)
            if pane_count % columns == 0
        }
        column_count, size = max(size_by_column_count.items(), key=itemgetter(1))
        origin = bounds.center() - QPointF(column_count, pane_count // column_count) * size / 2
        first_rect = QRectF(origin.x(), origin.y(), size, size)
        return [
            first_rect.translated(index % column_count * size, index // column_count * size)
            for index in range(pane_count)
        ]

    def _find_tile_at(self, position: QPointF) -> Tile | None:
        return next(
            (tile for tile in self.compute_tiles() if tile.clip_rect.contains(position)), None
        )

    def _refresh_view(self) -> None:
        cursor = self._exam_state.cursor
        interval = round(1000 * cursor.step_interval_seconds)
        if not cursor.direction:
            self._playback_timer.stop()
        elif not self._playback_timer.isActive() or self._playback_timer.interval() != interval:
            self._playback_timer.start(interval)
        self.update()

    def _centre_on_finding(self, finding: Finding) -> None:
        """Centre a zoomed view on the finding's first box, so that the box is visible."""
        qimage = self._image_cache.get_image(finding.lesion.best)
        for x1, y1, x2, y2 in finding.lesion.get_boxes(finding.lesion.best)[:1]:
            self._view_state.set_centre(
                (x1 + x2) / 2 / qimage.width(), (y1 + y2) / 2 / qimage.height()
            )

    def _list_status_texts(self) -> list[str]:
        enhancement_text = self._view_state.enhancement.description
        modes = {
            f"Enhanced: {enhancement_text}": enhancement_text,
            "Enlarged: Enter returns to the panes": self._exam_state.cursor.is_enlarged,
            "Quick view: passing over near-identical images": self._exam_state.cursor.can_skip,
            "Boxes hidden": self._view_state.boxes_hidden,
            self._heatmap_state.caption: self._heatmap_state.is_enabled
            and not self._view_state.boxes_hidden,
            f"Zoom {self._view_state.zoom:.1f}×": self._view_state.zoom > 1,
        }
        texts = [text for text, is_active in modes.items() if is_active]
        finding_list = self._exam_state.finding_list
        if target := finding_list.previous_target:
            saurin = target.decision.saurin
            outcome = VERDICT_NAMES[target.decision.verdict] + (f", {saurin}" if saurin else "")
            texts.append(
                f"Previous: {format_findings(finding_list.annotation_targets)} · {outcome}"
            )
        return texts

    def _has_pane_names(self) -> bool:
        return self._exam_state.cursor.pane_count > 1 or self._exam_state.cameras.count > 1

    def _paint_pane_name(self, painter: QPainter, tile: Tile) -> None:
        cursor = self._exam_state.cursor
        is_marked = tile.image_index == cursor.image_index and cursor.pane_count > 1
        if is_marked:
            painter.setPen(QPen(theme.MUTED, 2))
            painter.drawRect(tile.clip_rect)
        if cursor.is_mosaic and not is_marked:
            return
        parts = (cursor.cameras.get_name(tile.image_index), f"{tile.image_index + 1:,}")
        name = " · ".join(filter(None, parts)) + (
            ", current" if is_marked and not cursor.is_mosaic else ""
        )
        draw_tag(painter, tile.clip_rect.topLeft() + QPointF(0, _TAG_ROW_HEIGHT), name, theme.TEXT)

    def _paint_boxes(self, painter: QPainter, tile: Tile) -> None:
        if self._view_state.boxes_hidden:
            return
        drag = None
        if self._drag and self._drag.tile.image_index == tile.image_index:
            drag = self._drag.box_drag
        for finding in self._exam_state.navigator.get_visible_findings(tile.image_index):
            for box in finding.lesion.get_boxes(tile.image_index):
                if not (drag and drag.box and drag.finding is finding and box == drag.original):
                    self._paint_box(painter, tile, box, finding)
        if drag and drag.box:
            painter.setPen(create_box_pen(Verdict.CONFIRMED, 2))
            painter.drawRect(map_box_to_screen(drag.box, tile.image, tile.image_rect))

    def _paint_box(self, painter: QPainter, tile: Tile, box: Box, finding: Finding) -> None:
        cursor, clip_rect = self._exam_state.cursor, tile.clip_rect
        box_rect = map_box_to_screen(box, tile.image, tile.image_rect)
        verdict, current = finding.decision.verdict, self._exam_state.finding_list.current_finding
        is_current = current is not None and current.id == finding.id
        painter.setPen(create_box_pen(verdict, 2.2 if is_current else 1))
        painter.drawRect(box_rect)
        if cursor.is_mosaic and tile.image_index != cursor.image_index:
            return  # a label covers much of a small pane
        text = format_finding_name(finding)
        if finding.verdict and not cursor.is_mosaic:
            text += f"  {VERDICT_NAMES[verdict]}"
        max_left = clip_rect.right() - painter.fontMetrics().horizontalAdvance(text) - 10
        # The first row of tags is reserved for the pane's name, which would cover the label.
        min_bottom = clip_rect.top() + _TAG_ROW_HEIGHT * (2 if self._has_pane_names() else 1)
        corner = QPointF(min(box_rect.left(), max_left), max(box_rect.top() - 2, min_bottom))
        if box_rect.intersects(clip_rect):
            draw_tag(painter, corner, text, theme.VERDICT_COLOURS[verdict])
