"""Paginate a report, for the PDF, the printer and the preview."""

import re
from typing import NamedTuple

from PySide6.QtCore import QBuffer, QMarginsF, QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetricsF,
    QImage,
    QPagedPaintDevice,
    QPageSize,
    QPainter,
    QPdfWriter,
    QTextDocument,
    QTextLayout,
)
from PySide6.QtSvg import QSvgRenderer

from wcirs_app.paper import PaperSize
from wcirs_app.qt import create_font, start_headless_qt
from wcirs_core import __version__
from wcirs_core.errors import InvalidInputError, StorageError
from wcirs_core.formatting import format_count
from wcirs_core.library.image_store import ImageStore
from wcirs_core.reports.content import Report
from wcirs_core.reports.html import BLOCK_END, render_html

DPI = 96  # makes one page pixel equal to one CSS pixel
PAGE_SIZES = {PaperSize.A4: QPageSize.PageSizeId.A4, PaperSize.LETTER: QPageSize.PageSizeId.Letter}
_HORIZONTAL_MARGIN, _VERTICAL_MARGIN = 58, 66


class _PageFragment(NamedTuple):
    """A block, or one page of a block that is longer than a page."""

    document: QTextDocument
    top: float
    document_offset: float
    graphic: QSvgRenderer | None = None
    """Painted below `document`. Qt's text engine would rasterise it."""


class ReportPages:
    """The pages of a report.

    Each block is laid out separately, so that no page break separates an image from its text.
    """

    def __init__(self, report: Report, store: ImageStore, paper: PaperSize) -> None:
        start_headless_qt()
        self._report = report
        self.size = QPageSize(PAGE_SIZES[paper]).sizePixels(DPI)
        margins = QMarginsF(
            _HORIZONTAL_MARGIN, _VERTICAL_MARGIN, _HORIZONTAL_MARGIN, _VERTICAL_MARGIN
        )
        self._body_rect = QRectF(0, 0, self.size.width(), self.size.height()).marginsRemoved(
            margins
        )
        self._pages: list[list[_PageFragment]] = [[]]
        self._used_height = 0.0
        # Drop the attributes of <body>: its margins apply only in a browser.
        head, body = re.split("<body[^>]*>", render_html(report, store))
        blocks = body.split(BLOCK_END)
        blocks[-2:] = ["".join(blocks[-2:])]  # so that the signature is never alone on a page
        for block in blocks:
            self._append_block(f"{head}<body>{block}")

    def __len__(self) -> int:
        return len(self._pages)

    def render_page(self, page_index: int, scale: float) -> QImage:
        """Return the page at `page_index` as an image, at `scale` times `DPI`."""
        image = QImage(self.size * scale, QImage.Format.Format_RGB32)
        image.fill(Qt.GlobalColor.white)
        with QPainter(image) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.scale(scale, scale)
            self.paint_page(page_index, painter)
        return image

    def paint_page(self, page_index: int, painter: QPainter) -> None:
        """Paint the page at `page_index`, with its header and footer."""
        for document, top, document_offset, graphic in self._pages[page_index]:
            painter.save()
            painter.translate(self._body_rect.left(), self._body_rect.top() + top - document_offset)
            document.drawContents(
                painter,
                self._body_rect.translated(-self._body_rect.topLeft()).translated(
                    0, document_offset
                ),
            )
            if graphic:
                top_left = QPointF(0, document.size().height())
                graphic.render(painter, QRectF(top_left, self._fit_to_body_width(graphic)))
            painter.restore()
        painter.setLayoutDirection(Qt.LayoutDirection.LeftToRight)
        painter.setFont(_create_print_font(10))
        painter.setPen(QColor("#566273"))
        self._paint_margin_line(
            painter, self._body_rect.top() - 28, self._report.subject.heading, self._report.title
        )
        self._paint_margin_line(
            painter,
            self._body_rect.bottom() + 16,
            self._report.status,
            f"Page {page_index + 1} of {len(self)}",
        )

    def _paint_margin_line(
        self, painter: QPainter, top: float, left_text: str, right_text: str
    ) -> None:
        line = QRectF(self._body_rect.left(), top, self._body_rect.width(), 16)
        metrics = QFontMetricsF(painter.font())
        available_width = line.width() - metrics.horizontalAdvance(right_text) - 20
        absolute = Qt.AlignmentFlag.AlignAbsolute
        painter.drawText(
            line,
            Qt.AlignmentFlag.AlignLeft | absolute,
            metrics.elidedText(left_text, Qt.TextElideMode.ElideRight, available_width),
        )
        painter.drawText(line, Qt.AlignmentFlag.AlignRight | absolute, right_text)

    def _fit_to_body_width(self, graphic: QSvgRenderer) -> QSizeF:
        size = graphic.viewBoxF().size()
        return size * (self._body_rect.width() / size.width())

    def _append_block(self, html: str) -> None:
        html, svg_start, svg_content = html.partition("<svg")
        graphic = QSvgRenderer((svg_start + svg_content).encode()) if svg_start else None
        document = QTextDocument()
        document.setDefaultFont(_create_print_font(12))
        document.setDocumentMargin(0)
        document.setUseDesignMetrics(True)
        document.setHtml(html)
        document.setTextWidth(self._body_rect.width())
        height, page_height = document.size().height(), self._body_rect.height()
        if graphic:
            height += self._fit_to_body_width(graphic).height()
        if self._used_height and self._used_height + height > page_height:
            self._pages.append([])
            self._used_height = 0
        self._pages[-1].append(_PageFragment(document, self._used_height, 0, graphic))
        self._used_height += height
        if height > page_height:
            document.setPageSize(QSizeF(self._body_rect.width(), page_height))
            self._pages += [
                [_PageFragment(document, 0, page_index * page_height)]
                for page_index in range(1, document.pageCount())
            ]
            root_rect = document.documentLayout().frameBoundingRect(document.rootFrame())
            self._used_height = root_rect.height() % page_height or page_height


