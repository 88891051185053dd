"""A complete training run, from labelled frames to a calibrated model file."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from accelerate import Accelerator

from wcirs_core.clinical.lesions import MODEL_LABELS
from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.detection.devices import load_detector, should_use_gpu
from wcirs_core.detection.engine import Device
from wcirs_core.detection.model import Model
from wcirs_core.detection.torch_engine import load_network, load_second_stage
from wcirs_core.domain.enums import Split
from wcirs_core.errors import DatasetError, InvalidInputError
from wcirs_core.evaluation.scoring import choose_thresholds, score_frames, summarise_splits
from wcirs_core.files import require_writable
from wcirs_core.network.detector import Network
from wcirs_core.network.second_stage import TwoStageNetwork
from wcirs_core.training.batches import TrainingInputs
from wcirs_core.training.context_fitting import fit_context_head
from wcirs_core.training.distillation.pipeline import create_view_labeller, list_teacher_loops
from wcirs_core.training.distillation.student_trainer import StudentTrainer
from wcirs_core.training.epoch_loop import EpochLoop, EpochTrainer, TrainingProgress
from wcirs_core.training.export import export_model
from wcirs_core.training.initial_weights import InitialWeights
from wcirs_core.training.provenance import create_card
from wcirs_core.training.quantisation import add_int8_graph
from wcirs_core.training.recipe import Recipe, TeacherSize
from wcirs_core.training.second_stage.pipeline import attach_second_stage, train_second_stage
from wcirs_core.training.trainer import Trainer, create_accelerator
from wcirs_core.training.transplant import find_donors


def train(
    frames: Sequence[LabelledFrame],
    output_path: Path,
    recipe: Recipe,
    initial_weights: InitialWeights | None = None,
    device: Device = Device.AUTO,
    on_progress: Callable[[TrainingProgress], None] = lambda progress: None,
    teacher_model: Model | None = None,
) -> Model | None:
    """Train on `train`, set the thresholds on `val`, and record `val` and `test` in the card.

    After each epoch, a checkpoint and a page of curves are written beside `output_path`; repeating
    the call resumes from that checkpoint. In a distributed run, only the main process reports
    progress, writes files and returns the model; the others return None.

    The second stage of `teacher_model` replaces the recipe's teachers, and becomes the second stage
    of the result. That model sets the classes, and `recipe` must have its input size.
    """
    require_writable(output_path, replace=False)
    training_frames, validation_frames, test_frames = (
        [frame for frame in frames if frame.split == split] for split in Split
    )
    recipe = _complete_recipe(recipe, training_frames, initial_weights, teacher_model)
    if len(training_frames) < 2 or not any(
        frame.lesions or frame.is_normal for frame in validation_frames
    ):
        raise DatasetError(
            "Training needs at least 2 frames in train, and a lesion or normal frame in val to set "
            f"the thresholds; got {len(training_frames)} in train and "
            f"{len(validation_frames)} in val."
        )
    epoch_loop = EpochLoop(
        output_path,
        create_card(recipe, training_frames, initial_weights, teacher_model),
        training_frames,
        validation_frames,
        on_progress,
    )
    epoch_loop.checkpoint.require_same_run()
    accelerator = create_accelerator(should_use_gpu(device))

    initial_model = initial_weights.model if initial_weights else None
    if initial_model and not recipe.epochs:
        network = load_network(initial_model).to(accelerator.device).eval()
    else:
        network = _train_first_stage(
            epoch_loop, recipe, initial_weights, teacher_model, accelerator, device
        )
    second_stage_loop = epoch_loop.create_nested_loop("second-stage")
    two_stage_network = None
    if recipe.second_stage_epochs:
        two_stage_network = train_second_stage(
            network, second_stage_loop, recipe, teacher_model or initial_model, accelerator
        )
    elif teacher_model:
        second_stage = load_second_stage(teacher_model).to(accelerator.device)
        two_stage_network = TwoStageNetwork(network, second_stage).eval()
    accelerator.end_training()
    if not accelerator.is_main_process:
        return None

    on_progress(TrainingProgress(output_path.name, recipe.epochs, recipe.epochs, is_exporting=True))
    fit_context_head(network, training_frames, recipe.input_size)
    model = export_model(network, epoch_loop.card)
    model = add_int8_graph(model, training_frames, validation_frames)
    if two_stage_network:
        model = attach_second_stage(model, two_stage_network, training_frames, validation_frames)
    calibrate_model(model, validation_frames, test_frames).save(output_path)
    teacher_loops = (loop for _, loop in list_teacher_loops(epoch_loop, recipe))
    for loop in (epoch_loop, second_stage_loop, *teacher_loops):
        loop.checkpoint.path.unlink(missing_ok=True)
    return Model.load(output_path)


def _train_first_stage(
    epoch_loop: EpochLoop,
    recipe: Recipe,
    initial_weights: InitialWeights | None,
    teacher_model: Model | None,
    accelerator: Accelerator,
    device: Device,
) -> Network:
    torch.manual_seed(recipe.seed)
    if initial_weights:
        network = initial_weights.build_network(recipe.architecture, recipe.classes)
    else:
        pretrained = recipe.pretrained and not epoch_loop.checkpoint.path.exists()
        network = Network(recipe.architecture, len(recipe.classes), pretrained)
    trainer: EpochTrainer
    if recipe.teacher or teacher_model:
        labeller = create_view_labeller(epoch_loop, recipe, teacher_model, accelerator)
        trainer = StudentTrainer(network, labeller, recipe, accelerator)
    else:
        locator = (
            load_detector(initial_weights.model, device)
            if initial_weights and initial_weights.model
            else None
        )
        frames = epoch_loop.training_frames
        donors = find_donors(frames, recipe.classes, locator) if recipe.transplants else []
        trainer = Trainer(network, TrainingInputs(frames, donors), recipe, accelerator)
    epoch_loop.run_epochs(trainer)
    averaged_network: Network = trainer.averaged_network
    return averaged_network


def calibrate_model(
    model: Model, validation_frames: Sequence[LabelledFrame], test_frames: Sequence[LabelledFrame]
) -> Model:
    """Return `model` with thresholds and results measured on its exported graph, on the CPU."""
    detector = load_detector(model, Device.CPU)
    scored_frames = score_frames(detector, validation_frames)
    thresholds = choose_thresholds(scored_frames)
    results = summarise_splits(scored_frames + score_frames(detector, test_frames), thresholds.flag)
    card_updates = {"thresholds": thresholds, "results": tuple(results)}
    return replace(model, card=model.card.model_copy(update=card_updates))


def _complete_recipe(
    recipe: Recipe,
    frames: Sequence[LabelledFrame],
    initial_weights: InitialWeights | None,
    teacher_model: Model | None,
) -> Recipe:
    """Return `recipe` with its classes and its teacher selected, or raise if it cannot run."""
    if teacher_model:
        recipe = _adapt_to_teacher(recipe, teacher_model)
    else:
        classes = _select_classes(recipe, frames, initial_weights)
        recipe = recipe.model_copy(update={"classes": classes})
    teacher_size = (recipe.teacher or TeacherSize.SMALL) if recipe.teacher_epochs else None
    recipe = recipe.model_copy(update={"teacher": teacher_size})
    if not recipe.epochs:
        _require_trained_first_stage(recipe, initial_weights.model if initial_weights else None)
    return recipe


def _select_classes(
    recipe: Recipe, frames: Sequence[LabelledFrame], initial_weights: InitialWeights | None
) -> tuple[str, ...]:
    """Return the classes to train, in the order of `MODEL_LABELS`."""
    available_labels = {label for frame in frames for label in frame.lesions} & set(MODEL_LABELS)
    if not available_labels:
        raise DatasetError("The train split has no lesion of a class that a model can learn.")
    available_labels.update(initial_weights.classes if initial_weights else ())
    if missing_labels := set(recipe.classes) - available_labels:
        raise DatasetError(f"The train split has no frame of {', '.join(sorted(missing_labels))}.")
    return tuple(label for label in MODEL_LABELS if label in (recipe.classes or available_labels))


def _adapt_to_teacher(recipe: Recipe, teacher_model: Model) -> Recipe:
    """Return `recipe` with the classes of `teacher_model`, and without teachers of its own."""
    card = teacher_model.card
    if not card.second_stage:
        raise InvalidInputError(f"{card.name} has no second stage, so it cannot be a teacher.")
    if recipe.input_size != card.input_size or set(recipe.classes) not in (set(), {*card.classes}):
        raise InvalidInputError(
            f"The teacher {card.name} needs input_size={card.input_size} and the classes "
            f"{', '.join(card.classes)}; got input_size={recipe.input_size} and "
            f"{', '.join(recipe.classes) or 'no choice of classes'}."
        )
    return recipe.model_copy(update={"classes": card.classes, "teacher_epochs": 0})


def _require_trained_first_stage(recipe: Recipe, initial_model: Model | None) -> None:
    card = initial_model.card if initial_model else None
    expected = (recipe.architecture, recipe.classes, recipe.input_size)
    if not card or (card.architecture, card.classes, card.input_size) != expected:
        raise InvalidInputError(
            "epochs=0 needs an initial model with the network, input size and classes of this run "
            f"({', '.join(recipe.classes)})."
        )
