"""Filters that change how an image is displayed. Their output is never stored or exported."""

from typing import NamedTuple

import cv2
import numpy as np

from wcirs_core.pixels import RgbArray

BRIGHTNESS_RANGE = (-2, 4)
MAX_SHARPNESS = 2

_GAMMA_PER_STEP = 0.85
_SHARPENING_KERNEL_SIZE = (7, 7)
_SHARPENING_GAIN_PER_STEP = 0.8
_VESSEL_MATRIX = np.array([[0.4, 0.7, 0.0], [-0.4, 1.7, 0.3], [-0.4, 1.2, 0.8]], np.float32)
"""Maps RGB to false colour. Haemoglobin absorbs green and reflects red, so subtracting red from
green darkens blood more than the mucosa around it."""


class Enhancement(NamedTuple):
    """The display filters. The default values leave an image unchanged."""

    brightness: int = 0
    """Steps of gamma correction, within `BRIGHTNESS_RANGE`."""
    sharpness: int = 0
    """Steps of unsharp masking, up to `MAX_SHARPNESS`."""
    has_vessel_contrast: bool = False

    @property
    def description(self) -> str:
        """The names of the active filters, or an empty string if there is none."""
        filters = {
            f"brightness {self.brightness:+}": self.brightness,
            f"sharpening {self.sharpness}": self.sharpness,
            "vessel contrast (false colour)": self.has_vessel_contrast,
        }
        return ", ".join(name for name, is_active in filters.items() if is_active)


NO_ENHANCEMENT = Enhancement()


def enhance_image(pixels: RgbArray, enhancement: Enhancement) -> RgbArray:
    """Return `pixels` with the filters of `enhancement` applied. `pixels` is not modified."""
    image: cv2.typing.MatLike = pixels
    if enhancement.has_vessel_contrast:
        image = cv2.transform(image, _VESSEL_MATRIX)
    if enhancement.brightness:
        # Unlike a gain, a gamma curve brightens the lumen without clipping the nearby mucosa.
        levels = 255 * np.linspace(0, 1, 256) ** _GAMMA_PER_STEP**enhancement.brightness
        image = cv2.LUT(image, levels.round().astype(np.uint8))
    if enhancement.sharpness:
        gain = _SHARPENING_GAIN_PER_STEP * enhancement.sharpness
        blurred = cv2.GaussianBlur(image, _SHARPENING_KERNEL_SIZE, 0)
        image = cv2.addWeighted(image, 1 + gain, blurred, -gain, 0)
    return np.asarray(image, np.uint8)
