"""The reading room's menu commands and their shortcuts."""

from functools import partial

from wcirs_app.state.box_editor import ALL_EDGES, BOTTOM_RIGHT_EDGES, EdgeMask
from wcirs_app.state.landmark_editor import toggle_landmark
from wcirs_app.state.landmark_suggestions import (
    ACCEPT_SUGGESTION_KEY,
    GO_TO_SUGGESTION_KEY,
    LANDMARK_KEYS,
    accept_suggestion,
    go_to_suggestion,
)
from wcirs_app.state.seeking import go_to_query, go_to_undisplayed
from wcirs_app.window.commands import (
    SEPARATOR,
    Command,
    MenuBar,
    MenuItems,
    Submenu,
    create_choice_submenu,
)
from wcirs_app.window.details import open_patient_dialog
from wcirs_app.window.dialogs import ask_text
from wcirs_app.window.names import SENSITIVITY_LEVEL_NAMES, VIEW_MODE_NAMES, create_label_commands
from wcirs_app.window.reading_room.comparison_pane import ComparisonPane
from wcirs_app.window.reading_room.describing import create_describing_commands
from wcirs_app.window.reading_room.findings_panel import (
    SORT_ORDER_NAMES,
    VERDICT_FILTERS,
)
from wcirs_app.window.reading_room.labels import list_label_filters, list_label_names
from wcirs_app.window.reading_room.page import ReadingRoom
from wcirs_app.window.reading_room.timing_dialog import open_timing_dialog
from wcirs_app.window.reading_room.view_menu import ARROW_DIRECTIONS, create_view_menu
from wcirs_core.library import Exam, Library, Verdict
from wcirs_core.reports.content import Report
from wcirs_core.reports.describe import describe_proposals

_PAGE_IMAGE_COUNT = 100


def create_reading_room_menus(reading_room: ReadingRoom) -> MenuBar:
    """Return the menus. A study case has no command to scan, regroup, name or export it."""
    is_case = reading_room.exam_state.exam.is_case
    create_file_menu = _create_case_file_menu if is_case else _create_file_menu
    return {
        "&File": create_file_menu(reading_room),
        "&Decide": _create_decide_menu(reading_room),
        "F&indings": _create_findings_menu(reading_room),
        "&Go": _create_go_menu(reading_room),
        "&View": create_view_menu(reading_room),
        "E&xam": _create_exam_menu(reading_room),
    }


def _create_case_file_menu(reading_room: ReadingRoom) -> MenuItems:
    return [
        Command("Su&bmit the case…", reading_room.confirm_submission, "Ctrl+Return Ctrl+Enter"),
        Command("Back to the &studies", reading_room.close_requested.emit, "Ctrl+W"),
    ]


def _create_file_menu(reading_room: ReadingRoom) -> MenuItems:
    reader = reading_room.exam_state.read.reader

    def describe_reader_proposals(library: Library, exam: Exam) -> Report:
        return describe_proposals(library, exam, library.read(exam, reader))

    return [
        Command("&Report…", reading_room.open_report, "Ctrl+R"),
        Command(
            "F&lagged-frame report…",
            lambda: reading_room.export_controller.save_report(
                describe_reader_proposals, reading_room.preferences
            ),
            "Ctrl+Shift+R",
        ),
        Command(
            "Export findings as &CSV…",
            partial(reading_room.export_controller.export_table, reader),
            "Ctrl+E",
        ),
        Command(
            "Export flagged &images…",
            partial(reading_room.export_controller.export_images, reader),
            "Ctrl+Shift+E",
        ),
        Command(
            "Export &annotations…",
            partial(reading_room.export_controller.export_annotations, reader),
        ),
        Command("&Save this image…", reading_room.clip_exporter.save_image, "Ctrl+S"),
        Command("Sa&ve a clip…", reading_room.clip_exporter.save_clip, "Ctrl+Shift+S"),
        SEPARATOR,
        Command("Back to the &worklist", reading_room.close_requested.emit, "Ctrl+W"),
    ]


