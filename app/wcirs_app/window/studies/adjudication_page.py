"""The page for rulings and whole-exam review. It never shows a reader's name or arm."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtWidgets import QFormLayout, QLayout, QSlider, QWidget

from wcirs_app.state.adjudication_state import AdjudicationState
from wcirs_app.state.cursor import PLAYBACK_RATES
from wcirs_app.window import dialogs
from wcirs_app.window.commands import SEPARATOR, Command, MenuBar, Submenu, create_command_button
from wcirs_app.window.names import LABEL_NAMES, create_label_commands
from wcirs_app.window.studies.adjudication_viewer import AdjudicationViewer
from wcirs_app.window.widgets import (
    SPACER,
    ElidedLabel,
    TextTable,
    ValueComboBox,
    create_column_layout,
    create_label,
    create_row_layout,
    disable_child_focus,
    wrap_layout,
)
from wcirs_core.formatting import format_count, format_image_range, format_sentence_case
from wcirs_core.pixels import Box
from wcirs_core.study.adjudication import NO_LESION, Ruling
from wcirs_core.study.candidates import Candidate

_LOOP_RATE = 5
_DEFAULT_EXAM_RATE = 12
"""Both are in images per second."""


class AdjudicationPage(QWidget):
    def __init__(self, state: AdjudicationState, on_close: Callable[[], object]) -> None:
        super().__init__(focusPolicy=Qt.FocusPolicy.StrongFocus)
        self.state = state
        self._playback_timer = QTimer(self)
        self._playback_timer.timeout.connect(self._advance_playback)
        self._exam_rate = _DEFAULT_EXAM_RATE
        self._exam_commands = [
            Command("Whole exam", state.toggle_whole_exam, "E", lambda: state.shows_whole_exam),
            Command("Next case", partial(state.select_adjacent_case, 1), "PgDown"),
            Command("Add a lesion", self._ask_added_label, "A"),
        ]
        self._label_combo = ValueComboBox(LABEL_NAMES, lambda _: None)
        self._back_command = Command("‹ Studies", on_close, "Ctrl+W")
        self._ruling_commands = [
            Command(
                "Lesion", lambda: state.record_ruling(Ruling(self._label_combo.get_value())), "C"
            ),
            Command("No lesion", partial(state.record_ruling, NO_LESION), "R"),
            Command("Same as previous", state.merge_with_previous, "S"),
        ]
        self.summary_label = ElidedLabel("muted")
        self._votes_label = create_label(wrap=True)
        self._position_label = create_label()
        self._title_label = ElidedLabel("heading")
        self._slider = QSlider(Qt.Orientation.Horizontal)
        self._slider.valueChanged.connect(state.show_image)
        self._viewer = AdjudicationViewer(state, self._ask_added_label)
        self.table = TextTable(("Case", "Images", "Confirmed by", "Consensus"), (64, 130, 116))
        self.table.cellClicked.connect(
            lambda row, _: state.select_candidate(state.listed_candidates[row])
        )
        self._ruling_panel = wrap_layout(
            create_column_layout(
                create_row_layout(self._title_label, SPACER, self._label_combo),
                self._votes_label,
                self._create_button_row(self._ruling_commands),
            )
        )
        side_panel = wrap_layout(create_column_layout(self.table, self._ruling_panel, spacing=12))
        side_panel.setFixedWidth(520)
        viewer_layout = create_column_layout(
            self._viewer,
            create_row_layout(self._slider, self._position_label),
            self._create_button_row(self._exam_commands),
        )
        viewer_layout.setStretch(0, 1)
        heading = create_row_layout(
            create_command_button(self, self._back_command),
            create_label("Adjudication", "title"),
            self.summary_label,
            SPACER,
            spacing=16,
        )
        self.setLayout(
            create_column_layout(
                heading,
                create_row_layout(viewer_layout, side_panel, spacing=16),
                margin=20,
                spacing=14,
            )
        )
        disable_child_focus(self)
        state.changed.connect(self._show_candidates)
        state.moved.connect(self._show_image)
        self._show_candidates()

    def create_menus(self) -> MenuBar:
        state = self.state
        return {
            "&File": [
                Command(
                    "Back to the &studies", self._back_command.callback, self._back_command.keys
                )
            ],
            "&Rule": [
                *self._ruling_commands,
                Submenu(
                    "Lesion, as",
                    create_label_commands(lambda label: state.record_ruling(Ruling(label))),
                ),
            ],
            "&Exam": [
                *self._exam_commands,
                Command("Previous case", partial(state.select_adjacent_case, -1), "PgUp"),
                Command(
                    "&Start of the added lesion",
                    state.toggle_mark,
                    "[",
                    lambda: state.marked_index is not None,
                ),
                Command("&Faster", partial(self._step_rate, 1), "+ ="),
                Command("S&lower", partial(self._step_rate, -1), "-"),
            ],
            "&Go": [
                Command(
                    "&Next candidate",
                    partial(state.select_adjacent_candidate, 1),
                    "Down",
                    auto_repeat=True,
                ),
                Command(
                    "&Previous candidate",
                    partial(state.select_adjacent_candidate, -1),
                    "Up",
                    auto_repeat=True,
                ),
                Command("Next image", partial(self._step_images, 1), "Right", auto_repeat=True),
                Command("Previous image", partial(self._step_images, -1), "Left", auto_repeat=True),
                SEPARATOR,
                Command("P&lay", self._toggle_playback, "Space", self._playback_timer.isActive),
                Command("&Hide boxes", state.toggle_boxes, "H", lambda: state.boxes_hidden),
                Command(
                    "List the &agreed too",
                    state.toggle_agreed,
                    "Ctrl+L",
                    lambda: state.includes_agreed,
                ),
            ],
        }

    def close_page(self) -> None:
        """Stop the playback loop and close the image store."""
        self._playback_timer.stop()
        self.state.close()

    def _create_button_row(self, commands: Sequence[Command]) -> QLayout:
        buttons = [create_command_button(self, command) for command in commands]
        for button, command in zip(buttons, commands, strict=True):
            button.setText(f"{command.text} ({command.keys})")
        return create_row_layout(*buttons)

    def _ask_added_label(self, box: Box | None = None) -> None:
        """Pause, ask for a label, and add a lesion with `box` on the displayed image."""
        self._playback_timer.stop()
        combo = ValueComboBox(LABEL_NAMES, lambda _: None)
        combo.set_value("other")
        form = QFormLayout()
        form.addRow("&Label", combo)
        dialogs.open_dialog(
            dialogs.FormDialog(
                self, "Add a lesion", form, lambda: self.state.add_lesion(combo.get_value(), box)
            )
        )
        combo.setFocus()

    def _advance_playback(self) -> None:
        self.state.step_images(1)
        self._viewer.repaint()  # a deferred update could skip an image
        if self.state.is_at_exam_end:
            self._playback_timer.stop()

    def _step_rate(self, step_count: int) -> None:
        position = PLAYBACK_RATES.index(self._exam_rate) + step_count
        self._exam_rate = PLAYBACK_RATES[max(0, min(position, len(PLAYBACK_RATES) - 1))]
        self._show_candidates()

    def _step_images(self, step_count: int) -> None:
        self._playback_timer.stop()
        self.state.step_images(step_count)

    def _toggle_playback(self) -> None:
        if self._playback_timer.isActive():
            self._playback_timer.stop()
        else:
            self._playback_timer.start()

    def _show_candidates(self) -> None:
        state, candidate = self.state, self.state.current_candidate
        adjudication = state.adjudication
        self.summary_label.setText(
            f"{format_count(len(adjudication.list_unresolved()), 'dispute')} to settle  ·  "
            f"{adjudication.study.format_progress()}"
        )
        self.table.show_rows(list(map(self._format_row, state.listed_candidates)))
        self._playback_timer.setInterval(
            1000 // (self._exam_rate if state.shows_whole_exam else _LOOP_RATE)
        )
        self._ruling_panel.setVisible(candidate is not None)
        self._slider.setVisible(state.current_case is not None)
        self.table.clearSelection()
        if candidate:
            self.table.selectRow(state.listed_candidates.index(candidate))
            self._title_label.setText(
                f"{candidate.case.code}, {format_image_range(candidate.first, candidate.last)}"
            )
            self._votes_label.setText(candidate.vote_summary)
            consensus_label = (adjudication.get_consensus(candidate) or NO_LESION).label
            self._label_combo.set_value(consensus_label or candidate.default_label or "other")
        self._show_image()

    def _show_image(self) -> None:
        state = self.state
        parts = []
        if state.current_case:
            with QSignalBlocker(self._slider):
                self._slider.setMaximum(len(state.image_indices) - 1)
                self._slider.setValue(state.position)
            parts = [f"Image {state.image_index + 1:,}"]
            if state.shows_whole_exam:
                parts = [state.current_case.code, *parts, f"{self._exam_rate} a second"]
            if state.marked_index is not None:
                parts.append(f"Lesion from {state.marked_index + 1:,}")
        self._position_label.setText("  ·  ".join(parts))
        self._viewer.update()

    def _format_row(self, candidate: Candidate) -> tuple[str, ...]:
        ruling = self.state.adjudication.get_consensus(candidate)
        return (
            candidate.case.code,
            format_image_range(candidate.first, candidate.last).partition(" ")[2],
            f"{candidate.confirmation_count} of {candidate.read_count}",
            "To settle" if ruling is None else format_sentence_case(str(ruling)),
        )
