"""Hand a read over, take one over, and open a colleague's read."""

from collections.abc import Callable
from functools import partial
from typing import cast

from PySide6.QtWidgets import QBoxLayout, QWidget

from wcirs_app.state.preferences import Preferences
from wcirs_app.window import dialogs
from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.commands import Command, MenuItems, create_command_button
from wcirs_app.window.reading_room.page import ReadingRoom
from wcirs_app.window.unit.forms import open_handover_dialog
from wcirs_app.window.unit.reads_dialog import DifferencesDialog, ReadsDialog
from wcirs_app.window.widgets import (
    create_label,
    create_row_layout,
    disable_child_focus,
    wrap_layout,
)
from wcirs_core.errors import InvalidStateError
from wcirs_core.formatting import format_count
from wcirs_core.library import Exam, Library, Read, Verdict, handovers
from wcirs_core.library.read_only import ReadOnlyRead
from wcirs_core.library.reads import is_same_reader
from wcirs_core.reports.coverage import format_patient_heading


class UnitController:
    def __init__(
        self,
        window: QWidget,
        library: Library,
        executor: BackgroundExecutor,
        preferences: Preferences,
        show_room: Callable[[Exam, str | None], None],
    ) -> None:
        """`show_room` opens an exam: read-only if it is given a reader, and editable for None."""
        self._window, self._library, self._show_room = window, library, show_room
        self._executor, self._preferences = executor, preferences

    def open_exam(self, exam: Exam) -> None:
        """Open the current reader's read, first offering a colleague's that is waiting."""
        user_read = next(filter(self._is_user_read, self._library.list_all_reads(exam)), None)
        if user_read and handovers.find_handover(user_read):
            self.view_read(user_read)
            return
        waiting = handovers.list_waiting_handovers(self._library, exam)
        if not waiting or (user_read and handovers.find_pre_read(user_read)):
            self._show_room(exam, None)
            return
        reader = self._preferences.reader
        handover = max(waiting, key=lambda other: is_same_reader(other.recipient or "?", reader))
        answers = {
            "&Take over": partial(self._take_over, handover.read),
            "&View only": partial(self.view_read, handover.read),
            "Read &separately": partial(self._show_room, exam, None),
        }
        dialogs.ask_question(self._window, _format_takeover_question(handover), answers)

    def view_read(self, read: Read) -> None:
        self._show_room(read.load_exam(), read.reader)

    def show_reads(self, exam: Exam) -> None:
        """Open the list of the exam's reads."""
        actions = {
            "&View": self.view_read,
            "&Report…": self._show_report,
            "&Differences…": self._show_differences,
            "&Take over…": self._confirm_takeover,
        }
        dialogs.open_dialog(ReadsDialog(self._window, self._library, exam, actions))

    def create_room_commands(self, room: ReadingRoom) -> MenuItems:
        read = room.exam_state.read
        return [
            *self._create_handover_commands(room),
            Command("&All reads of this exam…", lambda: self.show_reads(read.load_exam()), "F9"),
            Command(
                "&Differences from the pre-read…", partial(self._show_differences, read), "Ctrl+D"
            ),
        ]

    def add_room_bar(self, room: ReadingRoom) -> None:
        """Add a bar to the banner if the read is read-only or continues a pre-read."""
        read = room.exam_state.read
        commands = []
        if isinstance(read, ReadOnlyRead):
            owner = "your read" if self._is_user_read(read) else f"the read by {read.reader}"
            text = f"Viewing {owner}. It cannot be changed here."
            commands = self._create_handover_commands(room)
            if handover := handovers.find_handover(read):
                text += f" {_format_handover(handover)}"
        elif pre_read := handovers.find_pre_read(read):
            text = f"Pre-read by {', then '.join(handovers.list_pre_readers(read))}."
            handover = handovers.find_handover(pre_read)
            text += f" Note: {handover.note}" if handover and handover.note else ""
        else:
            return
        if handovers.find_pre_read(read) or (handover and handover.successor):
            commands.append(Command("Differences…", partial(self._show_differences, read)))
        buttons = [create_command_button(room, command) for command in commands]
        layout = create_row_layout(create_label(text, "notice", wrap=True), *buttons, margin=4)
        layout.setStretch(0, 1)
        bar = wrap_layout(layout)
        disable_child_focus(bar)
        cast(QBoxLayout, room.banner.layout()).insertWidget(1, bar)

    def _create_handover_commands(self, room: ReadingRoom) -> list[Command]:
        read = room.exam_state.read
        if not isinstance(read, ReadOnlyRead):
            return [Command("&Hand over…", partial(self._ask_handover, room), "F8")]
        handover = handovers.find_handover(read)
        if handover is None or handover.successor:
            return []
        if self._is_user_read(read):
            return [Command("Recall", partial(self._recall, read), "F8")]
        return [Command("Take over…", partial(self._confirm_takeover, read), "F8")]

    def _is_user_read(self, read: Read) -> bool:
        reader = self._preferences.reader
        return bool(reader) and is_same_reader(read.reader, reader)

    def _ask_handover(self, room: ReadingRoom) -> None:
        exam_state = room.exam_state
        room.findings_panel.comment_field.save_comment()
        exam_state.reload_exam()

        def hand_over(recipient: str, note: str) -> None:
            exam_state.viewing_progress.save_progress()
            handovers.hand_over_read(self._library, exam_state.read, recipient, note)
            room.close_requested.emit()

        undecided_count = exam_state.finding_list.count_verdicts()[Verdict.CLEARED]
        prompt = (
            "Your findings, landmarks and draft are locked and passed to a colleague, who signs. "
            "You can recall the read until it is taken over."
        )
        if undecided_count:
            prompt += f"\n\nStill undecided: {format_count(undecided_count, 'finding')}."
        open_handover_dialog(self._window, self._library, prompt, hand_over)

    def _confirm_takeover(self, read: Read) -> None:
        handover = handovers.find_handover(read)
        if handover is None:
            raise InvalidStateError(f"{read.reader} has not handed this read over.")
        answers = {"&Take over": partial(self._take_over, read)}
        dialogs.ask_question(self._window, _format_takeover_question(handover), answers)

    def _take_over(self, pre_read: Read) -> None:
        handovers.take_over_read(self._library, pre_read, self._preferences.reader)
        self._show_room(pre_read.load_exam(), None)

    def _recall(self, read: Read) -> None:
        handovers.recall_read(self._library, read)
        self._show_room(read.load_exam(), None)

    def _show_report(self, read: Read) -> None:
        from wcirs_app.window.unit.report_viewer import ReportViewer

        dialogs.open_dialog(ReportViewer(self._window, read, self._executor, self._preferences))

    def _show_differences(self, read: Read) -> None:
        dialogs.open_dialog(DifferencesDialog(self._window, read, self._executor))


def _format_handover(handover: handovers.Handover) -> str:
    if handover.successor:
        return f"{handover.successor} has taken it over."
    note = f" Note: {handover.note}" if handover.note else ""
    return f"It is handed over to {handover.recipient or 'any colleague'}.{note}"


def _format_takeover_question(handover: handovers.Handover) -> str:
    return (
        f"{handover.read.reader} has pre-read the exam of "
        f"{format_patient_heading(handover.read.load_exam())}. {_format_handover(handover)}\n\n"
        "Take it over? Your read then starts from its findings, landmarks and draft, and your "
        "report names both readers. Decisions that you have already made are kept."
    )
