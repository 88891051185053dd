"""Commands that train models."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Context, Option, Typer

from wcirs_app.cli.console import (
    open_progress_bar,
    print_json,
    print_line,
    print_message,
    print_table,
)
from wcirs_app.cli.models import serialise_card
from wcirs_app.cli.options import (
    DeviceOption,
    JsonOption,
    LabelOption,
    LibraryOption,
    parse_label_options,
)
from wcirs_app.cli.recipes import (
    BackboneOption,
    BackboneRateOption,
    BatchSizeOption,
    ClassesOption,
    EpochsOption,
    InitialWeightsOption,
    InputSizeOption,
    LearningRateOption,
    PresetOption,
    ScaleOption,
    TransplantsOption,
    apply_recipe_options,
)
from wcirs_core.detection.devices import require_torch
from wcirs_core.detection.engine import Device
from wcirs_core.domain.architecture import VARIANTS, Architecture, NetworkComponent
from wcirs_core.domain.enums import Split
from wcirs_core.domain.model_card import format_card_rows, format_split_metrics
from wcirs_core.errors import InvalidStateError
from wcirs_core.formatting import format_decimal
from wcirs_core.training.recipe import RECIPES, Preset, TeacherSize

if TYPE_CHECKING:
    from wcirs_core.datasets.frames import LabelledFrame
    from wcirs_core.training.epoch_loop import TrainingProgress
    from wcirs_core.training.initial_weights import InitialWeights

commands = Typer()

_DATASET_HELP = "A data set; see docs/data.md."


@commands.command("train")
def train_model(
    context: Context,
    output_path: Annotated[Path, Option("--out", help="The model file to write.")],
    dataset_path: Annotated[Path | None, Argument(metavar="[DATA]", help=_DATASET_HELP)] = None,
    from_library: Annotated[
        bool,
        Option("--from-library", help="Fine-tune on the readers' decisions, instead of DATA."),
    ] = False,
    preset: PresetOption = Preset.CAPSULE,
    initial_weights_path: InitialWeightsOption = None,
    classes: ClassesOption = "",
    label_options: LabelOption = None,
    backbone: BackboneOption = None,
    pretrained: Annotated[
        bool,
        Option("--pretrained/--no-pretrained", help="Download a timm backbone's ImageNet weights."),
    ] = True,
    scale: ScaleOption = None,
    excluded_components: Annotated[
        list[NetworkComponent] | None,
        Option("--without", case_sensitive=False, help="Omit a network component. Repeatable."),
    ] = None,
    epochs: EpochsOption = None,
    input_size: InputSizeOption = None,
    batch_size: BatchSizeOption = None,
    learning_rate: LearningRateOption = None,
    backbone_rate: BackboneRateOption = None,
    transplants: TransplantsOption = None,
    teacher_epochs: Annotated[
        int | None,
        Option(
            "--teacher-epochs",
            min=0,
            help="Fine-tune DINOv2 for this many epochs, and distil it into the network.",
            show_default="the preset's",
        ),
    ] = None,
    teacher: Annotated[
        TeacherSize | None,
        Option(
            "--teacher",
            case_sensitive=False,
            help="The size of the DINOv2 teacher.",
            show_default="small, or the preset's",
        ),
    ] = None,
    teacher_model_path: Annotated[
        Path | None,
        Option(
            "--teacher-from",
            help="Distil this model's second stage into the network, and keep that second stage.",
        ),
    ] = None,
    second_stage_epochs: Annotated[
        int,
        Option(
            "--second-stage-epochs",
            min=0,
            help="Then train a second stage, which rescores images, for this many epochs.",
        ),
    ] = 0,
    seed: Annotated[int, Option("--seed", help="The random seed.")] = 0,
    library_directory: LibraryOption = None,
    device: DeviceOption = Device.AUTO,
    as_json: JsonOption = False,
) -> None:
    """Train a model. The same command resumes a run that was interrupted."""
    if from_library == (dataset_path is not None):
        raise BadParameter("Specify exactly one of DATA and --from-library.")
    if teacher_model_path and (teacher or teacher_epochs):
        raise BadParameter("--teacher-from cannot be used with --teacher or --teacher-epochs.")
    require_torch()
    if dataset_path is None:
        from wcirs_app.cli.learning import train_from_library

        _reject_unsupported_options(context)
        if epochs == 0:
            raise BadParameter("--from-library needs --epochs of at least 1; got 0.")
        train_from_library(
            library_directory, initial_weights_path, output_path, epochs, device, as_json
        )
        return
    from wcirs_core.detection.model import Model
    from wcirs_core.detection.model_registry import ModelRegistry
    from wcirs_core.training import run
    from wcirs_core.training.curves import get_curves_path

    initial_weights = _load_initial_weights(initial_weights_path, library_directory)
    teacher_model = None
    if teacher_model_path:
        registry = ModelRegistry(library_directory)
        teacher_model = Model.load(registry.resolve_path(teacher_model_path))
        input_size = input_size or teacher_model.card.input_size
    recipe = apply_recipe_options(
        RECIPES[preset],
        initial_weights,
        classes,
        backbone=backbone,
        pretrained=pretrained,
        scale=scale,
        parts=[component for component in NetworkComponent if component not in excluded_components]
        if excluded_components
        else None,
        epochs=epochs,
        input_size=input_size,
        batch_size=batch_size,
        learning_rate=learning_rate,
        backbone_rate=backbone_rate,
        transplants=transplants,
        teacher_epochs=teacher_epochs,
        teacher=teacher,
        second_stage_epochs=second_stage_epochs,
        seed=seed,
    )
    if teacher and not recipe.teacher_epochs:
        raise BadParameter(f"--teacher {teacher} needs --teacher-epochs of at least 1.")
    with _open_progress_reporter() as on_progress:
        model = run.train(
            _load_frames(dataset_path, label_options),
            output_path,
            recipe,
            initial_weights,
            device,
            on_progress,
            teacher_model,
        )
    if model and as_json:
        print_json(serialise_card(model.card, model.sha256))
    elif model:
        rows = [
            *format_card_rows(model.card, model.sha256),
            ("Curves", str(get_curves_path(output_path))),
        ]
        print_table(("Model", str(output_path)), rows)


@commands.command("ablate")
def run_ablation(
    dataset_path: Annotated[Path, Argument(metavar="DATA", help=_DATASET_HELP)],
    output_directory: Annotated[
        Path, Option("--out", help="The directory for the models and the table.")
    ],
    variants: Annotated[
        str,
        Option(
            "--variants", help="Comma-separated, such as YOLOv12,WCIRS.", show_default="all twelve"
        ),
    ] = ",".join(VARIANTS),
    seed_count: Annotated[
        int, Option("--seeds", min=1, help="The number of runs per variant.")
    ] = 5,
    preset: PresetOption = Preset.CAPSULE,
    initial_weights_path: InitialWeightsOption = None,
    classes: ClassesOption = "",
    label_options: LabelOption = None,
    backbone: BackboneOption = None,
    scale: ScaleOption = None,
    epochs: EpochsOption = None,
    input_size: InputSizeOption = None,
    batch_size: BatchSizeOption = None,
    library_directory: LibraryOption = None,
    device: DeviceOption = Device.AUTO,
    as_json: JsonOption = False,
) -> None:
    """Compare the variants of the paper's Table 8. The same command resumes, or adds runs."""
    variant_names = _parse_variants(variants)
    if (world_size := int(os.environ.get("WORLD_SIZE", 1))) > 1:
        raise InvalidStateError(
            f"An ablation runs in one process, but WORLD_SIZE is {world_size}; "
            "start one per GPU with different --variants."
        )
    require_torch()
    from wcirs_core.training.ablation import Ablation
    from wcirs_core.training.ablation_table import tabulate_runs

    initial_weights = _load_initial_weights(initial_weights_path, library_directory)
    recipe = RECIPES[preset]
    if preset is not Preset.PAPER:
        recipe = recipe.model_copy(update={"architecture": Architecture()})
    recipe = apply_recipe_options(
        recipe,
        initial_weights,
        classes,
        backbone=backbone,
        scale=scale,
        epochs=epochs,
        input_size=input_size,
        batch_size=batch_size,
    )
    ablation = Ablation(
        _load_frames(dataset_path, label_options), output_directory, recipe, initial_weights, device
    )
    with _open_progress_reporter() as on_progress:
        runs = ablation.run_variants(variant_names, seed_count, on_progress)
    rows = tabulate_runs(runs)
    if as_json:
        print_json(
            {
                "runs": [run.model_dump() for run in runs],
                "table": [row.model_dump() for row in rows],
            }
        )
        return
    print_table(
        ("Figure", "Variant", "Seeds", "Mean", "Deviation", "Gain", "t", "p"),
        (
            (
                row.figure,
                row.variant,
                row.seeds,
                *map(format_decimal, (row.mean, row.deviation, row.gain, row.t, row.p)),
            )
            for row in rows
        ),
    )
    print_line(f"The table is also in {ablation.page_path}.")


