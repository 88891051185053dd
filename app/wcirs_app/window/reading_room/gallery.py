"""The gallery of findings. Only visible tiles are painted, so painting time is constant."""

from bisect import bisect_left
from typing import NamedTuple

from PySide6.QtCore import QMarginsF, QPoint, QPointF, QRectF, Qt, QTimer
from PySide6.QtGui import QCursor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QAbstractScrollArea, QFrame

from wcirs_app.qt import create_font
from wcirs_app.state.enhancement import NO_ENHANCEMENT
from wcirs_app.state.exam_state import ExamState
from wcirs_app.state.view_state import ViewState
from wcirs_app.window import theme
from wcirs_app.window.image_cache import ImageCache, fit_image_rect, map_box_to_screen
from wcirs_app.window.reading_room.marks import (
    VERDICT_NAMES,
    create_box_pen,
    draw_badge,
    draw_comment_mark,
    draw_tag,
    format_finding_name,
)
from wcirs_core.library import Finding
from wcirs_core.reports.coverage import format_model_scope, format_scan_coverage

_MIN_TILE_WIDTH = 136
_TILE_MARGINS = QMarginsF(3, 3, 3, 3)
_CAPTION_HEIGHT = 54
_LOOP_INTERVAL_MILLISECONDS = 200


class _Tile(NamedTuple):
    finding: Finding
    rect: QRectF
    image_index: int
    image: QImage


