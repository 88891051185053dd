"""The measures of a study, and the contribution of one read to each of them."""

from enum import StrEnum
from typing import NamedTuple

from wcirs_core.study.formats import SubmittedRead
from wcirs_core.study.protocol import Case
from wcirs_core.study.scoring import CaseScore, Outcome

MODEL_ALONE = "model alone"
DIFFERENCE = "aided minus unaided"
"""These two values are used in the `arm` field of results."""


class Measure(StrEnum):
    LESION_SENSITIVITY = "sensitivity per lesion"
    EXAM_SENSITIVITY = "sensitivity per exam"
    EXAM_SPECIFICITY = "specificity per exam"
    LEFT_OPEN = "share of lesions left open"
    FALSE_FINDINGS = "false findings per exam"
    MINUTES = "active minutes per exam"
    AGREEMENT = "raw agreement"
    COHEN = "Cohen's kappa"
    FLEISS = "Fleiss' kappa"
    LESION_AGREEMENT = "raw agreement per lesion"
    LESION_FLEISS = "Fleiss' kappa per lesion"


PROPORTION_MEASURES = (
    Measure.LESION_SENSITIVITY,
    Measure.EXAM_SENSITIVITY,
    Measure.EXAM_SPECIFICITY,
    Measure.LEFT_OPEN,
)
RATIO_MEASURES = (*PROPORTION_MEASURES, Measure.FALSE_FINDINGS, Measure.MINUTES)
"""The measures that are a ratio of two sums over reads."""
PERCENT_MEASURES = (*PROPORTION_MEASURES, Measure.AGREEMENT, Measure.LESION_AGREEMENT)


class ScoredRead(NamedTuple):
    """The score of one read of a case. `read` is None for the model alone."""

    reader: str
    arm: str
    case: Case
    score: CaseScore
    read: SubmittedRead | None
    has_sensitivity: bool = True
    """False for the model on a case whose reference only aided reads produced."""

    def list_ratio_terms(self) -> list[tuple[float, float]]:
        """Return this read's numerator and denominator for each of `RATIO_MEASURES`."""
        score = self.score
        outcomes = score.outcomes if self.has_sensitivity else ()
        is_judged_normal_exam = not score.outcomes and score.is_positive is not None
        return [
            _count_found(outcomes),
            _count_found((score.exam_outcome,) if outcomes else ()),
            (not score.is_positive, 1) if is_judged_normal_exam else (0, 0),
            (outcomes.count(Outcome.OPEN), len(outcomes)),
            (score.false_finding_count, 1),
            (self.read.active_seconds / 60, 1) if self.read else (0, 0),
        ]


def _count_found(outcomes: tuple[Outcome | None, ...]) -> tuple[float, float]:
    found_count = outcomes.count(Outcome.FOUND)
    return found_count, found_count + outcomes.count(Outcome.MISSED)
