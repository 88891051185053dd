"""The File and Help commands that every page has."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from wcirs_app.state.preferences import Preferences
from wcirs_app.state.scan_queue import ScanQueue
from wcirs_app.window import dialogs
from wcirs_app.window.archive import open_order_dialog, open_send_dialog
from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.commands import SEPARATOR, Command, MenuBar, MenuItems, Submenu
from wcirs_app.window.help import show_about, show_card, show_shortcuts
from wcirs_app.window.import_controller import ImportController
from wcirs_app.window.letterhead import open_letterhead_dialog
from wcirs_app.window.models import ModelsDialog
from wcirs_app.window.status_bar import StatusBar
from wcirs_app.window.worklist.page import Worklist
from wcirs_core.library import Library

if TYPE_CHECKING:
    from wcirs_app.state.exam_state import ExamState


@dataclass(frozen=True)
class CommonMenus:
    window: QWidget
    library: Library
    queue: ScanQueue
    executor: BackgroundExecutor
    preferences: Preferences
    import_controller: ImportController
    status_bar: StatusBar
    worklist: Worklist
    show_studies: Callable[[], object]
    ask_reader: Callable[[], object]

    def extend_menus(self, page_menus: MenuBar, exam_state: "ExamState | None") -> MenuBar:
        """Return `page_menus` with the common commands. `exam_state` is that of the open exam.

        Commands that would identify a model are omitted while a blinded case is open.
        """
        window, status_bar, importer = self.window, self.status_bar, self.import_controller
        is_blinded = exam_state is not None and exam_state.exam.is_blinded
        model_commands = [
            Command("&Models…", self._show_models, "Ctrl+M"),
            *status_bar.model_task_bar.create_commands(),
        ]
        transfer_commands = [
            Command("&Export this exam…", partial(self._export_exam, exam_state), "Ctrl+Shift+T"),
            Command("&Import an exam…", status_bar.transfer_bar.prompt_for_import),
        ]
        file_items: MenuItems = [
            Command("&Open files…", importer.ask_files, "Ctrl+O"),
            Command("Open a &folder…", importer.ask_directory, "Ctrl+Shift+O"),
            Command("Open the synthetic &demo", importer.open_demo),
            Command("Watch a director&y…", status_bar.intake_button.show_settings, "Ctrl+Shift+W"),
            Submenu("&Transfer", transfer_commands),
            SEPARATOR,
            *page_menus.get("&File", ()),
            *self._create_archive_commands(exam_state),
            Command("St&udies", self.show_studies, "Ctrl+U"),
            *([] if is_blinded else model_commands),
            Command(
                "Letter&head…", partial(open_letterhead_dialog, window, self.library), "Ctrl+L"
            ),
            Command("&Back up the library…", status_bar.backup_bar.prompt_for_backup),
            Command("Change r&eader…", self.ask_reader),
            Command("&Quit", window.close, "Ctrl+Q"),
        ]
        help_items: MenuItems = [
            Command("&Shortcuts", lambda: show_shortcuts(window, menu_bar), "F1"),
            *([] if is_blinded else [Command("The &model", partial(self._show_card, exam_state))]),
            Command("&About", partial(show_about, window)),
        ]
        other_menus = {title: items for title, items in page_menus.items() if title != "&File"}
        menu_bar: MenuBar = {"&File": file_items, **other_menus, "&Help": help_items}
        return menu_bar

    def _create_archive_commands(self, exam_state: "ExamState | None") -> MenuItems:
        """Return the commands that contact a DICOM server about the open or the selected exam."""
        context = self.window, self.library, self.executor
        open_orders = partial(open_order_dialog, *context)
        create_lookup = partial(Command, "&Look up the patient…", keys="Ctrl+Shift+I")
        if self.worklist.isVisibleTo(self.window):
            return [create_lookup(partial(self.worklist.apply_to_selected_exam, open_orders))]
        if exam_state is None or exam_state.exam.is_case:
            return []
        read = exam_state.read
        return [
            create_lookup(lambda: open_orders(read.load_exam())),
            Command(
                "Send to the ar&chive…",
                lambda: open_send_dialog(*context, read, self.preferences.paper),
                "Ctrl+Shift+A",
            ),
        ]

    def _export_exam(self, exam_state: "ExamState | None") -> None:
        prompt_for_export = self.status_bar.transfer_bar.prompt_for_export
        if exam_state:
            prompt_for_export(exam_state.exam)
        elif self.worklist.isVisible():
            self.worklist.apply_to_selected_exam(prompt_for_export)

    def _show_models(self) -> None:
        dialogs.open_dialog(ModelsDialog(self.window, self.queue, self.executor))

    def _show_card(self, exam_state: "ExamState | None") -> None:
        """Show the card of the open exam's model, or else of the model that new scans will use."""
        if exam_state and (scan := exam_state.exam.scan):
            show_card(self.window, scan.card, scan.model_sha256)
        else:
            self.executor.submit_task(
                self.window,
                lambda _: self.queue.model_registry.load_model(self.queue.model),
                lambda model: show_card(self.window, model.card, model.sha256),
            )
