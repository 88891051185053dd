"""Quantise a model's graph to INT8, for processors without bf16.

Activations have one range per channel: the usual single range per tensor changes the scores several
times as much. Only large convolutions are quantised. The other layers stay in fp32, because they
are a small fraction of the computation and each rounding adds error.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import openvino
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from openvino import opset13 as ops

from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.detection.detector import Detector
from wcirs_core.detection.engine import Graph
from wcirs_core.detection.model import Model
from wcirs_core.detection.openvino_engine import MAX_BATCHED_INPUT_SIZE, OpenVinoEngine
from wcirs_core.detection.openvino_graph import read_graph, set_batch_size
from wcirs_core.evaluation.scoring import choose_thresholds, compute_split_metrics, score_frames
from wcirs_core.training.calibration_images import load_calibration_images
from wcirs_core.training.export import serialise_graph

FloatArray = NDArray[np.float64]

MAX_QUANTISED_INPUT = 255
MAX_QUANTISED_WEIGHT = 63  # AVX2 adds two products in 16 bits, which larger weights would overflow
_MIN_RANGE_FRACTION = 0.1  # of the widest channel's range, as a margin for unseen activations
_DAMPING = 0.002
_EPSILON = 1e-12

_MIN_MULTIPLY_ADDS = 4e5  # per image
_MIN_CHANNELS = 8
_WINDOW_SAMPLE_COUNT = 200  # sampled per image and layer
_INPUT_SCALE = 1 / 128  # the scale of the quantised input; the weight scales compensate for it

CALIBRATION_FRAME_COUNT = 400
_TOLERANCES = {"auc": 0.003, "sensitivity": 0.01, "specificity": 0.01}


class QuantisationGrid(NamedTuple):
    """Per-channel quantisation: the byte `n` represents `(n - zero_point) * step`."""

    step: FloatArray
    zero_point: FloatArray

    @classmethod
    def create_from_range(cls, minimum: FloatArray, maximum: FloatArray) -> "QuantisationGrid":
        """Return a grid that covers each channel's range and represents 0, the padding, exactly."""
        negative_span = np.maximum(-minimum, 0)
        span = negative_span + np.maximum(maximum, 0) + _EPSILON
        step = np.maximum(span, _MIN_RANGE_FRACTION * span.max()) / MAX_QUANTISED_INPUT
        return cls(step, np.rint(negative_span / span * MAX_QUANTISED_INPUT))


def round_weights(
    weights: FloatArray, gram_matrix: FloatArray
) -> tuple[NDArray[np.int8], FloatArray]:
    """Return `weights` (outputs × inputs) as integers, and a scale for each output.

    `gram_matrix` is the sum of the outer products of the calibration inputs. The weights are
    rounded one input at a time, and the remaining weights compensate for the error: GPTQ (Frantar
    et al., 2023).
    """
    scales = np.abs(weights).max(axis=1) / MAX_QUANTISED_WEIGHT + _EPSILON
    diagonal = gram_matrix.diagonal()
    order = np.argsort(-diagonal)
    damped = gram_matrix[np.ix_(order, order)] + np.eye(len(order)) * (
        _DAMPING * diagonal.mean() + _EPSILON
    )
    cholesky_factor = np.linalg.cholesky(np.linalg.inv(damped))
    rows = (weights.T / scales)[order]
    errors = np.zeros_like(rows)
    for index, row in enumerate(rows):
        compensated_row = row - cholesky_factor[index, :index] @ errors[:index]
        rows[index] = np.rint(compensated_row).clip(-MAX_QUANTISED_WEIGHT, MAX_QUANTISED_WEIGHT)
        errors[index] = (compensated_row - rows[index]) / cholesky_factor[index, index]
    return rows[np.argsort(order)].T.astype(np.int8), scales


