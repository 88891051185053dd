"""The dialog that lists, adds and removes a library's models and sets the default."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QTableWidget, QTableWidgetItem, QWidget

from wcirs_app.state.scan_queue import ScanQueue
from wcirs_app.window import dialogs
from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.help import show_card
from wcirs_app.window.widgets import (
    SPACER,
    configure_row_selection,
    create_button,
    create_column_layout,
    create_label,
    create_row_layout,
)
from wcirs_core.detection.model_registry import BUNDLED_MODEL_NAME, RegistryEntry
from wcirs_core.domain.model_card import MODEL_LIST_COLUMNS, format_model_list_row

_COLUMN_WIDTHS = (170, 70, 75, 130)


class ModelsDialog(dialogs.Dialog):
    def __init__(self, parent: QWidget, queue: ScanQueue, executor: BackgroundExecutor) -> None:
        super().__init__(parent, "Models")
        self._queue, self._registry, self._executor = queue, queue.model_registry, executor
        self._entries: Sequence[RegistryEntry] = ()
        self.table = QTableWidget(0, len(MODEL_LIST_COLUMNS))
        self.table.setHorizontalHeaderLabels(MODEL_LIST_COLUMNS)
        configure_row_selection(self.table, _COLUMN_WIDTHS)
        self._note_label = create_label(role="muted", wrap=True)
        self._default_button = create_button("Make the &default", self._make_default, "primary")
        self._card_button = create_button("&Card", self._show_card)
        self._remove_button = create_button("&Remove…", self._confirm_removal)
        self.table.itemSelectionChanged.connect(self._update_controls)
        add_button = create_button("&Add…", self._ask_model_file)
        close_button = create_button("Close", self.reject)
        buttons = create_row_layout(
            self._default_button,
            self._card_button,
            add_button,
            self._remove_button,
            SPACER,
            close_button,
        )
        self.setLayout(
            create_column_layout(self.table, self._note_label, buttons, margin=16, spacing=12)
        )
        self.resize(940, 400)
        self._update_controls()
        self._run_and_refresh(self._registry.get_default_name)

    def _run_and_refresh(self, operation: Callable[[], str | None]) -> None:
        """Run `operation` in the background, then list the models and select the name returned."""

        def show_models(result: tuple[str | None, list[RegistryEntry]]) -> None:
            selected_name, self._entries = result
            self.table.setRowCount(len(self._entries))
            for row, entry in enumerate(self._entries):
                for column, text in enumerate(format_model_list_row(*entry)):
                    self.table.setItem(row, column, QTableWidgetItem(text))
            names = [entry.name for entry in self._entries]
            self.table.selectRow(names.index(selected_name) if selected_name in names else 0)
            self._update_controls()

        self._executor.submit_task(
            self, lambda _: (operation(), self._registry.list_models()), show_models
        )

    def _get_selected_entry(self) -> RegistryEntry | None:
        rows = self.table.selectionModel().selectedRows()
        return self._entries[rows[0].row()] if rows else None

    def _update_controls(self) -> None:
        entry, model_override = self._get_selected_entry(), self._queue.model
        self._card_button.setEnabled(bool(entry and entry.card))
        self._default_button.setEnabled(
            bool(entry and entry.card and (model_override or not entry.is_default))
        )
        self._remove_button.setEnabled(
            bool(entry and entry.name != BUNDLED_MODEL_NAME and not entry.is_default)
        )
        note = (
            f"Until you choose a default, this window scans with {model_override.name}."
            if model_override
            else "The default model scans new exams."
        )
        self._note_label.setText(f"{note} Exam > Scan again runs it on an earlier exam.")

    def _make_default(self) -> None:
        def set_default(name: str) -> str:
            self._registry.set_default(name)
            self._queue.model = None
            return name

        if entry := self._get_selected_entry():
            self._run_and_refresh(lambda: set_default(entry.name))

    def _show_card(self) -> None:
        if (entry := self._get_selected_entry()) and entry.card:
            show_card(self, entry.card, entry.sha256)

    def _ask_model_file(self) -> None:
        dialog = QFileDialog(self, "Add a model")
        dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
        dialog.setNameFilters(["Models (*.wcirs *.onnx)", "All files (*)"])
        dialog.fileSelected.connect(
            lambda path: self._run_and_refresh(lambda: self._registry.add_model(Path(path)))
        )
        dialogs.open_dialog(dialog)

    def _confirm_removal(self) -> None:
        if entry := self._get_selected_entry():
            dialogs.ask_question(
                self,
                f"Remove {entry.name} from the library?\n\nThe findings of its scans stay.",
                {
                    "&Remove": lambda: self._run_and_refresh(
                        lambda: self._registry.remove_model(entry.name)
                    )
                },
            )
