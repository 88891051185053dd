"""Score one read, or the model alone, against a case's consensus."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from wcirs_core.domain.enums import Verdict
from wcirs_core.study.adjudication import ReferenceLesion
from wcirs_core.study.candidates import OPEN_VERDICTS
from wcirs_core.study.formats import FindingRecord


class Outcome(StrEnum):
    FOUND = "found"
    OPEN = "open"
    """The reader was unsure or did not decide, which is not a miss."""
    MISSED = "missed"


class CaseScore(NamedTuple):
    outcomes: tuple[Outcome, ...]
    """One outcome for each reference lesion of the case."""
    false_finding_count: int
    is_positive: bool | None
    """Whether the read calls the exam positive. None if it has only open findings."""

    @property
    def exam_outcome(self) -> Outcome | None:
        """The best lesion outcome, or None without lesions. False findings do not count."""
        return next((outcome for outcome in Outcome if outcome in self.outcomes), None)


def score_read(
    records: Sequence[FindingRecord], references: Sequence[ReferenceLesion]
) -> CaseScore:
    """Score the findings of one read against the reference lesions of its case."""
    confirmed = [record.lesion for record in records if record.verdict is Verdict.CONFIRMED]
    confirmed_set = set(confirmed)
    open_lesions = {record.lesion for record in records if record.verdict in OPEN_VERDICTS}
    true_lesions = set().union(*(reference.matching_lesions for reference in references))
    return CaseScore(
        outcomes=tuple(
            Outcome.FOUND
            if matching & confirmed_set
            else Outcome.OPEN
            if matching & open_lesions
            else Outcome.MISSED
            for _, _, matching in references
        ),
        false_finding_count=sum(lesion not in true_lesions for lesion in confirmed),
        is_positive=True if confirmed_set else None if open_lesions else False,
    )


def score_model(
    proposals: Sequence[FindingRecord], references: Sequence[ReferenceLesion]
) -> CaseScore:
    """Score the model as a reader who confirms every proposal."""
    confirmed = [record.model_copy(update={"verdict": Verdict.CONFIRMED}) for record in proposals]
    return score_read(confirmed, references)