def _reject_unsupported_options(context: Context) -> None:
    supported_flags = (
        "--out",
        "--from-library",
        "--start-from",
        "--epochs",
        "--library",
        "--device",
        "--json",
    )
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if option.opts[0] not in supported_flags and source and source.name == "COMMANDLINE":
            raise BadParameter(f"{option.opts[0]} cannot be used with --from-library.")


def _load_initial_weights(
    path: Path | None, library_directory: Path | None
) -> "InitialWeights | None":
    from wcirs_core.detection.model_registry import ModelRegistry
    from wcirs_core.training.initial_weights import InitialWeights

    return (
        InitialWeights.load_file(ModelRegistry(library_directory).resolve_path(path))
        if path
        else None
    )


def _load_frames(dataset_path: Path, label_options: list[str] | None) -> list["LabelledFrame"]:
    from wcirs_core.datasets.context_labels import MIN_GROUP_COUNT, list_missing_labels
    from wcirs_core.datasets.loading import read_dataset

    frames, warnings = read_dataset(dataset_path, parse_label_options(label_options))
    for warning in warnings:
        print_message(warning)
    if not any(frame.is_normal for frame in frames if frame.split == Split.VAL):
        print_message(
            "There is no normal frame in val, so the model's false alarms cannot be limited."
        )
    if any(frame.context_label for frame in frames) and (labels := list_missing_labels(frames)):
        print_message(
            f"The model gets no context head: context.csv has {', '.join(labels)} in fewer than "
            f"{MIN_GROUP_COUNT} groups of train."
        )
    return frames


