import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wcirs_core.clinical.landmark_suggestion import suggest_landmarks


def create_probabilities(*image_counts):
    return np.eye(3).repeat(image_counts, 0)


@pytest.mark.parametrize(
    ("image_counts", "expected"),
    [
        ((20, 50, 30), (20, 70)),
        ((20, 50, 0), (20, None)),
        ((0, 50, 30), (None, 50)),
        ((50, 0, 0), (None, None)),
        ((0, 50, 0), (None, None)),
        ((0, 0, 50), (None, None)),
        ((50, 0, 50), (None, None)),
        ((0, 0, 0), (None, None)),
        ((1, 50, 1), (None, None)),
        ((20, 50_000, 20), (None, None)),
    ],
)
def test_suggest_landmarks_returns_only_transitions_with_evidence(image_counts, expected):
    assert suggest_landmarks(create_probabilities(*image_counts)) == expected


def test_suggest_landmarks_ignores_regions_in_reverse_order():
    assert suggest_landmarks(create_probabilities(20, 100, 20)[::-1]) == (None, None)


def test_suggest_landmarks_ignores_long_ambiguous_runs():
    probabilities = np.repeat([[0.65, 0.2, 0.15], [0, 1, 0], [0.15, 0.2, 0.65]], 500, 0)
    assert suggest_landmarks(probabilities) == (None, None)


def test_suggest_landmarks_tolerates_misclassified_images():
    rng, probabilities = np.random.default_rng(0), create_probabilities(2_000, 30_000, 18_000)
    is_replaced = rng.random(len(probabilities)) < 0.3
    probabilities[is_replaced] = rng.dirichlet([0.3] * 3, is_replaced.sum())
    assert suggest_landmarks(probabilities) == pytest.approx((2_000, 32_000), abs=10)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 20)), min_size=1, max_size=8))
def test_suggest_landmarks_returns_ordered_interior_indices(runs):
    regions = np.repeat(*zip(*runs, strict=True))
    indices = [index for index in suggest_landmarks(np.eye(3)[regions]) if index is not None]
    assert (np.diff([0, *indices, len(regions)]) > 0).all()