class _ConvolutionQuantiser:
    """Collects the input statistics of one convolution, and then quantises it."""

    def __init__(self, node: openvino.Node) -> None:
        self.node = node
        _, channels, *self._kernel_shape = node.input(1).get_shape()
        self._minimum, self._maximum = np.zeros(channels), np.zeros(channels)
        self._gram_matrix = np.zeros((channels * math.prod(self._kernel_shape),) * 2)
        # One generator per layer, so that the result does not depend on the graph's other nodes.
        self._rng = np.random.default_rng(0)

    def record_input(self, activations: NDArray[np.float32]) -> None:
        """Update the statistics with `activations`, whose shape is channels × height × width."""
        self._minimum = np.minimum(self._minimum, activations.min(axis=(1, 2)))
        self._maximum = np.maximum(self._maximum, activations.max(axis=(1, 2)))
        windows = sliding_window_view(activations, self._kernel_shape, (1, 2)).transpose(
            1, 2, 0, 3, 4
        )
        window_count = math.prod(windows.shape[:2])
        positions = np.unravel_index(
            self._rng.permutation(window_count)[:_WINDOW_SAMPLE_COUNT], windows.shape[:2]
        )
        inputs = windows[positions].reshape(-1, len(self._gram_matrix))
        self._gram_matrix += inputs.T @ inputs

    def quantise_node(self, weights: NDArray[np.float32]) -> None:
        """Quantise the node's inputs in place, folding each channel's step into `weights`."""
        step, zero_point = QuantisationGrid.create_from_range(self._minimum, self._maximum)
        steps = step.repeat(math.prod(self._kernel_shape))
        integer_weights, scales = round_weights(
            weights.reshape(len(weights), -1) * steps, self._gram_matrix / np.outer(steps, steps)
        )
        bounds = (-zero_point, MAX_QUANTISED_INPUT - zero_point)
        ranges = [
            _reshape_along_axis(1, bound * scale)
            for scale in (step, _INPUT_SCALE)
            for bound in bounds
        ]
        quantised_input = ops.fake_quantize(
            self.node.input_value(0), *ranges, MAX_QUANTISED_INPUT + 1
        )
        kernel = ops.convert(ops.constant(integer_weights.reshape(weights.shape)), "f32")
        self.node.set_arguments(
            [quantised_input, ops.multiply(kernel, _reshape_along_axis(0, scales / _INPUT_SCALE))]
        )


def quantise_graph(graph: openvino.Model, samples: Iterable[Sequence[NDArray[Any]]]) -> None:
    """Quantise `graph` in place. Each of `samples` is a list of its inputs, at batch size 1."""
    layers = [
        _ConvolutionQuantiser(node) for node in graph.get_ordered_ops() if _should_quantise(node)
    ]
    probes = [ops.result(layer.node.input_value(port)) for layer in layers for port in (0, 1)]
    request = (
        openvino.Core()
        .compile_model(
            openvino.Model(probes, graph.get_parameters()),
            "CPU",
            {"INFERENCE_PRECISION_HINT": "f32"},
        )
        .create_infer_request()
    )
    for inputs in samples:
        request.infer(list(inputs), share_outputs=True)
        for layer, activations in zip(layers, request.output_tensors[::2], strict=True):
            layer.record_input(activations.data[0])
    for layer, weights in zip(layers, request.output_tensors[1::2], strict=True):
        layer.quantise_node(weights.data)


def _should_quantise(node: openvino.Node) -> bool:
    if node.get_type_name() != "Convolution":
        return False
    output_channels, input_channels, *kernel = node.input(1).get_shape()
    _, *output_shape = node.output(0).get_shape()
    return (
        min(output_channels, input_channels) >= _MIN_CHANNELS
        and math.prod([input_channels, *kernel, *output_shape]) >= _MIN_MULTIPLY_ADDS
    )


def _reshape_along_axis(axis: int, values: FloatArray) -> NDArray[np.float32]:
    return np.moveaxis(values.astype(np.float32).reshape(-1, 1, 1, 1), 0, axis)


def add_int8_graph(
    model: Model,
    training_frames: Sequence[LabelledFrame],
    validation_frames: Sequence[LabelledFrame],
) -> Model:
    """Return `model` with an INT8 graph if that graph's metrics are within tolerance.

    `model` is returned unchanged if there are fewer than `CALIBRATION_FRAME_COUNT` training frames.
    """
    input_size = model.card.input_size
    # Models with a larger input are intended for a GPU.
    if len(training_frames) < CALIBRATION_FRAME_COUNT or input_size > MAX_BATCHED_INPUT_SIZE:
        return model
    images = load_calibration_images(training_frames, input_size, CALIBRATION_FRAME_COUNT)
    graph = read_graph(model.graph, model.card.name)
    quantise_graph(graph, ([image[None]] for image in images))
    set_batch_size(graph, -1)
    int8_graph = serialise_graph(graph)
    return (
        replace(model, int8_graph=int8_graph)
        if _is_within_tolerance(model, int8_graph, validation_frames)
        else model
    )


def _is_within_tolerance(model: Model, int8_graph: Graph, frames: Sequence[LabelledFrame]) -> bool:
    """Compare metrics pooled over all sources: in a small source, one frame is a whole percent."""
    detectors = (
        Detector(model.card, OpenVinoEngine(Model(model.card, b"", graph), force_fp32=True))
        for graph in (model.graph, int8_graph)
    )
    fp32_frames, int8_frames = (score_frames(detector, frames) for detector in detectors)
    threshold = choose_thresholds(fp32_frames).flag
    fp32_metrics = compute_split_metrics(fp32_frames, threshold)
    int8_metrics = compute_split_metrics(int8_frames, threshold)
    return fp32_metrics.auc is not None and all(
        abs(getattr(fp32_metrics, metric) - getattr(int8_metrics, metric)) <= tolerance
        for metric, tolerance in _TOLERANCES.items()
    )
