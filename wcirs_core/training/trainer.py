"""The training loop, in one process or in as many as torchrun starts."""

import math
from collections.abc import Iterator
from datetime import timedelta
from typing import cast

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from accelerate.utils import send_to_device
from timm.utils import ModelEmaV3
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel
from torch.utils.data import DataLoader, DistributedSampler

from wcirs_core.errors import InvalidInputError
from wcirs_core.network.detector import Network
from wcirs_core.network.loss import Objective
from wcirs_core.threads import CPU_COUNT
from wcirs_core.training.batches import (
    EpochDataset,
    Sample,
    TrainingInputs,
    collate_samples,
    is_fully_localised,
)
from wcirs_core.training.optimisation import create_optimisation, set_learning_rates
from wcirs_core.training.precision import select_mixed_precision
from wcirs_core.training.recipe import Preset, Recipe

LossTerms = dict[str, float]
"""The value of each loss term, by name."""

MAX_GRADIENT_NORM = 10.0
_MAX_WORKERS = 12
_PROCESS_GROUP_TIMEOUT = timedelta(hours=2)  # other processes wait while the main one validates


def create_accelerator(on_gpu: bool) -> Accelerator:
    """Join the processes that torchrun started, if any, and select this one's device."""
    return Accelerator(
        mixed_precision=select_mixed_precision(on_gpu),
        cpu=not on_gpu,
        kwargs_handlers=[InitProcessGroupKwargs(timeout=_PROCESS_GROUP_TIMEOUT)],
    )


def require_finite_losses(terms: dict[str, Tensor]) -> LossTerms:
    """Copy the loss terms to the host, and stop the run if any has diverged."""
    losses = dict(zip(terms, torch.stack(list(terms.values())).tolist(), strict=True))
    if not all(map(math.isfinite, losses.values())):
        raise InvalidInputError("Training diverged; try a lower learning rate.")
    return losses


class Trainer:
    """Trains a network on the labels of frames that the CPU decodes and augments."""

    def __init__(
        self,
        network: Network,
        training_inputs: TrainingInputs,
        recipe: Recipe,
        accelerator: Accelerator,
    ) -> None:
        self.recipe, self.accelerator, self._training_inputs = recipe, accelerator, training_inputs
        self._on_gpu = accelerator.device.type == "cuda"
        self._network = network.to(accelerator.device)
        self._optimisation = create_optimisation(recipe, network)
        self._moving_average = ModelEmaV3(
            network, self._optimisation.average_decay, use_warmup=True
        )
        self._epoch_mean = AveragedModel(network, use_buffers=True)
        self.state = nn.ModuleDict(
            {"network": network, "average": self._moving_average, "mean": self._epoch_mean}
        )
        self._prepared_network, self.optimizer = self.accelerator.prepare(
            network, self._optimisation.optimizer
        )

    @property
    def averaged_network(self) -> Network:
        """The network with the averaged weights, which validation and export use."""
        return cast(
            Network,
            (self._epoch_mean if self._epoch_mean.n_averaged else self._moving_average).module,
        )

    def run_epoch(self, epoch_index: int) -> Iterator[tuple[float, LossTerms]]:
        """Train for one epoch, yielding the completed epochs and the loss terms after each step."""
        recipe, optimisation, training_inputs = (
            self.recipe,
            self._optimisation,
            self._training_inputs,
        )
        # The paper uses only Eq. 19, which gives no gradient for a lesion without a box.
        with_frame_loss = recipe.preset is not Preset.PAPER or not all(
            is_fully_localised(frame, recipe.classes) for frame in training_inputs.frames
        )
        objective = Objective(recipe.architecture, len(recipe.classes), with_frame_loss)
        loader = self._create_loader(EpochDataset(training_inputs, recipe, epoch_index))
        self._prepared_network.train()
        for step_index, batch in enumerate(loader, epoch_index * len(loader)):
            set_learning_rates(
                self.optimizer, optimisation.rate_factor((step_index + 0.5) / len(loader))
            )
            images, targets = send_to_device(batch, self.accelerator.device, True)
            terms = objective(self._prepared_network(images), targets)._asdict()
            losses = require_finite_losses(terms)
            self.accelerator.backward(sum(terms.values()) * optimisation.loss_scale)
            self.accelerator.clip_grad_norm_(self._prepared_network.parameters(), MAX_GRADIENT_NORM)
            self.optimizer.step()
            self.optimizer.zero_grad()
            self._moving_average.update(self._network, step_index + 1)
            yield (step_index + 1) / len(loader), losses
        if epoch_index + 1 > optimisation.averaging_start_epoch:
            self._epoch_mean.update_parameters(self._moving_average.module)

    def _create_loader(self, dataset: EpochDataset) -> DataLoader[Sample]:
        process_count, rank = self.accelerator.num_processes, self.accelerator.process_index
        sampler: DistributedSampler[Sample] = DistributedSampler(
            dataset, process_count, rank, False
        )
        cores_per_process = CPU_COUNT // process_count
        return DataLoader(
            dataset,
            batch_size=min(self.recipe.batch_size, len(sampler)),
            sampler=sampler,
            drop_last=True,
            collate_fn=collate_samples,
            # On a CPU, the network already uses every core.
            num_workers=min(_MAX_WORKERS, cores_per_process) if self._on_gpu else 0,
            pin_memory=self._on_gpu,
        )
