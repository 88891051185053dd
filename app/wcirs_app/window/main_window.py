"""The main window, which switches between the worklist, a reading room and the studies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QMainWindow, QStackedWidget

from wcirs_app.state.exam_state import ExamState
from wcirs_app.state.preferences import Preferences
from wcirs_app.state.scan_queue import (
    ScanJob,
    ScanQueue,
    create_resume_job,
)
from wcirs_app.window import dialogs
from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.commands import (
    MenuBar,
    MenuController,
)
from wcirs_app.window.common_menus import CommonMenus
from wcirs_app.window.import_controller import ImportController
from wcirs_app.window.reading_room.menus import create_reading_room_menus
from wcirs_app.window.reading_room.page import ReadingRoom
from wcirs_app.window.status_bar import StatusBar
from wcirs_app.window.unit.controller import UnitController
from wcirs_app.window.unit.read_only_room import ReadOnlyRoom
from wcirs_app.window.worklist.page import Worklist
from wcirs_core.domain.enums import Urgency
from wcirs_core.errors import EXPECTED_ERRORS, format_error
from wcirs_core.library import Exam, Library
from wcirs_core.library.changes import get_login_name
from wcirs_core.library.reads import normalise_reader_name
from wcirs_core.library.second_stage import list_pending_exam_ids

if TYPE_CHECKING:
    from wcirs_app.window.studies.adjudication_page import AdjudicationPage
    from wcirs_app.window.studies.page import StudiesPage
    from wcirs_core.study.adjudication import Adjudication

_POLL_INTERVAL_MILLISECONDS = 250


class MainWindow(QMainWindow):
    """Owns the pages, and polls the scan queue and the library on behalf of the visible one."""

    def __init__(self, library: Library, queue: ScanQueue, reader: str | None = None) -> None:
        super().__init__()
        self.setWindowTitle("WCIRS Reader")
        self.setAcceptDrops(True)
        self.library, self.queue = library, queue
        self.preferences = Preferences.load_file(library.directory)
        if reader:
            self.preferences.reader = normalise_reader_name(reader)
        library.user = self.preferences.reader or library.user
        self.executor = BackgroundExecutor(self, library)
        self.menus = MenuController(self)
        self.reading_room: ReadingRoom | None = None
        self.studies_page: StudiesPage | None = None
        self.adjudication_page: AdjudicationPage | None = None
        self.worklist = worklist = Worklist(library, queue, self.executor, self.preferences)
        self.status_bar = StatusBar(self, library, queue, self.executor)
        self.setStatusBar(self.status_bar)
        self.import_controller = ImportController(
            self,
            queue,
            self._follow_jobs,
            lambda paths: self.show_studies().open_study_files(paths),
            self.status_bar.transfer_bar.import_files,
        )
        self._unit_controller = UnitController(
            self, library, self.executor, self.preferences, self.show_reading_room
        )
        self._common_menus = CommonMenus(
            self,
            library,
            queue,
            self.executor,
            self.preferences,
            self.import_controller,
            self.status_bar,
            worklist,
            self.show_studies,
            self.ask_reader,
        )
        worklist.exam_selected.connect(self.open_exam)
        worklist.reads_requested.connect(self._unit_controller.show_reads)
        worklist.open_files_requested.connect(self.import_controller.ask_files)
        worklist.demo_requested.connect(self.import_controller.open_demo)
        worklist.studies_requested.connect(self.show_studies)
        worklist.message_posted.connect(self._show_status)
        # The exam of this job opens as soon as the import has created it.
        self._job_to_open: ScanJob | None = None
        self._page_stack = QStackedWidget()
        self._page_stack.addWidget(worklist)
        self.setCentralWidget(self._page_stack)
        self.resize(1366, 768)
        self._poll_timer = QTimer(self, interval=_POLL_INTERVAL_MILLISECONDS)
        self._poll_timer.timeout.connect(self._poll_updates)
        self.show_worklist()

    def start_jobs(self, jobs: Sequence[ScanJob] = (), study_files: Sequence[Path] = ()) -> None:
        """Queue `jobs`, then any interrupted scans, and open `study_files`."""
        entries = self.worklist.state.cache.entries.values()
        unscanned_entries = [entry for entry in entries if not entry.is_scanned]
        self.import_controller.enqueue_jobs(jobs)
        for entry in sorted(unscanned_entries, key=lambda entry: entry.urgency != Urgency.URGENT):
            self.queue.enqueue_job(create_resume_job(self.library.exam(entry.exam_id)))
        for exam_id in list_pending_exam_ids(self.library):
            self.queue.enqueue_second_stage(self.library.exam(exam_id))
        self._poll_timer.start()
        if study_files:
            self.import_controller.import_paths(study_files)  # a package names its reader
        elif not self.preferences.reader:
            self.ask_reader()

    def open_exam(self, exam: Exam) -> None:
        """Open `exam` in a reading room, or ask for the reader's name if there is none."""
        self._job_to_open = None
        if not self.preferences.reader:
            self.ask_reader()
            return
        with dialogs.report_errors(self):
            self._unit_controller.open_exam(exam)

    def show_reading_room(self, exam: Exam, viewed_reader: str | None = None) -> None:
        """Open the current reader's read of `exam`, or that of `viewed_reader` as read-only."""
        with dialogs.report_errors(self):
            reader, is_read_only = viewed_reader or self.preferences.reader, bool(viewed_reader)
            exam_state = ExamState(self.library, exam, reader, is_read_only)
            self._close_exam_page()
            room_type = ReadOnlyRoom if is_read_only else ReadingRoom
            self.reading_room = room_type(exam_state, self.queue, self.executor, self.preferences)
            exam_state.message_posted.connect(self._show_status)
            self.reading_room.close_requested.connect(
                self.show_studies if exam.is_case else self.show_worklist
            )
            self._page_stack.addWidget(self.reading_room)
            self._page_stack.setCurrentWidget(self.reading_room)
            self.reading_room.setFocus()
            menus = dict(create_reading_room_menus(self.reading_room))
            if not exam.is_case:
                menus["U&nit"] = self._unit_controller.create_room_commands(self.reading_room)
                self._unit_controller.add_room_bar(self.reading_room)
            self._show_menus(menus)
            key_hint = (
                "A add a lesion"
                if exam.is_blinded
                else "↓ next finding    C confirm    R reject    U unsure"
            )
            edit_hint = f"{key_hint}    Space play    F5 F6 F7 landmarks"
            view_hint = "↓ next finding    Space play    Ctrl+R report"
            self._show_status(f"{view_hint if is_read_only else edit_hint}    F1 all keys")

    def show_worklist(self) -> None:
        self._switch_to_page(self.worklist)

    def show_studies(self) -> "StudiesPage":
        """Switch to the studies page, creating it on first use, and return it."""
        if self.studies_page is None:
            from wcirs_app.window.studies.page import StudiesPage  # deferred: slow to import

            self.studies_page = page = StudiesPage(self.library, self.executor, self.preferences)
            page.close_requested.connect(self.show_worklist)
            page.case_selected.connect(self.open_exam)
            page.adjudication_requested.connect(self._open_adjudication)
            page.reader_change_requested.connect(self._set_reader)
            page.menus_changed.connect(self._refresh_study_menus)
            page.message_posted.connect(self._show_status)
            self._page_stack.addWidget(page)
        self._job_to_open = None
        self._switch_to_page(self.studies_page)
        return self.studies_page

    def ask_reader(self) -> None:
        prompt = (
            "Who is reading? Your decisions are stored, and your reports signed, under this name."
        )
        dialogs.ask_text(
            self, "Reader", prompt, self._set_reader, self.preferences.reader or get_login_name()
        )

    def shut_down(self) -> None:
        """Close the open exam, cancel long-running tasks and wait for the worker threads."""
        self._poll_timer.stop()
        self.hide()  # joining the threads can be slow, such as while a model is loading
        try:
            self._close_exam_page()
        finally:
            if self.studies_page:
                self.studies_page.task_bar.cancel_task()
            self.status_bar.shut_down()
            self.queue.close()
            self.executor.close()

    def closeEvent(self, event: QCloseEvent) -> None:
        self.shut_down()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        urls = event.mimeData().urls()
        if urls and all(url.isLocalFile() for url in urls):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls()]
        self.import_controller.import_paths(paths)

    def _follow_jobs(self, jobs: Sequence[ScanJob]) -> None:
        is_worklist_visible = self._page_stack.currentWidget() is self.worklist
        self._job_to_open = jobs[0] if len(jobs) == 1 and is_worklist_visible else None
        if not is_worklist_visible:
            self._show_status("Added to the worklist.")
        self.worklist.refresh_view()

    def _poll_updates(self) -> None:
        self.import_controller.report_finished_jobs()
        with self._report_in_status_bar():
            self.status_bar.refresh_view(self._page_stack.currentWidget() is self.worklist)
        job = self._job_to_open
        can_open_exam = self.preferences.reader and not QApplication.activeModalWidget()
        with self._report_in_status_bar():
            if job and job.exam_id and can_open_exam:
                self._job_to_open = None
                self.open_exam(self.library.exam(job.exam_id))
            for page in (self.reading_room, self.worklist, self.studies_page):
                if page and page is self._page_stack.currentWidget():
                    page.refresh_view()

    @contextmanager
    def _report_in_status_bar(self) -> Iterator[None]:
        """Show any of `EXPECTED_ERRORS` as a status, since a dialog would reopen at every poll."""
        try:
            yield
        except EXPECTED_ERRORS as error:
            self._show_status(format_error(error))

    def _switch_to_page(self, page: "Worklist | StudiesPage") -> None:
        self._close_exam_page()
        self._page_stack.setCurrentWidget(page)
        page.refresh_view()
        page.setFocus()
        self._show_menus(page.create_menus())
        self._show_status("")

    def _refresh_study_menus(self) -> None:
        if self.studies_page and self._page_stack.currentWidget() is self.studies_page:
            self._show_menus(self.studies_page.create_menus())

    def _open_adjudication(self, adjudication: "Adjudication") -> None:
        from wcirs_app.state.adjudication_state import AdjudicationState
        from wcirs_app.window.studies.adjudication_page import AdjudicationPage

        if self._page_stack.currentWidget() is self.studies_page:
            self.adjudication_page = page = AdjudicationPage(
                AdjudicationState(adjudication), self.show_studies
            )
            self._page_stack.setCurrentIndex(self._page_stack.addWidget(page))
            page.setFocus()
            self._show_menus(page.create_menus())
            self._show_status("← → step    Space loop    ↓ next candidate    F1 all keys")

    def _close_exam_page(self) -> None:
        """Close the reading room or the adjudication page, releasing its image store."""
        page = self.reading_room or self.adjudication_page
        self.reading_room = self.adjudication_page = None
        if page:
            self._page_stack.removeWidget(page)
            page.deleteLater()
            with dialogs.report_errors(self):
                page.close_page()

    def _show_status(self, message: str) -> None:
        self.status_bar.showMessage(message)

    def _show_menus(self, page_menus: MenuBar) -> None:
        exam_state = self.reading_room.exam_state if self.reading_room else None
        self.menus.set_menu_bar(self._common_menus.extend_menus(page_menus, exam_state))

    def _set_reader(self, name: str) -> None:
        self.preferences.reader = self.library.user = normalise_reader_name(name)
        self.preferences.save_file(self.library.directory)
        if self.reading_room and self.reading_room.exam_state.exam.is_case:
            self.show_studies()
        elif self.reading_room:
            exam = self.reading_room.exam_state.exam
            # `open_exam` may ask a question, and Cancel must not leave the previous read open.
            self.show_worklist()
            self.open_exam(exam)
        self.worklist.refresh_view()
