"""Statistics with confidence intervals from a bootstrap over exams.

Each statistic is a function of counts summed over exams, so an exam is resampled together with all
of its lesions and reads, which are not independent.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

RESAMPLE_COUNT = 2000
CONFIDENCE_LEVEL = 0.95

Counts: TypeAlias = NDArray[np.float64]
Statistic: TypeAlias = Callable[[Counts], Counts]
"""Maps each row of summed counts to a value, which is NaN where it is undefined."""


class Estimate(NamedTuple):
    """A point estimate and its confidence interval. Each is None if it is undefined."""

    value: float | None
    low: float | None = None
    high: float | None = None


def estimate_statistic(counts_per_exam: Counts, statistic: Statistic, seed: int) -> Estimate:
    """Return `statistic` of the summed `counts_per_exam`, with a percentile bootstrap interval.

    Resamples in which the statistic is undefined are excluded from the interval.
    """
    counts = counts_per_exam[counts_per_exam.any(axis=1)]
    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(statistic(counts.sum(axis=0, keepdims=True))[0])
        if not np.isfinite(value):
            return Estimate(None)
        if len(counts) < 2:
            return Estimate(value)
        distribution = statistic(_draw_resample_weights(len(counts), seed) @ counts)
    low, high = np.quantile(
        distribution[np.isfinite(distribution)],
        [(1 - CONFIDENCE_LEVEL) / 2, (1 + CONFIDENCE_LEVEL) / 2],
    )
    # A zero-width interval, as at 100%, is not evidence of certainty, so none is reported.
    return Estimate(value) if np.isclose(low, high) else Estimate(value, float(low), float(high))


@lru_cache(maxsize=4)
def _draw_resample_weights(exam_count: int, seed: int) -> Counts:
    """Return how often each resample draws each exam. A study's many figures share the result."""
    draws = np.random.default_rng(abs(seed)).integers(exam_count, size=(RESAMPLE_COUNT, exam_count))
    return np.array([np.bincount(row, minlength=exam_count) for row in draws], np.float64)


def compute_ratio(count_sums: Counts) -> Counts:
    return count_sums[:, 0] / count_sums[:, 1]


def compute_ratio_difference(count_sums: Counts) -> Counts:
    """Return column 0 / column 1 minus column 2 / column 3."""
    return compute_ratio(count_sums[:, :2]) - compute_ratio(count_sums[:, 2:])


def compute_cohen_kappa(count_sums: Counts) -> Counts:
    """Return Cohen's kappa from counts of exams called yes-yes, yes-no, no-yes and no-no."""
    both, first_only, second_only, neither = count_sums.T
    first_positive, second_positive = both + first_only, both + second_only
    first_negative, second_negative = neither + second_only, neither + first_only
    chance_disagreement = first_positive * second_negative + second_positive * first_negative
    return np.asarray(2 * (both * neither - first_only * second_only) / chance_disagreement)


def compute_fleiss_kappa(count_sums: Counts) -> Counts:
    """Return Fleiss' kappa from sums of the rows of `count_pairs`."""
    agreeing, pairs, positive = count_sums.T
    prevalence = positive / pairs
    return np.asarray(1 - (1 - agreeing / pairs) / (2 * prevalence * (1 - prevalence)))


def count_pairs(positive_counts: Counts, call_counts: Counts) -> Counts:
    """Return a row for each subject with `call_counts` calls, of which some are positive.

    Its columns count the agreeing pairs of calls, all pairs, and half of each positive call in a
    pair. The first two columns give the raw agreement.
    """
    pair_counts = call_counts * (call_counts - 1) / 2
    agreeing_counts = pair_counts - positive_counts * (call_counts - positive_counts)
    return np.column_stack([agreeing_counts, pair_counts, positive_counts * (call_counts - 1) / 2])
