"""Load the training images on which quantisation is calibrated."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.pixels import resize_square
from wcirs_core.training.batches import sample_frames


def load_calibration_images(
    frames: Sequence[LabelledFrame], input_size: int, max_count: int
) -> NDArray[np.uint8]:
    """Return a seeded sample of `frames`, weighted by patient, as a batch of network inputs."""
    sample = sample_frames(frames, min(max_count, len(frames)), True, np.random.default_rng(0))
    return np.stack([resize_square(frame.read_field_pixels(), input_size) for frame in sample])
