"""Multi-reader, multi-case (MRMC) inference, with readers and exams both random.

This is the Obuchowski-Rockette model with jackknife covariances and Hillis's degrees of freedom.
With two arms it reduces to a t test on the readers' differences, whose variance is increased by the
covariance that shared exams induce between readers. One arm is analysed in the same way.
"""

from dataclasses import dataclass, replace
from math import sqrt
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wcirs_core.study.statistics import CONFIDENCE_LEVEL

FloatArray: TypeAlias = NDArray[np.float64]
ONE_SIDED_ALPHA = (1 - CONFIDENCE_LEVEL) / 2


class VarianceComponents(NamedTuple):
    """The variability of one figure per reader, such as a difference between arms."""

    reader_variance: float
    """Between the readers' true values."""
    error_variance: float
    """Of one reader's figure, over samples of `exam_count` exams."""
    error_covariance: float
    """Between two readers' figures, over the same samples."""
    exam_count: int


@dataclass(frozen=True)
class MrmcEstimate:
    """The mean of a figure over readers, with its sampling distribution."""

    value: float
    standard_error: float
    degrees_of_freedom: float
    components: VarianceComponents

    def compute_interval(self) -> tuple[float, float]:
        from scipy.special import stdtrit

        quantile = float(stdtrit(self.degrees_of_freedom, 1 - ONE_SIDED_ALPHA))
        half_width = quantile * self.standard_error
        return self.value - half_width, self.value + half_width

    def compute_p_value(self) -> float:
        """Return the two-sided p value for a true value of 0."""
        return 2 * replace(self, value=abs(self.value)).compute_p_value_above(0)

    def compute_p_value_above(self, bound: float) -> float:
        """Return the one-sided p value against a true value of `bound` or less."""
        from scipy.special import stdtr

        return float(stdtr(self.degrees_of_freedom, (bound - self.value) / self.standard_error))


def estimate_reader_mean(
    values: FloatArray, jackknife_values: FloatArray, is_skewed: bool = False
) -> MrmcEstimate | None:
    """Return the mean of the readers' `values`, or None if its variance cannot be estimated.

    `jackknife_values[reader, exam]` is the reader's value without that exam. `is_skewed` limits
    the degrees of freedom to the readers': for counts and times, whose variance grows with their
    mean, intervals with Hillis's cover too rarely.
    """
    reader_count, exam_count = jackknife_values.shape
    if min(reader_count, exam_count) < 2 or not np.isfinite(jackknife_values).all():
        return None
    covariances = np.cov(jackknife_values, bias=True) * (exam_count - 1)
    error_variance = float(covariances.diagonal().mean())
    pair_sum = float(covariances.sum() - covariances.trace())
    error_covariance = max(pair_sum / (reader_count * (reader_count - 1)), 0)
    mean_square = float(values.var(ddof=1))
    variance, degrees_of_freedom = compute_mean_variance(
        mean_square, error_covariance, reader_count, exam_count
    )
    if np.isclose(variance, 0, atol=1e-18):
        return None
    if is_skewed:
        degrees_of_freedom = min(degrees_of_freedom, reader_count - 1)
    reader_variance = max(mean_square - error_variance + error_covariance, 0)
    components = VarianceComponents(reader_variance, error_variance, error_covariance, exam_count)
    return MrmcEstimate(float(values.mean()), sqrt(variance), degrees_of_freedom, components)


def compute_mean_variance(
    mean_square: float, error_covariance: float, reader_count: int, exam_count: int
) -> tuple[float, float]:
    """Return the variance of the mean over readers, and its degrees of freedom.

    `mean_square` is the sample variance of the readers' values. Hillis's degrees of freedom treat
    `error_covariance` as known, and are infinite if the readers tie, so the exams' are the limit.
    """
    reader_term = mean_square / reader_count
    variance = reader_term + error_covariance
    hillis = (reader_count - 1) * (variance / reader_term) ** 2 if reader_term > 1e-18 else np.inf
    return variance, min(hillis, exam_count - 1)


def jackknife_ratios(counts: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each reader's ratio of sums, and that ratio without each exam. NaN is undefined.

    The last three axes of `counts` are the reader, the exam, and (numerator, denominator).
    """
    sums = counts.sum(axis=-2)
    partial_sums = sums[..., None, :] - counts
    with np.errstate(divide="ignore", invalid="ignore"):
        return sums[..., 0] / sums[..., 1], partial_sums[..., 0] / partial_sums[..., 1]
