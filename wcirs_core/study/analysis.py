"""Score the reads of a study against its reference standard, and estimate each measure."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wcirs_core.domain.enums import Arm
from wcirs_core.domain.lesion import Lesion
from wcirs_core.errors import InvalidStateError
from wcirs_core.study import statistics
from wcirs_core.study.adjudication import Adjudication, ReferenceLesion
from wcirs_core.study.comparison import ReaderMean, assess_non_inferiority, iter_reader_means
from wcirs_core.study.froc import VERDICT_RATINGS, compute_froc_curve
from wcirs_core.study.measures import DIFFERENCE, MODEL_ALONE, RATIO_MEASURES, Measure, ScoredRead
from wcirs_core.study.protocol import Case
from wcirs_core.study.scoring import Outcome, score_model, score_read
from wcirs_core.study.statistics import Counts, Estimate, Statistic
from wcirs_core.study.studies import Study


class MetricEstimate(NamedTuple):
    """A measure of the study's own readers, with a bootstrap interval over exams."""

    measure: Measure
    arm: str
    readers: tuple[str, ...]
    """One reader or a pair. Empty for all readers pooled, and for the model alone."""
    estimate: Estimate
    numerator: float | None = None
    denominator: float | None = None


class Analysis:
    """The results of `study`, for the reads that are merged. Requires no open dispute."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.adjudication = adjudication = Adjudication(study)
        if not adjudication.reads:
            raise InvalidStateError("No reader's results have been merged yet.")
        plan = study.protocol.plan
        self.arms = plan.design.arms
        self.readers = list(dict.fromkeys(read.assignment.reader for read in adjudication.reads))
        self.references = adjudication.build_references()
        self.independent_cases = self._find_independent_cases()
        """The cases whose reference was made, at least in part, without the model's findings."""
        self._case_indices = {case: index for index, case in enumerate(self.references)}
        self.scored_reads: list[ScoredRead] = []
        self._ratings: dict[str, list[tuple[dict[Lesion, float], list[ReferenceLesion]]]] = (
            defaultdict(list)
        )
        self._score_readers()
        self._score_model()
        self._tabulate_scores()
        self.is_paired = np.asarray(self.is_read.all(axis=0))
        """By reader and case, whether the reader has read the case in every arm."""
        self.figures = [
            *self._iter_accuracy_estimates(),
            *self._iter_difference_estimates(),
            *self._iter_exam_agreement_estimates(),
            *self._iter_lesion_agreement_estimates(),
        ]
        self._figures_by_key = {figure[:3]: figure for figure in self.figures}
        self.reader_means = [
            mean
            for index, measure in enumerate(RATIO_MEASURES)
            for mean in iter_reader_means(measure, self.arms, self._get_paired_counts(index))
        ]
        difference = self.find_reader_mean(Measure.LESION_SENSITIVITY, DIFFERENCE)
        self.non_inferiority = (
            assess_non_inferiority(difference, plan.margin) if plan.margin else None
        )
        self.froc_curves = {
            arm: curve
            for arm in (*self.arms, MODEL_ALONE)
            if (curve := compute_froc_curve(self._ratings[arm]))
        }

    def find_estimate(self, measure: Measure, arm: str, *readers: str) -> MetricEstimate | None:
        """Return the estimate for `readers`, or for all readers if none is given, if it exists."""
        return self._figures_by_key.get((measure, arm, readers))

    def find_reader_mean(self, measure: Measure, arm: str) -> ReaderMean | None:
        return next((mean for mean in self.reader_means if mean[:2] == (measure, arm)), None)

    def _find_independent_cases(self) -> set[Case]:
        if expert := self.adjudication.expert:
            return set() if expert.is_aided else set(self.references)
        return {read.case for read in self.adjudication.reads if read.assignment.arm is Arm.UNAIDED}

    def _score_readers(self) -> None:
        for assignment, case, read in self.adjudication.reads:
            records, references = read.marks, self.references[case]
            score = score_read(records, references)
            self.scored_reads.append(
                ScoredRead(assignment.reader, assignment.arm, case, score, read)
            )
            ratings = {
                record.lesion: rating
                for verdict, rating in reversed(VERDICT_RATINGS.items())
                for record in records
                if record.verdict is verdict
            }
            self._ratings[assignment.arm].append((ratings, references))

    def _score_model(self) -> None:
        for case, proposals in self.adjudication.proposals.items():
            references, is_independent = self.references[case], case in self.independent_cases
            score = score_model(proposals, references)
            self.scored_reads.append(ScoredRead("", MODEL_ALONE, case, score, None, is_independent))
            if is_independent:
                ratings = {record.lesion: record.score or 0 for record in proposals}
                self._ratings[MODEL_ALONE].append((ratings, references))

    def _tabulate_scores(self) -> None:
        """Fill the arrays that the estimates sum, whose axes start with arm, reader and case."""
        shape = len(self.arms), len(self.readers), len(self.references)
        self.is_read = np.zeros(shape, np.bool_)
        self._calls = np.full(shape, np.nan)
        self._counts = np.zeros((*shape, len(RATIO_MEASURES), 2))
        self._model_counts = np.zeros(self._counts.shape[2:])
        self.lesion_outcomes = {
            (arm, case): np.zeros((len(references), len(Outcome)), np.int64)
            for arm in self.arms
            for case, references in self.references.items()
        }
        """For each lesion of a case, the number of an arm's reads with each `Outcome`."""
        outcome_indices = {outcome: index for index, outcome in enumerate(Outcome)}
        for scored_read in self.scored_reads:
            reader, arm_name, case, score, read, _ = scored_read
            case_index = self._case_indices[case]
            if read is None:
                self._model_counts[case_index] = scored_read.list_ratio_terms()
                continue
            arm = Arm(arm_name)
            index = self.arms.index(arm), self.readers.index(reader), case_index
            self.is_read[index], self._calls[index] = True, score.is_positive
            self._counts[index] = scored_read.list_ratio_terms()
            outcome_counts = self.lesion_outcomes[arm, case]
            for lesion_index, outcome in enumerate(score.outcomes):
                outcome_counts[lesion_index, outcome_indices[outcome]] += 1

    def _get_paired_counts(self, measure_index: int) -> Counts:
        """Return a measure's counts, set to 0 unless the reader has read the case in every arm."""
        return np.asarray(self._counts[..., measure_index, :] * self.is_paired[..., None])

    def _iter_reader_selections(
        self, is_read: NDArray[np.bool_]
    ) -> Iterator[tuple[tuple[str, ...], slice]]:
        """Yield each reader who has a read in `is_read[reader, case]`, and then all readers."""
        for index, reader in enumerate(self.readers):
            if is_read[index].any():
                yield (reader,), slice(index, index + 1)
        if is_read.any():
            yield (), slice(None)

    def _iter_accuracy_estimates(self) -> Iterator[MetricEstimate]:
        for arm, is_read, arm_counts in zip(self.arms, self.is_read, self._counts, strict=True):
            for readers, selection in self._iter_reader_selections(is_read):
                counts = arm_counts[selection].sum(axis=0)
                for index, measure in enumerate(RATIO_MEASURES):
                    yield self._estimate_ratio(measure, arm, readers, counts[:, index])
        for index, measure in enumerate(RATIO_MEASURES):
            yield self._estimate_ratio(measure, MODEL_ALONE, (), self._model_counts[:, index])

    def _iter_difference_estimates(self) -> Iterator[MetricEstimate]:
        """Yield aided minus unaided, over the cases that a reader has read in both arms."""
        if len(self.arms) < 2:
            return
        paired_counts = list(map(self._get_paired_counts, range(len(RATIO_MEASURES))))
        for readers, selection in self._iter_reader_selections(self.is_paired):
            for measure, counts in zip(RATIO_MEASURES, paired_counts, strict=True):
                unaided, aided = counts[:, selection].sum(axis=1)
                estimate = self._estimate_statistic(
                    np.hstack([aided, unaided]), statistics.compute_ratio_difference
                )
                yield MetricEstimate(measure, DIFFERENCE, readers, estimate)

    def _iter_exam_agreement_estimates(self) -> Iterator[MetricEstimate]:
        """Yield agreement on whether an exam has a lesion, over exams that each reader called."""
        for arm, is_read, calls in zip(self.arms, self.is_read, self._calls, strict=True):
            reader_indices = np.flatnonzero(is_read.any(axis=1)).tolist()
            for first, second in combinations(reader_indices, 2):
                pair = self.readers[first], self.readers[second]
                table = np.column_stack(
                    [(calls[first] == a) & (calls[second] == b) for a in (1, 0) for b in (1, 0)]
                ).astype(float)
                kappa = self._estimate_statistic(table, statistics.compute_cohen_kappa)
                yield MetricEstimate(Measure.COHEN, arm, pair, kappa, None, float(table.sum()))
                counts = _count_exam_pairs(calls[[first, second]])
                yield self._estimate_ratio(Measure.AGREEMENT, arm, pair, counts[:, :2])
            if len(reader_indices) > 1:
                counts = _count_exam_pairs(calls[reader_indices])
                kappa = self._estimate_statistic(counts, statistics.compute_fleiss_kappa)
                exam_count = float(np.count_nonzero(counts[:, 1]))
                yield MetricEstimate(Measure.FLEISS, arm, (), kappa, None, exam_count)
                yield self._estimate_ratio(Measure.AGREEMENT, arm, (), counts[:, :2])

    def _iter_lesion_agreement_estimates(self) -> Iterator[MetricEstimate]:
        """Yield agreement on whether each reference lesion was found or missed."""
        for arm in self.arms:
            counts, lesion_count = np.zeros((len(self.references), 3)), 0
            for case, case_index in self._case_indices.items():
                found, _, missed = self.lesion_outcomes[arm, case].T.astype(float)
                counts[case_index] = statistics.count_pairs(found, found + missed).sum(axis=0)
                lesion_count += int(np.count_nonzero(found + missed > 1))
            if lesion_count:
                kappa = self._estimate_statistic(counts, statistics.compute_fleiss_kappa)
                yield MetricEstimate(Measure.LESION_FLEISS, arm, (), kappa, None, lesion_count)
                yield self._estimate_ratio(Measure.LESION_AGREEMENT, arm, (), counts[:, :2])

    def _estimate_ratio(
        self, measure: Measure, arm: str, readers: tuple[str, ...], counts: Counts
    ) -> MetricEstimate:
        estimate = self._estimate_statistic(counts, statistics.compute_ratio)
        return MetricEstimate(measure, arm, readers, estimate, *counts.sum(axis=0).tolist())

    def _estimate_statistic(self, counts: Counts, statistic: Statistic) -> Estimate:
        return statistics.estimate_statistic(counts, statistic, self.study.protocol.plan.seed)


def _count_exam_pairs(calls: Counts) -> Counts:
    """Return `count_pairs` of `calls[reader, exam]`, with zeros for an exam with a missing call."""
    votes = calls.sum(axis=0)
    return np.nan_to_num(statistics.count_pairs(votes, np.where(np.isnan(votes), 0, len(calls))))
