"""The computational cost of a model: parameters (Eq. 24), FLOPs (Eq. 25) and throughput."""

import json
import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import openvino

from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.detection.detector import Detector
from wcirs_core.detection.model import Model
from wcirs_core.detection.openvino_graph import read_graph
from wcirs_core.errors import ModelFileError

_BENCHMARK_SECONDS = 1.0
_BUFFER_SUFFIXES = (
    *("mean", "deviation", "running_var", "num_batches_tracked"),
    *("offset", "row_scales", "__metadata__"),
)


class ModelCost(NamedTuple):
    parameters: int
    """Eq. 24. For ONNX it is the graph's constants, into which batch norms are folded."""
    gflops: float | None
    """Eq. 25: two for each multiply-add of a convolution or matrix product, on one image."""
    second_stage_gflops: float | None = None
    """The second network's, on one candidate."""


def compute_model_cost(model: Model, single_stage: bool = False) -> ModelCost:
    """Return the cost of `model`. `gflops` is None if the graph has dynamic shapes."""
    name = model.card.name
    graph = read_graph(model.graph, name)
    if external_spec := model.card.foreign:
        graph.reshape([1, 3, external_spec.height, external_spec.width])
    parameter_count = (
        _count_trainable_parameters(model.weights, name)
        if model.weights
        else _count_constants(graph.get_ordered_ops())
    )
    if single_stage or not (second_stage := model.second_stage_data):
        return ModelCost(parameter_count, _count_gflops(graph))
    return ModelCost(
        parameter_count + _count_trainable_parameters(second_stage.weights, name),
        _count_gflops(graph),
        _count_gflops(read_graph(second_stage.graph, name)),
    )


def _count_gflops(graph: openvino.Model) -> float | None:
    try:
        return 2 * sum(map(_count_multiply_adds, graph.get_ordered_ops())) / 1e9
    except RuntimeError:  # a shape that is not known until the graph runs
        return None


def measure_throughput(detector: Detector, frames: Sequence[LabelledFrame]) -> float:
    """Return the images per second from cropped images in memory to detections.

    It runs full batches. `detector` must already be warmed up.
    """
    batch_size = detector.engine.batch_size
    batch = [
        frames[index * len(frames) // batch_size].read_field_pixels() for index in range(batch_size)
    ]
    image_count, start_time = 0, time.perf_counter()
    while (elapsed_seconds := time.perf_counter() - start_time) < _BENCHMARK_SECONDS:
        image_count += len(detector.predict_images(batch, detector.card.thresholds.keep))
    return image_count / elapsed_seconds


def _count_trainable_parameters(weights: bytes, model_name: str) -> int:
    """Count the parameters in the safetensors header: an 8-byte length, then a JSON table."""
    try:
        tensors = json.loads(weights[8 : 8 + int.from_bytes(weights[:8], "little")])
    except ValueError:
        raise ModelFileError(f"The weights of {model_name} are damaged.") from None
    trainable_tensors = (
        tensor for name, tensor in tensors.items() if not name.endswith(_BUFFER_SUFFIXES)
    )
    return sum(math.prod(tensor["shape"]) for tensor in trainable_tensors)


def _count_constants(nodes: Sequence[openvino.Node]) -> int:
    return sum(
        math.prod(node.get_output_shape(0))
        for node in nodes
        if node.get_type_name() == "Constant" and node.get_output_element_type(0).is_real()
    )


def _count_multiply_adds(node: openvino.Node) -> int:
    match node.get_type_name():
        case "Convolution":
            count_per_output = math.prod(list(node.get_input_shape(1))[1:])
        case "GroupConvolution":
            count_per_output = math.prod(list(node.get_input_shape(1))[2:])
        case "MatMul":
            count_per_output = list(node.get_input_shape(0))[
                -2 if node.get_attributes()["transpose_a"] else -1
            ]
        case "ScaledDotProductAttention":
            *_, key_count, key_dim = node.get_input_shape(1)
            value_dim = list(node.get_input_shape(2))[-1]
            return int(
                math.prod(node.get_output_shape(0)) // value_dim * key_count * (key_dim + value_dim)
            )
        case _:
            return 0
    return int(math.prod(node.get_output_shape(0)) * count_per_output)
