from pathlib import Path

import pytest

from wcirs_core.datasets.context_labels import FrameCategory, categorise_frames
from wcirs_core.datasets.frames import ContextLabel, LabelledFrame
from wcirs_core.datasets.labels import LabelMap
from wcirs_core.domain.enums import Split

EROSION = {"erosion": 1}


def create_frame(name, lesions=None, label=None, source="labelled", group="video"):
    return LabelledFrame(Path(name), source, group, Split.TRAIN, lesions or {}, context_label=label)


def test_categorise_frames_uses_labels_and_frame_numbers():
    frames, expected = zip(
        (create_frame("video_9.jpg", EROSION), FrameCategory.STOMACH),
        (create_frame("video_10.jpg", label=ContextLabel.PYLORUS), FrameCategory.STOMACH),
        (create_frame("video_11.jpg"), FrameCategory.CLEAN_VIEW),
        (create_frame("video_12.jpg", EROSION), FrameCategory.LESION),
        (create_frame("video_13.jpg", label=ContextLabel.REDUCED_VIEW), FrameCategory.REDUCED_VIEW),
        (create_frame("video_99.jpg", label=ContextLabel.VALVE), FrameCategory.COLON),
        (create_frame("video_100.jpg"), FrameCategory.COLON),
        (create_frame("unnumbered_1.jpg"), FrameCategory.CLEAN_VIEW),
        (create_frame("second_1.jpg", group="second"), FrameCategory.CLEAN_VIEW),
        (create_frame("video_1.jpg", source="other"), FrameCategory.OTHER_SOURCE),
        strict=True,
    )
    assert categorise_frames(frames) == list(expected)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Pylorus", ContextLabel.PYLORUS),
        ("Ileo-caecal valve", ContextLabel.VALVE),
        ("reduced_mucosal_view", ContextLabel.REDUCED_VIEW),
        ("debris", ContextLabel.REDUCED_VIEW),
        ("ampulla of Vater", None),
        ("", None),
    ],
)
def test_get_context_label_accepts_spellings_and_overrides(name, expected):
    assert LabelMap({"debris": "reduced mucosal view"}).get_context_label(name) == expected
