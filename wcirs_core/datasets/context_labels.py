"""The labels of `context.csv`, and the category that they imply for every frame of a data set."""

from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum, auto

from wcirs_core.datasets.frames import ContextLabel, LabelledFrame

MIN_GROUP_COUNT = 3
"""A label in fewer groups than this would teach a context head to recognise those patients."""


class FrameCategory(IntEnum):
    """What the labels imply about a frame's region and view."""

    STOMACH = 0
    COLON = auto()
    REDUCED_VIEW = auto()
    CLEAN_VIEW = auto()
    LESION = auto()
    OTHER_SOURCE = auto()
    """A frame of a source that has no context labels."""


_LABEL_CATEGORIES = {
    ContextLabel.PYLORUS: FrameCategory.STOMACH,
    ContextLabel.VALVE: FrameCategory.COLON,
    ContextLabel.REDUCED_VIEW: FrameCategory.REDUCED_VIEW,
}


def list_missing_labels(frames: Sequence[LabelledFrame]) -> list[ContextLabel]:
    """Return the context labels that occur in fewer than `MIN_GROUP_COUNT` groups of `frames`."""
    return [
        label
        for label in ContextLabel
        if len({frame.group for frame in frames if frame.context_label == label}) < MIN_GROUP_COUNT
    ]


def parse_frame_number(frame: LabelledFrame) -> int | None:
    """Return the number in a file name of the form GROUP_NUMBER, or None for any other name."""
    group, _, number = frame.path.stem.rpartition("_")
    return int(number) if group == frame.group and number.isdecimal() else None


def categorise_frames(frames: Sequence[LabelledFrame]) -> list[FrameCategory]:
    """Return the category of each frame.

    A frame without a context label is in the small bowel, unless its frame number is below those
    of its group's pylorus frames or above those of its valve frames.
    """
    labelled_sources = {frame.source for frame in frames if frame.context_label}
    labelled_numbers = defaultdict(list)
    for frame in frames:
        if frame.context_label and (number := parse_frame_number(frame)) is not None:
            labelled_numbers[frame.group, frame.context_label].append(number)

    def categorise_frame(frame: LabelledFrame) -> FrameCategory:
        if frame.context_label:
            return _LABEL_CATEGORIES[frame.context_label]
        if frame.source not in labelled_sources:
            return FrameCategory.OTHER_SOURCE
        if (number := parse_frame_number(frame)) is not None:
            if number < max(labelled_numbers[frame.group, ContextLabel.PYLORUS], default=number):
                return FrameCategory.STOMACH
            if number > min(labelled_numbers[frame.group, ContextLabel.VALVE], default=number):
                return FrameCategory.COLON
        return FrameCategory.CLEAN_VIEW if frame.is_normal else FrameCategory.LESION

    return list(map(categorise_frame, frames))
