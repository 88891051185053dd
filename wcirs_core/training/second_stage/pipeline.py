"""The steps that add a second stage to a training run."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from accelerate import Accelerator

from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.detection.detector import Detector
from wcirs_core.detection.model import Model
from wcirs_core.detection.torch_engine import TorchEngine, load_second_stage
from wcirs_core.domain.architecture import SecondStageArchitecture
from wcirs_core.domain.model_card import SecondStageSpec
from wcirs_core.evaluation.scoring import (
    ScoredFrame,
    choose_thresholds,
    compute_threshold,
    score_frames,
)
from wcirs_core.network.detector import Network
from wcirs_core.network.second_stage import SecondStageNetwork, TwoStageNetwork
from wcirs_core.training.calibration_images import load_calibration_images
from wcirs_core.training.distillation.frame_tensors import load_frame_tensors
from wcirs_core.training.epoch_loop import EpochLoop
from wcirs_core.training.quantisation import CALIBRATION_FRAME_COUNT
from wcirs_core.training.recipe import Recipe
from wcirs_core.training.second_stage.export import export_second_stage
from wcirs_core.training.second_stage.trainer import SecondStageTrainer

ARCHITECTURE = SecondStageArchitecture()
_CANDIDATE_SPECIFICITY = 0.7
"""The fraction of the normal validation frames that do not reach the second stage."""


def train_second_stage(
    first_stage: Network,
    epoch_loop: EpochLoop,
    recipe: Recipe,
    initial_model: Model | None,
    accelerator: Accelerator,
) -> TwoStageNetwork:
    """Train from the second stage of `initial_model` if that fits, and otherwise from DINOv2."""
    torch.manual_seed(recipe.seed)
    if initial_model and _can_continue_from(initial_model, recipe):
        second_stage = load_second_stage(initial_model)
    else:
        pretrained = recipe.pretrained and not epoch_loop.checkpoint.path.exists()
        second_stage = SecondStageNetwork(
            ARCHITECTURE, recipe.input_size, len(recipe.classes), pretrained
        )
    frames = load_frame_tensors(
        epoch_loop.training_frames, recipe.classes, recipe.input_size, accelerator.device
    )
    recipe = recipe.model_copy(update={"epochs": recipe.second_stage_epochs})
    trainer = SecondStageTrainer(first_stage, second_stage, frames, recipe, accelerator)
    epoch_loop.run_epochs(trainer)
    return trainer.averaged_network


def _can_continue_from(model: Model, recipe: Recipe) -> bool:
    card = model.card
    return (
        card.second_stage is not None
        and card.second_stage.architecture == ARCHITECTURE
        and (card.classes, card.input_size) == (recipe.classes, recipe.input_size)
    )


def attach_second_stage(
    model: Model,
    network: TwoStageNetwork,
    training_frames: Sequence[LabelledFrame],
    validation_frames: Sequence[LabelledFrame],
) -> Model:
    """Return `model` with the second stage of `network`, whose first stage it must hold.

    The second stage's logits are shifted until the threshold that suits them is that of `model`.
    """
    device = network.second_stage.offset.device

    def score_validation_frames(candidate: torch.nn.Module) -> list[ScoredFrame]:
        return score_frames(Detector(model.card, TorchEngine(candidate, device)), validation_frames)

    first_frames = score_validation_frames(network.first_stage.network)
    first_flag, second_flag = (
        torch.tensor(choose_thresholds(frames).flag).logit(1e-6)
        for frames in (first_frames, score_validation_frames(network))
    )
    network.second_stage.offset.add_(first_flag - second_flag)
    spec = SecondStageSpec(
        architecture=network.second_stage.architecture,
        min_score=choose_candidate_threshold(first_frames),
    )
    images = load_calibration_images(
        training_frames, model.card.input_size, CALIBRATION_FRAME_COUNT
    )
    return replace(
        model,
        card=model.card.model_copy(update={"second_stage": spec}),
        second_stage_data=export_second_stage(network, torch.from_numpy(images)),
    )


def choose_candidate_threshold(scored_frames: Sequence[ScoredFrame]) -> float:
    """Return the lowest first-stage score that makes an image a candidate."""
    if any(scored_frame.frame.is_normal for scored_frame in scored_frames):
        return compute_threshold(_CANDIDATE_SPECIFICITY, scored_frames)
    return choose_thresholds(scored_frames).keep
