"""Summarise ablation runs as means, standard deviations and the paired t-test of Eq. 29."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

from pydantic import BaseModel
from scipy.stats import ttest_1samp

from wcirs_core.domain.architecture import BASELINE_VARIANT, VARIANTS
from wcirs_core.html_page import render_page, save_page
from wcirs_core.training.recipe import Recipe


class AblationRun(BaseModel, frozen=True):
    variant: str
    seed: int
    figures: dict[str, float]
    """Metrics on `test`, by name. A metric that is undefined for the data is omitted."""


class AblationRow(BaseModel, frozen=True):
    figure: str
    variant: str
    seeds: int
    mean: float
    deviation: float | None
    gain: float | None
    """The mean difference from the baseline's run with the same seed."""
    t: float | None
    p: float | None
    """The two-sided p-value."""


def tabulate_runs(runs: Sequence[AblationRun]) -> list[AblationRow]:
    """Return a row for each metric and variant, with runs paired to the baseline by seed."""
    rows = []
    for metric in dict.fromkeys(name for run in runs for name in run.figures):
        metric_runs = [run for run in runs if metric in run.figures]
        baseline = {
            run.seed: run.figures[metric] for run in metric_runs if run.variant == BASELINE_VARIANT
        }
        for variant in VARIANTS:
            if values_by_seed := {
                run.seed: run.figures[metric] for run in metric_runs if run.variant == variant
            }:
                common_seeds = sorted(values_by_seed.keys() & baseline.keys())
                paired_seeds = [] if variant == BASELINE_VARIANT else common_seeds
                gains = [values_by_seed[seed] - baseline[seed] for seed in paired_seeds]
                rows.append(_create_row(metric, variant, list(values_by_seed.values()), gains))
    return rows


def _create_row(
    metric: str, variant: str, values: Sequence[float], gains: Sequence[float]
) -> AblationRow:
    t_test = ttest_1samp(gains, 0) if len(gains) > 1 and stdev(gains) > 1e-12 else None
    return AblationRow(
        figure=metric,
        variant=variant,
        seeds=len(values),
        mean=fmean(values),
        deviation=stdev(values) if len(values) > 1 else None,
        gain=fmean(gains) if gains else None,
        t=None if t_test is None else t_test.statistic,
        p=None if t_test is None else t_test.pvalue,
    )


def write_table_page(path: Path, rows: Sequence[AblationRow], recipe: Recipe) -> None:
    page = render_page("ablation.html.j2", rows=rows, recipe=recipe, variants=VARIANTS)
    save_page(path, page, replace=True)
