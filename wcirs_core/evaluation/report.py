"""Write an evaluation as a self-contained HTML page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from wcirs_core.evaluation.boxes import ClassBoxMetrics
from wcirs_core.evaluation.error_analysis import BoxOutcome
from wcirs_core.evaluation.flagging import SourceMetrics
from wcirs_core.evaluation.matching import ConfusionMatrix
from wcirs_core.evaluation.scorecard import Evaluation
from wcirs_core.files import format_file_name
from wcirs_core.html_page import create_figure, escape_plot_text, render_page, save_page
from wcirs_core.pixels import Box, RgbArray, resize_square

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EXAMPLE_SIZE = 288
_GROUND_TRUTH_COLOUR, _DETECTION_COLOUR = (80, 255, 80), (0, 229, 255)


def write_evaluation_page(evaluation: Evaluation, path: Path, replace: bool = False) -> None:
    """Write `evaluation` to `path`. An existing file is an error unless `replace` is true."""
    page = render_page(
        "evaluation.html.j2",
        scorecard=evaluation.scorecard,
        missed_examples=evaluation.missed_examples,
        false_examples=evaluation.false_examples,
        plot_precision_recall=plot_precision_recall,
        plot_roc=plot_roc,
        plot_confusion_matrix=plot_confusion_matrix,
        format_file_name=format_file_name,
        draw_example=lambda outcome: _draw_example(outcome, evaluation.scorecard.threshold),
    )
    save_page(path, page, replace)


def _draw_example(outcome: BoxOutcome, threshold: float) -> RgbArray:
    """Draw the boxes on the cropped field of view, which excludes any burned-in text."""
    frame = outcome.scored_frame.frame
    image = resize_square(frame.read_field_pixels(), _EXAMPLE_SIZE)
    font = cv2.FontFace("sans")

    def draw_box(label: str, box: Box, colour: tuple[int, int, int], is_above: bool) -> None:
        scaled_box = frame.map_box_to_input(box, _EXAMPLE_SIZE)
        x1, y1, x2, y2 = map(round, scaled_box)
        cv2.rectangle(image, (x1, y1), (x2, y2), colour, 2 if box == outcome.box else 1)
        baselines = [y1 - 5, y2 + 15] if is_above else [y2 + 15, y1 - 5]
        baseline = next((y for y in baselines if 13 <= y <= _EXAMPLE_SIZE - 4), 15)
        text_origin = min(x1, _EXAMPLE_SIZE - 8 * len(label)), baseline
        cv2.rectangle(image, cv2.getTextSize((0, 0), label, text_origin, font, 14), (0, 0, 0), -1)
        cv2.putText(image, label, text_origin, colour, font, 14)

    for lesion in frame.boxes:
        draw_box(lesion.label, lesion.box, _GROUND_TRUTH_COLOUR, is_above=False)
    for label, score, box in outcome.scored_frame.detections:
        if score >= threshold:
            draw_box(label, box, _DETECTION_COLOUR, is_above=True)
    return image


def plot_precision_recall(classes: Sequence[ClassBoxMetrics]) -> "Figure":
    curves = {
        f"{class_metrics.label} {class_metrics.ap50:.1%}": class_metrics.curve
        for class_metrics in classes
    }
    return _plot_curves(curves, "Recall", "Precision")


def plot_roc(source: SourceMetrics) -> "Figure":
    name = f"AUC {source.auc:.3f}"
    return _plot_curves({name: source.roc}, "False positive rate on normal frames", "Sensitivity")


def plot_confusion_matrix(confusion: ConfusionMatrix) -> "Figure":
    """Plot `confusion`, normalising each row so that no frequent class dominates the colours."""
    counts, labels = np.array(confusion.counts), list(map(escape_plot_text, confusion.labels))
    fractions = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    figure = create_figure(*[max(4.8, 1.8 + 0.36 * len(labels))] * 2)
    axes = figure.subplots()
    axes.pcolormesh(*[np.arange(len(labels))] * 2, fractions, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel="The model's label", ylabel="True label", aspect="equal")
    axes.invert_yaxis()
    for row, column in np.argwhere(counts).tolist():
        text_colour = "white" if fractions[row, column] > 0.55 else "black"
        text = f"{counts[row, column]:,}"
        axes.text(column, row, text, ha="center", va="center", color=text_colour, fontsize=8)
    return figure


def _plot_curves(curves: Mapping[str, Sequence[float]], x_label: str, y_label: str) -> "Figure":
    figure = create_figure(4.8, 4.8)
    axes = figure.subplots()
    for index, (name, curve) in enumerate(curves.items()):
        style = "-" if index < 10 else "--"  # the colours repeat after ten
        axes.plot(np.linspace(0, 1, len(curve)), curve, style, label=escape_plot_text(name))
    axes.set(xlabel=x_label, ylabel=y_label, xlim=(0, 1), ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    return figure
