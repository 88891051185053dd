"""Compare the arms of a study, with readers and exams both treated as random samples."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wcirs_core.domain.enums import Arm
from wcirs_core.study.measures import DIFFERENCE, PROPORTION_MEASURES, Measure
from wcirs_core.study.mrmc import (
    ONE_SIDED_ALPHA,
    FloatArray,
    MrmcEstimate,
    estimate_reader_mean,
    jackknife_ratios,
)
from wcirs_core.study.statistics import Estimate


class ReaderMean(NamedTuple):
    """The mean of a measure over readers, in one arm or as the difference between the arms."""

    measure: Measure
    arm: str
    estimate: Estimate
    reader_count: int
    exam_count: int
    distribution: MrmcEstimate | None
    """None if the variance cannot be estimated, in which case there is no interval."""

    def compute_p_value(self) -> float | None:
        """Return the two-sided p value of a difference, or None."""
        distribution = self.distribution if self.arm == DIFFERENCE else None
        return distribution.compute_p_value() if distribution else None


class NonInferiority(NamedTuple):
    """The test that aided sensitivity per lesion is less than `margin` points below unaided."""

    margin: float
    p_value: float | None
    """One-sided. None if the difference has no interval."""

    @property
    def is_shown(self) -> bool:
        return self.p_value is not None and self.p_value < ONE_SIDED_ALPHA


def iter_reader_means(
    measure: Measure, arms: Sequence[Arm], counts: FloatArray
) -> Iterator[ReaderMean]:
    """Yield the mean in each of `arms` and, for two arms, the second minus the first.

    The axes of `counts` are the arm, the reader, the exam, and (numerator, denominator).
    """
    # A ratio over one exam has no jackknife, so such readers count only if there are no others.
    exam_counts = np.count_nonzero(counts[..., 1], axis=2).min(axis=0)
    counts = counts[:, exam_counts >= (2 if exam_counts.max() >= 2 else 1)]
    counts = counts[:, :, counts[..., 1].any(axis=(0, 1))]
    if not counts.size:
        return
    values, jackknife = jackknife_ratios(counts)
    for index, arm in enumerate(arms):
        yield _estimate_mean(measure, arm, values[index], jackknife[index])
    if len(arms) == 2:
        yield _estimate_mean(
            measure, DIFFERENCE, values[1] - values[0], jackknife[1] - jackknife[0]
        )


def assess_non_inferiority(difference: ReaderMean | None, margin: float) -> NonInferiority:
    """Test `difference` against `margin`, which is in percentage points."""
    distribution = difference.distribution if difference else None
    p_value = distribution.compute_p_value_above(-margin / 100) if distribution else None
    return NonInferiority(margin, p_value)


def _estimate_mean(
    measure: Measure, arm: str, values: FloatArray, jackknife: FloatArray
) -> ReaderMean:
    is_proportion = measure in PROPORTION_MEASURES
    distribution = estimate_reader_mean(values, jackknife, is_skewed=not is_proportion)
    limits = []
    if distribution:
        maximum = 1 if is_proportion else np.inf
        minimum = -maximum if arm == DIFFERENCE else 0
        limits = np.clip(distribution.compute_interval(), minimum, maximum).tolist()
    reader_count, exam_count = jackknife.shape
    estimate = Estimate(float(values.mean()), *limits)
    return ReaderMean(measure, arm, estimate, reader_count, exam_count, distribution)
