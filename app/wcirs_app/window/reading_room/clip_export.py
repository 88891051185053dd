"""Ask where to save the current image or a clip, and write it in the background."""

from PySide6.QtWidgets import QCheckBox, QFormLayout, QSpinBox, QWidget

from wcirs_app.state.exam_state import ExamState
from wcirs_app.window.dialogs import FormDialog, open_dialog
from wcirs_app.window.exporting import ExportController
from wcirs_app.window.widgets import create_label
from wcirs_core.errors import InvalidInputError
from wcirs_core.library import Verdict
from wcirs_core.reports import clips

_DEFAULT_MARGIN = 15  # images on each side of the current one, if no finding is selected


class ClipExporter:
    def __init__(
        self, page: QWidget, exam_state: ExamState, export_controller: ExportController
    ) -> None:
        self._page, self._exam_state = page, exam_state
        self._export_controller = export_controller

    def save_image(self) -> None:
        """Ask for a path and save the current image, without boxes or enhancement."""
        image_index = self._exam_state.cursor.image_index
        self._export_controller.ask_path_and_export(
            "Save the image",
            f"image{image_index + 1}",
            {"png": "PNG image", "jpg": "JPEG image"},
            lambda library, exam, path, replace: clips.save_image(
                library, exam, image_index, path, replace
            ),
        )

    def save_clip(self) -> None:
        """Ask for a range and a path, and save the current camera's images in that range."""
        exam, cursor = self._exam_state.exam, self._exam_state.cursor
        camera = cursor.cameras.get_camera(cursor.image_index)
        first_field, last_field = (
            QSpinBox(minimum=1, maximum=exam.image_count, value=image_index + 1)
            for image_index in self._get_default_range()
        )
        min_rate, max_rate = clips.CLIP_RATE_RANGE
        rate_field = QSpinBox(minimum=min_rate, maximum=max_rate, value=clips.DEFAULT_CLIP_RATE)
        in_body_checkbox = QCheckBox("Every image in this range is from &inside the body")
        form = QFormLayout()
        form.addRow(create_label("The clip has no name, date, box or enhancement.", wrap=True))
        form.addRow("&First image", first_field)
        form.addRow("&Last image", last_field)
        form.addRow("Images per &second", rate_field)
        form.addRow(in_body_checkbox)

        def validate_range() -> None:
            first, last = first_field.value() - 1, last_field.value() - 1
            clips.require_clip_range(exam, first, last)
            if not (in_body_checkbox.isChecked() or self._is_known_in_body(first, last)):
                raise InvalidInputError(
                    "This range is not between landmarks or confirmed findings, so it could show "
                    "a face. Check its images, and select the check box."
                )

        def ask_path() -> None:
            first, last, rate = first_field.value() - 1, last_field.value() - 1, rate_field.value()
            self._export_controller.ask_path_and_export(
                "Save the clip",
                f"images{first + 1}-{last + 1}",
                {"mp4": "MP4 video"},
                lambda library, exam, path, replace: clips.save_clip(
                    library, exam, first, last, path, rate=rate, camera=camera, replace=replace
                ),
            )

        dialog = FormDialog(self._page, "Save a clip", form, validate_range)
        dialog.accepted.connect(ask_path)
        open_dialog(dialog)
        first_field.setFocus()
        first_field.selectAll()

    def _get_default_range(self) -> tuple[int, int]:
        exam_state = self._exam_state
        if finding := exam_state.finding_list.current_finding:
            loop_images = exam_state.navigator.list_loop_images(finding)
            return loop_images[0], loop_images[-1]
        image_index = exam_state.cursor.image_index
        return image_index - _DEFAULT_MARGIN, image_index + _DEFAULT_MARGIN

    def _is_known_in_body(self, first: int, last: int) -> bool:
        """Return whether a landmark or a confirmed finding lies on each side of the range."""
        in_body_indices = list(self._exam_state.landmarks.get_marked_images().values())
        for finding in self._exam_state.finding_list.findings.values():
            if finding.verdict is Verdict.CONFIRMED:
                in_body_indices += finding.lesion.first, finding.lesion.last
        return bool(in_body_indices) and min(in_body_indices) <= first <= last <= max(
            in_body_indices
        )