def render_pdf(report: Report, store: ImageStore, paper: PaperSize = PaperSize.A4) -> bytes:
    """Return `report` as a PDF file, with its images read from `store`."""
    start_headless_qt()
    buffer = QBuffer()
    buffer.open(QBuffer.OpenModeFlag.WriteOnly)
    writer = QPdfWriter(buffer)
    writer.setPageSize(QPageSize(PAGE_SIZES[paper]))
    writer.setPageMargins(QMarginsF())
    writer.setResolution(DPI)
    writer.setTitle(report.title)
    writer.setCreator(f"WCIRS Reader {__version__}")
    print_pages(report, store, paper, writer)
    return bytes(buffer.data().data())


def print_pages(
    report: Report, store: ImageStore, paper: PaperSize, device: QPagedPaintDevice
) -> None:
    """Paint the pages in the page ranges of `device`, or all pages, scaled to fit its paper."""
    pages = ReportPages(report, store, paper)
    _require_fonts(report)
    page_ranges = device.pageRanges()
    page_indices = [
        page_index
        for page_index in range(len(pages))
        if page_ranges.isEmpty() or page_ranges.contains(page_index + 1)
    ]
    if not page_indices:
        raise InvalidInputError(
            f"There is no page {page_ranges.toString()}; "
            f"the report has {format_count(len(pages), 'page')}."
        )
    scale = min(device.width() / pages.size.width(), device.height() / pages.size.height())
    with QPainter(device) as painter:
        if not painter.isActive():
            raise StorageError("The print job could not be started; check the printer.")
        painter.scale(scale, scale)
        for page_index in page_indices:
            if page_index != page_indices[0]:
                device.newPage()
            pages.paint_page(page_index, painter)


def _require_fonts(report: Report) -> None:
    """Raise InvalidInputError for a character without a glyph, which Qt would silently omit."""
    for character in sorted(set(report.model_dump_json())):
        layout = QTextLayout(character, _create_print_font(12))
        layout.beginLayout()
        layout.createLine()
        layout.endLayout()
        if character.isprintable() and any(0 in run.glyphIndexes() for run in layout.glyphRuns()):
            raise InvalidInputError(
                f"No font on this computer can print '{character}'; "
                "install one for that script, or save the report as HTML."
            )


def _create_print_font(pixel_size: int) -> QFont:
    font = create_font(pixel_size)
    font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
    return font
