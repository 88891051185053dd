"""Choose, edit and test saved destinations."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtGui import QRegularExpressionValidator
from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout, QLineEdit, QWidget

from wcirs_app.window import dialogs
from wcirs_app.window.archive.requests import RequestRunner
from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.widgets import create_button, create_column_layout, create_row_layout
from wcirs_core.archive.association import require_service
from wcirs_core.archive.destinations import (
    DEFAULT_CALLING_AET,
    Destination,
    Service,
    TlsSettings,
    load_destinations,
    remove_destination,
    save_destination,
)
from wcirs_core.errors import WcirsError
from wcirs_core.library import Library

_DEFAULT_PORT = 104
_TITLES = {Service.STORAGE: "Archive", Service.WORKLIST: "Worklist server"}


class DestinationDialog(dialogs.FormDialog):
    """Adds a destination of `service`, or edits the saved one that is named `name`."""

    def __init__(
        self,
        parent: QWidget,
        library: Library,
        executor: BackgroundExecutor,
        service: Service,
        name: str,
        on_saved: Callable[[str], object],
    ) -> None:
        self._service = service
        saved = load_destinations(library).get(name)
        tls = saved.tls if saved and saved.tls else TlsSettings()
        name_field = QLineEdit(name)
        name_field.setEnabled(not saved)
        self._host_field = QLineEdit(saved.host if saved else "")
        self._port_field = QLineEdit(str(saved.port if saved else _DEFAULT_PORT))
        self._port_field.setValidator(QRegularExpressionValidator("[0-9]{0,5}", self._port_field))
        self._called_aet_field = QLineEdit(saved.called_aet if saved else "")
        self._calling_aet_field = QLineEdit(saved.calling_aet if saved else DEFAULT_CALLING_AET)
        self._tls_checkbox = QCheckBox("Encrypt the connection with T&LS")
        self._tls_checkbox.setChecked(bool(saved and saved.tls))
        self._pem_fields: list[QLineEdit] = []
        self.runner = RequestRunner(executor, lambda: None)
        form = QFormLayout()
        form.addRow("Name", name_field)
        form.addRow("Host", self._host_field)
        form.addRow("Port", self._port_field)
        form.addRow("Server's AE title", self._called_aet_field)
        form.addRow("This program's AE title", self._calling_aet_field)
        form.addRow("", self._tls_checkbox)
        self._add_pem_row(form, "Trusted authorities", tls.ca_file, "Those of the system")
        self._add_pem_row(form, "Client certificate", tls.certificate_file, "None")
        self._add_pem_row(form, "Client key", tls.key_file, "In the certificate's file")
        form.addRow("", create_button("&Test the connection", self._check_connection))

        def save_fields() -> None:
            save_destination(library, name_field.text(), self._parse_fields(), bool(saved))
            on_saved(name_field.text().strip())

        super().__init__(
            parent, _TITLES[service], create_column_layout(form, self.runner.label), save_fields
        )
        self.setMinimumWidth(560)
        (self._host_field if saved else name_field).setFocus()

    def _add_pem_row(
        self, form: QFormLayout, label: str, path: Path | None, placeholder: str
    ) -> None:
        field = QLineEdit(str(path or ""), placeholderText=placeholder)
        button = create_button(
            "Choose…",
            lambda: dialogs.ask_open_paths(
                self, f"{label} (PEM)", False, lambda paths: field.setText(str(paths[0]))
            ),
        )
        for widget in (field, button):
            widget.setEnabled(self._tls_checkbox.isChecked())
            self._tls_checkbox.toggled.connect(widget.setEnabled)
        self._pem_fields.append(field)
        form.addRow(label, create_row_layout(field, button))

    def _parse_fields(self) -> Destination:
        texts = (field.text().strip() for field in self._pem_fields)
        paths = [Path(text).absolute() if text else None for text in texts]
        return Destination(
            self._host_field.text().strip(),
            int(self._port_field.text() or 0),
            self._called_aet_field.text().strip(),
            self._calling_aet_field.text().strip(),
            TlsSettings(*paths) if self._tls_checkbox.isChecked() else None,
            self._service,
        )

    def _check_connection(self) -> None:
        try:
            destination = self._parse_fields()
        except WcirsError as error:
            self.runner.show_status(str(error), is_error=True)
            return
        self.runner.start_request(
            f"Connecting to {destination}…",
            lambda _: require_service(destination),
            lambda _: self.runner.show_status(f"The test of {destination} succeeded."),
        )


class DestinationPicker(QWidget):
    """A list of the saved destinations of one service, with buttons that edit it."""

    list_changed = Signal()

    def __init__(self, library: Library, executor: BackgroundExecutor, service: Service) -> None:
        super().__init__()
        self._library, self._executor, self._service = library, executor, service
        self._destinations: dict[str, Destination] = {}
        self._combo = QComboBox(placeholderText=f"No {_TITLES[service].lower()} is saved")
        self._edit_button = create_button("&Edit…", lambda: self._open_editor(self._get_name()))
        self._remove_button = create_button("&Remove…", self._confirm_removal)
        add_button = create_button("&Add…", lambda: self._open_editor(""))
        layout = create_row_layout(self._combo, add_button, self._edit_button, self._remove_button)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self._reload_list()

    @property
    def destination(self) -> Destination | None:
        return self._destinations.get(self._get_name())

    def _get_name(self) -> str:
        return self._combo.currentData() or ""

    def _reload_list(self, selected_name: str = "") -> None:
        self._destinations = load_destinations(self._library, self._service)
        self._combo.clear()
        for name, destination in self._destinations.items():
            self._combo.addItem(f"{name}: {destination}", name)
        self._combo.setCurrentIndex(max(0, self._combo.findData(selected_name)))
        for button in (self._edit_button, self._remove_button):
            button.setEnabled(bool(self._destinations))
        self.list_changed.emit()

    def _open_editor(self, name: str) -> None:
        dialogs.open_dialog(
            DestinationDialog(
                self.window(), self._library, self._executor, self._service, name, self._reload_list
            )
        )

    def _confirm_removal(self) -> None:
        name = self._get_name()

        def remove_selected() -> None:
            remove_destination(self._library, name)
            self._reload_list()

        dialogs.ask_question(self.window(), f"Remove {name}?", {"&Remove": remove_selected})
