"""The implementation of `wcirs train --from-library`."""

import shlex
from pathlib import Path

from wcirs_app.cli.console import (
    open_progress_bar,
    print_json,
    print_line,
    print_message,
    print_table,
)
from wcirs_core.detection.engine import Device
from wcirs_core.detection.model_registry import ModelRegistry
from wcirs_core.learning.comparison import COMPARISON_COLUMNS, COMPARISON_LIMITS
from wcirs_core.learning.feedback import learn
from wcirs_core.library import Library


def train_from_library(
    library_directory: Path | None,
    initial_model_path: Path | None,
    output_path: Path,
    epochs: int | None,
    device: Device,
    as_json: bool,
) -> None:
    """Fine-tune a model on the library's decisions, and print its comparison with the original."""
    initial_model = ModelRegistry(library_directory).load_model(initial_model_path)
    with Library(library_directory) as library, open_progress_bar() as show_progress:
        result = learn(
            library,
            initial_model,
            output_path,
            epochs,
            device,
            lambda stage, fraction: show_progress(fraction, 1, stage),
        )
    for warning in result.warnings:
        print_message(warning)
    comparison = result.comparison
    if as_json:
        exam_ids = {
            "learned_from": [exam.id for exam in result.training_exams],
            "held_out": [exam.id for exam in result.held_out_exams],
        }
        print_json({"sha256": result.model.sha256} | exam_ids | comparison.model_dump())
        return
    print_line(result.format_summary())
    print_table(COMPARISON_COLUMNS, comparison.format_rows())
    print_line(COMPARISON_LIMITS)
    print_line(
        "The default model is unchanged. To switch: "
        + shlex.join(["wcirs", "model", "add", str(output_path), "--default"])
        + (f" --library {shlex.quote(str(library_directory))}" if library_directory else "")
    )
