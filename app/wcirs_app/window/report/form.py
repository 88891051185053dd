"""The form in which a reader writes the referral and the assessment of an exam."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QFormLayout, QLineEdit, QPlainTextEdit, QTabWidget, QToolButton

from wcirs_app.state.exam_state import ExamState
from wcirs_app.window.report.phrases import show_phrase_menu, show_template_menu
from wcirs_app.window.report.reduced_view import format_reduced_view
from wcirs_app.window.report.scores import create_cecdai_form, create_lewis_form, format_ulcer_notes
from wcirs_app.window.widgets import (
    SPACER,
    ValueComboBox,
    create_button,
    create_column_layout,
    create_label,
    create_row_layout,
    wrap_layout,
)
from wcirs_core.clinical.assessment import Cleanliness
from wcirs_core.clinical.term_kind import TermKind
from wcirs_core.clinical.vocabulary import Template, append_phrase
from wcirs_core.reports.findings_summary import summarise_findings, summarise_ulcers

TextField: TypeAlias = QLineEdit | QPlainTextEdit


class AssessmentForm(QTabWidget):
    """An editor of the values that `load_report_fields` returns."""

    def __init__(self, exam_state: ExamState, on_change: Callable[[], None]) -> None:
        super().__init__()
        self._exam_state = exam_state
        self.text_fields: dict[str, TextField] = {
            **{name: QLineEdit() for name in ("indication", "referrer", "device", "complications")},
            "conclusion": QPlainTextEdit(tabChangesFocus=True),
            "recommendation": QPlainTextEdit(tabChangesFocus=True),
        }
        for field in self.text_fields.values():
            field.textChanged.connect(lambda *_: on_change())
        grades = {grade: (grade or "not graded").capitalize() for grade in (None, *Cleanliness)}
        self._cleanliness = ValueComboBox(grades, lambda _: on_change())
        self.reduced_view_label = create_label(role="muted", wrap=True)
        self._adequate = ValueComboBox(
            {None: "Not stated", True: "Adequate", False: "Not adequate"}, lambda _: on_change()
        )
        self._field_layout = self._create_field_layout()
        self.lewis = create_lewis_form(on_change)
        self.cecdai = create_cecdai_form(on_change)
        self._template_button = create_button("Templates (F8)", self._show_templates)
        summary_button = create_button("Insert the findings (F9)", self._insert_summary)
        buttons = create_row_layout(
            self._template_button,
            summary_button,
            SPACER,
            create_label("Ctrl+Space: phrases", "muted"),
        )
        page = wrap_layout(create_column_layout(self._field_layout, buttons, margin=10))
        # A button's own shortcut acts after an animation, by when the next key may have arrived.
        QShortcut(QKeySequence("F8"), page, self._show_templates)
        QShortcut(QKeySequence("F9"), page, self._insert_summary)
        self.addTab(page, "&Assessment")
        self.addTab(self.lewis, "&Lewis score")
        self.addTab(self.cecdai, "&CECDAI")
        self._baseline = self.get_values()

    def get_values(self) -> dict[str, Any]:
        return {name: _get_text(field) for name, field in self.text_fields.items()} | {
            "cleanliness": self._cleanliness.get_value(),
            "adequate": self._adequate.get_value(),
            "lewis": self.lewis.get_score(),
            "cecdai": self.cecdai.get_score(),
        }

    def get_edits(self) -> dict[str, Any]:
        """Return the fields that the reader has changed since the last `show_saved`."""
        values = self.get_values()
        return {name: value for name, value in values.items() if value != self._baseline[name]}

    def show_saved(self, saved: dict[str, Any]) -> None:
        """Show `saved`, leaving fields that already show their value untouched."""
        for name, field in self.text_fields.items():
            # A referral is stored stripped, which must not remove a space that was just typed.
            if _get_text(field).strip() != saved[name].strip():
                with QSignalBlocker(field):
                    _set_text(field, saved[name])
        self._cleanliness.set_value(saved["cleanliness"])
        self._adequate.set_value(saved["adequate"])
        if self.lewis.get_score() != saved["lewis"]:
            self.lewis.set_value(saved["lewis"])
        if self.cecdai.get_score() != saved["cecdai"]:
            self.cecdai.set_value(saved["cecdai"])
        # Widgets normalise line breaks and spaces, which must not count as an edit.
        self._baseline = self.get_values()

    def show_ulcers(self) -> None:
        """List the confirmed ulcers of each tertile in the Lewis form."""
        exam_state = self._exam_state
        findings = exam_state.finding_list.findings.values()
        ulcers = summarise_ulcers(findings, exam_state.landmarks, exam_state.clock)
        self.lewis.show_notes(*format_ulcer_notes(ulcers))

    def show_reduced_view(self) -> None:
        """Show the model's estimate under the reader's cleanliness grade, if there is one."""
        self.reduced_view_label.setText(text := format_reduced_view(self._exam_state))
        self._field_layout.setRowVisible(self.reduced_view_label, bool(text))

    def _create_field_layout(self) -> QFormLayout:
        fields, layout = self.text_fields, QFormLayout(verticalSpacing=6)
        for title, widget, kind in (
            ("I&ndication", fields["indication"], TermKind.INDICATION),
            ("Re&ferrer", fields["referrer"], None),
            ("&Device", fields["device"], TermKind.DEVICE),
            ("Cl&eanliness", self._cleanliness, None),
            ("Prepara&tion", self._adequate, None),
            ("Co&mplications", fields["complications"], None),
            ("C&onclusion", fields["conclusion"], TermKind.CONCLUSION),
            ("&Recommendation", fields["recommendation"], TermKind.RECOMMENDATION),
        ):
            label, row = create_label(title), create_row_layout(widget, spacing=2)
            label.setBuddy(widget)
            if kind:
                row.addWidget(self._create_phrase_button(kind), 0, Qt.AlignmentFlag.AlignTop)
            layout.addRow(label, row)
            if widget is self._cleanliness:
                layout.addRow("", self.reduced_view_label)
        return layout

    def _create_phrase_button(self, kind: TermKind) -> QToolButton:
        show_phrases = partial(self._show_phrases, kind)
        shortcut = QShortcut(self.text_fields[kind])
        shortcut.setContext(Qt.ShortcutContext.WidgetShortcut)
        shortcut.setKeys([QKeySequence("Ctrl+Space"), QKeySequence("Alt+Down")])
        shortcut.activated.connect(show_phrases)
        button = QToolButton(arrowType=Qt.ArrowType.DownArrow, autoRaise=True)
        button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        button.setToolTip("Saved phrases (Ctrl+Space)")
        button.setAccessibleName(f"Saved phrases for the {kind}")
        button.clicked.connect(lambda: show_phrases())
        return button

    def _show_phrases(self, kind: TermKind) -> None:
        field = self.text_fields[kind]
        typed_text = _get_selected_text(field) or _get_text(field)
        insert_phrase = partial(self._insert_phrase, kind)
        show_phrase_menu(field, self._exam_state.library, kind, typed_text, insert_phrase)

    def _insert_phrase(self, kind: TermKind, phrase: str) -> None:
        field = self.text_fields[kind]
        is_replacement = kind is TermKind.DEVICE
        _edit_text(
            field, phrase if is_replacement else append_phrase(_get_text(field), phrase, kind)
        )
        field.setFocus()

    def _show_templates(self) -> None:
        def apply_template(template: Template) -> None:
            for name, text in template.merge_fields(self.get_values()).items():
                _edit_text(self.text_fields[name], text)

        typed_template = Template.model_validate(self.get_values())
        show_template_menu(
            self._template_button, self._exam_state.library, typed_template, apply_template
        )

    def _insert_summary(self) -> None:
        exam_state = self._exam_state
        findings = exam_state.finding_list.findings.values()
        summary = summarise_findings(findings, exam_state.landmarks, exam_state.clock)
        self._insert_phrase(TermKind.CONCLUSION, summary)


def _get_text(field: TextField) -> str:
    return field.text() if isinstance(field, QLineEdit) else field.toPlainText()


def _get_selected_text(field: TextField) -> str:
    if isinstance(field, QLineEdit):
        return field.selectedText()
    return field.textCursor().selection().toPlainText()


def _set_text(field: TextField, text: str) -> None:
    if isinstance(field, QLineEdit):
        field.setText(text)
    else:
        field.setPlainText(text)


def _edit_text(field: TextField, text: str) -> None:
    """Replace the text of `field` as typing would, so that the field's undo restores it."""
    field.selectAll()
    if isinstance(field, QLineEdit):
        field.insert(text)
    else:
        field.insertPlainText(text)
