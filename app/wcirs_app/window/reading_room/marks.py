"""Draw verdicts and tags. A verdict has a name and a shape, so colour is never the only cue."""

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF

from wcirs_app.qt import create_font
from wcirs_app.window import theme
from wcirs_core.formatting import format_sentence_case
from wcirs_core.library import Finding, Verdict

VERDICT_NAMES = {
    Verdict.CLEARED: "Undecided",
    Verdict.CONFIRMED: "Confirmed",
    Verdict.REJECTED: "Rejected",
    Verdict.UNSURE: "Unsure",
}
_TAG_BACKGROUND = QColor(0, 0, 0, 205)
_LINE_STYLES = {
    Verdict.CLEARED: Qt.PenStyle.DashLine,
    Verdict.CONFIRMED: Qt.PenStyle.SolidLine,
    Verdict.REJECTED: Qt.PenStyle.DotLine,
    Verdict.UNSURE: Qt.PenStyle.DashDotLine,
}


def format_finding_name(finding: Finding) -> str:
    """Return the finding's label, followed by a question mark unless it is confirmed."""
    suffix = "" if finding.verdict is Verdict.CONFIRMED else "?"
    return format_sentence_case(finding.lesion.label) + suffix


def create_box_pen(verdict: Verdict, width: float) -> QPen:
    return QPen(theme.VERDICT_COLOURS[verdict], width, _LINE_STYLES[verdict])


def draw_tag(painter: QPainter, bottom_left: QPointF, text: str, colour: QColor) -> None:
    """Draw `text` on a translucent dark rectangle."""
    tag_rect = QRectF(0, 0, painter.fontMetrics().horizontalAdvance(text) + 10, 18)
    tag_rect.moveBottomLeft(bottom_left)
    painter.fillRect(tag_rect, _TAG_BACKGROUND)
    painter.setPen(colour)
    painter.drawText(tag_rect, Qt.AlignmentFlag.AlignCenter, text)


def draw_comment_mark(painter: QPainter, centre: QPointF) -> None:
    """Draw a speech bubble."""
    painter.save()
    painter.translate(centre)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.fillRect(QRectF(-11, -9, 22, 18), _TAG_BACKGROUND)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(theme.WARNING)
    painter.drawRoundedRect(QRectF(-6, -5, 12, 8), 2, 2)
    painter.drawPolygon(QPolygonF([QPointF(-4, 2), QPointF(-4, 7), QPointF(1, 2)]))
    painter.restore()


def draw_bookmark(painter: QPainter, top_centre: QPointF) -> None:
    """Draw a ribbon with a notch in its lower edge."""
    corners = (-4, 0), (4, 0), (4, 12), (0, 8), (-4, 12)
    painter.save()
    painter.translate(top_centre)
    painter.setPen(theme.BACKGROUND)
    painter.setBrush(theme.TEXT)
    painter.drawPolygon(QPolygonF([QPointF(*corner) for corner in corners]))
    painter.restore()


def draw_badge(painter: QPainter, centre: QPointF, verdict: Verdict) -> None:
    """Draw the symbol of `verdict`: a ring, a tick, a cross or a question mark."""
    painter.save()
    painter.translate(centre)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(QPen(theme.VERDICT_COLOURS[verdict], 2))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    match verdict:
        case Verdict.CLEARED:
            painter.drawEllipse(QPointF(), 3.5, 3.5)
        case Verdict.CONFIRMED:
            painter.drawPolyline(QPolygonF([QPointF(-4, 0), QPointF(-1, 3), QPointF(4, -4)]))
        case Verdict.REJECTED:
            painter.drawLines([QLineF(-3, -3, 3, 3), QLineF(-3, 3, 3, -3)])
        case Verdict.UNSURE:
            painter.setFont(create_font(13, bold=True))
            painter.drawText(QRectF(-8, -8, 16, 16), Qt.AlignmentFlag.AlignCenter, "?")
    painter.restore()
