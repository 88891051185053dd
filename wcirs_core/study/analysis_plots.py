"""The plots of a study's analysis page."""

from typing import TYPE_CHECKING

from wcirs_core.domain.enums import Arm
from wcirs_core.formatting import format_sentence_case
from wcirs_core.html_page import create_figure, escape_plot_text
from wcirs_core.study.analysis import Analysis
from wcirs_core.study.measures import MODEL_ALONE, PERCENT_MEASURES, Measure

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Plot

_ARM_STYLES = {
    Arm.UNAIDED: ("#d9730d", "o", -0.14),
    Arm.AIDED: ("#1f6f9f", "s", 0.14),
    MODEL_ALONE: ("#56616f", "D", 0),
}
"""Each arm's colour, marker, and vertical offset within its reader's row."""


def plot_froc_curves(analysis: Analysis) -> "Plot":
    """Plot the FROC curve of each arm's pooled readers, and that of the model."""
    from matplotlib.ticker import PercentFormatter

    plot = create_figure(7.2, 4)
    axes = plot.subplots()
    for arm, curve in analysis.froc_curves.items():
        colour, marker, _ = _ARM_STYLES[arm]
        is_model = arm == MODEL_ALONE
        axes.plot(
            [0, *(point.false_findings_per_exam for point in curve)],
            [0, *(point.sensitivity for point in curve)],
            color=colour,
            marker=marker,
            markevery=[-1] if is_model else slice(1, None),
            drawstyle="steps-post" if is_model else "default",
            label=format_sentence_case(arm),
            clip_on=False,
        )
    axes.set(xlabel="False findings per exam", ylabel="Lesions found", xlim=(0, None), ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(color="#e6e9ee")
    axes.spines[["top", "right"]].set_visible(False)
    plot.legend(loc="outside lower center", ncols=3, frameon=False)
    return plot


def plot_measures(analysis: Analysis, measures: tuple[Measure, ...]) -> "Plot":
    """Plot a row for each reader, with the estimate and its interval for each arm."""
    from matplotlib.ticker import PercentFormatter

    readers = analysis.readers
    rows = [*((reader,) for reader in readers), ()]
    plot = create_figure(9.6, 1.5 + 0.36 * len(rows))
    legend = {}
    for axes, measure in zip(plot.subplots(1, len(measures), sharey=True), measures, strict=True):
        for metric in analysis.figures:
            value, low, high = metric.estimate
            if metric.measure is measure and metric.arm in _ARM_STYLES and value is not None:
                colour, marker, y_offset = _ARM_STYLES[metric.arm]
                y = rows.index(metric.readers) + y_offset + (metric.arm == MODEL_ALONE)
                if low is not None:
                    axes.plot([low, high], [y, y], color=colour, alpha=0.6, clip_on=False)
                (point,) = axes.plot(value, y, marker, color=colour, clip_on=False, zorder=3)
                legend[format_sentence_case(metric.arm)] = point
        axes.set_title(format_sentence_case(measure), loc="left", fontsize=11)
        axes.set_xlim(0, 1 if measure in PERCENT_MEASURES else None)
        if measure in PERCENT_MEASURES:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.set_yticks(
            range(len(rows) + 1),
            [*map(_format_reader_label, readers), "All readers", "Model alone"],
        )
        axes.set_ylim(len(rows) + 0.5, -0.5)
        axes.grid(axis="x", color="#e6e9ee")
        axes.tick_params(left=False, labelsize=9)
        axes.spines[["top", "right", "left"]].set_visible(False)
    plot.legend(legend.values(), legend, loc="outside lower center", ncols=3, frameon=False)
    return plot


def _format_reader_label(reader: str) -> str:
    return escape_plot_text(reader if len(reader) <= 24 else f"{reader[:23]}…")