def _create_decide_menu(reading_room: ReadingRoom) -> MenuItems:
    decision_editor, undo_stack = reading_room.decision_editor, reading_room.exam_state.undo_stack
    show_message = reading_room.exam_state.message_posted.emit
    return [
        Command("&Confirm", partial(decision_editor.set_verdict, Verdict.CONFIRMED), "C"),
        Command("&Reject", partial(decision_editor.set_verdict, Verdict.REJECTED), "R"),
        Command("&Unsure", partial(decision_editor.set_verdict, Verdict.UNSURE), "U"),
        Command(
            "Cl&ear the decision",
            partial(decision_editor.set_verdict, Verdict.CLEARED),
            "Backspace",
        ),
        Submenu("Confirm as", create_label_commands(decision_editor.set_label)),
        Command("Choose a &label…", reading_room.show_label_menu, "L"),
        Command("Next Saurin &grade", decision_editor.select_next_grade, "P"),
        Command("Co&mment", reading_room.edit_comment, "K"),
        *create_describing_commands(
            reading_room.findings_panel.summary_label, reading_room.exam_state, decision_editor
        ),
        Command(
            "Apply P and K to &this finding",
            reading_room.leave_mode,
            "Esc",
        ),
        SEPARATOR,
        Command("U&ndo", lambda: show_message(undo_stack.undo_command()), "Ctrl+Z"),
        Command("Re&do", lambda: show_message(undo_stack.redo_command()), "Ctrl+Y Ctrl+Shift+Z"),
    ]


def _create_findings_menu(reading_room: ReadingRoom) -> MenuItems:
    exam_state, finding_list = reading_room.exam_state, reading_room.exam_state.finding_list
    decision_editor, box_editor = reading_room.decision_editor, reading_room.box_editor

    def create_arrow_commands(edges: EdgeMask, modifiers: str) -> MenuItems:
        return [
            Command(
                arrow,
                partial(box_editor.shift_box_edges, edges, *direction),
                f"{modifiers}+{arrow}",
                auto_repeat=True,
            )
            for arrow, direction in ARROW_DIRECTIONS.items()
        ]

    sensitivity_submenu = create_choice_submenu(
        "Propose",
        SENSITIVITY_LEVEL_NAMES,
        lambda: exam_state.exam.sensitivity_level,
        reading_room.regroup_findings,
    )
    return [
        Command(
            "&Add a missed lesion",
            lambda: decision_editor.add_finding(exam_state.cursor.image_index),
            "A",
        ),
        Command("&Merge the selection", decision_editor.merge_findings, "M"),
        Command("&Split at this image", decision_editor.split_finding, "S"),
        Command("Show by this &image", decision_editor.set_best_image, "I"),
        SEPARATOR,
        Command("&Draw a box", box_editor.add_centred_box, "D"),
        Submenu("Move the box", create_arrow_commands(ALL_EDGES, "Ctrl")),
        Submenu("Resize the box", create_arrow_commands(BOTTOM_RIGHT_EDGES, "Ctrl+Shift")),
        Command("&Remove the box", box_editor.remove_boxes, "Del"),
        SEPARATOR,
        create_choice_submenu(
            "Order", SORT_ORDER_NAMES, lambda: finding_list.order, finding_list.set_order
        ),
        create_choice_submenu(
            "Class",
            {
                label: name.replace("&", "&&")
                for label, name in list_label_filters(list_label_names(exam_state)).items()
            },
            lambda: finding_list.label_filter,
            lambda label: finding_list.set_filters(label, finding_list.verdict_filter),
        ),
        create_choice_submenu(
            "Decision",
            VERDICT_FILTERS,
            lambda: finding_list.verdict_filter,
            lambda verdict: finding_list.set_filters(finding_list.label_filter, verdict),
        ),
        *([] if exam_state.exam.is_case else [sensitivity_submenu]),
    ]


