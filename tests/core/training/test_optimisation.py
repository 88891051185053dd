import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from wcirs_core.network.detector import Network
from wcirs_core.training.optimisation import create_optimisation
from wcirs_core.training.recipe import Recipe


class MatmulDtypeRecorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.dtypes = set()

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if "baddbmm" in operation.name():
            self.dtypes.add(arguments[0].dtype)
        return operation(*arguments, **options or {})


@pytest.mark.parametrize(("has_bf16", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_optimizer_uses_bf16_only_with_cpu_support(monkeypatch, has_bf16, dtype):
    layer = torch.nn.Linear(16, 16)
    layer(torch.ones(16)).sum().backward()
    optimizer = create_optimisation(Recipe(), layer).optimizer
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_bf16})
    with MatmulDtypeRecorder() as recorder:
        optimizer.step()
    assert recorder.dtypes == {dtype}


@pytest.mark.parametrize(("pretrained", "rate_factor"), [(True, 0.1), (False, 1)])
def test_create_optimisation_applies_backbone_rate_only_to_pretrained_weights(
    pretrained, rate_factor
):
    recipe = Recipe(pretrained=pretrained, learning_rate=1)
    network = Network(recipe.architecture, class_count=2)
    groups = create_optimisation(recipe, network).optimizer.param_groups
    rates = {parameter: group["peak"] for group in groups for parameter in group["params"]}
    assert {name: rates[parameter] for name, parameter in network.named_parameters()} == {
        name: rate_factor if name.startswith("backbone.body.") else 1
        for name, _ in network.named_parameters()
    }
