"""The entry point of the desktop bundle, which runs without a terminal."""

import re
import sys
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path
from PySide6.QtWidgets import QApplication

from wcirs_app.cli.window import open_window
from wcirs_app.window.dialogs import create_message_box
from wcirs_app.window.theme import apply_theme
from wcirs_core.errors import format_error
from wcirs_core.files import stage_output
from wcirs_resources import ICON

_MENU_ENTRY_TEMPLATE = """[Desktop Entry]
Type=Application
Name=WCIRS Reader
Comment=Read capsule endoscopy
Exec="{program}" %F
Icon={icon}
Categories=Science;MedicalSoftware;
StartupWMClass=WCIRS Reader
"""


def main() -> None:
    """Open the window. The arguments are one exam's files, such as those dropped on the icon."""
    if sys.platform == "linux":
        with suppress(OSError):  # a read-only home directory must not prevent start-up
            install_menu_entry(Path(sys.executable))
    try:
        open_window([Path(argument) for argument in sys.argv[1:]])
    except Exception as error:  # noqa: BLE001 - without a terminal, only a dialog is visible
        _show_error_dialog(format_error(error))
        sys.exit(1)


def install_menu_entry(program: Path) -> None:
    """Write the Linux menu entry that runs `program`.

    This runs at every start, so that the entry stays valid after the bundle is moved or replaced.
    """
    escaped_program = re.sub(r'["`$\\]', r"\\\g<0>", str(program)).replace("%", "%%")
    text = _MENU_ENTRY_TEMPLATE.format(
        program=_escape_entry_value(escaped_program), icon=_escape_entry_value(str(ICON))
    )
    directory = user_data_path("applications", ensure_exists=True)
    with stage_output(directory / "wcirs-reader.desktop", replace=True) as staging_path:
        staging_path.write_text(text, encoding="utf-8", errors="surrogateescape")


def _escape_entry_value(text: str) -> str:
    return text.replace("\\", r"\\").replace("\n", r"\n")


def _show_error_dialog(message: str) -> None:
    if QApplication.instance() is None:
        apply_theme(QApplication(["WCIRS Reader"]))
    create_message_box(None, message).exec()