def _parse_variants(text: str) -> list[str]:
    """Return the variants in comma-separated `text`. The paper's "YOLOv12-" prefix is optional."""
    names_by_key = {name.casefold(): name for name in VARIANTS}
    requested_keys = [key.strip().casefold().removeprefix("yolov12-") for key in text.split(",")]
    if not set(requested_keys) <= set(names_by_key):
        raise BadParameter(
            f"expected any of {', '.join(VARIANTS)}; got '{text}'", param_hint="--variants"
        )
    return [name for key, name in names_by_key.items() if key in requested_keys]


@contextmanager
def _open_progress_reporter() -> Iterator[Callable[["TrainingProgress"], None]]:
    """Yield a callback that updates a progress bar and prints validation metrics."""
    with open_progress_bar() as show_progress:

        def report_progress(progress: "TrainingProgress") -> None:
            text, completed_epochs, epoch_count, loss, validation, is_exporting = progress
            if is_exporting:
                print_message(f"{text}: exporting and calibrating, which can take several minutes.")
                return
            if loss is not None:
                text += f": epoch {completed_epochs:.1f} of {epoch_count}, loss {loss:.2f}"
            show_progress(completed_epochs, epoch_count, text)
            for metrics in validation:
                print_message(f"{text}. {metrics.source}: {format_split_metrics(metrics)}")

        yield report_progress
