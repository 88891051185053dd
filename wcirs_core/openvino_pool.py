"""Run a graph on every core, with a separately loaded copy of it for each thread."""

import math
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from queue import LifoQueue

import numpy as np
import openvino
from numpy.typing import NDArray

from wcirs_core.threads import CPU_COUNT

COMPILE_SETTINGS = {"NUM_STREAMS": 1, "ENABLE_CPU_PINNING": False}
"""`ReplicaPool` says why there is one stream."""
FP32_COMPILE_SETTINGS = COMPILE_SETTINGS | {"INFERENCE_PRECISION_HINT": "f32"}

_REPLICA_COUNT = min(CPU_COUNT, 8)


class ReplicaPool:
    """Runs requests side by side, because a small network parallelises poorly within one.

    OpenVINO's own streams would do the same, but in 2026.5 a model that is loaded with two streams
    can get wrong constants. About one load in six of a pruned INT8 graph then gave wrong scores,
    with no error. A model with one stream shares nothing.
    """

    def __init__(self, graph: openvino.Model, settings: Mapping[str, object]) -> None:
        """Compile `graph`, whose batch size is static. Further replicas load when needed."""
        thread_count = math.ceil(CPU_COUNT / _REPLICA_COUNT)
        self._core = openvino.Core()
        self._settings = {**settings, "INFERENCE_NUM_THREADS": thread_count}
        self.compiled = self._core.compile_model(graph, "CPU", self._settings)
        self.request_size: int = self.compiled.input().partial_shape[0].get_length()
        self._serialised = self.compiled.export_model().getvalue()  # loads three times as fast
        # None stands for a replica that is not loaded. Loaded ones are on top, so they are reused.
        self._idle_requests: LifoQueue[openvino.InferRequest | None] = LifoQueue()
        for request in [None] * (_REPLICA_COUNT - 1) + [self.compiled.create_infer_request()]:
            self._idle_requests.put(request)
        self._load_lock = threading.Lock()
        # OpenVINO deadlocks if two threads are the first to ask for a tensor's data.
        _ = openvino.Tensor(openvino.Type.u8, [1]).data

    def run_batch(self, images: NDArray[np.uint8]) -> list[NDArray[np.float32]]:
        """Return each of the graph's outputs for any number of `images`. This is thread-safe."""
        chunks = np.split(images, range(self.request_size, len(images), self.request_size))
        with ThreadPoolExecutor(_REPLICA_COUNT, "openvino") as executor:
            results = list(executor.map(self.run_request, chunks))
        return [np.concatenate(outputs) for outputs in zip(*results, strict=True)]

    def run_request(self, images: NDArray[np.uint8]) -> list[NDArray[np.float32]]:
        """Return the outputs for up to `request_size` `images`, computed on the calling thread."""
        request = self._idle_requests.get()
        try:
            request = request or self._load_replica()
            input_tensor = request.get_input_tensor()
            input_tensor.shape = openvino.Shape([self.request_size, *images.shape[1:]])
            input_tensor.data[: len(images)] = images
            request.infer(share_outputs=True)
            return [tensor.data[: len(images)].copy() for tensor in request.output_tensors]
        finally:
            self._idle_requests.put(request)

    def _load_replica(self) -> openvino.InferRequest:
        with self._load_lock:
            replica = self._core.import_model(self._serialised, "CPU", self._settings)
            return replica.create_infer_request()
