"""Ask for confirmation before a report is signed, and for the reason for an amendment."""

from collections.abc import Callable

from PySide6.QtWidgets import QDialogButtonBox, QFormLayout, QLineEdit, QWidget

from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.task_dialog import TaskDialog
from wcirs_app.window.widgets import create_label
from wcirs_core.errors import InvalidInputError
from wcirs_core.library import Library, Read
from wcirs_core.reports import signing
from wcirs_core.reports.coverage import format_patient_heading

_MAX_LISTED_CHANGE_COUNT = 6
_MAX_REASON_LENGTH = 500


class SigningDialog(TaskDialog):
    """Shows the warnings and changes of the draft of `read`, and signs it if the reader agrees.

    Enter cancels unless the reader has typed a reason, so that a signature is always deliberate.
    """

    def __init__(
        self,
        parent: QWidget,
        executor: BackgroundExecutor,
        read: Read,
        on_signed: Callable[[], object],
    ) -> None:
        self._exam, self._reader, self._on_signed = read.load_exam(), read.reader, on_signed
        self.review: signing.DraftReview | None = None
        question = (
            f"Sign the report of {format_patient_heading(self._exam)} as {read.reader}?\n\n"
            "A signed report cannot be changed. A later amendment becomes a new version."
        )
        self.details_label = create_label("Checking the report…", wrap=True)
        self._reason_field = QLineEdit(
            maxLength=_MAX_REASON_LENGTH, placeholderText="Printed on page 1"
        )
        self._form = form = QFormLayout(verticalSpacing=12)
        form.addRow(create_label(question, wrap=True))
        form.addRow(self.details_label)
        form.addRow("&Reason", self._reason_field)
        form.setRowVisible(self._reason_field, False)
        super().__init__(parent, "Sign the report", form, self._sign_report, executor)
        self.setMinimumWidth(640)
        self.ok_button.setText("&Sign")
        self.ok_button.setEnabled(False)
        self.button_box.button(QDialogButtonBox.StandardButton.Cancel).setDefault(True)
        executor.submit_task(self, self._review_draft, self._show_review, self.show_error)

    def _review_draft(self, library: Library) -> signing.DraftReview:
        return signing.review_draft(library, library.read(self._exam, self._reader))

    def _show_review(self, review: signing.DraftReview) -> None:
        self.review, draft, paragraphs = review, review.draft, []
        if review.warnings:
            paragraphs.append(_format_list("The report will state at its top", review.warnings))
            self.ok_button.setText("Sign &anyway")
        self.ok_button.setEnabled(True)
        if draft.amendment and review.is_amendment:
            changes = list(draft.amendment.changes)
            if (omitted_count := len(changes) - _MAX_LISTED_CHANGE_COUNT) > 0:
                changes[_MAX_LISTED_CHANGE_COUNT:] = [
                    f"{omitted_count:,} more, listed in the report"
                ]
            paragraphs.append(_format_list(f"Changes since version {draft.amends}", changes))
            self.setWindowTitle("Sign the amendment")
            self._form.setRowVisible(self._reason_field, True)
            self._reason_field.setFocus()
            self.ok_button.setDefault(True)
        self.details_label.setText("\n\n".join(paragraphs))
        self._form.setRowVisible(self.details_label, bool(paragraphs))
        self.adjustSize()

    def _sign_report(self) -> None:
        review, reason = self.review, self._reason_field.text()
        assert review is not None
        if review.is_amendment and not reason.strip():
            raise InvalidInputError("Enter the reason for the amendment.")

        def sign_draft(library: Library) -> None:
            read = library.read(self._exam, self._reader)
            signing.sign(library, read, review.has_issues, reason)

        self.submit_task("Signing…", sign_draft, lambda _: self._on_signed())


def _format_list(heading: str, lines: list[str]) -> str:
    return f"{heading}:" + "".join(f"\n•  {line}" for line in lines)
