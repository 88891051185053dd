"""The optimiser, learning rate schedule and weight averaging of each preset."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.optim import SGD, Optimizer

from wcirs_core.network.backbone import TimmBackbone
from wcirs_core.training.muon import Muon
from wcirs_core.training.recipe import Preset, Recipe

PAPER_MOMENTUM = 0.937


class Optimisation(NamedTuple):
    optimizer: Optimizer
    """Each parameter group stores its maximum learning rate under the key "peak"."""
    loss_scale: float
    rate_factor: Callable[[float], float]
    """Maps the number of completed epochs to a fraction of the peak learning rate."""
    average_decay: float
    """The decay of the exponential moving average of the weights."""
    averaging_start_epoch: float
    """The moving averages of the epochs after this one are themselves averaged."""


def create_parameter_groups(
    parameters: Iterable[nn.Parameter], learning_rate: float, weight_decay: float
) -> list[dict[str, Any]]:
    """Return two groups: weights with decay, and biases and normalisation gains without it."""
    parameter_list = list(parameters)
    return [
        {
            "params": [parameter for parameter in parameter_list if parameter.ndim > 1],
            "peak": learning_rate,
            "weight_decay": weight_decay,
        },
        {
            "params": [parameter for parameter in parameter_list if parameter.ndim <= 1],
            "peak": learning_rate,
            "weight_decay": 0,
        },
    ]


def create_optimisation(recipe: Recipe, network: nn.Module) -> Optimisation:
    learning_rate, epochs = recipe.learning_rate, recipe.epochs
    groups = _create_network_groups(recipe, network)
    if recipe.preset is Preset.PAPER:
        # Ultralytics' schedule, and its loss, which is a sum over the batch.
        warmup_epochs = min(3, epochs / 4)
        return Optimisation(
            SGD(groups, learning_rate, PAPER_MOMENTUM, nesterov=True),
            loss_scale=recipe.batch_size,
            rate_factor=lambda epochs_done: (
                min(epochs_done / warmup_epochs, 1) * (1 - 0.99 * epochs_done / epochs)
            ),
            average_decay=0.9999,
            averaging_start_epoch=epochs,
        )
    # Warm-up, constant rate, linear decay. A run can be extended during the constant phase.
    # The final weights overfit the few patients of a small source, so the decay phase is averaged.
    decay_epochs = 0.6 * epochs
    return Optimisation(
        Muon(groups),
        loss_scale=1,
        rate_factor=lambda epochs_done: min(
            epochs_done / 0.3, 1, (epochs - epochs_done) / decay_epochs
        ),
        average_decay=0.998,
        averaging_start_epoch=epochs - decay_epochs,
    )


def set_learning_rates(optimizer: Optimizer, factor: float) -> None:
    """Set each group's learning rate to `factor` times its peak rate."""
    for group in optimizer.param_groups:
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(group["peak"] * factor)
        else:
            group["lr"] = group["peak"] * factor


def find_pretrained_parameters(network: nn.Module) -> set[nn.Parameter]:
    """Return the parameters of any timm backbone in `network`."""
    return {
        parameter
        for module in network.modules()
        if isinstance(module, TimmBackbone)
        for parameter in module.body.parameters()
    }


def _create_network_groups(recipe: Recipe, network: nn.Module) -> list[dict[str, Any]]:
    pretrained = find_pretrained_parameters(network) if recipe.pretrained else set()
    new_parameters = (
        parameter for parameter in network.parameters() if parameter not in pretrained
    )
    pretrained_parameters = (
        parameter for parameter in network.parameters() if parameter in pretrained
    )
    learning_rate, weight_decay = recipe.learning_rate, recipe.weight_decay
    return [
        *create_parameter_groups(new_parameters, learning_rate, weight_decay),
        *create_parameter_groups(
            pretrained_parameters, learning_rate * recipe.backbone_rate, weight_decay
        ),
    ]
