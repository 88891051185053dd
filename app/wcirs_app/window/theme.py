"""The window's dark, neutral theme, which keeps attention on the colours of the tissue."""

from string import Template

from PySide6.QtGui import QColor, QIcon, QPalette
from PySide6.QtWidgets import QApplication

from wcirs_app.qt import create_font, load_fonts
from wcirs_core.library import Verdict
from wcirs_resources import CHEVRON, ICON, STYLE_SHEET

BACKGROUND = QColor("#12161b")
PANEL = QColor("#1a2027")
RAISED = QColor("#262e38")
LINE = QColor("#38424f")
TEXT = QColor("#e2e7ed")
MUTED = QColor("#97a3b2")
ACCENT = QColor("#4cc2e0")
WARNING = QColor("#f0c05a")

VERDICT_COLOURS = {
    Verdict.CLEARED: ACCENT,
    Verdict.CONFIRMED: QColor("#62d98b"),
    Verdict.REJECTED: QColor("#8793a2"),
    Verdict.UNSURE: WARNING,
}
"""Colour is never the only indicator: each verdict also has a label and a shape."""

_STYLE_SHEET_COLOURS = {
    "background": BACKGROUND,
    "panel": PANEL,
    "raised": RAISED,
    "line": LINE,
    "text": TEXT,
    "muted": MUTED,
    "accent": ACCENT,
    "warning": WARNING,
    "selected": QColor("#17505f"),
    "disabled": QColor("#66717f"),
}


def apply_theme(app: QApplication) -> None:
    """Set the application's style, palette, font, style sheet and icon."""
    load_fonts()
    colour_role = QPalette.ColorRole
    palette = QPalette(RAISED, PANEL)
    for roles, colour in (
        (
            (
                colour_role.WindowText,
                colour_role.Text,
                colour_role.ButtonText,
                colour_role.HighlightedText,
            ),
            TEXT,
        ),
        ((colour_role.Base,), BACKGROUND),
        ((colour_role.AlternateBase,), PANEL),
        ((colour_role.PlaceholderText,), MUTED),
        ((colour_role.Highlight, colour_role.Accent), QColor("#1f6f84")),
    ):
        for role in roles:
            palette.setColor(role, colour)
    for role in (colour_role.WindowText, colour_role.Text, colour_role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, role, _STYLE_SHEET_COLOURS["disabled"])
    app.setStyle("Fusion")
    app.setPalette(palette)
    app.setFont(create_font())
    template = Template(STYLE_SHEET.read_text(encoding="utf-8"))
    colours = {name: colour.name() for name, colour in _STYLE_SHEET_COLOURS.items()}
    app.setStyleSheet(template.substitute(colours, chevron=CHEVRON.as_posix()))
    app.setWindowIcon(QIcon(str(ICON)))
