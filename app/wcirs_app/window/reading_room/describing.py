"""The dialogs that describe a finding's size and morphology, and that edit and list bookmarks."""

from functools import partial

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPixmap
from PySide6.QtWidgets import QCheckBox, QFormLayout, QLabel, QLineEdit, QSpinBox, QWidget

from wcirs_app.state.bookmark_editor import BookmarkEditor
from wcirs_app.state.decision_editor import DecisionEditor, format_findings
from wcirs_app.state.exam_state import ExamState
from wcirs_app.window import dialogs
from wcirs_app.window.commands import Command, MenuItems
from wcirs_app.window.image_cache import convert_to_qimage, map_box_to_screen
from wcirs_app.window.list_menu import show_list_menu
from wcirs_app.window.reading_room.marks import create_box_pen
from wcirs_app.window.widgets import ValueComboBox, create_label
from wcirs_core.clinical.bookmarks import MAX_CAPTION_LENGTH, Bookmark
from wcirs_core.clinical.lesions import MAX_SIZE_MM, Morphology
from wcirs_core.errors import InvalidStateError
from wcirs_core.formatting import format_image_range, format_sentence_case
from wcirs_core.library import Finding

_IMAGE_HEIGHT = 380


def create_describing_commands(
    anchor: QWidget, exam_state: ExamState, decision_editor: DecisionEditor
) -> MenuItems:
    """Return the commands, whose menus open below `anchor`. A study case has none."""
    if exam_state.exam.is_case:
        return []
    return [
        Command(
            "&Size and morphology…",
            partial(open_appearance_dialog, anchor, exam_state, decision_editor),
            "Shift+K",
        ),
        Command("&Bookmark this image…", partial(_edit_bookmark, anchor, exam_state), "Shift+B"),
        Command("List the boo&kmarks", partial(_show_bookmarks, anchor, exam_state), "Ctrl+B"),
    ]


def open_appearance_dialog(
    parent: QWidget, exam_state: ExamState, decision_editor: DecisionEditor
) -> None:
    """Ask for the size and morphology of the finding that a comment would apply to."""
    targets = exam_state.finding_list.annotation_targets
    if not targets:
        raise InvalidStateError("No finding is selected. The down arrow goes to the next one.")
    finding = targets[-1]
    size_field = QSpinBox(maximum=MAX_SIZE_MM, suffix=" mm")
    size_field.setSpecialValueText("Not estimated")
    size_field.setValue(finding.decision.size_mm or 0)
    morphology_combo = ValueComboBox(
        {form: (form or "not stated").capitalize() for form in (None, *Morphology)}, lambda _: None
    )
    morphology_combo.set_value(finding.decision.morphology)
    form = QFormLayout(verticalSpacing=8)
    form.addRow(create_label(format_sentence_case(format_findings([finding])), "heading"))
    form.addRow(_create_finding_image(exam_state, finding))
    form.addRow("Estimated &size", size_field)
    form.addRow("&Morphology", morphology_combo)

    def save_appearance() -> None:
        size_field.interpretText()
        size_mm = size_field.value() or None
        decision_editor.set_appearance(finding.id, size_mm, morphology_combo.get_value())

    dialogs.open_dialog(
        dialogs.FormDialog(parent.window(), "Size and morphology", form, save_appearance)
    )
    size_field.setFocus()
    size_field.selectAll()


def _create_finding_image(exam_state: ExamState, finding: Finding) -> QLabel:
    """Show the best image of `finding`, since the viewer may have moved to the next finding."""
    image_index = finding.lesion.best
    qimage = convert_to_qimage(exam_state.store.pixels(image_index))
    pixmap = QPixmap.fromImage(
        qimage.scaledToHeight(_IMAGE_HEIGHT, Qt.TransformationMode.SmoothTransformation)
    )
    with QPainter(pixmap) as painter:
        painter.setPen(create_box_pen(finding.decision.verdict, 1))
        for box in finding.lesion.get_boxes(image_index):
            painter.drawRect(map_box_to_screen(box, qimage, QRectF(pixmap.rect())))
    return QLabel(pixmap=pixmap, alignment=Qt.AlignmentFlag.AlignCenter)


def _edit_bookmark(parent: QWidget, exam_state: ExamState) -> None:
    image_index, editor = exam_state.cursor.image_index, BookmarkEditor(exam_state)
    stored = editor.load_bookmarks().find_bookmark(image_index)
    caption_field = QLineEdit(
        stored.caption if stored else "",
        maxLength=MAX_CAPTION_LENGTH,
        placeholderText="Such as papilla or normal mucosa",
    )
    report_checkbox = QCheckBox("Show it in the &report")
    report_checkbox.setChecked(stored is None or stored.is_in_report)
    form = QFormLayout(verticalSpacing=8)
    form.addRow("&Caption", caption_field)
    form.addRow("", report_checkbox)
    if stored:
        form.addRow("", create_label("An empty caption removes the bookmark.", "muted"))

    def save_bookmark() -> None:
        bookmark = Bookmark(image_index, caption_field.text(), report_checkbox.isChecked())
        is_removal = stored is not None and not bookmark.caption.strip()
        editor.set_bookmark(image_index, None if is_removal else bookmark)

    title = f"Bookmark {format_image_range(image_index, image_index)}"
    dialogs.open_dialog(dialogs.FormDialog(parent.window(), title, form, save_bookmark))
    caption_field.setFocus()
    caption_field.selectAll()


def _show_bookmarks(anchor: QWidget, exam_state: ExamState) -> None:
    editor = BookmarkEditor(exam_state)
    image_indices = {
        str(bookmark): bookmark.image_index for bookmark in editor.load_bookmarks().items
    }
    exam_state.cursor.set_playback(0)
    show_list_menu(
        anchor,
        image_indices,
        lambda text: exam_state.cursor.seek_image(image_indices[text]),
        ("&Bookmark this image…", partial(_edit_bookmark, anchor, exam_state)),
        (image_indices, lambda text: editor.set_bookmark(image_indices[text], None)),
    )
