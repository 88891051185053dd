"""The settings of a training run, and their presets."""

import operator
from enum import StrEnum
from typing import Annotated

from pydantic import BaseModel, Field

from wcirs_core.domain.architecture import Architecture, Scale


class Preset(StrEnum):
    """A scheme for sampling, augmentation and optimisation."""

    CAPSULE = "capsule"
    """The default, designed for few patients, few boxes and a short run."""
    DISTILLED = "distilled"
    """A long distillation from DINOv2-large, which needs a GPU."""
    PAPER = "paper"
    """The settings in section 4.6 of the paper."""


class TeacherSize(StrEnum):
    """The size of the DINOv2 backbone of a teacher."""

    SMALL = "small"
    BASE = "base"
    LARGE = "large"


class Recipe(BaseModel, frozen=True):
    preset: Preset = Preset.CAPSULE
    architecture: Architecture = Architecture(
        backbone="mobilenetv4_conv_small.e2400_r224_in1k", scale=Scale.T, box_bins=8
    )
    pretrained: bool = True
    """Start a timm backbone from its ImageNet weights, which are downloaded once."""
    classes: tuple[str, ...] = ()
    """Empty selects every class of the training frames and of the initial model."""
    input_size: Annotated[int, Field(ge=64, le=2048, multiple_of=32)] = 224
    epochs: Annotated[int, Field(ge=0)] = 25
    """0 keeps the first stage of the initial model unchanged."""
    batch_size: Annotated[int, Field(ge=2)] = 32
    """The batch size of each process."""
    learning_rate: Annotated[float, Field(gt=0)] = 0.002
    backbone_rate: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The fraction of `learning_rate` for a pretrained timm backbone. At the full rate, Muon
    destroys the pretrained features, and the neck learns to ignore the deeper levels."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.05
    transplants: Annotated[float, Field(ge=0, le=0.9)] = 0.25
    """The fraction of samples that are normal frames with transplanted lesions."""
    teacher_epochs: Annotated[int, Field(ge=0)] = 0
    """If above 0, a teacher is trained for this many epochs and distilled into the network."""
    seed: Annotated[int, Field(ge=0)] = 0
    teacher: TeacherSize | None = None
    """None selects the small teacher, if `teacher_epochs` is above 0."""
    second_stage_epochs: Annotated[int, Field(ge=0, exclude_if=operator.not_)] = 0
    """If above 0, a second stage is trained for this many epochs, after the first stage."""


RECIPES = {
    Preset.CAPSULE: Recipe(),
    Preset.DISTILLED: Recipe(
        preset=Preset.DISTILLED,
        epochs=100,
        batch_size=192,
        learning_rate=0.003,
        backbone_rate=0.35,
        weight_decay=0.03,
        transplants=0.2,
        teacher_epochs=10,
        teacher=TeacherSize.LARGE,
    ),
    Preset.PAPER: Recipe(
        preset=Preset.PAPER,
        architecture=Architecture(scale=Scale.M),
        input_size=640,
        epochs=500,
        batch_size=8,
        learning_rate=0.01,
        backbone_rate=1,
        weight_decay=0.0005,
        transplants=0.1,
    ),
}
