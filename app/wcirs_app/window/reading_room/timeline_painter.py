"""Paint the timeline's rows: the axis, colour, coverage, view quality and the class lanes."""

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QImage, QPainter, QPen

from wcirs_app.qt import create_font
from wcirs_app.state.exam_state import ExamState
from wcirs_app.state.finding_table import VERDICT_CODES, FindingTable
from wcirs_app.state.landmark_suggestions import get_pending_suggestions
from wcirs_app.state.timeline_range import TimelineRange
from wcirs_app.state.timeline_ticks import compute_ticks
from wcirs_app.window import theme
from wcirs_app.window.reading_room.marks import draw_bookmark
from wcirs_app.window.reading_room.quality_curve import render_quality_curve
from wcirs_core.clinical.bookmarks import Bookmarks
from wcirs_core.clinical.landmarks import (
    compute_gastric_transit,
    compute_small_bowel_transit,
    compute_tertile_times,
)
from wcirs_core.clinical.lesions import get_urgency_rank
from wcirs_core.formatting import format_sentence_case
from wcirs_core.library import Finding, Verdict

GUTTER_WIDTH = 112
AXIS_HEIGHT, COLOUR_BAR_HEIGHT, COVERAGE_BAR_HEIGHT, LANE_HEIGHT = 18, 20, 11, 12
QUALITY_TOP, QUALITY_HEIGHT = AXIS_HEIGHT + COLOUR_BAR_HEIGHT + COVERAGE_BAR_HEIGHT, 20
MIN_MARKER_WIDTH = 4

IntArray = NDArray[np.int64]

_MIN_TICK_SPACING = 110

# The pixel rows of a marker within its lane. Later verdicts are drawn over earlier ones.
_MARKER_PIXEL_ROWS = {
    Verdict.REJECTED: range(8, 10),
    Verdict.UNSURE: range(1, 6),
    Verdict.CLEARED: range(1, 11),
    Verdict.CONFIRMED: range(1, 11),
}


def list_lane_labels(exam_state: ExamState) -> list[str]:
    """Return the labels of the model and of the findings, most urgent first."""
    scan = exam_state.exam.scan
    labels = exam_state.finding_list.table.get_labels().union(scan.card.classes if scan else ())
    return sorted(labels, key=lambda label: (get_urgency_rank(label), label))


