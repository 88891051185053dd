"""The losses and validation metrics of each epoch, and the page that plots them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from wcirs_core.domain.model_card import SplitMetrics
from wcirs_core.html_page import create_figure, escape_plot_text, render_page, save_page

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class EpochRecord(BaseModel, frozen=True):
    losses: dict[str, float]
    """The mean of each loss term over the epoch."""
    validation: Sequence[SplitMetrics]


def get_curves_path(model_path: Path) -> Path:
    return model_path.with_name(f"{model_path.name}.curves.html")


def write_curves(
    path: Path, model_name: str, epoch_count: int, history: Sequence[EpochRecord]
) -> None:
    """Write the page for a run that has `epoch_count` epochs in total."""
    page = render_page(
        "curves.html.j2",
        model_name=model_name,
        epoch_count=epoch_count,
        history=history,
        figure=_plot_history(history),
    )
    save_page(path, page, replace=True)


def _plot_history(history: Sequence[EpochRecord]) -> "Figure":
    figure = create_figure(10, 3.4)
    loss_axes, auc_axes, sensitivity_axes = figure.subplots(1, 3)
    epoch_numbers = range(1, len(history) + 1)
    for term in history[0].losses:
        loss_axes.plot(epoch_numbers, [record.losses[term] for record in history], ".-", label=term)
    for source_history in zip(*(record.validation for record in history), strict=True):
        # Matplotlib omits a label that starts with an underscore from the legend.
        source = escape_plot_text(source_history[0].source).lstrip("_")
        auc_axes.plot(
            epoch_numbers, [metrics.auc for metrics in source_history], ".-", label=source
        )
        sensitivities = [metrics.sensitivity_at_paper_specificity for metrics in source_history]
        sensitivity_axes.plot(epoch_numbers, sensitivities, ".-", label=source)
    titles = ("Loss on train", "AUC on val", "Sensitivity at 95.47% specificity")
    for axes, title in zip(figure.axes, titles, strict=True):
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)  # type: ignore[call-arg]
        axes.legend(frameon=False)
    return figure
