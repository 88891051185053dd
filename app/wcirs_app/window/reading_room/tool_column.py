"""The column of buttons beside the viewer: the landmarks and the display modes."""

from functools import partial

from PySide6.QtWidgets import QPushButton, QWidget

from wcirs_app.state.exam_state import ExamState
from wcirs_app.state.landmark_editor import toggle_landmark
from wcirs_app.state.landmark_suggestions import (
    ACCEPT_SUGGESTION_KEY,
    GO_TO_SUGGESTION_KEY,
    LANDMARK_KEYS,
    accept_suggestion,
    get_pending_suggestions,
    go_to_suggestion,
)
from wcirs_app.state.view_state import ViewState
from wcirs_app.window.commands import Command, create_command_button
from wcirs_app.window.widgets import SPACER, create_column_layout, create_label, wrap_layout
from wcirs_core.clinical.landmarks import Landmark


class ToolColumn(QWidget):
    """Checkable buttons that show their shortcut and the state of their command."""

    def __init__(self, exam_state: ExamState, view_state: ViewState) -> None:
        super().__init__()
        groups = {
            "Mark the first": [
                _create_landmark_command(exam_state, landmark) for landmark in Landmark
            ],
            "Enhance": _create_enhancement_commands(view_state),
        }
        self.buttons: dict[Command, QPushButton] = {}
        layout = create_column_layout(margin=6, spacing=3)
        for heading, commands in groups.items():
            layout.addWidget(create_label(heading, "muted"))
            for command in commands:
                layout.addWidget(self._create_button(command))
            layout.addSpacing(4)
        self._exam_state = exam_state
        self.suggestion_group = self._create_suggestion_group()
        layout.addWidget(self.suggestion_group)
        self.setLayout(create_column_layout(layout, SPACER))
        for signal in (exam_state.changed, view_state.changed):
            signal.connect(self.refresh_view)
        self.refresh_view()

    def refresh_view(self) -> None:
        for command, button in self.buttons.items():
            button.setChecked(bool(command.is_checked and command.is_checked()))
        self.suggestion_group.setVisible(bool(get_pending_suggestions(self._exam_state)))

    def _create_suggestion_group(self) -> QWidget:
        commands = (
            Command("Go to", partial(go_to_suggestion, self._exam_state), GO_TO_SUGGESTION_KEY),
            Command("Accept", partial(accept_suggestion, self._exam_state), ACCEPT_SUGGESTION_KEY),
        )
        heading = create_label("Suggested\nlandmark", "muted")
        group = wrap_layout(
            create_column_layout(heading, *map(self._create_button, commands), spacing=3)
        )
        size_policy = group.sizePolicy()
        size_policy.setRetainSizeWhenHidden(True)  # otherwise hiding it would shift the viewer
        group.setSizePolicy(size_policy)
        return group

    def _create_button(self, command: Command) -> QPushButton:
        button = self.buttons[command] = create_command_button(self, command, "tool")
        button.setText(f"{command.text}  {command.keys}")
        button.setCheckable(command.is_checked is not None)
        button.clicked.connect(self.refresh_view)  # Qt toggles it even if the command fails
        return button


def _create_landmark_command(exam_state: ExamState, landmark: Landmark) -> Command:
    return Command(
        landmark.capitalize(),
        lambda: toggle_landmark(exam_state, landmark),
        LANDMARK_KEYS[landmark],
        lambda: landmark in exam_state.landmarks.get_marked_images(),
    )


def _create_enhancement_commands(view_state: ViewState) -> list[Command]:
    return [
        Command(
            "Brighten",
            view_state.toggle_brightness,
            "F2",
            lambda: bool(view_state.enhancement.brightness),
        ),
        Command(
            "Sharpen",
            view_state.cycle_sharpness,
            "F3",
            lambda: bool(view_state.enhancement.sharpness),
        ),
        Command(
            "Vessels",
            view_state.toggle_vessel_contrast,
            "F4",
            lambda: view_state.enhancement.has_vessel_contrast,
        ),
    ]
