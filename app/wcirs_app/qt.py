"""Initialise Qt and its fonts, with or without a display."""

import ctypes
import os
import sys
from functools import cache

from PySide6.QtCore import QLibraryInfo, QLoggingCategory, QSettings
from PySide6.QtGui import QFont, QFontDatabase, QGuiApplication

from wcirs_resources import BOLD_FONT, REGULAR_FONT

_FONT_FAMILY = "Liberation Sans"

# File dialogs would store recent directories, which are often named after patients, in the
# user's settings. This call does not affect the Windows registry.
QSettings.setPath(QSettings.Format.NativeFormat, QSettings.Scope.UserScope, os.devnull)
# Qt's messages in the default category can quote a path, and a desktop logs them. It also
# logs every font fallback.
QLoggingCategory.setFilterRules("default=false\nqt.text.font.db=false")


@cache
def load_fonts() -> None:
    """Register the bundled fonts with Qt."""
    for font_path in (REGULAR_FONT, BOLD_FONT):
        QFontDatabase.addApplicationFont(str(font_path))


def start_headless_qt() -> None:
    """Initialise Qt for text layout, which also works on a server without a display."""
    if QGuiApplication.instance() is None:
        # Outside Linux, the offscreen platform cannot load the system's fonts.
        QGuiApplication(["wcirs", *(["-platform", "offscreen"] if sys.platform == "linux" else [])])
    load_fonts()


def load_display_plugin() -> None:
    """Load Qt's X11 plugin if X11 is in use.

    The OSError of a failure names the missing system library, whereas Qt reports the wrong one.
    """
    if sys.platform == "linux" and os.environ.get("DISPLAY"):
        plugin_directory = QLibraryInfo.path(QLibraryInfo.LibraryPath.PluginsPath)
        ctypes.CDLL(f"{plugin_directory}/platforms/libqxcb.so")


def create_font(pixel_size: int = 13, bold: bool = False) -> QFont:
    font = QFont(_FONT_FAMILY)
    font.setPixelSize(pixel_size)
    font.setBold(bold)
    return font
