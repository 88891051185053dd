"""Adapt a model to a few labelled frames, with a short run at a low learning rate."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.detection.devices import should_use_gpu
from wcirs_core.detection.engine import Device
from wcirs_core.detection.model import Model
from wcirs_core.network.detector import Network
from wcirs_core.training.batches import TrainingInputs
from wcirs_core.training.export import export_model
from wcirs_core.training.initial_weights import InitialWeights
from wcirs_core.training.provenance import create_card
from wcirs_core.training.recipe import Recipe
from wcirs_core.training.trainer import Trainer, create_accelerator

TARGET_SAMPLE_COUNT = 8000
MAX_EPOCHS = 20
LEARNING_RATE = 0.0005
MIN_UPDATE_FRACTION = 0.5
FULL_UPDATE_FRAME_COUNT = 2000


def fine_tune_model(
    model: Model,
    frames: Sequence[LabelledFrame],
    epochs: int | None = None,
    device: Device = Device.AUTO,
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> Model:
    """Return `model` with its first stage fine-tuned on `frames`, and any second stage unchanged.

    By default, `epochs` gives about `TARGET_SAMPLE_COUNT` samples, up to `MAX_EPOCHS`.
    `on_progress` receives the completed fraction. The thresholds are unchanged, because there are
    no normal frames on which to calibrate them. The result has no context head, because training
    changes the features on which one was fitted.
    """
    initial_weights = InitialWeights.create_from_model(model)
    recipe = Recipe(
        architecture=initial_weights.architecture,
        classes=model.card.classes,
        input_size=model.card.input_size,
        epochs=epochs or min(MAX_EPOCHS, math.ceil(TARGET_SAMPLE_COUNT / len(frames))),
        learning_rate=LEARNING_RATE,
        backbone_rate=1,
        weight_decay=0,
        transplants=0,
    )
    torch.manual_seed(recipe.seed)
    network = initial_weights.build_network(recipe.architecture, recipe.classes)
    initial_network = copy.deepcopy(network)
    trainer = Trainer(
        network, TrainingInputs(frames), recipe, create_accelerator(should_use_gpu(device))
    )
    for epoch_index in range(recipe.epochs):
        for epochs_done, _ in trainer.run_epoch(epoch_index):
            on_progress(epochs_done / recipe.epochs)
    tuned_network = trainer.averaged_network.cpu()
    shrink_update(tuned_network, initial_network, len(frames))
    card = create_card(recipe, frames, initial_weights)
    tuned = export_model(tuned_network, card)
    card_updates = {
        "name": f"{card.name}-tuned",
        "thresholds": model.card.thresholds,
        "second_stage": model.card.second_stage,
    }
    return replace(
        tuned,
        card=tuned.card.model_copy(update=card_updates),
        second_stage_data=model.second_stage_data,
    )


def shrink_update(tuned_network: Network, initial_network: Network, frame_count: int) -> None:
    """Move `tuned_network` towards `initial_network` in place, further for a lower `frame_count`.

    Training on few frames erases much of what a network learned from other patients. Weights
    between the two retain most of it (WiSE-FT; Wortsman et al., 2022).
    """
    update_fraction = min(max(frame_count / FULL_UPDATE_FRAME_COUNT, MIN_UPDATE_FRACTION), 1)
    initial_state = initial_network.state_dict()
    for name, tensor in tuned_network.state_dict().items():
        if tensor.is_floating_point():
            tensor.lerp_(initial_state[name], 1 - update_fraction)