class Gallery(QAbstractScrollArea):
    def __init__(
        self, exam_state: ExamState, view_state: ViewState, image_cache: ImageCache
    ) -> None:
        super().__init__()
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setAccessibleName("Findings")
        self._exam_state, self._finding_list = exam_state, exam_state.finding_list
        self._view_state, self._image_cache = view_state, image_cache
        self.animates_all_tiles = False
        """If False, only the current tile and the tile under the pointer loop."""
        self._loop_step = 0
        self._looping_indices: set[int] = set()
        self._pointer_position: QPoint | None = None
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.verticalScrollBar().setSingleStep(30)
        timer = QTimer(self, interval=_LOOP_INTERVAL_MILLISECONDS)
        timer.timeout.connect(self._advance_loops)
        timer.start()
        self._current_index: int | None = None
        self._finding_list.changed.connect(self._follow_current_finding)
        for signal in (
            exam_state.changed,
            view_state.changed,
            self._finding_list.annotation_targets_changed,
        ):
            signal.connect(self._update_scroll_range)
        self._finding_list.selection_changed.connect(self._scroll_to_current)

    def get_tile_rect(self, index: int) -> QRectF:
        """Return the viewport rectangle of the tile at `index` in the list."""
        column_count = max(1, self.viewport().width() // _MIN_TILE_WIDTH)
        width = self.viewport().width() // column_count
        top = index // column_count * (width + _CAPTION_HEIGHT) - self.verticalScrollBar().value()
        return QRectF(index % column_count * width, top, width, width + _CAPTION_HEIGHT)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self.viewport()) as painter:
            painter.fillRect(self.viewport().rect(), theme.BACKGROUND)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            selected_ids = {finding.id for finding in self._finding_list.selection}
            tile_rects = {
                index: tile_rect
                for index in self._get_visible_indices()
                if (tile_rect := self.get_tile_rect(index)).intersects(event.rect())
            }
            image_indices = list(map(self._get_image_index, tile_rects))
            size = round(self.get_tile_rect(0).width() * self.devicePixelRatioF())
            qimages = self._image_cache.get_thumbnails(image_indices, NO_ENHANCEMENT, size)
            for (index, tile_rect), image_index, qimage in zip(
                tile_rects.items(), image_indices, qimages, strict=True
            ):
                finding = self._finding_list.listed_findings[index]
                tile = _Tile(finding, tile_rect.marginsRemoved(_TILE_MARGINS), image_index, qimage)
                self._paint_tile(painter, tile, finding.id in selected_ids)
            if not self._finding_list.listed_findings:
                painter.setPen(theme.MUTED)
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(
                    self.viewport().rect().adjusted(24, 0, -24, 0),
                    flags,
                    self._format_empty_message(),
                )

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_scroll_range()
        self._scroll_to_current()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        selection_modifiers = (
            Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier
        )
        for index in self._get_visible_indices():
            if self.get_tile_rect(index).contains(event.position()):
                self._exam_state.navigator.go_to_finding(
                    self._finding_list.listed_findings[index],
                    extend_selection=bool(event.modifiers() & selection_modifiers),
                )
                return

    def _get_visible_indices(self) -> range:
        size = self.get_tile_rect(0).size()
        column_count = round(self.viewport().width() / size.width())
        first_row = int(self.verticalScrollBar().value() // size.height())
        row_count = int(self.viewport().height() // size.height()) + 2
        return range(
            first_row * column_count,
            min((first_row + row_count) * column_count, len(self._finding_list.listed_findings)),
        )

    def _is_looping(self, index: int) -> bool:
        is_hovered = self._pointer_position is not None and self.get_tile_rect(index).contains(
            self._pointer_position
        )
        return (
            self.animates_all_tiles
            or is_hovered
            or self._finding_list.listed_findings[index] is self._finding_list.current_finding
        )

    def _advance_loops(self) -> None:
        self._loop_step += 1
        viewport = self.viewport()
        # QCursor.pos() is a round trip to the display server, so it is called only on hover.
        self._pointer_position = (
            viewport.mapFromGlobal(QCursor.pos()) if viewport.underMouse() else None
        )
        looping_indices = {
            index for index in self._get_visible_indices() if self._is_looping(index)
        }
        for index in looping_indices | self._looping_indices:
            viewport.update(self.get_tile_rect(index).toRect())
        self._looping_indices = looping_indices

    def _update_scroll_range(self) -> None:
        scroll_bar = self.verticalScrollBar()
        bottom = (
            self.get_tile_rect(len(self._finding_list.listed_findings) - 1).bottom()
            + scroll_bar.value()
        )
        scroll_bar.setRange(0, max(0, int(bottom) - self.viewport().height()))
        scroll_bar.setPageStep(self.viewport().height())
        self.viewport().update()

    def _follow_current_finding(self) -> None:
        """Keep the current tile visible while a scan inserts findings before it."""
        self._update_scroll_range()
        current = self._finding_list.current_finding
        if current and self._finding_list.find_row_index(current.id) != self._current_index:
            self._scroll_to_current()

    def _scroll_to_current(self) -> None:
        self._loop_step = 0
        current, scroll_bar = self._finding_list.current_finding, self.verticalScrollBar()
        self._current_index = self._finding_list.find_row_index(current.id) if current else None
        if self._current_index is not None:
            tile_rect = self.get_tile_rect(self._current_index)
            overflow = max(0, tile_rect.bottom() - self.viewport().height())
            scroll_bar.setValue(scroll_bar.value() + int(min(tile_rect.top(), overflow)))
        self.viewport().update()

    def _get_image_index(self, index: int) -> int:
        """Return the image that the tile at `index` shows at the current step of the loop."""
        finding = self._finding_list.listed_findings[index]
        if not self._is_looping(index):
            return finding.lesion.best
        loop_indices = self._exam_state.navigator.list_loop_images(finding)
        position = bisect_left(loop_indices, finding.lesion.best) + self._loop_step
        return loop_indices[position % len(loop_indices)]

    def _paint_tile(self, painter: QPainter, tile: _Tile, is_selected: bool) -> None:
        finding, tile_rect, image_index, qimage = tile
        painter.fillRect(tile_rect, theme.RAISED if is_selected else theme.PANEL)
        thumbnail_rect = QRectF(tile_rect.x(), tile_rect.y(), tile_rect.width(), tile_rect.width())
        painter.fillRect(thumbnail_rect, Qt.GlobalColor.black)
        target_rect = fit_image_rect(qimage, thumbnail_rect)
        painter.drawImage(target_rect, qimage)
        painter.setPen(create_box_pen(finding.decision.verdict, 1))
        for box in [] if self._view_state.boxes_hidden else finding.lesion.get_boxes(image_index):
            painter.drawRect(map_box_to_screen(box, qimage, target_rect))
        self._paint_tags(painter, finding, thumbnail_rect)
        self._paint_caption(
            painter,
            finding,
            QRectF(tile_rect.x() + 6, thumbnail_rect.bottom() + 3, tile_rect.width() - 12, 16),
        )
        if is_selected:
            painter.setPen(
                QPen(theme.TEXT, 3 if finding is self._finding_list.current_finding else 1)
            )
            painter.drawRect(tile_rect)
        elif finding is self._finding_list.previous_target:
            painter.setPen(QPen(theme.WARNING, 2, Qt.PenStyle.DashLine))
            painter.drawRect(tile_rect)

    def _paint_tags(self, painter: QPainter, finding: Finding, thumbnail_rect: QRectF) -> None:
        """Draw the camera, the grade and the comment mark in the corners of the thumbnail."""
        painter.setFont(create_font(11, bold=True))
        if camera_name := self._exam_state.cameras.get_name(finding.lesion.best):
            draw_tag(painter, thumbnail_rect.topLeft() + QPointF(0, 18), camera_name, theme.TEXT)
        if saurin := finding.decision.saurin:
            draw_tag(painter, thumbnail_rect.bottomLeft(), saurin, theme.WARNING)
        if finding.decision.comment:
            draw_comment_mark(painter, thumbnail_rect.bottomRight() - QPointF(11, 9))

    def format_location(self, finding: Finding) -> tuple[str, str]:
        """Return the time (or number) and the segment of the finding's best image."""
        image_index = finding.lesion.best
        time = self._exam_state.clock.format_image_time(image_index) or f"#{image_index + 1:,}"
        return time, self._exam_state.locate_image(image_index).abbreviate()

    def _paint_caption(self, painter: QPainter, finding: Finding, line_rect: QRectF) -> None:
        verdict = finding.decision.verdict
        painter.setFont(create_font(12, bold=True))
        painter.setPen(theme.TEXT)
        name = painter.fontMetrics().elidedText(
            format_finding_name(finding), Qt.TextElideMode.ElideMiddle, int(line_rect.width())
        )
        painter.drawText(line_rect, Qt.AlignmentFlag.AlignLeft, name)
        line_rect = line_rect.translated(0, 17)
        painter.setFont(create_font(11))
        painter.setPen(theme.MUTED)
        painter.drawText(
            line_rect,
            Qt.AlignmentFlag.AlignRight,
            "yours" if finding.score is None else f"{finding.score:.2f}",
        )
        draw_badge(painter, QPointF(line_rect.left() + 5, line_rect.top() + 7), verdict)
        painter.setPen(theme.VERDICT_COLOURS[verdict])
        painter.drawText(
            line_rect.adjusted(15, 0, 0, 0), Qt.AlignmentFlag.AlignLeft, VERDICT_NAMES[verdict]
        )
        line_rect = line_rect.translated(0, 16)
        time, segment = self.format_location(finding)
        painter.setPen(theme.MUTED)
        painter.drawText(line_rect, Qt.AlignmentFlag.AlignLeft, time)
        painter.drawText(line_rect, Qt.AlignmentFlag.AlignRight, segment)

    def _format_empty_message(self) -> str:
        exam = self._exam_state.exam
        if self._finding_list.findings:
            return "No finding passes the filters."
        if exam.is_blinded:
            return (
                "This case is read without the model.\n\nPress A, or draw a box, to add a lesion."
            )
        scope = format_model_scope(exam.scan.card) if exam.scan else ""
        qualifier = "" if exam.is_scanned else " so far"
        return f"Nothing flagged{qualifier}: {format_scan_coverage(exam)}.\n\n{scope}"
