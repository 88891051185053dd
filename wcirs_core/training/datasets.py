"""Read the labelled frames that `training.run.train` takes."""

from collections.abc import Mapping
from pathlib import Path

from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.datasets.loading import read_dataset


def read_frames(path: Path, labels: Mapping[str, str] | None = None) -> list[LabelledFrame]:
    """Return the frames of the data set at `path`, without the warnings of `read_dataset`.

    `labels` maps class names of the data set to lesion labels, or to "none" for no lesion.
    """
    return read_dataset(path, labels).frames
