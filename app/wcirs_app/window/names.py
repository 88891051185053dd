"""Display names and shortcuts that the reading room and the studies have in common."""

from collections.abc import Callable
from functools import partial

from wcirs_app.window.commands import Command, MenuItems
from wcirs_core.clinical.lesions import READER_LABELS
from wcirs_core.domain.model_card import SensitivityLevel
from wcirs_core.formatting import format_sentence_case
from wcirs_core.library.cameras import ViewMode

VIEW_MODE_NAMES = {ViewMode.CAMERAS: "Separate cameras", ViewMode.CONSECUTIVE: "Consecutive images"}
SENSITIVITY_LEVEL_NAMES = {
    sensitivity_level: f"{sensitivity_level.capitalize()} findings"
    for sensitivity_level in SensitivityLevel
}
LABEL_NAMES = {label: format_sentence_case(label) for label in READER_LABELS}
LABEL_KEYS = {
    "angiodysplasia": "1",
    "erosion": "2",
    "ulcer": "3",
    "bleeding": "4",
    "polyp-like": "5",
    "erythema": "6",
    "lymphangiectasia": "7",
    "foreign body": "8",
    "stenosis": "9",
    "other": "0",
}


def create_label_commands(on_select: Callable[[str], object]) -> MenuItems:
    """Return a command for each lesion label, with those in `LABEL_KEYS` first."""
    labels = sorted(LABEL_NAMES, key=lambda label: [*LABEL_KEYS, label].index(label))
    return [
        Command(LABEL_NAMES[label], partial(on_select, label), LABEL_KEYS.get(label, ""))
        for label in labels
    ]
