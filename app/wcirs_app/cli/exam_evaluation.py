"""The implementation of `wcirs evaluate` for whole exams."""

from pathlib import Path

from wcirs_app.cli.console import (
    open_progress_bar,
    print_json,
    print_line,
    print_message,
    print_table,
)
from wcirs_core.detection.engine import Device
from wcirs_core.detection.model import Model
from wcirs_core.evaluation.exam_report import (
    format_class_table,
    format_exam_table,
    format_summary,
    format_threshold_table,
)
from wcirs_core.evaluation.exams import ExamScorecard
from wcirs_core.learning.exam_evaluation import evaluate_recordings, evaluate_signed_reads
from wcirs_core.library import Library


def evaluate_exams(
    library_directory: Path | None,
    model: Model,
    device: Device,
    single_stage: bool,
    path: Path | None,
    truth_path: Path | None,
    reader: str | None,
) -> ExamScorecard:
    """Evaluate on the recordings at `path`, or if that is None, on the library's signed reads."""
    with Library(library_directory) as library, open_progress_bar() as show_progress:

        def report_progress(name: str, fraction: float) -> None:
            show_progress(fraction, 1, name)

        if path is None:
            return evaluate_signed_reads(
                library, model, reader, device, report_progress, single_stage
            )
        return evaluate_recordings(
            library, model, path, truth_path, device, report_progress, single_stage
        )


def print_exam_scorecard(scorecard: ExamScorecard, as_json: bool) -> None:
    if as_json:
        print_json(scorecard.model_dump(mode="json"))
    else:
        print_line(format_summary(scorecard))
        for format_table in (format_exam_table, format_class_table, format_threshold_table):
            if (table := format_table(scorecard)).rows:
                print()
                print_table(*table)
        print_line("To change the threshold of new scans, use `wcirs model threshold`.")
    for message in (*scorecard.warnings, *scorecard.problems):
        print_message(message)
