"""The dialog in which a reader states an exam's capsule time."""

from collections.abc import Callable

from PySide6.QtWidgets import QDoubleSpinBox, QPlainTextEdit, QRadioButton, QWidget

from wcirs_app.state.exam_state import ExamState
from wcirs_app.window.background import BackgroundExecutor
from wcirs_app.window.dialogs import open_dialog
from wcirs_app.window.task_dialog import TaskDialog
from wcirs_app.window.widgets import create_column_layout, create_label, create_row_layout
from wcirs_core.clinical.times import format_time
from wcirs_core.detection.regrouping import apply_manual_timing
from wcirs_core.library.timing import (
    IMAGE_RATE_RANGE,
    ClockSource,
    ManualTiming,
    parse_manual_times,
)


def open_timing_dialog(
    parent: QWidget,
    exam_state: ExamState,
    executor: BackgroundExecutor,
    on_saved: Callable[[], object],
) -> None:
    exam, image_index = exam_state.exam, exam_state.cursor.image_index
    stored_timing = exam_state.library.get_manual_timing(exam)
    clock_description = (
        ClockSource(exam.recorded_clock).description if exam.recorded_clock else "unknown"
    )
    recorded_button = QRadioButton(f"&Leave it {clock_description}")
    rate_button = QRadioButton("A steady &rate of images a second")
    times_button = QRadioButton("The &times of some images, one on each line")
    if stored_timing.images_per_second:
        rate_button.setChecked(True)
    elif stored_timing.typed:
        times_button.setChecked(True)
    else:
        recorded_button.setChecked(True)
    rate_field = QDoubleSpinBox(
        minimum=IMAGE_RATE_RANGE[0],
        maximum=IMAGE_RATE_RANGE[1],
        value=stored_timing.images_per_second or 2,
    )
    times_text = "\n".join(
        f"{index + 1} = {format_time(seconds)}" for index, seconds in stored_timing.typed
    )
    times_field = QPlainTextEdit(
        times_text, placeholderText=f"{image_index + 1} = 1:05:30", tabChangesFocus=True
    )
    rate_field.valueChanged.connect(lambda: rate_button.setChecked(True))
    times_field.textChanged.connect(lambda: times_button.setChecked(True))
    warning = "Both are estimates if the capsule adapts its rate. The report says which was used."

    def get_timing() -> ManualTiming:
        times = (
            parse_manual_times(times_field.toPlainText().splitlines())
            if times_button.isChecked()
            else ()
        )
        return ManualTiming(rate_field.value() if rate_button.isChecked() else None, times)

    initial_timing = get_timing()

    def save_timing() -> None:
        if (timing := get_timing()) != initial_timing:
            dialog.submit_task(
                "Regrouping…",
                lambda library: apply_manual_timing(library, exam, timing),
                lambda _: on_saved(),
            )

    form = create_column_layout(
        recorded_button,
        create_row_layout(rate_button, rate_field),
        times_button,
        times_field,
        create_label(warning, "muted", wrap=True),
    )
    dialog = TaskDialog(parent, "Capsule time", form, save_timing, executor)
    open_dialog(dialog)
