from itertools import combinations

import pytest
import torch
from ultralytics.nn.tasks import DetectionModel

from wcirs_core.domain.architecture import Architecture, NetworkComponent
from wcirs_core.errors import ModelFileError
from wcirs_core.network.csfm import CSFM
from wcirs_core.network.detector import Network
from wcirs_core.network.iia import IIAFusion
from wcirs_core.network.loss import Objective
from wcirs_core.network.rfa import ReceptiveFieldMix
from wcirs_core.network.targets import Targets
from wcirs_core.network.wconv import WConv

MODULES = {
    NetworkComponent.WCONV: WConv,
    NetworkComponent.CSFM: CSFM,
    NetworkComponent.IIA: IIAFusion,
    NetworkComponent.RFA: ReceptiveFieldMix,
}
VARIANTS = [
    *(
        Architecture(scale="t", parts=parts)
        for count in range(5)
        for parts in combinations(MODULES, count)
    ),
    *(Architecture(scale="t", backbone=name) for name in ("mobilenetv4_conv_small", "resnet18")),
]


@pytest.mark.parametrize("architecture", VARIANTS, ids=lambda a: "-".join([a.backbone, *a.parts]))
def test_network_has_requested_components_and_trains_every_parameter(architecture):
    torch.manual_seed(0)
    network = Network(architecture, 2)
    module_types = {type(module) for module in network.modules()}
    assert {
        component for component, module_type in MODULES.items() if module_type in module_types
    } == set(architecture.parts) - {NetworkComponent.SD}
    targets = Targets(
        torch.tensor([[1, 0], [0, 0]]),
        torch.zeros(2, 2, dtype=torch.bool),
        torch.tensor([1, 0]),
        torch.tensor([[[5.0, 5, 60, 60]], [[0, 0, 0, 0]]]),
        torch.tensor([[0], [-1]]),
    )
    cells = network(torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8))
    sum(Objective(architecture, 2)(cells, targets)).backward()
    assert (cells.objectness_logits is not None) == (NetworkComponent.RFA in architecture.parts)
    assert [
        name
        for name, parameter in network.named_parameters()
        if parameter.grad is None or not parameter.grad.isfinite().all()
    ] == []


@pytest.mark.parametrize("scale", ["n", "s", "m"])
def test_network_without_components_matches_yolov12_parameter_shapes(scale):
    stock = DetectionModel(f"yolo12{scale}.yaml", nc=12, verbose=False)
    network = Network(Architecture(scale=scale, parts=()), 12)
    assert sorted(parameter.shape for parameter in network.parameters()) == sorted(
        parameter.shape for parameter in stock.parameters() if parameter.requires_grad
    )


def test_network_rejects_unknown_backbone():
    with pytest.raises(ModelFileError, match="no_such_net"):
        Network(Architecture(backbone="no_such_net"), 2)
