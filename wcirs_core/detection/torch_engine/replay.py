"""Record the kernels of a forward pass as one CUDA graph, to avoid per-kernel launch overhead."""

from collections.abc import Callable

import torch
from torch import Tensor

ForwardFunction = Callable[[Tensor], tuple[Tensor, ...]]
_WARM_UP_COUNT = 3  # cuDNN initialises on first use, which cannot be recorded


class CudaGraphRunner:
    def __init__(self, forward: ForwardFunction, batch: Tensor) -> None:
        """Record `forward`. `batch` is on the device, and becomes the graph's input buffer."""
        self._batch = batch
        self._graph = torch.cuda.CUDAGraph()
        capture_stream = torch.cuda.Stream()
        capture_stream.wait_stream(torch.cuda.current_stream())
        # This also restores the current stream if recording fails, which torch.cuda.graph does not.
        with torch.cuda.stream(capture_stream):
            for _ in range(_WARM_UP_COUNT):
                forward(batch)
            # Other threads keep pinning memory, which the default mode treats as an error.
            with torch.cuda.graph(
                self._graph, stream=capture_stream, capture_error_mode="thread_local"
            ):
                self._outputs = forward(batch)
        torch.cuda.current_stream().wait_stream(capture_stream)

    def __call__(self, images: Tensor) -> tuple[Tensor, ...]:
        """Replay the graph on `images`, which must not exceed the recorded batch size."""
        self._batch[: len(images)].copy_(images)
        self._graph.replay()
        return tuple(output[: len(images)].clone() for output in self._outputs)
