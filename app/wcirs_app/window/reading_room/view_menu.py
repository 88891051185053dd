"""The View menu: the layout of the panes, enhancement and zoom."""

from functools import partial

from wcirs_app.state.enhancement import NO_ENHANCEMENT
from wcirs_app.state.seeking import toggle_quick_view
from wcirs_app.state.view_state import ViewState
from wcirs_app.window.commands import (
    SEPARATOR,
    Command,
    MenuItems,
    Submenu,
)
from wcirs_app.window.reading_room.page import ReadingRoom

ARROW_DIRECTIONS = {"Left": (-1, 0), "Right": (1, 0), "Up": (0, -1), "Down": (0, 1)}


def create_view_menu(reading_room: ReadingRoom) -> MenuItems:
    cursor, view_state = reading_room.exam_state.cursor, reading_room.view_state

    heatmap_command = Command(
        "Heat &map",
        reading_room.heatmap_state.toggle_heatmap,
        "W",
        lambda: reading_room.heatmap_state.is_enabled,
    )
    pan_commands = [
        Command(
            arrow, partial(view_state.pan_by_steps, *direction), f"Alt+{arrow}", auto_repeat=True
        )
        for arrow, direction in ARROW_DIRECTIONS.items()
    ]
    return [
        Command("One, two or four &images", cursor.cycle_tile_count, "V"),
        Command("Mos&aic", cursor.toggle_mosaic, "Shift+M", lambda: cursor.is_mosaic),
        Command("Next pane", partial(cursor.step_pane, 1), ".", auto_repeat=True),
        Command("Previous pane", partial(cursor.step_pane, -1), ",", auto_repeat=True),
        Command(
            "&Enlarge the pane", cursor.toggle_enlarged, "Return Enter", lambda: cursor.is_enlarged
        ),
        Command(
            "&Full screen",
            reading_room.toggle_full_screen,
            "F11",
            lambda: reading_room.is_full_screen,
        ),
        SEPARATOR,
        Command(
            "All &cameras side by side",
            cursor.toggle_all_cameras,
            "Shift+V",
            lambda: cursor.shows_all_cameras,
        ),
        Command("&Next camera", cursor.switch_camera, "E"),
        Command(
            "&Quick view",
            partial(toggle_quick_view, reading_room.exam_state),
            "Q",
            lambda: bool(cursor.can_skip),
        ),
        Command(
            "Wide &gallery",
            reading_room.toggle_wide_gallery,
            "G",
            lambda: reading_room.gallery.animates_all_tiles,
        ),
        Command(
            "&Hide boxes\tHold H",
            lambda: view_state.set_boxes_hidden(not view_state.boxes_hidden),
            "",
            lambda: view_state.boxes_hidden,
        ),
        *([] if reading_room.exam_state.exam.is_case else [heatmap_command]),
        SEPARATOR,
        Submenu("Enhance", _create_enhancement_commands(view_state)),
        Command("&Zoom in", partial(view_state.zoom_by, 1.4), "Z"),
        Command("Zoom &out", partial(view_state.zoom_by, 1 / 1.4), "Shift+Z"),
        Submenu("Pan", pan_commands),
        Command("Zoom the &timeline in", partial(reading_room.timeline.zoom_by, 2), "X"),
        Command("Zoom the timeline out", partial(reading_room.timeline.zoom_by, 0.5), "Shift+X"),
    ]


def _create_enhancement_commands(view_state: ViewState) -> MenuItems:
    return [
        Command("&Brighter", partial(view_state.step_brightness, 1), "F2"),
        Command("&Darker", partial(view_state.step_brightness, -1), "Shift+F2"),
        Command(
            "&Sharpen",
            view_state.cycle_sharpness,
            "F3",
            lambda: bool(view_state.enhancement.sharpness),
        ),
        Command(
            "&Vessel contrast",
            view_state.toggle_vessel_contrast,
            "F4",
            lambda: view_state.enhancement.has_vessel_contrast,
        ),
        Command("&Original", partial(view_state.set_enhancement, NO_ENHANCEMENT), "Shift+F4"),
    ]