class TimelinePainter:
    def __init__(self, exam_state: ExamState, visible_range: TimelineRange, width: int) -> None:
        self._exam_state, self._visible_range = exam_state, visible_range
        self.track = QRectF(
            GUTTER_WIDTH, AXIS_HEIGHT, max(1, width - GUTTER_WIDTH - 12), COLOUR_BAR_HEIGHT
        )
        self.lanes = list_lane_labels(exam_state)
        self.lanes_top = QUALITY_TOP + (QUALITY_HEIGHT if exam_state.context else 0)
        self.height = self.lanes_top + LANE_HEIGHT * len(self.lanes) + 4

    def map_to_x(self, image_position: float) -> float:
        return (
            self.track.left()
            + self._visible_range.map_to_fraction(image_position) * self.track.width()
        )

    def map_to_image_index(self, x: float) -> int:
        return self._visible_range.map_to_image_index((x - self.track.left()) / self.track.width())

    def compute_marker_edges(self, first: IntArray, last: IntArray) -> tuple[IntArray, IntArray]:
        """Return the left and right x of image ranges, at least `MIN_MARKER_WIDTH` apart."""
        scale = self.track.width() / self._visible_range.length
        width = np.maximum(scale * (last + 1 - first), MIN_MARKER_WIDTH)
        left = np.rint(self.map_to_x(0) + (scale * (first + last + 1) - width) / 2).astype(np.int64)
        return left, left + np.rint(width).astype(np.int64)

    def compute_range_extent(self, first: int, last: int) -> tuple[int, int]:
        """Return the left x and the width of images `first` to `last`, inclusive."""
        left, right = self.compute_marker_edges(np.array(first), np.array(last))
        return int(left), int(right - left)

    def get_marker_rect(self, finding: Finding) -> QRectF:
        left, width = self.compute_range_extent(finding.lesion.first, finding.lesion.last)
        return QRectF(
            left,
            self.lanes_top + LANE_HEIGHT * self.lanes.index(finding.lesion.label),
            width,
            LANE_HEIGHT,
        )

    def paint_background(self, painter: QPainter) -> None:
        """Paint everything that depends on neither the cursor nor the verdicts."""
        painter.setFont(create_font(11))
        rows = [
            ("Colour", AXIS_HEIGHT, COLOUR_BAR_HEIGHT),
            ("Not yet shown", AXIS_HEIGHT + COLOUR_BAR_HEIGHT, COVERAGE_BAR_HEIGHT),
        ]
        if self._exam_state.context:
            rows.append(("View quality", QUALITY_TOP, QUALITY_HEIGHT))
        rows += [
            (format_sentence_case(lane), self.lanes_top + LANE_HEIGHT * lane_index, LANE_HEIGHT)
            for lane_index, lane in enumerate(self.lanes)
        ]
        for row_index, (name, top, height) in enumerate(rows):
            painter.setPen(theme.MUTED)
            painter.drawText(
                QRectF(0, top - 2, GUTTER_WIDTH - 8, height + 4),
                Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter,
                painter.fontMetrics().elidedText(
                    name, Qt.TextElideMode.ElideRight, GUTTER_WIDTH - 8
                ),
            )
            painter.fillRect(
                QRectF(GUTTER_WIDTH, top, self.track.width(), height),
                theme.BACKGROUND if row_index % 2 else theme.PANEL.darker(115),
            )
        self.set_clip_rect(painter)
        self._paint_colours(painter)
        self._paint_view_quality(painter)
        self._paint_gaps(painter)
        self._paint_axis(painter, self._paint_landmarks(painter))
        self._paint_transit(painter)
        for bookmark in self._exam_state.read.get_entry(Bookmarks).items:
            x = self.map_to_x(bookmark.image_index + 0.5)
            draw_bookmark(painter, QPointF(x, AXIS_HEIGHT))

    def set_clip_rect(self, painter: QPainter) -> None:
        painter.setClipRect(
            QRectF(
                GUTTER_WIDTH - MIN_MARKER_WIDTH,
                0,
                self.track.width() + 2 * MIN_MARKER_WIDTH,
                self.height,
            )
        )

    def paint_undisplayed(self, painter: QPainter) -> None:
        """Paint the coverage bar, marking each column that has an undisplayed image."""
        displayed_mask = self._exam_state.cursor.displayed_mask
        column_starts = self._compute_column_starts(len(displayed_mask))
        if len(column_starts):
            is_undisplayed = np.logical_or.reduceat(
                ~displayed_mask[: self._get_stop_index()], column_starts
            )
            colours = np.where(is_undisplayed, theme.MUTED.rgb(), theme.BACKGROUND.rgb())
            self._paint_columns(painter, colours, AXIS_HEIGHT + COLOUR_BAR_HEIGHT + 4, 4)

    def _get_stop_index(self) -> int:
        return int(np.ceil(self._visible_range.start + self._visible_range.length))

    def _compute_column_starts(self, image_count: int) -> IntArray:
        """Return the first image index of each pixel column that has an image."""
        column_count = int(self.track.width())
        column_starts = (
            self._visible_range.start
            + np.arange(column_count) * self._visible_range.length / column_count
        ).astype(np.int64)
        return column_starts[column_starts < image_count]

    def _paint_columns(
        self, painter: QPainter, colours: NDArray[np.generic], top: int, height: int
    ) -> None:
        pixels = np.ascontiguousarray(colours, np.uint32) | np.uint32(0xFF000000)
        strip = QImage(pixels.data, len(pixels), 1, QImage.Format.Format_RGB32)
        painter.drawImage(QRectF(GUTTER_WIDTH, top, len(pixels), height), strip)

    def _paint_colours(self, painter: QPainter) -> None:
        colours = self._exam_state.colours[: self._get_stop_index()]
        column_starts = self._compute_column_starts(len(colours))
        if len(column_starts):
            channels = colours.astype("<u4").view(np.uint8).reshape(-1, 4)
            counts = np.diff(column_starts, append=len(colours)).clip(min=1)
            means = np.add.reduceat(channels, column_starts, dtype=np.int64) // counts[:, None]
            self._paint_columns(
                painter, means.astype(np.uint8).view("<u4")[:, 0], AXIS_HEIGHT, COLOUR_BAR_HEIGHT
            )

    def _paint_view_quality(self, painter: QPainter) -> None:
        if (context := self._exam_state.context) is None:
            return
        view_quality = context.view_quality[
            : min(self._get_stop_index(), context.exam.scanned_count)
        ]
        column_starts = self._compute_column_starts(len(view_quality))
        if len(column_starts):
            curve = render_quality_curve(view_quality, column_starts, QUALITY_HEIGHT - 4)
            painter.drawImage(GUTTER_WIDTH, QUALITY_TOP + 2, curve)

    def _paint_gaps(self, painter: QPainter) -> None:
        exam = self._exam_state.exam
        if exam.is_scan_pending:
            left = max(self.map_to_x(exam.scanned_count), GUTTER_WIDTH)
            gap = QRectF(
                left,
                self.lanes_top,
                max(self.map_to_x(self._visible_range.image_count) - left, MIN_MARKER_WIDTH),
                LANE_HEIGHT * len(self.lanes),
            )
            self._paint_hatched(painter, gap, theme.LINE, Qt.BrushStyle.BDiagPattern, "Not scanned")
        for problem in exam.damage:
            left, width = self.compute_range_extent(problem.first, problem.last)
            self._paint_hatched(
                painter,
                QRectF(left, AXIS_HEIGHT, width, COLOUR_BAR_HEIGHT),
                theme.WARNING,
                Qt.BrushStyle.DiagCrossPattern,
                "Damaged",
            )

    def _paint_hatched(
        self, painter: QPainter, area: QRectF, colour: QColor, pattern: Qt.BrushStyle, text: str
    ) -> None:
        area = area.intersected(painter.clipBoundingRect())
        painter.fillRect(area, theme.BACKGROUND)
        painter.fillRect(area, QBrush(colour, pattern))
        painter.setPen(colour)
        painter.drawRect(area.adjusted(0, 0, -1, -1))
        self._paint_tag(painter, area, text)

    def _paint_transit(self, painter: QPainter) -> None:
        landmarks, clock = self._exam_state.landmarks, self._exam_state.clock
        last = clock.last_timed_image
        small_bowel = compute_small_bowel_transit(landmarks, clock.time_of, last)
        for organ, transit, start, end in (
            (
                "Stomach",
                compute_gastric_transit(landmarks, clock.time_of),
                landmarks.gastric,
                landmarks.duodenal,
            ),
            ("Small bowel", small_bowel, landmarks.duodenal, landmarks.caecal or last),
        ):
            if transit and start is not None and end is not None:
                area = QRectF(
                    self.map_to_x(start),
                    AXIS_HEIGHT,
                    self.map_to_x(end) - self.map_to_x(start),
                    COLOUR_BAR_HEIGHT,
                )
                self._paint_tag(painter, area.intersected(self.track), f"{organ} {transit}")

    def _paint_tag(self, painter: QPainter, area: QRectF, text: str) -> None:
        """Paint `text` at the centre of `area`, if it fits."""
        tag_rect = painter.boundingRect(area, Qt.AlignmentFlag.AlignCenter, text).adjusted(
            -4, 0, 4, 0
        )
        if tag_rect.width() < area.width():
            painter.fillRect(tag_rect, theme.BACKGROUND)
            painter.setPen(theme.TEXT)
            painter.drawText(tag_rect, Qt.AlignmentFlag.AlignCenter, text)

    def _paint_landmarks(self, painter: QPainter) -> list[QRectF]:
        """Paint the landmarks, tertiles and suggestions, and return their labels' rectangles."""
        exam_state = self._exam_state
        guide_lines = [
            (image_index, landmark.capitalize(), QPen(theme.TEXT))
            for landmark, image_index in exam_state.landmarks.get_marked_images().items()
        ]
        guide_lines += [
            (image_index, f"{landmark.capitalize()}?", QPen(theme.ACCENT, 1, Qt.PenStyle.DashLine))
            for landmark, image_index in get_pending_suggestions(exam_state).items()
        ]
        clock = exam_state.clock
        suffix = " (to the last image)" if exam_state.landmarks.caecal is None else ""
        tertile_starts = compute_tertile_times(
            exam_state.landmarks, clock.time_of, clock.last_timed_image
        )
        guide_lines += [
            (
                clock.find_nearest_image(seconds) or 0,
                f"Tertile {tertile}{suffix}",
                QPen(theme.TEXT, 1, Qt.PenStyle.DotLine),
            )
            for tertile, seconds in enumerate(tertile_starts, 2)
        ]
        label_rects: list[QRectF] = []
        for image_index, name, pen in guide_lines:
            painter.setPen(pen)
            x = self.map_to_x(image_index)
            painter.drawLine(QLineF(x, 2, x, self.height - 4))
            self._paint_axis_label(painter, x, name, label_rects)
        return label_rects

    def _paint_axis(self, painter: QPainter, label_rects: list[QRectF]) -> None:
        """Paint the ticks whose labels do not overlap those in `label_rects`."""
        image_range = range(int(self._visible_range.start), self._get_stop_index())
        max_count = self.track.width() / _MIN_TICK_SPACING
        painter.setPen(theme.MUTED)
        for image_index, text in compute_ticks(self._exam_state.clock, image_range, max_count):
            x = self.map_to_x(image_index)
            if self._paint_axis_label(painter, x, text, label_rects):
                painter.drawLine(QLineF(x, AXIS_HEIGHT - 7, x, AXIS_HEIGHT))

    def _paint_axis_label(
        self, painter: QPainter, x: float, text: str, label_rects: list[QRectF]
    ) -> bool:
        """Paint `text` at `x` and add it to `label_rects`. Return False if it does not fit."""
        target_rect = QRectF(
            x + 4, 1, painter.fontMetrics().horizontalAdvance(text) + 6, AXIS_HEIGHT - 3
        )
        if target_rect.right() > self.track.right():
            target_rect.moveRight(x)
        if (
            x < GUTTER_WIDTH
            or x > self.track.right()
            or any(target_rect.intersects(label_rect) for label_rect in label_rects)
        ):
            return False
        painter.drawText(target_rect, Qt.AlignmentFlag.AlignVCenter, text)
        label_rects.append(target_rect)
        return True


