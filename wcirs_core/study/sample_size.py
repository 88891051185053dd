"""Power and sample size of a two-arm MRMC study, under the Obuchowski-Rockette model."""

from bisect import bisect_left
from math import sqrt

from wcirs_core.errors import InvalidInputError
from wcirs_core.study.mrmc import ONE_SIDED_ALPHA, VarianceComponents, compute_mean_variance
from wcirs_core.study.plan import MAX_CASES, MAX_READERS, Assumptions

TARGET_POWER = 0.8


def format_sample_size(assumptions: Assumptions, reader_count: int) -> str:
    """Return a sentence with the number of exams that `reader_count` readers must read."""
    exam_count = find_exam_count(compute_components(assumptions), assumptions.effect, reader_count)
    margin = assumptions.margin
    goal = f"non-inferiority within {margin:g} points" if margin else "a gain in sensitivity"
    count_text = f"{exam_count:,}" if exam_count else f"more than {MAX_CASES:,}"
    return (
        f"{reader_count} readers need {count_text} exams with one lesion each, read in both arms, "
        f"for {TARGET_POWER:.0%} power to show {goal}, if sensitivity is "
        f"{assumptions.sensitivity:g}% unaided and "
        f"{assumptions.sensitivity + assumptions.difference:g}% aided."
    )


def compute_components(assumptions: Assumptions) -> VarianceComponents:
    """Return the variance components of the difference, for one exam with one lesion."""
    unaided, aided = (
        percent * (100 - percent) / 100**2
        for percent in (assumptions.sensitivity, assumptions.sensitivity + assumptions.difference)
    )
    variance = unaided + aided - 2 * assumptions.arm_correlation * sqrt(unaided * aided)
    covariance = assumptions.reader_correlation * variance
    return VarianceComponents((assumptions.reader_deviation / 100) ** 2, variance, covariance, 1)


def compute_power(
    components: VarianceComponents, effect: float, reader_count: int, exam_count: int
) -> float:
    """Return the probability that the interval's lower limit exceeds the null hypothesis's bound.

    `effect` is the true difference minus that bound: plus the margin, for non-inferiority.
    """
    from scipy.stats import nct, t

    scale = components.exam_count / exam_count
    error_covariance = scale * components.error_covariance
    mean_square = components.reader_variance + scale * components.error_variance - error_covariance
    variance, degrees_of_freedom = compute_mean_variance(
        mean_square, error_covariance, reader_count, exam_count
    )
    critical_value = t.isf(ONE_SIDED_ALPHA, degrees_of_freedom)
    return float(nct.sf(critical_value, degrees_of_freedom, effect / sqrt(variance)))


def find_exam_count(components: VarianceComponents, effect: float, reader_count: int) -> int | None:
    """Return the fewest exams with a lesion that give `TARGET_POWER`, or None above `MAX_CASES`."""
    if not 2 <= reader_count <= MAX_READERS:
        raise InvalidInputError(
            f"A sample size needs from 2 to {MAX_READERS} readers; got {reader_count}."
        )

    def is_sufficient(exam_count: int) -> bool:
        return compute_power(components, effect, reader_count, exam_count) >= TARGET_POWER

    # With few readers, power falls again as the degrees of freedom approach the readers', so the
    # first sufficient count is bracketed from below.
    lower = 2
    while lower < MAX_CASES:
        upper = min(lower + lower // 4 + 1, MAX_CASES)
        if is_sufficient(upper):
            return bisect_left(range(upper + 1), True, lower, key=is_sufficient)
        lower = upper
    return None
