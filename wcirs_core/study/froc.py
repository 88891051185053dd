"""Free-response ROC (FROC) curves: lesions found against false findings, as a threshold falls."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wcirs_core.domain.enums import Verdict
from wcirs_core.domain.lesion import Lesion
from wcirs_core.study.adjudication import ReferenceLesion

VERDICT_RATINGS = {Verdict.CONFIRMED: 2.0, Verdict.UNSURE: 1.0}
"""A reader gives no score, so the two verdicts that suspect a lesion are their rating scale."""


class FrocPoint(NamedTuple):
    threshold: float
    false_findings_per_exam: float
    sensitivity: float
    """The share of all reference lesions that a finding rated `threshold` or more matches."""


def compute_froc_curve(
    reads: Iterable[tuple[Mapping[Lesion, float], Sequence[ReferenceLesion]]],
) -> list[FrocPoint]:
    """Return a point for each distinct rating, from the highest, or none if there is no lesion.

    Each of `reads` is the rating of each finding, and the reference lesions of its case.
    """
    lesion_ratings, false_ratings, thresholds, read_count = [], [], set[float](), 0
    for ratings, references in reads:
        read_count += 1
        thresholds.update(ratings.values())
        false_findings = dict(ratings)
        for reference in references:
            matches = [lesion for lesion in ratings if lesion in reference.matching_lesions]
            lesion_ratings.append(max(map(ratings.__getitem__, matches), default=-np.inf))
            for lesion in matches:
                false_findings.pop(lesion, None)
        false_ratings += list(false_findings.values())
    if not lesion_ratings:
        return []
    descending = sorted(thresholds, reverse=True)
    false_counts, found_counts = (
        (len(values) - np.searchsorted(np.sort(values), descending)).tolist()
        for values in (false_ratings, lesion_ratings)
    )
    return [
        FrocPoint(threshold, false_count / read_count, found_count / len(lesion_ratings))
        for threshold, false_count, found_count in zip(
            descending, false_counts, found_counts, strict=True
        )
    ]
