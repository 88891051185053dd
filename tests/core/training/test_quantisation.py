import numpy as np
import openvino
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openvino import opset13 as ops

from tests.support.datasets import write_dataset
from wcirs_core.detection.model import Model
from wcirs_core.training import quantisation
from wcirs_core.training.datasets import read_frames
from wcirs_core.training.quantisation import (
    MAX_QUANTISED_WEIGHT,
    QuantisationGrid,
    quantise_graph,
    round_weights,
)

SEEDS = st.integers(0, 1000)


@given(SEEDS)
def test_quantisation_grid_covers_zero_and_channel_ranges(seed):
    bounds = np.random.default_rng(seed).normal(size=(2, 20)) * np.logspace(-4, 1, 20)
    minimum, maximum = np.sort(bounds, axis=0)
    step, zero_point = QuantisationGrid.create_from_range(minimum, maximum)
    assert set(zero_point) <= set(range(256))
    assert (-zero_point * step <= minimum + step / 2).all()
    assert ((255 - zero_point) * step >= maximum - step / 2).all()


@given(SEEDS)
def test_round_weights_has_less_error_than_nearest_rounding(seed):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(500, 6)) @ rng.normal(size=(6, 40))
    weights = rng.normal(size=(12, 40))
    integer_weights, scales = round_weights(weights, inputs.T @ inputs)
    nearest_weights = np.rint(weights / scales[:, None])
    errors = [
        (inputs @ (candidate * scales[:, None] - weights).T).std()
        for candidate in (integer_weights, nearest_weights)
    ]
    assert np.abs(integer_weights).max() <= MAX_QUANTISED_WEIGHT
    assert errors[0] < errors[1] / 2


def test_round_weights_accepts_all_zero_inputs():
    step, _ = QuantisationGrid.create_from_range(np.zeros(3), np.zeros(3))
    integer_weights, scales = round_weights(np.ones((2, 3)) * step, np.zeros((3, 3)))
    assert np.isfinite(scales).all()
    assert np.abs(integer_weights).max() <= MAX_QUANTISED_WEIGHT


@pytest.mark.parametrize("offset", [0, -128], ids=["unsigned", "signed"])
def test_quantise_graph_runs_in_uint8_and_preserves_outputs_including_borders(offset):
    rng = np.random.default_rng(0)
    graph_input = ops.parameter([1, 16, 24, 24], np.float32)
    channel_scales = np.logspace(-1, 0, 16, dtype=np.float32).reshape(1, 16, 1, 1)
    kernel = rng.normal(size=(16, 16, 3, 3)).astype(np.float32) / channel_scales
    output = ops.convolution(graph_input, kernel, [1, 1], [1, 1], [1, 1], [1, 1])
    graph = openvino.Model([ops.result(output)], [graph_input])
    images = np.float32(rng.integers(0, 256, (20, 16, 24, 24)) + offset) * channel_scales

    def compile_graph():
        return openvino.Core().compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})

    expected = compile_graph()(images[:1])[0]
    quantise_graph(graph, ([image[None]] for image in images[1:]))
    assert 0 < np.abs(compile_graph()(images[:1])[0] - expected).max() < 0.08 * expected.std()
    layers = [node.get_rt_info() for node in compile_graph().get_runtime_model().get_ops()]
    (convolution,) = (node for node in layers if node["layerType"].astype(str) == "Convolution")
    assert convolution["runtimePrecision"].astype(str) == "u8"


@pytest.mark.parametrize("is_accurate", [True, False])
def test_add_int8_graph_requires_metrics_within_tolerance(tmp_path, monkeypatch, is_accurate):
    frames = read_frames(write_dataset(tmp_path, (6, 12, 0)))
    training_frames, validation_frames = (
        [frame for frame in frames if frame.split == split] for split in ("train", "val")
    )
    bundled = Model.load()
    model = Model(bundled.card.remove_second_stage(), bundled.weights, bundled.graph)
    assert (
        quantisation.add_int8_graph(model, training_frames, validation_frames) is model
    )  # too few frames

    def invert_scores(graph, images):
        scores = graph.get_results()[1]
        scores.set_arguments([ops.subtract(np.float32(1), scores.input_value(0))])

    monkeypatch.setattr(quantisation, "CALIBRATION_FRAME_COUNT", len(training_frames))
    monkeypatch.setattr(
        quantisation, "quantise_graph", (lambda *_: None) if is_accurate else invert_scores
    )
    assert (
        bool(quantisation.add_int8_graph(model, training_frames, validation_frames).int8_graph)
        == is_accurate
    )
