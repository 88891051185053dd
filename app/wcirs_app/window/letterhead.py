"""The dialog that sets the unit's letterhead."""

import base64
from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QImage, QPixmap
from PySide6.QtWidgets import QFormLayout, QLineEdit, QPlainTextEdit, QWidget

from wcirs_app.window import dialogs
from wcirs_app.window.widgets import SPACER, create_button, create_label, create_row_layout
from wcirs_core.errors import StorageError
from wcirs_core.library import Library
from wcirs_core.reports.letterhead import (
    Letterhead,
    Logo,
    load_letterhead,
    read_logo,
    save_letterhead,
)

_LOGO_PREVIEW_SIZE = QSize(240, 64)


class _LetterheadForm(QFormLayout):
    def __init__(self, letterhead: Letterhead) -> None:
        super().__init__()
        self._name_field = QLineEdit(letterhead.name)
        self._address_field = QPlainTextEdit(letterhead.address, tabChangesFocus=True)
        self._address_field.setFixedHeight(110)
        self._logo_label = create_label(role="muted")
        self._logo_label.setMinimumSize(_LOGO_PREVIEW_SIZE)
        choose_button = create_button("Choose a &logo…", self._ask_logo)
        self._remove_button = create_button("&Remove", lambda: self._set_logo(None))
        self._set_logo(letterhead.logo)
        self.addRow("&Unit", self._name_field)
        self.addRow("&Address", self._address_field)
        self.addRow(
            "Logo", create_row_layout(self._logo_label, SPACER, choose_button, self._remove_button)
        )
        note = "It heads every report of this library. Signed reports keep their letterhead."
        self.addRow(create_label(note, "muted", wrap=True))

    def get_letterhead(self) -> Letterhead:
        return Letterhead(
            name=self._name_field.text(), address=self._address_field.toPlainText(), logo=self._logo
        )

    def _ask_logo(self) -> None:
        dialog = self._logo_label.window()

        def load_logo(paths: Sequence[Path]) -> None:
            with dialogs.report_errors(dialog):
                self._set_logo(read_logo(paths[0]))

        dialogs.ask_open_paths(dialog, "Choose a PNG or JPEG logo", False, load_logo)

    def _set_logo(self, logo: Logo | None) -> None:
        self._logo = logo
        self._remove_button.setEnabled(logo is not None)
        if logo is None:
            self._logo_label.setText("None")
            return
        image = QImage.fromData(base64.b64decode(logo.png_base64)).scaled(
            _LOGO_PREVIEW_SIZE,
            Qt.AspectRatioMode.KeepAspectRatio,
            Qt.TransformationMode.SmoothTransformation,
        )
        self._logo_label.setPixmap(QPixmap.fromImage(image))


def open_letterhead_dialog(
    parent: QWidget, library: Library, on_saved: Callable[[], object] = lambda: None
) -> None:
    """Edit the letterhead of `library`, and call `on_saved` after storing it."""
    try:
        form = _LetterheadForm(load_letterhead(library.directory))
    except StorageError:  # saving replaces a corrupt file
        form = _LetterheadForm(Letterhead())

    def submit() -> None:
        save_letterhead(library.directory, form.get_letterhead())
        on_saved()

    dialogs.open_dialog(dialogs.FormDialog(parent, "Letterhead", form, submit))