def _create_go_menu(reading_room: ReadingRoom) -> MenuItems:
    exam_state = reading_room.exam_state
    finding_list, cursor = exam_state.finding_list, exam_state.cursor

    def step_findings(step_count: int, extend_selection: bool = False) -> None:
        exam_state.navigator.go_to_finding(
            finding_list.get_adjacent_finding(step_count), extend_selection
        )

    prompt = "An image's number, or a capsule time such as 1:05:30"
    return [
        Command("&Next finding", partial(step_findings, 1), "Down", auto_repeat=True),
        Command("&Previous finding", partial(step_findings, -1), "Up", auto_repeat=True),
        Command(
            "Next &undecided finding",
            lambda: exam_state.navigator.go_to_finding(finding_list.find_next_undecided()),
            "J",
        ),
        Command(
            "Select the next too",
            partial(step_findings, 1, extend_selection=True),
            "Shift+Down",
            auto_repeat=True,
        ),
        Command(
            "Select the previous too",
            partial(step_findings, -1, extend_selection=True),
            "Shift+Up",
            auto_repeat=True,
        ),
        Command("Select &all listed", exam_state.navigator.select_all, "Ctrl+A"),
        SEPARATOR,
        Command("Play or pause", partial(cursor.toggle_playback, 1), "Space"),
        Command("Play in &reverse", partial(cursor.toggle_playback, -1), "Shift+Space"),
        Command(
            "&Loop the finding", exam_state.navigator.toggle_loop, "O", lambda: bool(cursor.loop)
        ),
        Command("&Faster", partial(cursor.step_rate, 1), "+ ="),
        Command("&Slower", partial(cursor.step_rate, -1), "-"),
        SEPARATOR,
        Command("Next image", partial(cursor.step_images, 1), "Right", auto_repeat=True),
        Command("Previous image", partial(cursor.step_images, -1), "Left", auto_repeat=True),
        Command(
            f"{_PAGE_IMAGE_COUNT} images on",
            partial(cursor.step_images, _PAGE_IMAGE_COUNT),
            "PgDown",
            auto_repeat=True,
        ),
        Command(
            f"{_PAGE_IMAGE_COUNT} images back",
            partial(cursor.step_images, -_PAGE_IMAGE_COUNT),
            "PgUp",
            auto_repeat=True,
        ),
        Command("First image", partial(cursor.seek_same_camera, 0), "Home"),
        Command("Last image", lambda: cursor.seek_same_camera(cursor.image_count), "End"),
        Command("Next image not &yet shown", partial(go_to_undisplayed, exam_state), "N"),
        Command(
            "&Time or image…",
            lambda: ask_text(reading_room, "Go to", prompt, partial(go_to_query, exam_state)),
            "T",
        ),
    ]


def _create_exam_menu(reading_room: ReadingRoom) -> MenuItems:
    exam_state = reading_room.exam_state

    def edit_timing() -> None:
        open_timing_dialog(
            reading_room, exam_state, reading_room.executor, reading_room.refresh_view
        )

    landmark_commands = [
        Command(f"First {landmark} image", partial(toggle_landmark, exam_state, landmark), key)
        for landmark, key in LANDMARK_KEYS.items()
    ]
    if exam_state.exam.is_case:
        return landmark_commands
    return [
        *landmark_commands,
        Command(
            "&Go to a suggested landmark",
            partial(go_to_suggestion, exam_state),
            GO_TO_SUGGESTION_KEY,
        ),
        Command(
            "A&ccept the suggested landmark",
            partial(accept_suggestion, exam_state),
            ACCEPT_SUGGESTION_KEY,
        ),
        SEPARATOR,
        Command(
            "P&atient…",
            lambda: open_patient_dialog(
                reading_room, exam_state.library, exam_state.exam, reading_room.refresh_view
            ),
            "Ctrl+I",
        ),
        Command("Show the lettered &border", reading_room.show_border, "B"),
        Command("Capsule &time…", edit_timing, "Ctrl+T"),
        create_choice_submenu(
            "The &views of a frame are",
            VIEW_MODE_NAMES,
            lambda: exam_state.cameras.mode,
            reading_room.set_view_mode,
        ),
        SEPARATOR,
        *_create_comparison_commands(reading_room.comparison_pane),
        SEPARATOR,
        *reading_room.scan_controls.create_commands(),
    ]


def _create_comparison_commands(pane: ComparisonPane) -> MenuItems:
    state = pane.state
    return [
        Command(
            "&Earlier exam side by side", pane.toggle_comparison, "Y", lambda: bool(state.earlier)
        ),
        Command("The exam before that", pane.open_next_exam, "Shift+Y"),
        Command("Earlier exam: next image", partial(state.shift_offset, 1), "]", auto_repeat=True),
        Command(
            "Earlier exam: previous image", partial(state.shift_offset, -1), "[", auto_repeat=True
        ),
        Command("Earlier exam: next finding", state.go_to_next_finding, "Shift+J"),
        Command("Earlier exam: realign", lambda: state.set_earlier_exam(state.earlier), "Shift+A"),
    ]