def render_markers(table: FindingTable, timeline_painter: TimelinePainter, width: int) -> QImage:
    """Return the markers of all lanes on a transparent image, `width` pixels wide.

    Undecided markers are hollow, and overlapping ones share one outline.
    """
    rows, lanes = table.rows, timeline_painter.lanes
    lane_by_label_code = np.array(
        [lanes.index(label) if label in lanes else 0 for label in table.label_codes], np.int64
    )
    layer_indices = rows["verdict"] * len(lanes) + lane_by_label_code[rows["label"]]
    left, right = timeline_painter.compute_marker_edges(rows["first"], rows["last"])
    shape = len(Verdict), len(lanes), width
    is_covered = _compute_coverage(layer_indices, left, right, shape)
    is_interior = _compute_coverage(layer_indices, left + 1, right - 1, shape)

    pixels = np.zeros((len(lanes), LANE_HEIGHT, width), np.uint32)
    for verdict, band in _MARKER_PIXEL_ROWS.items():
        code, colour = VERDICT_CODES[verdict], np.uint32(theme.VERDICT_COLOURS[verdict].rgba())
        mask = np.repeat(is_covered[code, :, None], len(band), axis=1)
        if verdict is Verdict.CLEARED:
            mask[:, 1:-1] &= ~is_interior[code, :, None]
        np.copyto(pixels[:, band.start : band.stop], colour, where=mask)
    image_format = QImage.Format.Format_ARGB32_Premultiplied
    return QImage(pixels.data, width, len(lanes) * LANE_HEIGHT, image_format).copy()


def _compute_coverage(
    layer_indices: IntArray, left: IntArray, right: IntArray, shape: tuple[int, int, int]
) -> NDArray[np.bool_]:
    """Return whether any interval [`left`, `right`) covers each (verdict, lane, column).

    `layer_indices` holds each interval's flat index into the first two axes of `shape`.
    """
    verdict_count, lane_count, width = shape
    bin_count = verdict_count * lane_count * (width + 1)
    start_counts, end_counts = (
        np.bincount(layer_indices * (width + 1) + edge.clip(0, width), minlength=bin_count)
        for edge in (left, right)
    )
    open_counts = (start_counts - end_counts).cumsum()
    return open_counts.reshape(verdict_count, lane_count, width + 1)[..., :width] > 0
