"""The labels that the reading room offers: the built-in ones and the unit's own."""

from collections.abc import Callable, Mapping
from typing import Any

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QWidget

from wcirs_app.state.exam_state import ExamState
from wcirs_app.window import dialogs
from wcirs_app.window.list_menu import show_list_menu
from wcirs_app.window.names import LABEL_NAMES
from wcirs_app.window.widgets import ValueComboBox
from wcirs_core.clinical.term_kind import TermKind
from wcirs_core.errors import InvalidStateError
from wcirs_core.formatting import format_sentence_case
from wcirs_core.library.vocabulary import load_vocabulary, update_vocabulary


class LabelComboBox(ValueComboBox):
    """A combo box whose options can change, and whose width does not follow a long label."""

    def __init__(self, options: Mapping[Any, str], on_select: Callable[[Any], object]) -> None:
        super().__init__(options, on_select)
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(11)
        self.setIconSize(QSize(0, 0))  # that policy would reserve an icon's height

    def set_options(self, options: Mapping[Any, str]) -> None:
        if list(options) != self._values:
            self._values = list(options)
            self.clear()
            self.addItems(list(options.values()))


def list_label_names(exam_state: ExamState) -> dict[str, str]:
    """Return the display name of each label that is available or that a finding has."""
    labels = [*_list_unit_labels(exam_state), *sorted(exam_state.finding_list.table.get_labels())]
    return LABEL_NAMES | {label: format_sentence_case(label) for label in labels}


def list_label_filters(label_names: Mapping[str, str]) -> dict[str | None, str]:
    return dict([(None, "All classes"), *label_names.items()])


def show_label_menu(
    anchor: QWidget, exam_state: ExamState, on_select: Callable[[str], object]
) -> None:
    """Show every label below `anchor`, with actions that edit the unit's own."""

    def add_label(name: str) -> None:
        vocabulary = update_vocabulary(
            exam_state.library, lambda stored: stored.add_term(TermKind.LABEL, name)
        )
        on_select(vocabulary.parse_label(name))

    def ask_label() -> None:
        if exam_state.exam.is_case:
            raise InvalidStateError("A study's case uses the built-in labels only.")
        prompt = "The new label. Every reader of this library can then use it."
        dialogs.ask_text(anchor.window(), "Add a label", prompt, add_label)

    def remove_label(name: str) -> None:
        update_vocabulary(
            exam_state.library, lambda stored: stored.remove_term(TermKind.LABEL, name)
        )

    exam_state.cursor.set_playback(0)
    labels_by_name = {name: label for label, name in list_label_names(exam_state).items()}
    show_list_menu(
        anchor,
        labels_by_name,
        lambda name: on_select(labels_by_name[name]),
        ("&New label…", ask_label),
        (_list_unit_labels(exam_state), remove_label),
    )


def _list_unit_labels(exam_state: ExamState) -> tuple[str, ...]:
    if exam_state.exam.is_case:  # readers at other sites could not choose the same labels
        return ()
    return load_vocabulary(exam_state.library).get_terms(TermKind.LABEL)
