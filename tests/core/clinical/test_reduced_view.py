import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wcirs_core.clinical.reduced_view import summarise_reduced_view

CLEAN, REDUCED, UNKNOWN = 0.9, 0.1, np.nan


def summarise_all(view_quality, seconds):
    """Summarise `view_quality`, after which the caecum is at the last of `seconds`."""
    return summarise_reduced_view(
        np.array([*view_quality, REDUCED]), np.array(seconds, float), 0, len(view_quality)
    )


@pytest.mark.parametrize(
    ("view_quality", "seconds", "expected_fractions", "expected_coverage"),
    [
        pytest.param([REDUCED, CLEAN, CLEAN], [0, 15, 16, 30], (1, 0.5, 0), 1, id="uneven rate"),
        pytest.param([REDUCED, CLEAN, CLEAN, CLEAN], [0, 0, 1, 1, 3], (0.5, 0, 0), 1, id="cameras"),
        pytest.param([REDUCED, UNKNOWN, CLEAN], [0, 1, 2, 3], (1, None, 0), 2 / 3, id="damage"),
        pytest.param([REDUCED, CLEAN], [0, 540, 600], (1, None, 0), 0.2, id="gap in recording"),
        pytest.param([CLEAN, CLEAN, REDUCED], [0, UNKNOWN, 2, 3], (0, 0, 1), 1, id="untimed image"),
        pytest.param([CLEAN, REDUCED, CLEAN], [0, 99, 2, 3], (0, 0, 0), 1, id="out of order"),
    ],
)
def test_reduced_view_weighs_images_by_time(
    view_quality, seconds, expected_fractions, expected_coverage
):
    summary = summarise_all(view_quality, seconds)
    assert summary.is_timed
    assert summary.tertile_fractions == pytest.approx(expected_fractions)
    assert summary.assessed_fraction == pytest.approx(expected_coverage)


@pytest.mark.parametrize(
    "seconds", [[UNKNOWN] * 4, [0, 1, 50, UNKNOWN], [9, 9, 9, 9], [9, 0, 1, 2]]
)
def test_reduced_view_counts_images_without_transit_time(seconds):
    assert summarise_all([REDUCED, CLEAN, REDUCED], seconds) == ((1, 0, 1), 1, False)


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(1, 60)), min_size=1, max_size=30))
def test_reduced_view_tertiles_average_to_whole_fraction(images):
    view_quality, durations = np.array(images).T
    summary = summarise_all(view_quality, np.r_[0, durations.cumsum()])
    expected_fraction = durations[view_quality < 0.5].sum() / durations.sum()
    assert np.mean(summary.tertile_fractions) == pytest.approx(expected_fraction)
