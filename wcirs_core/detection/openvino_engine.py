"""The engine for CPUs. It runs the model file's exported graph, and needs no torch."""

from dataclasses import replace

import numpy as np
import openvino
from numpy.typing import NDArray

from wcirs_core.clinical.image_context import CONTEXT_COLUMNS
from wcirs_core.detection.engine import CellPredictions
from wcirs_core.detection.external_decoding import decode_external_output
from wcirs_core.detection.model import Model
from wcirs_core.detection.openvino_graph import (
    add_uint8_preprocessing,
    chain_graphs,
    parse_graph,
    run_blank_image,
    translate_graph_errors,
)
from wcirs_core.detection.output_layout import is_valid_output
from wcirs_core.errors import ModelFileError
from wcirs_core.openvino_pool import COMPILE_SETTINGS, FP32_COMPILE_SETTINGS, ReplicaPool

MAX_BATCHED_INPUT_SIZE = 320
_SMALL_INPUT_REQUEST_SIZE = 4  # the images of a request reuse each layer's cached weights
_INT8_REQUEST_SIZE = 8
_SMALL_INPUT_BATCH_SIZE, _LARGE_INPUT_BATCH_SIZE = 32, 8


class OpenVinoEngine:
    """Selects a model's graph and precision for this processor, and validates its outputs."""

    can_resize = False

    def __init__(self, model: Model, force_fp32: bool = False) -> None:
        """Compile `model`. `force_fp32` disables bf16 and fp16 on CPUs that support them."""
        self._card = card = model.card
        is_int8 = model.is_second_stage or bool(model.int8_graph and should_use_int8())
        self.name = "OpenVINO on the CPU, in INT8" if is_int8 else "OpenVINO on the CPU"
        int8_graph = model.int8_graph if is_int8 else None
        selected_model = replace(model, graph=int8_graph or model.graph)
        request_size = (
            _INT8_REQUEST_SIZE
            if is_int8 and not model.is_second_stage
            else _SMALL_INPUT_REQUEST_SIZE
        )
        # INT8 and external graphs have not been validated below fp32.
        settings = (
            FP32_COMPILE_SETTINGS if force_fp32 or is_int8 or card.foreign else COMPILE_SETTINGS
        )
        with translate_graph_errors(card.name):
            self._pool = ReplicaPool(_prepare_graph(selected_model, request_size), settings)
            if not _is_compatible(self._pool.compiled, model):
                raise ModelFileError(f"The graph of {card.name} does not fit its card.")
        self.batch_size = (
            _SMALL_INPUT_BATCH_SIZE if self._pool.request_size > 1 else _LARGE_INPUT_BATCH_SIZE
        )

    def run_batch(self, images: NDArray[np.uint8]) -> CellPredictions:
        with translate_graph_errors(self._card.name):
            outputs = self._pool.run_batch(images)
        if not all(np.isfinite(output).all() for output in outputs):  # NaN would flag nothing
            raise ModelFileError(
                f"The graph of {self._card.name} gives values that are not numbers."
            )
        return (
            decode_external_output(outputs[0], self._card.foreign)
            if self._card.foreign
            else CellPredictions(*outputs)
        )


def should_use_int8() -> bool:
    """Return whether OpenVINO would otherwise use fp32. bf16 and fp16 are preferred to INT8."""
    precision = openvino.Core().get_property("CPU", "INFERENCE_PRECISION_HINT")
    return bool(precision == openvino.Type.f32)


def _prepare_graph(model: Model, request_size: int) -> openvino.Model:
    card, size = model.card, model.card.input_size
    graph = parse_graph(model.graph, card.name)
    if card.foreign:
        return add_uint8_preprocessing(graph, card.foreign.height, card.foreign.width)
    if model.is_second_stage and model.second_stage_data:
        graph = chain_graphs(graph, parse_graph(model.second_stage_data.graph, card.name))
    if graph.input().partial_shape.is_dynamic:
        graph.reshape([request_size if size <= MAX_BATCHED_INPUT_SIZE else 1, size, size, 3])
    return graph


def _is_compatible(compiled: openvino.CompiledModel, model: Model) -> bool:
    """Return whether the input and outputs of `compiled` match the card of `model`."""
    card = model.card
    if external_spec := card.foreign:
        return is_valid_output(
            run_blank_image(compiled), external_spec.layout, len(external_spec.classes)
        )
    input_shape, *output_shapes = (
        tuple(port.shape) for port in (compiled.input(), *compiled.outputs)
    )
    cell_shape = input_shape[:1] + output_shapes[0][1:2]
    expected_shapes = [(*cell_shape, 4), cell_shape, (*cell_shape, len(card.classes))]
    if card.has_context_head and not model.is_second_stage:
        expected_shapes.append((input_shape[0], len(CONTEXT_COLUMNS)))
    return (
        input_shape[1:] == (card.input_size, card.input_size, 3)
        and all(cell_shape)
        and output_shapes == expected_shapes
    )
