"""The options that override a training preset."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import ValidationError
from typer import BadParameter, Option

from wcirs_core.clinical.lesions import parse_model_label
from wcirs_core.domain.architecture import Scale, compute_box_bins
from wcirs_core.training.recipe import Preset, Recipe

if TYPE_CHECKING:
    from wcirs_core.training.initial_weights import InitialWeights

_PRESET_DEFAULT = "the preset's"
PresetOption = Annotated[
    Preset, Option("--preset", case_sensitive=False, help="See docs/training.md.")
]
InitialWeightsOption = Annotated[
    Path | None,
    Option("--start-from", "--model", help="Initial weights: a model, or YOLOv12 .safetensors."),
]
ClassesOption = Annotated[
    str, Option("--classes", help="Comma-separated lesion labels.", show_default="all in the data")
]
BackboneOption = Annotated[
    str | None,
    Option("--backbone", help="yolov12, or a timm model's name.", show_default=_PRESET_DEFAULT),
]
ScaleOption = Annotated[
    Scale | None,
    Option(
        "--scale", case_sensitive=False, help="The network's size.", show_default=_PRESET_DEFAULT
    ),
]
EpochsOption = Annotated[
    int | None,
    Option(
        "--epochs",
        min=0,
        help="The number of epochs. 0 keeps the network of --start-from.",
        show_default=_PRESET_DEFAULT,
    ),
]
InputSizeOption = Annotated[
    int | None,
    Option("--input-size", min=1, help="The input side, in pixels.", show_default=_PRESET_DEFAULT),
]
BatchSizeOption = Annotated[
    int | None,
    Option(
        "--batch-size", min=1, help="The number of frames per step.", show_default=_PRESET_DEFAULT
    ),
]
LearningRateOption = Annotated[
    float | None,
    Option("--learning-rate", help="The learning rate.", show_default=_PRESET_DEFAULT),
]
BackboneRateOption = Annotated[
    float | None,
    Option(
        "--backbone-rate",
        help="A pretrained backbone's fraction of the learning rate.",
        show_default=_PRESET_DEFAULT,
    ),
]
TransplantsOption = Annotated[
    float | None,
    Option(
        "--transplants",
        help="The fraction of samples that are normal frames with pasted lesions.",
        show_default=_PRESET_DEFAULT,
    ),
]


def apply_recipe_options(
    recipe: Recipe, initial_weights: "InitialWeights | None", classes: str, **options: Any
) -> Recipe:
    """Return `recipe`, overridden first by `initial_weights` and then by the options.

    `classes` is comma-separated. The keys of `options` are fields of `Recipe` or `Architecture`,
    and None values are ignored.
    """
    overrides = {name: value for name, value in options.items() if value is not None}
    settings = recipe.model_dump()
    if initial_weights and initial_weights.model:
        settings["input_size"] = initial_weights.model.card.input_size
    settings |= overrides
    if initial_weights:
        settings["architecture"] = initial_weights.architecture.model_dump()
    if not initial_weights or (initial_weights.model and "input_size" in overrides):
        settings["architecture"]["box_bins"] = compute_box_bins(settings["input_size"])
    settings["architecture"] |= overrides
    try:
        settings["classes"] = [
            parse_model_label(name) for name in classes.split(",") if name.strip()
        ]
        return Recipe.model_validate(settings)
    except ValidationError as error:
        first_error = error.errors()[0]
        option = f"--{first_error['loc'][-1]}".replace("_", "-")
        raise BadParameter(first_error["msg"], param_hint=option) from None
    except ValueError as error:
        raise BadParameter(str(error), param_hint="--classes") from None
