"""Draw a heat map and a box over an image, for the command line and the viewer."""

import cv2
import numpy as np
from numpy.typing import NDArray

from wcirs_core.pixels import Box, RgbArray

_MAX_OPACITY = 0.7


def overlay_heatmap(image: RgbArray, heatmap: NDArray[np.float32]) -> RgbArray:
    """Blend `heatmap` (0 to 1) over `image`, in blue to yellow: red would resemble blood."""
    colours = cv2.applyColorMap((255 * heatmap).astype(np.uint8), cv2.COLORMAP_VIRIDIS)[..., ::-1]
    opacity = np.minimum(2 * heatmap, _MAX_OPACITY)[..., None]
    return np.asarray((image * (1 - opacity) + colours * opacity).round(), np.uint8)


def draw_box_outline(image: RgbArray, box: Box) -> RgbArray:
    x1, y1, x2, y2 = map(round, box)
    return np.asarray(cv2.rectangle(image.copy(), (x1, y1), (x2, y2), (255, 255, 255)), np.uint8)
