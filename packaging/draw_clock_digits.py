"""Render the digit templates that are used to read a burned-in clock.

PillCam's clock resembles Arial Bold, which is not free. Each of its digits is closely matched by
either the bundled Liberation Sans Bold or Nimbus Sans Bold (Debian's fonts-urw-base35).
"""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from wcirs_core.media.clock import normalise_glyph
from wcirs_resources import BOLD_FONT, CLOCK_DIGITS


def render_digit(digit: int, font: str) -> np.ndarray:
    canvas = Image.new("L", (300, 300))
    ImageDraw.Draw(canvas).text((20, 20), str(digit), 255, ImageFont.truetype(font, 200))
    return normalise_glyph(np.array(canvas.crop(canvas.getbbox())))


def main() -> None:
    fonts = (str(BOLD_FONT), "NimbusSans-Bold.otf")
    sheet = np.block([[render_digit(digit, font) for digit in range(10)] for font in fonts])
    Image.fromarray(sheet).save(CLOCK_DIGITS)


if __name__ == "__main__":
    main()
