import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from wcirs_core.detection.model import Model
from wcirs_core.detection.torch_engine import load_network, load_second_stage
from wcirs_core.evaluation.cost import compute_model_cost
from wcirs_core.network.detector import InferenceNetwork


def count_parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


def run_with_flop_counter(network, *inputs):
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        outputs = InferenceNetwork(network)(*inputs)
    return outputs, counter.get_total_flops() / 1e9


def test_compute_model_cost_matches_torch():
    bundled, images = Model.load(), torch.zeros(1, 224, 224, 3, dtype=torch.uint8)
    first_stage, second_stage = load_network(bundled), load_second_stage(bundled)
    for block in second_stage.teacher.body.blocks:
        block.attn.fused_attn = False  # the counter omits fused attention on a CPU
    outputs, first_gflops = run_with_flop_counter(first_stage, images)
    _, second_gflops = run_with_flop_counter(second_stage, images, *outputs[:3])

    first_cost = compute_model_cost(bundled, single_stage=True)
    assert first_cost == (
        count_parameters(first_stage),
        pytest.approx(first_gflops, rel=0.01),
        None,
    )
    cost = compute_model_cost(bundled)
    assert cost.parameters == first_cost.parameters + count_parameters(second_stage)
    assert cost.gflops == first_cost.gflops
    assert cost.second_stage_gflops == pytest.approx(second_gflops, rel=0.01)
