"""The interface of an inference engine, which runs the network on a batch of images."""

import logging
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

WarningCallback = Callable[[str], object]
log_warning: WarningCallback = logging.getLogger("wcirs").warning
"""With the default logging configuration, this prints the message to standard error."""


class Device(StrEnum):
    """Where inference runs. `AUTO` selects the GPU if one is usable."""

    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


class CellPredictions(NamedTuple):
    """The network's outputs for a batch: all cells of each image, or only the top-scoring ones."""

    boxes: NDArray[np.float32]  # batch x cells x (x1, y1, x2, y2) in input pixels
    scores: NDArray[np.float32]  # batch x cells: any lesion
    class_scores: NDArray[np.float32]  # batch x cells x classes
    contexts: NDArray[np.float32] | None = None  # batch x `CONTEXT_COLUMNS`

    def select_images(self, index: int | slice | NDArray[np.bool]) -> "CellPredictions":
        """Return the outputs at `index` of the batch axis."""
        return CellPredictions(*(output[index] for output in self if output is not None))


class Engine(Protocol):
    name: str
    batch_size: int
    """The most efficient number of images per batch. Any size is accepted."""
    can_resize: bool
    """Whether it resizes a batch to the model's input size itself."""

    def run_batch(self, images: NDArray[np.uint8]) -> CellPredictions:
        """Run the network on `images` (batch x height x width x RGB). This is thread-safe."""
        ...


class Graph(NamedTuple):
    """A serialised computation graph and its constant tensors."""

    structure: bytes
    """OpenVINO XML, or an ONNX model."""
    constants: bytes = b""
