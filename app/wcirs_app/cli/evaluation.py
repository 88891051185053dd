"""Commands that measure a model on labelled frames or whole exams."""

from collections.abc import Mapping
from enum import StrEnum
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option, Typer

from wcirs_app.cli.console import (
    open_progress_bar,
    print_json,
    print_line,
    print_message,
    print_table,
)
from wcirs_app.cli.options import (
    DeviceOption,
    JsonOption,
    LabelOption,
    LibraryOption,
    ModelOption,
    OverwriteOption,
    ReaderOption,
    SingleStageOption,
    parse_label_options,
)
from wcirs_core.detection.engine import Device
from wcirs_core.domain.model_card import format_split_metrics
from wcirs_core.files import require_writable
from wcirs_core.formatting import format_count, format_decimal, format_percent

if TYPE_CHECKING:
    from wcirs_core.detection.model import Model
    from wcirs_core.evaluation.scorecard import Evaluation, Scorecard

commands = Typer()


class SplitOption(StrEnum):
    """The choices of `--split`: a `Split`, or all splits together."""

    TRAIN = "train"
    VAL = "val"
    TEST = "test"
    ALL = "all"


@commands.command("evaluate")
def evaluate_model(
    data_path: Annotated[
        Path | None,
        Argument(
            metavar="[DATA]",
            help="A data set of frames, a recording, or a directory of recordings.",
        ),
    ] = None,
    truth_path: Annotated[
        Path | None,
        Option(
            "--truth",
            help="The recording's truth table, or a directory of tables.",
            show_default="the CSV file with the recording's name",
        ),
    ] = None,
    from_library: Annotated[
        bool, Option("--from-library", help="Measure against the signed reads, instead of DATA.")
    ] = False,
    reader: ReaderOption = None,
    threshold: Annotated[
        float | None,
        Option("--threshold", help="The minimum score to flag.", show_default="the model's"),
    ] = None,
    split: Annotated[
        SplitOption | None,
        Option(
            "--split",
            case_sensitive=False,
            help="The split to evaluate.",
            show_default="test if present, otherwise val",
        ),
    ] = None,
    output_path: Annotated[
        Path | None,
        Option(
            "--out",
            help="The HTML page to write.",
            show_default="evaluation.html; none with --json",
        ),
    ] = None,
    predictions_path: Annotated[
        Path | None,
        Option(
            "--predictions",
            help="The CSV file of each frame's prediction.",
            show_default="beside the HTML page",
        ),
    ] = None,
    label_options: LabelOption = None,
    as_json: JsonOption = False,
    overwrite: OverwriteOption = False,
    library_directory: LibraryOption = None,
    model_path: ModelOption = None,
    device: DeviceOption = Device.AUTO,
    single_stage: SingleStageOption = False,
) -> None:
    """Measure a model on labelled frames or whole exams, with the same code as a scan."""
    from wcirs_core.datasets.exam_pairs import has_whole_exams
    from wcirs_core.detection.model_registry import ModelRegistry
    from wcirs_core.detection.thresholds import override_threshold

    if from_library == (data_path is not None):
        raise BadParameter("Specify exactly one of DATA and --from-library.")
    if from_library and truth_path:
        raise BadParameter("--truth needs DATA; --from-library uses the signed reads.")
    if reader is not None and not from_library:
        raise BadParameter("--reader needs --from-library.")
    is_whole_exam = data_path is None or truth_path is not None or has_whole_exams(data_path)
    if is_whole_exam and (split or label_options or predictions_path):
        raise BadParameter("--split, --label and --predictions are for frames, not whole exams.")
    page_path = output_path or (None if as_json else _choose_path("evaluation.html", overwrite))
    if page_path and not (predictions_path or is_whole_exam):
        default_path = page_path.parent / f"{page_path.stem}-predictions.csv"
        predictions_path = _choose_path(default_path, overwrite)
    _check_output_paths(page_path, predictions_path, overwrite)
    model = ModelRegistry(library_directory).load_model(model_path)
    if threshold is not None:
        model = override_threshold(model, threshold)
    if data_path is None or is_whole_exam:
        from wcirs_app.cli.exam_evaluation import evaluate_exams, print_exam_scorecard
        from wcirs_core.evaluation.exam_report import write_exam_page

        scorecard = evaluate_exams(
            library_directory, model, device, single_stage, data_path, truth_path, reader
        )
        print_exam_scorecard(scorecard, as_json)
        if page_path:
            write_exam_page(scorecard, page_path, overwrite)
            print_message(f"Wrote {page_path}.")
        raise Exit(bool(scorecard.problems))
    evaluation = _evaluate_frames(model, device, single_stage, data_path, label_options, split)
    _report_frames(evaluation, as_json, page_path, predictions_path, overwrite)


