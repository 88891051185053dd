"""Run the epochs of one network, validating and saving a checkpoint after each."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, Protocol

from accelerate import Accelerator
from torch import nn
from torch.optim import Optimizer

from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.detection.detector import Detector
from wcirs_core.detection.torch_engine import TorchEngine
from wcirs_core.domain.model_card import ModelCard, SplitMetrics
from wcirs_core.evaluation.scoring import choose_thresholds, score_frames, summarise_splits
from wcirs_core.training.checkpoint import Checkpoint
from wcirs_core.training.curves import EpochRecord, get_curves_path, write_curves
from wcirs_core.training.provenance import describe_labels
from wcirs_core.training.recipe import Recipe
from wcirs_core.training.trainer import LossTerms


class TrainingProgress(NamedTuple):
    name: str
    """The file name of the model or teacher in training."""
    epochs_done: float
    epochs: int
    loss: float | None = None
    validation: Sequence[SplitMetrics] = ()
    """Empty except at the end of an epoch."""
    is_exporting: bool = False
    """Whether training has ended, and the model is being exported and calibrated."""


class EpochTrainer(Protocol):
    recipe: Recipe
    accelerator: Accelerator
    optimizer: Optimizer

    @property
    def state(self) -> nn.Module:
        """Every module that a checkpoint must store."""

    @property
    def averaged_network(self) -> Any:
        """The network to validate: a `Network`, or a teacher with the same interface."""

    def run_epoch(self, epoch_index: int, /) -> Iterator[tuple[float, LossTerms]]:
        """Train for one epoch, yielding the number of completed epochs and the loss terms."""


@dataclass(frozen=True)
class EpochLoop:
    output_path: Path
    """The checkpoint and the page of curves are named after it."""
    card: ModelCard
    training_frames: Sequence[LabelledFrame]
    validation_frames: Sequence[LabelledFrame]
    on_progress: Callable[[TrainingProgress], None]

    @property
    def checkpoint(self) -> Checkpoint:
        """The checkpoint, which a run resumes if its card and labels match, apart from `epochs`."""
        settings = self.card.model_dump_json(exclude={"training": {"epochs"}})
        run_hash = hashlib.sha256(
            (settings + describe_labels(self.training_frames)).encode()
        ).hexdigest()
        return Checkpoint(
            self.output_path.with_name(f"{self.output_path.name}.checkpoint"), run_hash
        )

    def create_nested_loop(self, suffix: str, card: ModelCard | None = None) -> "EpochLoop":
        """Return the loop of another network of this run, whose file names end in `suffix`."""
        output_path = self.output_path.with_name(f"{self.output_path.name}.{suffix}")
        return replace(self, output_path=output_path, card=card or self.card)

    def run_epochs(self, trainer: EpochTrainer) -> None:
        """Run the remaining epochs. Only the main process reports progress and writes files."""
        checkpoint, epoch_count = self.checkpoint, trainer.recipe.epochs
        is_main_process = trainer.accelerator.is_main_process
        history = checkpoint.restore_state(trainer.state, trainer.optimizer)
        for epoch_index in range(len(history), epoch_count):
            step_losses = []
            for epochs_done, terms in trainer.run_epoch(epoch_index):
                step_losses.append(terms)
                if is_main_process:
                    self.on_progress(
                        TrainingProgress(
                            self.output_path.name, epochs_done, epoch_count, sum(terms.values())
                        )
                    )
            if is_main_process:
                losses = {
                    term: fmean(step_terms[term] for step_terms in step_losses)
                    for term in step_losses[0]
                }
                validation = self._validate_network(
                    TorchEngine(trainer.averaged_network, trainer.accelerator.device)
                )
                history.append(EpochRecord(losses=losses, validation=validation))
                checkpoint.save_state(trainer.state, trainer.optimizer, history)
                write_curves(
                    get_curves_path(self.output_path), self.output_path.name, epoch_count, history
                )
                loss = sum(losses.values())
                self.on_progress(
                    TrainingProgress(
                        self.output_path.name, epoch_index + 1, epoch_count, loss, validation
                    )
                )

    def _validate_network(self, engine: TorchEngine) -> list[SplitMetrics]:
        scored_frames = score_frames(Detector(self.card, engine), self.validation_frames)
        return summarise_splits(scored_frames, choose_thresholds(scored_frames).flag)
