"""The epoch loop that the teacher's and the student's trainers share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.optim import Optimizer

from wcirs_core.training.recipe import Recipe
from wcirs_core.training.trainer import LossTerms, require_finite_losses

_STEPS_PER_REPORT = 20  # each report synchronises with the device


class DeviceTrainer(ABC):
    """Runs steps that sample their own batches, with the interface of `EpochTrainer`."""

    state: nn.Module
    optimizer: Optimizer

    def __init__(
        self, recipe: Recipe, accelerator: Accelerator, frame_count: int, batch_size: int
    ) -> None:
        self.recipe, self.accelerator, self.batch_size = recipe, accelerator, batch_size
        self._steps_per_epoch = math.ceil(frame_count / (batch_size * accelerator.num_processes))

    @property
    @abstractmethod
    def averaged_network(self) -> Any:
        """The network with the averaged weights, which validation and export use."""

    @abstractmethod
    def run_step(self, step_index: int, progress: float) -> dict[str, Tensor]:
        """Train on one batch and return its loss terms. `progress` runs from 0 to 1."""

    def run_epoch(self, epoch_index: int) -> Iterator[tuple[float, LossTerms]]:
        """Yield the number of completed epochs and the latest loss terms, every few steps."""
        torch.manual_seed(hash((self.recipe.seed, epoch_index, self.accelerator.process_index)))
        step_count = self._steps_per_epoch
        for completed_count in range(1, step_count + 1):
            step_index = epoch_index * step_count + completed_count - 1
            terms = self.run_step(
                step_index, (step_index + 0.5) / (self.recipe.epochs * step_count)
            )
            if completed_count % _STEPS_PER_REPORT == 0 or completed_count == step_count:
                losses = require_finite_losses(terms)
                yield epoch_index + completed_count / step_count, losses


def can_compile(device: torch.device) -> bool:
    """Return whether `device` is a GPU and Triton, which `torch.compile` needs, is installed."""
    return device.type == "cuda" and find_spec("triton") is not None


def apply_gradients(
    optimizer: Optimizer, parameters: Sequence[Any], accelerator: Accelerator, max_norm: float
) -> None:
    """Average the gradients over the processes, clip them to `max_norm`, and take a step."""
    if accelerator.num_processes > 1:
        for parameter in parameters:
            parameter.grad = accelerator.reduce(parameter.grad, "mean")
    nn.utils.clip_grad_norm_(parameters, max_norm)
    optimizer.step()
    optimizer.zero_grad()
