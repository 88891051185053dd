"""Render a report as one HTML file with embedded images. The PDF is rendered from this too."""

from collections.abc import Sequence

import cv2
import numpy as np

from wcirs_core.html_page import encode_image_uri, render_page
from wcirs_core.library.image_store import ImageStore
from wcirs_core.pixels import Box, RgbArray
from wcirs_core.reports.colour_bar import BAR_WIDTH, layout_markers
from wcirs_core.reports.content import Figure, Report

BLOCK_END = "<!-- end of block -->"
"""Marks a permitted page break. User text is escaped, so it cannot contain the marker."""

_TEMPLATES = {1: "report.html.j2", 2: "clinical_report.html.j2"}
_MAX_IMAGE_SIZES = {"clinical": 576, "contact sheet": 224}
_BOX_COLOUR = (0, 229, 255)  # cyan, which does not occur in tissue


def render_html(report: Report, store: ImageStore) -> str:
    """Return `report` as an HTML document, with its images read from `store`."""

    def encode_image(figure: Figure) -> dict[str, str | float]:
        pixels = _draw_boxes(
            store.pixels(figure.image), figure.boxes, _MAX_IMAGE_SIZES[report.layout]
        )
        return {"uri": encode_image_uri(pixels), "aspect_ratio": len(pixels) / pixels.shape[1]}

    return render_page(
        _TEMPLATES[report.format],
        report=report,
        encode_image=encode_image,
        block_separator=BLOCK_END,
        bar_width=BAR_WIDTH,
        layout_markers=layout_markers,
    )


def _draw_boxes(pixels: RgbArray, boxes: Sequence[Box], max_size: int) -> RgbArray:
    """Return a copy of `pixels`, reduced to at most `max_size` pixels a side, with `boxes`."""
    scale = min(1.0, max_size / max(pixels.shape))
    resized = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    for box in boxes:
        x1, y1, x2, y2 = map(round, box.scale_by(scale, scale))
        cv2.rectangle(resized, (x1, y1), (x2, y2), _BOX_COLOUR, max(1, round(len(resized) / 220)))
    return np.asarray(resized, np.uint8)
