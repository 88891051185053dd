"""The panel beside the viewer: filters, the gallery, and the decision on the current finding."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit, QWidget

from wcirs_app.state.decision_editor import DecisionEditor, format_findings
from wcirs_app.state.exam_state import ExamState
from wcirs_app.state.finding_list import SortOrder
from wcirs_app.window.dialogs import report_errors
from wcirs_app.window.names import LABEL_NAMES, SENSITIVITY_LEVEL_NAMES
from wcirs_app.window.reading_room.describing import open_appearance_dialog
from wcirs_app.window.reading_room.gallery import Gallery
from wcirs_app.window.reading_room.labels import LabelComboBox, list_label_filters, list_label_names
from wcirs_app.window.reading_room.marks import VERDICT_NAMES, format_finding_name
from wcirs_app.window.widgets import (
    SPACER,
    ElidedLabel,
    ValueComboBox,
    create_button,
    create_column_layout,
    create_row_layout,
    set_role,
    wrap_layout,
)
from wcirs_core.clinical.lesions import Saurin
from wcirs_core.domain.model_card import SensitivityLevel
from wcirs_core.formatting import format_count, format_image_range, format_sentence_case
from wcirs_core.library import Finding, Verdict

SORT_ORDER_NAMES = {order: order.value for order in SortOrder}
VERDICT_FILTERS: dict[Verdict | None, str] = dict([(None, "All decisions"), *VERDICT_NAMES.items()])


class FindingsPanel(QWidget):
    def __init__(
        self,
        exam_state: ExamState,
        decision_editor: DecisionEditor,
        gallery: Gallery,
        on_regroup: Callable[[SensitivityLevel], None],
    ) -> None:
        super().__init__(minimumWidth=440)
        self._exam_state = exam_state
        self._finding_list = finding_list = exam_state.finding_list
        self.summary_label = ElidedLabel()
        self._sensitivity_combo = ValueComboBox(SENSITIVITY_LEVEL_NAMES, on_regroup)
        self._sensitivity_combo.setToolTip(
            "How many findings the model proposes. Those with a decision always stay."
        )
        if exam_state.exam.is_case:  # the study protocol fixes the sensitivity level
            self._sensitivity_combo.hide()
        self._order_combo = ValueComboBox(SORT_ORDER_NAMES, finding_list.set_order)
        self._label_filter_combo = LabelComboBox(
            list_label_filters(list_label_names(exam_state)),
            lambda label: finding_list.set_filters(label, finding_list.verdict_filter),
        )
        self._verdict_filter_combo = ValueComboBox(
            VERDICT_FILTERS,
            lambda verdict: finding_list.set_filters(finding_list.label_filter, verdict),
        )
        self._title_label, self._location_label = ElidedLabel("heading"), ElidedLabel("muted")
        self._verdict_buttons = {
            verdict: create_button(
                text, partial(self._apply_edit, partial(decision_editor.set_verdict, verdict))
            )
            for verdict, text in (
                (Verdict.CONFIRMED, "Confirm (C)"),
                (Verdict.REJECTED, "Reject (R)"),
                (Verdict.UNSURE, "Unsure (U)"),
            )
        }
        for button in self._verdict_buttons.values():
            button.setCheckable(True)
        self._label_combo = LabelComboBox(
            LABEL_NAMES, lambda label: self._apply_edit(partial(decision_editor.set_label, label))
        )
        grade_names: dict[Saurin | None, str] = {
            None: "No grade",
            **{grade: f"Saurin {grade}" for grade in Saurin},
        }
        self._grade_combo = ValueComboBox(
            grade_names, lambda grade: self._apply_edit(partial(decision_editor.set_grade, grade))
        )
        self.comment_field = CommentField(decision_editor)
        open_appearance = partial(open_appearance_dialog, self, exam_state, decision_editor)
        self._appearance_button = create_button("", partial(self._apply_edit, open_appearance))
        self._appearance_button.setToolTip("Size and morphology (Shift+K)")
        if exam_state.exam.is_case:
            self._appearance_button.hide()
        self.annotation_target = ElidedLabel("muted")
        self._annotation_panel = wrap_layout(
            create_column_layout(
                self.annotation_target,
                create_row_layout(self._grade_combo, self._appearance_button, self.comment_field),
                spacing=3,
            )
        )
        self._decision_panel = wrap_layout(
            create_column_layout(
                create_row_layout(self._title_label, SPACER, self._label_combo),
                self._location_label,
                create_row_layout(*self._verdict_buttons.values()),
                spacing=4,
            )
        )
        self.setLayout(
            create_column_layout(
                create_row_layout(self.summary_label, SPACER, self._sensitivity_combo),
                create_row_layout(
                    self._order_combo, self._label_filter_combo, self._verdict_filter_combo
                ),
                gallery,
                self._decision_panel,
                self._annotation_panel,
                margin=8,
                spacing=6,
            )
        )
        for signal in (finding_list.changed, finding_list.selection_changed, exam_state.changed):
            signal.connect(self.refresh_view)
        finding_list.annotation_targets_changed.connect(self._show_annotation_targets)
        self.refresh_view()

    def refresh_view(self) -> None:
        finding_list = self._finding_list
        verdict_counts = finding_list.count_verdicts()
        self.summary_label.setText(
            f"{format_count(len(finding_list.findings), 'finding')}: "
            f"{verdict_counts[Verdict.CLEARED]:,} undecided, "
            f"{verdict_counts[Verdict.CONFIRMED]:,} confirmed"
        )
        self._sensitivity_combo.setEnabled(self._exam_state.exam.is_scanned)
        self._sensitivity_combo.set_value(self._exam_state.exam.sensitivity_level)
        self._order_combo.set_value(finding_list.order)
        label_names = list_label_names(self._exam_state)
        self._label_combo.set_options(label_names)
        self._label_filter_combo.set_options(list_label_filters(label_names))
        self._label_filter_combo.set_value(finding_list.label_filter)
        self._verdict_filter_combo.set_value(finding_list.verdict_filter)
        self._show_finding(finding_list.current_finding)
        self._show_annotation_targets()

    def _show_annotation_targets(self) -> None:
        targets = self._finding_list.annotation_targets
        target = targets[-1] if targets else None
        self._annotation_panel.setEnabled(target is not None)
        self._grade_combo.set_value(target and target.decision.saurin)
        appearance = target.decision.format_appearance() if target else ""
        self._appearance_button.setText(format_sentence_case(appearance) or "Size…")
        is_previous = self._finding_list.previous_target is not None
        if target is None:
            text = "Grade (P) and comment (K)"
        elif is_previous:
            text = f"P, K: {format_findings(targets)}, just decided. Esc returns to this one."
        else:
            text = f"Grade (P) and comment (K) for {format_findings(targets)}"
        self.annotation_target.setText(text)
        set_role(self.annotation_target, "warning" if is_previous else "muted")
        # This comes last, because saving a pending comment refreshes the panel again.
        self.comment_field.show_finding(target)

    def _show_finding(self, finding: Finding | None) -> None:
        self._decision_panel.setEnabled(finding is not None)
        for verdict, button in self._verdict_buttons.items():
            button.setChecked(finding is not None and finding.verdict is verdict)
        self._label_combo.set_value(finding and finding.lesion.label)
        if finding is None:
            self._title_label.setText("No finding here")
            has_cameras = self._exam_state.cameras.count > 1
            hint = "E switches camera." if has_cameras else "A adds a lesion that was missed."
            self._location_label.setText(f"↓ goes to the next one. {hint}")
            return
        exam_state, lesion = self._exam_state, finding.lesion
        selected_count = len(self._finding_list.selection)
        self._title_label.setText(
            format_finding_name(finding)
            if selected_count == 1
            else f"{selected_count:,} findings selected"
        )
        location = exam_state.locate_image(lesion.best)
        author = finding.stamp.reader if finding.stamp else exam_state.read.reader
        parts = (
            None if author == exam_state.read.reader else f"By {author}",
            format_sentence_case(format_image_range(lesion.first, lesion.last)),
            exam_state.cameras.get_name(lesion.best),
            location.format_short(),
            None if location.time_index is None else f"time index {location.time_index:.2f}",
            "marked by a reader" if finding.score is None else f"score {finding.score:.2f}",
        )
        self._location_label.setText(" · ".join(filter(None, parts)))

    def _apply_edit(self, edit: Callable[[], None]) -> None:
        with report_errors(self):
            edit()
        self.refresh_view()  # resets the clicked control if the edit was not stored


class CommentField(QLineEdit):
    """A comment editor that saves to the finding it was filled for, even if deselected since."""

    finished = Signal()

    def __init__(self, decision_editor: DecisionEditor) -> None:
        super().__init__(placeholderText="Comment")
        self._decision_editor = decision_editor
        self._finding_id: int | None = None
        self.editingFinished.connect(self.save_comment)

    def show_finding(self, finding: Finding | None) -> None:
        """Show the comment of `finding`, first saving any text typed for another finding."""
        finding_id = finding.id if finding else None
        if finding_id == self._finding_id and self.isModified():
            return
        if self.isModified():
            self.save_comment()
        self._finding_id = finding_id
        self.setText(finding.decision.comment if finding else "")

    def save_comment(self) -> None:
        if self.isModified() and self._finding_id is not None:
            self.setModified(False)
            with report_errors(self):
                self._decision_editor.set_comment(self._finding_id, self.text())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Escape):
            self.save_comment()
            self.finished.emit()
        else:
            super().keyPressEvent(event)
