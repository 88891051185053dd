"""Present a whole-exam evaluation as text, and as a self-contained HTML page."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wcirs_core.evaluation.exams import ExamScorecard, ReferenceSource
from wcirs_core.formatting import format_count, format_decimal, format_image_range
from wcirs_core.html_page import create_figure, render_page, save_page

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class FormattedTable(NamedTuple):
    columns: list[str]
    rows: list[list[str]]


def format_summary(scorecard: ExamScorecard) -> str:
    """Return the main result in two sentences."""
    rate = scorecard.false_findings_per_1000
    return (
        f"At the threshold {scorecard.threshold:.3f}, {scorecard.model} finds "
        f"{scorecard.sightings_found:,} of {format_count(scorecard.sightings, 'sighting')} in the "
        f"{scorecard.reference} of {format_count(len(scorecard.exams), 'exam')}. "
        f"It proposes {format_count(scorecard.false_findings, 'false finding')}"
        + ("." if rate is None else f", or {rate:,.1f} per 1,000 normal images.")
    )


def format_threshold_table(scorecard: ExamScorecard) -> FormattedTable:
    """Return one row for each of `scorecard.list_summary_points()`."""
    added_columns = [f"Reader-added, of {scorecard.reader_added:,}"] * bool(scorecard.reader_added)
    columns = ["Threshold", "Level", f"Found, of {scorecard.sightings:,}", *added_columns]
    rows = [
        [
            format_decimal(point.threshold),
            level_name,
            f"{point.sightings_found:,}",
            *[f"{point.reader_added_found:,}"] * len(added_columns),
            f"{point.false_findings:,}",
            format_decimal(point.false_findings_per_1000, 1),
        ]
        for level_name, point in scorecard.list_summary_points()
    ]
    return FormattedTable([*columns, "False findings", "Per 1,000 normal images"], rows)


def format_exam_table(scorecard: ExamScorecard) -> FormattedTable:
    rows = [
        [
            exam.name,
            f"{exam.images:,}",
            f"{exam.sightings_found:,} of {exam.sightings:,}",
            f"{exam.false_findings:,}",
            format_decimal(exam.false_findings_per_1000, 1),
        ]
        for exam in scorecard.exams
    ]
    columns = ["Exam", "Images", "Found", "False findings", "Per 1,000 normal images"]
    return FormattedTable(columns, rows)


def format_class_table(scorecard: ExamScorecard) -> FormattedTable:
    rows = [
        [counts.label, f"{counts.sightings_found:,} of {counts.sightings:,}"]
        for counts in scorecard.classes
    ]
    return FormattedTable(["Class", "Found"], rows)


def format_missed_table(scorecard: ExamScorecard) -> FormattedTable:
    rows = [
        [
            exam.name,
            format_image_range(sighting.first, sighting.last),
            ", ".join(sighting.labels),
            format_decimal(sighting.score),
        ]
        for exam in scorecard.exams
        for sighting in exam.sighting_list
        if (sighting.score or 0) < scorecard.threshold
    ]
    return FormattedTable(["Exam", "Images", "Label", "Top score"], rows)


def write_exam_page(scorecard: ExamScorecard, path: Path, replace: bool = False) -> None:
    """Write `scorecard` to `path`. An existing file is an error unless `replace` is true."""
    has_curve = scorecard.sightings and scorecard.normal_images
    page = render_page(
        "exam_evaluation.html.j2",
        scorecard=scorecard,
        summary=format_summary(scorecard),
        figure=_plot_froc(scorecard) if has_curve else None,
        tables={
            "Thresholds": format_threshold_table(scorecard),
            "Exams": format_exam_table(scorecard),
            "Classes": format_class_table(scorecard),
            "Missed sightings": format_missed_table(scorecard),
        },
    )
    save_page(path, page, replace)


def _plot_froc(scorecard: ExamScorecard) -> "Figure":
    figure = create_figure()
    axes = figure.subplots()
    rates = [point.false_findings_per_1000 or 0 for point in scorecard.froc]
    axes.plot(rates, [point.sightings_found for point in scorecard.froc])
    for level, point in scorecard.levels.items():
        position = point.false_findings_per_1000 or 0, point.sightings_found
        axes.plot(*position, "o", label=f"{level} ({point.threshold:.3f})", clip_on=False)
    is_aided = scorecard.reference is ReferenceSource.SIGNED_READS
    axes.set(
        xlabel="False findings per 1,000 normal images",
        ylabel=f"{'Confirmed findings' if is_aided else 'Sightings'} found",
        xlim=(0, None),
        ylim=(0, scorecard.sightings * 1.02),
    )
    axes.locator_params(axis="y", integer=True)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right", frameon=False)
    return figure
