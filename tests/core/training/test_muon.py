import copy
from functools import partial

import pytest
import torch
from timm.optim import muon as timm_muon

from wcirs_core.training.muon import Muon
from wcirs_core.training.optimisation import set_learning_rates


def train_steps(network, optimizer):
    inputs = torch.randn(2, 8, 6, 6, generator=torch.Generator().manual_seed(0))
    for _ in range(3):
        network(inputs).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def create_muon(network):
    optimizer = Muon([{"params": network.parameters(), "peak": 0.01, "weight_decay": 0.1}])
    set_learning_rates(optimizer, 1)
    return optimizer


def test_muon_matches_timm_on_matrices(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    in_fp32 = partial(timm_muon.zeropower_via_newtonschulz, dtype=torch.float32)
    monkeypatch.setattr(timm_muon, "zeropower_via_newtonschulz", in_fp32)
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(8, 8, size, padding="same", bias=False) for size in (3, 3, 1)]
    network = torch.nn.Sequential(*layers).to(memory_format=torch.channels_last)
    reference = copy.deepcopy(network)
    train_steps(network, create_muon(network))
    train_steps(reference, timm_muon.Muon(reference.parameters(), 0.01, 0.1, nesterov=True))
    torch.testing.assert_close(network.state_dict(), reference.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("size", [1, 3])
def test_muon_matches_adamw_on_depthwise_kernels_and_biases(size):
    torch.manual_seed(0)
    network = torch.nn.Conv2d(8, 8, size, groups=8)
    reference = copy.deepcopy(network)
    train_steps(network, create_muon(network))
    train_steps(reference, torch.optim.AdamW(reference.parameters(), 0.01, (0.9, 0.95), 1e-7, 0.1))
    torch.testing.assert_close(network.state_dict(), reference.state_dict())
