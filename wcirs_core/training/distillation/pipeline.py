"""Train or load the teachers of a distilled run, which then label views for its student."""

import torch
from accelerate import Accelerator

from wcirs_core.detection.model import Model
from wcirs_core.network.teacher import Teacher
from wcirs_core.training.distillation.device_trainer import can_compile
from wcirs_core.training.distillation.frame_tensors import FrameTensors, load_frame_tensors
from wcirs_core.training.distillation.pseudo_labels import add_pseudo_labels
from wcirs_core.training.distillation.second_stage_teacher import SecondStageTeacher
from wcirs_core.training.distillation.targets import TeacherFunction, ViewLabeller
from wcirs_core.training.distillation.teacher_settings import TEACHER_SETTINGS
from wcirs_core.training.distillation.teacher_trainer import TeacherTrainer
from wcirs_core.training.epoch_loop import EpochLoop
from wcirs_core.training.provenance import create_card
from wcirs_core.training.recipe import Recipe, TeacherSize


def create_view_labeller(
    epoch_loop: EpochLoop,
    recipe: Recipe,
    teacher_model: Model | None,
    accelerator: Accelerator,
) -> ViewLabeller:
    """Return the source of soft targets: the second stage of `teacher_model`, or new teachers.

    `epoch_loop` is the student's. Each new teacher's checkpoint and curves are named after its
    output path.
    """
    if accelerator.device.type == "cuda":
        torch.set_float32_matmul_precision("high")
    frames = load_frame_tensors(
        epoch_loop.training_frames, recipe.classes, recipe.input_size, accelerator.device
    )
    teacher: TeacherFunction
    if teacher_model:
        teacher = SecondStageTeacher(teacher_model).to(accelerator.device)
    else:
        teacher, frames = _train_teachers(epoch_loop, frames, recipe, accelerator)
    torch.manual_seed(recipe.seed)  # every process must start from the same projection
    batch_size = TEACHER_SETTINGS[recipe.teacher or TeacherSize.SMALL].batch_size
    return ViewLabeller(teacher, frames, batch_size, recipe.transplants)


def list_teacher_loops(
    epoch_loop: EpochLoop, recipe: Recipe
) -> list[tuple[TeacherSize, EpochLoop]]:
    """Return the teachers of `recipe` in training order, each with its epoch loop."""
    if not recipe.teacher:
        return []
    sizes = {"box-teacher": TEACHER_SETTINGS[recipe.teacher].box_teacher, "teacher": recipe.teacher}
    card = create_card(_create_teacher_recipe(recipe), epoch_loop.training_frames, None)
    return [
        (size, epoch_loop.create_nested_loop(suffix, card))
        for suffix, size in sizes.items()
        if size
    ]


def _create_teacher_recipe(recipe: Recipe) -> Recipe:
    """Return only the settings that affect a teacher, so that it survives changes to the rest."""
    settings = {"pretrained", "classes", "input_size", "seed", "teacher"}
    return Recipe(epochs=recipe.teacher_epochs, **recipe.model_dump(include=settings))


def _train_teachers(
    epoch_loop: EpochLoop, frames: FrameTensors, recipe: Recipe, accelerator: Accelerator
) -> tuple[Teacher, FrameTensors]:
    """Return the recipe's last teacher, and `frames` with its model-labelled boxes."""
    # A model-labelled box may omit a lesion, so only the data's own boxes define background.
    is_located, boxed_frames = frames.is_located, frames
    for size, teacher_loop in list_teacher_loops(epoch_loop, recipe):
        teacher = _train_teacher(size, teacher_loop, boxed_frames, is_located, recipe, accelerator)
        boxed_frames = add_pseudo_labels(frames, teacher)
    if can_compile(accelerator.device):
        teacher.compile_blocks()
    return teacher, boxed_frames


def _train_teacher(
    size: TeacherSize,
    epoch_loop: EpochLoop,
    frames: FrameTensors,
    is_located: torch.Tensor,
    recipe: Recipe,
    accelerator: Accelerator,
) -> Teacher:
    """Return the teacher with the averaged weights of `epoch_loop`, ready for inference."""
    settings, class_count = TEACHER_SETTINGS[size], len(recipe.classes)
    torch.manual_seed(recipe.seed)
    pretrained = recipe.pretrained and not epoch_loop.checkpoint.path.exists()
    teacher = Teacher(settings.backbone, settings.input_size, class_count, pretrained)
    teacher_recipe = _create_teacher_recipe(recipe)
    trainer = TeacherTrainer(teacher, settings, frames, is_located, teacher_recipe, accelerator)
    epoch_loop.run_epochs(trainer)
    averaged = trainer.averaged_teacher
    if averaged.uses_bf16:
        averaged.body.bfloat16()
    return averaged.eval().requires_grad_(False)
