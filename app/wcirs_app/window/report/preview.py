"""A preview of a report's printed pages."""

from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPixmap
from PySide6.QtWidgets import QFrame, QLabel, QScrollArea

from wcirs_app.pages import ReportPages
from wcirs_app.paper import PaperSize
from wcirs_app.window.widgets import create_column_layout, create_label, wrap_layout
from wcirs_core.formatting import format_count
from wcirs_core.library.image_store import ImageStore
from wcirs_core.reports.content import Report

_MAX_PAGE_COUNT = 20
_PREVIEW_SCALE = 0.86


class RenderedPreview(NamedTuple):
    report: Report
    pages: list[QImage]
    omitted_page_count: int


def render_preview(
    report: Report, store: ImageStore, paper: PaperSize, pixel_ratio: float
) -> RenderedPreview:
    """Render up to `_MAX_PAGE_COUNT` pages. This may be called on any thread."""
    pages = ReportPages(report, store, paper)
    images = [
        pages.render_page(page_index, _PREVIEW_SCALE * pixel_ratio)
        for page_index in range(min(len(pages), _MAX_PAGE_COUNT))
    ]
    for image in images:
        image.setDevicePixelRatio(pixel_ratio)
    return RenderedPreview(report, images, len(pages) - len(images))


class ReportPreview(QScrollArea):
    def __init__(self) -> None:
        super().__init__(alignment=Qt.AlignmentFlag.AlignHCenter)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setMinimumWidth(724)
        self.setAccessibleName("Preview")

    def show_pages(self, rendered: RenderedPreview) -> None:
        """Replace the pages, preserving the scroll position."""
        labels = [QLabel(pixmap=QPixmap.fromImage(image)) for image in rendered.pages]
        if rendered.omitted_page_count:
            labels.append(
                create_label(
                    "The saved report has "
                    f"{format_count(rendered.omitted_page_count, 'more page')}.",
                    "muted",
                )
            )
        scroll_position = self.verticalScrollBar().value()
        self.setWidget(wrap_layout(create_column_layout(*labels, spacing=10)))
        self.verticalScrollBar().setValue(scroll_position)
