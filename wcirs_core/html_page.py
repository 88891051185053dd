"""Render self-contained HTML pages, with embedded images and plots."""

import base64
import io
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from wcirs_core import __version__
from wcirs_core.files import stage_output
from wcirs_core.formatting import (
    DISCLAIMER,
    format_count,
    format_decimal,
    format_percent,
    format_sentence_case,
)
from wcirs_core.pixels import RgbArray, encode_jpeg
from wcirs_resources import PAGE_TEMPLATES

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def render_page(template: str, **values: object) -> str:
    """Render `template`, a file name in PAGE_TEMPLATES. All `values` are HTML-escaped."""
    return _get_environment().get_template(template).render(**values)


def save_page(path: Path, page: str, replace: bool = False) -> None:
    """Write the HTML text `page` to `path` atomically."""
    with stage_output(path, replace) as staging_path:
        # A data set's source is a directory name, which may not be valid UTF-8.
        staging_path.write_text(page, encoding="utf-8", errors="replace")


def create_figure(width: float = 6.4, height: float = 4.0) -> "Figure":
    """Return a figure that is independent of pyplot and of a display. Sizes are in inches."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def encode_figure_uri(figure: "Figure") -> str:
    """Return `figure` as a deterministic SVG data URI."""
    from matplotlib import rc_context

    buffer = io.BytesIO()
    with rc_context({"svg.hashsalt": "wcirs"}):
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return _encode_data_uri("image/svg+xml", buffer.getvalue())


def encode_image_uri(pixels: RgbArray) -> str:
    """Return `pixels` as a JPEG data URI."""
    return _encode_data_uri("image/jpeg", encode_jpeg(pixels, quality=90))


def escape_plot_text(text: str) -> str:
    """Escape the dollar signs in `text`, which matplotlib would parse as a formula."""
    return text.replace("$", r"\$")


def _encode_data_uri(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(PAGE_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(disclaimer=DISCLAIMER, version=__version__)
    environment.filters.update(
        format_count=format_count,
        format_decimal=format_decimal,
        format_percent=format_percent,
        format_sentence_case=format_sentence_case,
        encode_figure_uri=encode_figure_uri,
        encode_image_uri=encode_image_uri,
    )
    return environment