def _check_output_paths(
    page_path: Path | None, predictions_path: Path | None, overwrite: bool
) -> None:
    if page_path and page_path == predictions_path:
        raise BadParameter(f"--out and --predictions must differ; both are {page_path}.")
    for path in filter(None, (page_path, predictions_path)):
        require_writable(path, overwrite)


def _evaluate_frames(
    model: "Model",
    device: Device,
    single_stage: bool,
    dataset_path: Path,
    label_options: list[str] | None,
    split: SplitOption | None,
) -> "Evaluation":
    from wcirs_core.datasets.loading import read_dataset
    from wcirs_core.detection.devices import load_detector
    from wcirs_core.evaluation.cost import compute_model_cost
    from wcirs_core.evaluation.scorecard import evaluate_detector

    with open_progress_bar() as show_progress:
        return evaluate_detector(
            load_detector(model, device, single_stage=single_stage),
            compute_model_cost(model, single_stage),
            read_dataset(
                dataset_path, parse_label_options(label_options), split != SplitOption.ALL
            ),
            split,
            lambda completed, total: show_progress(
                completed, total, f"{completed:,} of {total:,} frames"
            ),
        )


def _report_frames(
    evaluation: "Evaluation",
    as_json: bool,
    page_path: Path | None,
    predictions_path: Path | None,
    overwrite: bool,
) -> None:
    from wcirs_core.evaluation.predictions import write_predictions
    from wcirs_core.evaluation.report import write_evaluation_page

    if as_json:
        print_json(evaluation.scorecard.model_dump(mode="json"))
    else:
        _print_scorecard(evaluation.scorecard)
    for warning in evaluation.scorecard.warnings:
        print_message(warning)
    for path, write in ((page_path, write_evaluation_page), (predictions_path, write_predictions)):
        if path:
            write(evaluation, path, overwrite)
            print_message(f"Wrote {path}.")


def _choose_path(default_path: Path | str, overwrite: bool) -> Path:
    """Return `default_path`, or if it must not be replaced, the first unused numbered name."""
    first_path = Path(default_path)
    paths = (
        first_path.with_stem(f"{first_path.stem}-{number}") if number > 1 else first_path
        for number in count(1)
    )
    return next(path for path in paths if overwrite or not path.exists())


def _print_scorecard(scorecard: "Scorecard") -> None:
    for source in scorecard.sources:
        print_line(f"{source.source} {scorecard.split}: {format_split_metrics(source)}")
        _print_metrics(
            f"95% intervals over {format_count(source.groups, 'group')}",
            {
                "AUC": source.auc_interval,
                "sensitivity at 95.47%": source.sensitivity_at_paper_specificity_interval,
            },
        )
        if source.normal_frames:
            false_alarm_rate = format_decimal(source.false_alarms_per_10000, 1)
            print_line(f"False alarms per 10,000 normal frames: {false_alarm_rate}")
        rows = (
            (
                class_frames.label,
                class_frames.frames,
                format_percent(class_frames.flagged, 0),
                format_percent(class_frames.named, 0),
            )
            for class_frames in source.classes
        )
        print_table(("Class", "Frames", "Flagged", "Named"), rows)
        print()
    if scorecard.classes:
        _print_box_metrics(scorecard)
    _print_metrics(
        "Agreement with model-labelled boxes",
        {"median IoU": scorecard.median_iou_with_model_labels},
    )
    gflops = f"{format_decimal(scorecard.gflops, 2)} GFLOPs"
    if scorecard.second_stage_gflops:
        gflops += f" and {scorecard.second_stage_gflops:.2f} in the second stage"
    print_line(
        f"{scorecard.parameters:,} parameters, {gflops}, "
        f"{scorecard.fps:,.0f} FPS ({scorecard.engine})"
    )


def _print_box_metrics(scorecard: "Scorecard") -> None:
    _print_metrics(
        "On expert boxes",
        {
            "mAP50": scorecard.map50,
            "mAP50-95": scorecard.map50_95,
            "precision": scorecard.precision,
            "recall": scorecard.recall,
        },
    )
    rows = (
        (
            class_metrics.label,
            class_metrics.lesions,
            *map(format_decimal, (class_metrics.ap50, class_metrics.ap50_95)),
            *map(format_decimal, (class_metrics.precision, class_metrics.recall)),
        )
        for class_metrics in scorecard.classes
    )
    print_table(("Class", "Lesions", "AP50", "AP50-95", "Precision", "Recall"), rows)
    print()


def _print_metrics(title: str, metrics: Mapping[str, float | tuple[float, float] | None]) -> None:
    def format_value(value: float | tuple[float, float]) -> str:
        return (
            " to ".join(map(format_value, value))
            if isinstance(value, tuple)
            else format_decimal(value)
        )

    if formatted_metrics := [
        f"{name} {format_value(value)}" for name, value in metrics.items() if value is not None
    ]:
        print_line(f"{title}: {', '.join(formatted_metrics)}")
