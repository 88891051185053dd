import pytest
import torch

from tests.support.datasets import TINY_BACKBONE
from wcirs_core.domain.architecture import Architecture
from wcirs_core.network.detector import Network
from wcirs_core.training.fine_tune import shrink_update


def create_constant_network(value):
    network = Network(Architecture(backbone=TINY_BACKBONE, scale="t", parts=(), box_bins=3), 2)
    for tensor in network.state_dict().values():
        tensor.fill_(value)
    return network


@pytest.mark.parametrize(
    ("frame_count", "expected"), [(2, 3), (1000, 3), (1500, 4), (2000, 5), (50_000, 5)]
)
def test_shrink_update_interpolates_weights_and_statistics(frame_count, expected):
    network = create_constant_network(5)
    shrink_update(network, create_constant_network(1), frame_count)
    tensors = [*network.parameters(), *filter(torch.is_floating_point, network.buffers())]
    assert torch.cat([tensor.flatten() for tensor in tensors]).unique().tolist() == [expected]
