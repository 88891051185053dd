"""Paths of the data files that are installed with WCIRS Reader."""

from pathlib import Path

RESOURCE_DIRECTORY = Path(__file__).parent
BUNDLED_MODEL = RESOURCE_DIRECTORY / "bundled.wcirs"
CLOCK_DIGITS = RESOURCE_DIRECTORY / "clock-digits.png"
LETTERING_MODEL = RESOURCE_DIRECTORY / "lettering.onnx"
REGULAR_FONT = RESOURCE_DIRECTORY / "fonts" / "LiberationSans-Regular.ttf"
BOLD_FONT = RESOURCE_DIRECTORY / "fonts" / "LiberationSans-Bold.ttf"
PAGE_TEMPLATES = RESOURCE_DIRECTORY / "pages"
ICON = RESOURCE_DIRECTORY / "icon.svg"
STYLE_SHEET = RESOURCE_DIRECTORY / "window.qss"
CHEVRON = RESOURCE_DIRECTORY / "chevron.svg"
