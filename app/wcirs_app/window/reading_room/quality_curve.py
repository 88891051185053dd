"""Render the timeline's curve of view quality."""

import numpy as np
from numpy.typing import NDArray
from PySide6.QtGui import QImage

from wcirs_app.window import theme
from wcirs_core.clinical.image_context import REDUCED_VIEW_THRESHOLD

_REDUCED_FILL = theme.WARNING.darker(260)


def render_quality_curve(
    view_quality: NDArray[np.float32], column_starts: NDArray[np.int64], height: int
) -> QImage:
    """Return a transparent image with the mean quality of each column, where 1 is at the top.

    `column_starts` has the first image index of each pixel column. The last column ends with
    `view_quality`. The area above the curve is filled where the mean is a reduced view.
    """
    counts = np.diff(column_starts, append=len(view_quality)).clip(min=1)
    means = np.add.reduceat(view_quality, column_starts) / counts
    curve_rows = np.rint((1 - means) * (height - 1))
    previous_rows = np.r_[curve_rows[0], curve_rows[:-1]]
    rows = np.arange(height)[:, None]
    # Each column extends to the previous column's row, so that the curve has no gaps.
    is_on_curve = (np.fmin(curve_rows, previous_rows) <= rows) & (
        rows <= np.fmax(curve_rows, previous_rows)
    )
    is_reduced = means < REDUCED_VIEW_THRESHOLD
    colours = np.where(is_reduced, theme.WARNING.rgba(), theme.MUTED.rgba()).astype(np.uint32)
    pixels = np.zeros((height, len(means)), np.uint32)
    pixels[is_reduced & (rows < curve_rows)] = _REDUCED_FILL.rgba()
    np.copyto(pixels, colours, where=is_on_curve)
    return QImage(pixels.data, len(means), height, QImage.Format.Format_ARGB32_Premultiplied).copy()
