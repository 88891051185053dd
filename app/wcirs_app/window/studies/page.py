"""The studies page: a list of packages and studies, and a panel for the selected one."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QListWidget, QStackedWidget, QWidget

from wcirs_app.state.preferences import Preferences
from wcirs_app.window import dialogs
from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.commands import SEPARATOR, Command, MenuBar, create_command_button
from wcirs_app.window.studies.package_panel import PackagePanel
from wcirs_app.window.studies.protocol_dialog import ProtocolDialog
from wcirs_app.window.studies.study_panel import StudyPanel
from wcirs_app.window.task_progress_bar import TaskProgressBar
from wcirs_app.window.widgets import (
    SPACER,
    ElidedLabel,
    create_column_layout,
    create_empty_state,
    create_label,
    create_row_layout,
)
from wcirs_core.errors import InvalidInputError, InvalidStateError
from wcirs_core.library import Library
from wcirs_core.library.reads import is_same_reader
from wcirs_core.study.case_list import Choice
from wcirs_core.study.creating import create_study
from wcirs_core.study.file_names import RESULTS_SUFFIX
from wcirs_core.study.merging import find_study_for_results
from wcirs_core.study.packages import Package, load_packages
from wcirs_core.study.plan import Plan
from wcirs_core.study.studies import Study, load_studies
from wcirs_core.study.unpacking import open_package, read_manifest

_EntryKey = tuple[type, int]
"""The class of an entry, `Package` or `Study`, and its id."""


class StudiesPage(QWidget):
    close_requested = Signal()
    case_selected = Signal(object)
    adjudication_requested = Signal(object)
    reader_change_requested = Signal(str)
    menus_changed = Signal()
    message_posted = Signal(str)

    def __init__(
        self, library: Library, executor: BackgroundExecutor, preferences: Preferences
    ) -> None:
        super().__init__()
        self._library, self._preferences = library, preferences
        self._displayed_state: object = None
        self._entries: dict[_EntryKey, Package | Study] = {}
        self._selected_key: _EntryKey | None = None
        self.panel: PackagePanel | StudyPanel | None = None
        self.task_bar = TaskProgressBar(executor)
        self._back_command = Command("‹ Worklist", self.close_requested.emit, "Ctrl+W")
        self._entry_commands = [
            Command("&Open a package…", self._ask_package),
            Command("&New study…", self._ask_protocol, "Ctrl+N"),
        ]
        self._entry_list = QListWidget()
        self._entry_list.setAccessibleName("Studies")
        self._entry_list.setFixedWidth(280)
        self._entry_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._entry_list.currentRowChanged.connect(
            lambda row: self._select_entry(list(self._entries)[row])
        )
        self._reader_label = ElidedLabel("muted")
        self._body = QStackedWidget()
        self._body.addWidget(_create_empty_state())
        buttons = (create_command_button(self, command) for command in self._entry_commands)
        back_button = create_command_button(self, self._back_command)
        heading = create_row_layout(
            back_button,
            create_label("Studies", "title"),
            self._reader_label,
            SPACER,
            *buttons,
            spacing=16,
        )
        body = create_row_layout(self._entry_list, self._body, spacing=20)
        self.setLayout(create_column_layout(heading, body, self.task_bar, margin=20, spacing=14))
        self.setFocusProxy(self._entry_list)

    def create_menus(self) -> MenuBar:
        panel_commands = [SEPARATOR, *self.panel.commands] if self.panel else []
        return {
            "&File": [
                Command(
                    "Back to the &worklist", self._back_command.callback, self._back_command.keys
                )
            ],
            "S&tudy": [*self._entry_commands, *panel_commands],
        }

    def refresh_view(self) -> None:
        """Update the task bar, and rebuild the list if the library or the reader has changed."""
        self.task_bar.refresh_view()
        reader = self._preferences.reader
        # The current minute is included so that the end of a washout triggers a refresh.
        state = (self._library.get_revision(), reader, time.time() // 60)
        if state == self._displayed_state:
            return
        self._displayed_state = state
        self._reader_label.setText(reader and f"Reading as {reader}")
        packages = load_packages(self._library, reader)
        entries: list[Package | Study] = [*packages[::-1], *load_studies(self._library)[::-1]]
        self._entries = {(type(entry), entry.id): entry for entry in entries}
        with QSignalBlocker(self._entry_list):
            self._entry_list.clear()
            self._entry_list.addItems(list(map(_format_entry, entries)))
        self._entry_list.setVisible(bool(entries))
        self._select_entry(
            self._selected_key
            if self._selected_key in self._entries
            else next(iter(self._entries), None)
        )

    def open_study_files(self, paths: Sequence[Path]) -> None:
        """Open a package, or merge results into the study that they belong to."""
        if all(path.suffix.lower() == f".{RESULTS_SUFFIX}" for path in paths):
            self._refresh_and_select((Study, find_study_for_results(self._library, paths[0]).id))
            assert isinstance(self.panel, StudyPanel)
            self.panel.merge_result_files(paths)
            return
        if len(paths) > 1:
            raise InvalidInputError(f"Open one package at a time; got {len(paths):,} files.")
        reader = read_manifest(paths[0]).reader

        def unpack_package() -> None:
            self.reader_change_requested.emit(reader)
            self.task_bar.run_task(
                "Opening the package",
                lambda library: open_package(library, paths[0], self.task_bar.report_progress).id,
                lambda package_id: self._refresh_and_select((Package, package_id)),
            )

        if self._preferences.reader and is_same_reader(reader, self._preferences.reader):
            unpack_package()
        else:
            dialogs.ask_question(
                self, f"This package is for {reader}. Is that you?", {"&Yes": unpack_package}
            )

    def _refresh_and_select(self, key: _EntryKey) -> None:
        self.refresh_view()
        if key in self._entries:
            self._select_entry(key)

    def _select_entry(self, key: _EntryKey | None) -> None:
        if key != self._selected_key:
            if self.panel:
                self._body.removeWidget(self.panel)
                self.panel.deleteLater()
            self._selected_key, self.panel = key, key and self._create_panel(self._entries[key])
            if self.panel:
                self._body.setCurrentIndex(self._body.addWidget(self.panel))
            self.menus_changed.emit()
        if key and self.panel:
            with QSignalBlocker(self._entry_list):
                self._entry_list.setCurrentRow(list(self._entries).index(key))
            self.panel.refresh_view()

    def _create_panel(self, entry: Package | Study) -> PackagePanel | StudyPanel:
        if isinstance(entry, Package):
            return PackagePanel(
                entry, self.task_bar, self.case_selected.emit, self.message_posted.emit
            )
        adjudicate = self.adjudication_requested.emit
        return StudyPanel(entry, self.task_bar, adjudicate, self.message_posted.emit)

    def _ask_package(self) -> None:
        def open_paths(paths: Sequence[Path]) -> None:
            with dialogs.report_errors(self):
                self.open_study_files(paths)

        dialogs.ask_open_paths(self, "Open a study's package", False, open_paths)

    def _ask_protocol(self) -> None:
        def submit_plan(
            plan: Plan, choices: list[Choice], close_dialog: Callable[[], None]
        ) -> None:
            def show_study(study_id: int) -> None:
                close_dialog()
                self._refresh_and_select((Study, study_id))

            self.task_bar.run_task(
                "Making the study",
                lambda library: create_study(library, plan, choices).id,
                show_study,
            )

        if not self._library.exams():
            raise InvalidStateError(
                "A study's cases are exams from the worklist; open some there first."
            )
        dialogs.open_dialog(ProtocolDialog(self, self._library, submit_plan))


def _format_entry(entry: Package | Study) -> str:
    if isinstance(entry, Study):
        return f"{entry.protocol.plan.name}\nCoordinating: {entry.format_progress()}"
    manifest = entry.manifest
    progress = f"{len(entry.list_submitted_reads()):,} of {manifest.cases:,} submitted"
    return f"{manifest.study_name}\nReading {manifest.arm}: {progress}"


def _create_empty_state() -> QWidget:
    hints = (
        "A coordinator sends each reader a file of de-identified cases.",
        "To coordinate a study of your own exams, choose New study.",
    )
    return create_empty_state("Drop a study's package here", hints)
