import numpy as np
import pytest

from wcirs_core.study.statistics import (
    Estimate,
    compute_cohen_kappa,
    compute_fleiss_kappa,
    compute_ratio,
    count_pairs,
    estimate_statistic,
)


def expand_counts(counts, statistic):
    """Return a row for each exam, with `counts[n]` rows in cell `n`, or with `n` votes of 3."""
    rows = (
        np.eye(4) if statistic is compute_cohen_kappa else count_pairs(np.arange(4), np.full(4, 3))
    )
    return rows.repeat(counts, axis=0)


@pytest.mark.parametrize(
    ("statistic", "counts", "kappa"),
    [
        (compute_cohen_kappa, (20, 5, 10, 15), 0.4),
        (compute_cohen_kappa, (1, 4, 4, 91), 0.158),
        (compute_fleiss_kappa, (1, 1, 1, 2), 0.444),
    ],
)
def test_kappa_matches_worked_examples(statistic, counts, kappa):
    value, low, high = estimate_statistic(expand_counts(counts, statistic), statistic, seed=1)
    assert value == pytest.approx(kappa, abs=5e-4)
    assert low < value < high


@pytest.mark.parametrize("statistic", [compute_cohen_kappa, compute_fleiss_kappa])
@pytest.mark.parametrize("counts", [(5, 0, 0, 0), (0, 0, 0, 0)])
def test_kappa_is_undefined_with_one_category_or_no_exams(statistic, counts):
    assert estimate_statistic(expand_counts(counts, statistic), statistic, seed=1) == Estimate(None)


def test_estimate_statistic_omits_zero_width_interval():
    assert estimate_statistic(np.ones((5, 2)), compute_ratio, seed=1) == Estimate(1)


def test_estimate_statistic_resamples_exams_not_lesions():
    """Half of 100 exams have all ten lesions found: the interval is that of Binomial(100, 0.5)."""
    counts = np.array([[10.0, 10], [0, 10]] * 50)
    assert estimate_statistic(counts, compute_ratio, seed=1) == pytest.approx(
        (0.5, 0.4, 0.6), abs=0.011
    )
    assert estimate_statistic(counts, compute_ratio, seed=1) == estimate_statistic(
        counts, compute_ratio, seed=1
    )
