"""The tasks that fine-tune and measure a model in a worker process.

Their results hold only text and numbers, so that the window loads no training code to show them.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wcirs_app.state.worker_process import ProgressCallback
from wcirs_core.detection.engine import Device
from wcirs_core.detection.model_registry import ModelRegistry
from wcirs_core.files import create_scratch_directory
from wcirs_core.library import Library


class ModelTaskInput(NamedTuple):
    library_directory: Path
    model_path: Path
    device: Device


class ResultText(NamedTuple):
    summary: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    warnings: Sequence[str]


class LearningOutcome(NamedTuple):
    text: ResultText
    model_name: str
    """The name of the new model in the library."""


class MeasurementOutcome(NamedTuple):
    text: ResultText
    model_path: Path
    thresholds: Sequence[float]
    """The threshold of each row of `text`."""
    current_threshold: float


def learn_from_decisions(
    task_input: ModelTaskInput, on_progress: ProgressCallback
) -> LearningOutcome:
    """Fine-tune the model, and add the result to the library without making it the default."""
    from wcirs_core.learning.comparison import COMPARISON_COLUMNS, COMPARISON_LIMITS
    from wcirs_core.learning.feedback import learn

    library_directory, model_path, device = task_input
    registry = ModelRegistry(library_directory)
    with (
        Library(library_directory) as library,
        create_scratch_directory(library.directory) as scratch_directory,
    ):
        output_path = scratch_directory / "tuned.wcirs"
        model = registry.load_model(model_path)
        result = learn(library, model, output_path, device=device, on_progress=on_progress)
        model_name = registry.add_model(output_path)
    rows, warnings = result.comparison.format_rows(), [COMPARISON_LIMITS, *result.warnings]
    return LearningOutcome(
        ResultText(result.format_summary(), COMPARISON_COLUMNS, rows, warnings), model_name
    )


def measure_on_signed_reads(
    task_input: ModelTaskInput, on_progress: ProgressCallback
) -> MeasurementOutcome:
    from wcirs_core.evaluation.exam_report import format_summary, format_threshold_table
    from wcirs_core.learning.exam_evaluation import evaluate_signed_reads

    library_directory, model_path, device = task_input
    model = ModelRegistry(library_directory).load_model(model_path)
    with Library(library_directory) as library:
        scorecard = evaluate_signed_reads(
            library, model, None, device, lambda _, fraction: on_progress("Measuring", fraction)
        )
    columns, rows = format_threshold_table(scorecard)
    return MeasurementOutcome(
        ResultText(format_summary(scorecard), columns, rows, scorecard.warnings),
        model_path,
        [point.threshold for _, point in scorecard.list_summary_points()],
        scorecard.threshold,
    )
