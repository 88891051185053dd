"""Resolve disagreements between reads. Rulings are stored separately and never change a read."""

from collections import defaultdict
from collections.abc import Callable
from enum import StrEnum
from itertools import chain
from typing import NamedTuple

from wcirs_core.clinical.lesions import READER_LABELS
from wcirs_core.domain.lesion import Lesion
from wcirs_core.errors import InvalidInputError, InvalidStateError, NotFoundError
from wcirs_core.formatting import format_count, format_image_range
from wcirs_core.library.cameras import load_cameras
from wcirs_core.study.candidates import Candidate, StatedLesions, find_candidates, is_overlapping
from wcirs_core.study.protocol import Case
from wcirs_core.study.reference import (
    ReferenceSource,
    clip_to_case,
    create_record,
    load_added_lesions,
    load_expert_reference,
    save_added_lesion,
)
from wcirs_core.study.studies import Study, map_to_exam_indices


class Ruling(NamedTuple):
    """An adjudicator's decision on a candidate. With both fields None, there is no lesion."""

    label: str | None = None
    same_as: str | None = None
    """The ID of another candidate that shows the same lesion."""

    def __str__(self) -> str:
        return self.label or (f"same as {self.same_as}" if self.same_as else "no lesion")


NO_LESION = Ruling()
_LABEL_LIST = ", ".join(READER_LABELS)


class Basis(StrEnum):
    """What decided a candidate's consensus."""

    RULING = "ruling"
    AGREEMENT = "agreement"
    EXPERT = "expert"
    ADJUDICATOR = "adjudicator"
    """The adjudicator added the lesion."""


class ReferenceLesion(NamedTuple):
    """A lesion of the consensus."""

    candidate: Candidate
    label: str
    matching_lesions: frozenset[Lesion]


def load_camera_lookup(study: Study, case: Case) -> Callable[[int], int]:
    """Return a function from an image index in the case's exam to its camera."""
    exam = study.library.exam(case.exam)
    if exam.view_count == 1:  # analysis then works without the image store
        return lambda image_index: 0
    with study.library.images(exam) as store:
        return load_cameras(exam, store).get_camera


class Adjudication:
    """The candidates and rulings of a study, for the reads merged before construction."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.expert = expert = load_expert_reference(study)
        self.reads = [
            read
            for read in study.list_exam_reads()
            if not (expert and expert.is_by_reader(read.assignment.reader))
        ]
        """The merged reads with the exams' image indices, except those of the expert."""
        self.added_lesions = load_added_lesions(study)
        self._records_by_case = defaultdict(list)
        for _, case, read in self.reads:
            self._records_by_case[case].append(read.marks)
        self.proposals = {
            case: tuple(map_to_exam_indices(record, case) for record in study.load_proposals(case))
            for case in study.protocol.cases
            if case in self._records_by_case
        }
        self._candidates_by_case = {case: self._find_candidates(case) for case in self.proposals}
        self.candidates = self._index_candidates()
        self._rulings = self._load_rulings()

    def get_consensus(self, candidate: Candidate) -> Ruling | None:
        """Return the latest ruling, else the undisputed result, or None if unresolved."""
        ruling = self._rulings.get(candidate.id)
        if ruling is None:
            return None if candidate.is_disputed else Ruling(candidate.default_label)
        return None if ruling.same_as and not self._is_lesion(ruling.same_as) else ruling

    def is_ruled(self, candidate: Candidate) -> bool:
        return candidate.id in self._rulings

    def get_basis(self, candidate: Candidate) -> Basis:
        if self.is_ruled(candidate):
            return Basis.RULING
        if candidate.stated is None:
            return Basis.AGREEMENT
        is_added = candidate.stated.lesion in self.added_lesions[candidate.case.code]
        return Basis.ADJUDICATOR if is_added else Basis.EXPERT

    def list_candidates(self, case: Case) -> list[Candidate]:
        return self._candidates_by_case[case]

    def list_unresolved(self) -> list[Candidate]:
        """Return the candidates that need a ruling."""
        return [
            candidate
            for candidate in self.candidates.values()
            if self.get_consensus(candidate) is None
        ]

    def get_candidate(self, candidate_id: str) -> Candidate:
        if candidate := self.candidates.get(candidate_id.strip().capitalize()):
            return candidate
        raise NotFoundError(f"Study {self.study.id} has no candidate {candidate_id}.")

    def parse_ruling(self, text: str) -> Ruling:
        """Parse a lesion label, "none" or the ID of another candidate, in any letter case."""
        rulings = {
            **dict.fromkeys(("none", str(NO_LESION)), NO_LESION),
            **{label.casefold(): Ruling(label) for label in READER_LABELS},
            **{other_id.casefold(): Ruling(same_as=other_id) for other_id in self.candidates},
        }
        if ruling := rulings.get(text.strip().casefold()):
            return ruling
        raise InvalidInputError(f"'{text}' is not 'none', a candidate or one of: {_LABEL_LIST}.")

    def find_previous_lesion(self, candidate: Candidate) -> Candidate:
        """Return the nearest earlier candidate in the same case whose consensus is a lesion."""
        siblings = self._candidates_by_case[candidate.case]
        for previous in reversed(siblings[: siblings.index(candidate)]):
            if self._is_lesion(previous.id):
                return previous
        raise NotFoundError(f"No candidate before {candidate.id} in this case is a lesion.")

    def record_ruling(self, candidate: Candidate, ruling: Ruling) -> None:
        """Append `ruling`, which supersedes any earlier ruling on `candidate`."""
        if ruling.label is not None and (ruling.label not in READER_LABELS or ruling.same_as):
            raise InvalidInputError(
                f"A ruling takes either same_as or one of the labels {_LABEL_LIST}; "
                f"got label={ruling.label!r}, same_as={ruling.same_as!r}."
            )
        if ruling.same_as and not (
            self._is_lesion(ruling.same_as)
            and ruling.same_as != candidate.id
            and self.candidates[ruling.same_as].case == candidate.case
        ):
            raise InvalidInputError(
                f"{ruling.same_as} is not another lesion of {candidate.case.code}."
            )
        library = self.study.library
        with library.open_transaction():
            self._rulings = self._load_rulings()
            previous_ruling = self.get_consensus(candidate)
            self.study.record_change(candidate.id, "consensus", previous_ruling, ruling)
            library.studies.add_ruling(self.study.id, candidate.id, ruling.label, ruling.same_as)
        self._rulings[candidate.id] = ruling

    def add_lesion(self, case: Case, lesion: Lesion) -> Candidate:
        """Add a lesion that no candidate covers to the reference. Its indices are the exam's."""
        if case not in self.proposals:
            raise InvalidStateError(f"No read of {case.code} has been merged yet.")
        if lesion.label not in READER_LABELS:
            raise InvalidInputError(f"'{lesion.label}' is not one of: {_LABEL_LIST}.")
        image_range = format_image_range(lesion.first, lesion.last)
        if clip_to_case(lesion, case) != lesion:
            raise InvalidInputError(f"{case.code} does not include {image_range}.")
        get_camera = load_camera_lookup(self.study, case)
        for candidate in self._candidates_by_case[case]:
            if any(
                get_camera(other.best) == get_camera(lesion.best)
                and is_overlapping(lesion, other, self.study.protocol.plan.tolerance)
                for other in candidate.lesions
            ):
                raise InvalidInputError(
                    f"A lesion on {image_range} matches {candidate.id}; rule on that candidate."
                )
        save_added_lesion(self.study, case, lesion)
        self.added_lesions[case.code].append(lesion)
        self._candidates_by_case[case] = candidates = self._find_candidates(case)
        self.candidates = self._index_candidates()
        return next(other for other in candidates if other.stated and lesion in other.lesions)

    def build_references(self) -> dict[Case, list[ReferenceLesion]]:
        """Return the consensus lesions of each case that has a read. Requires no open dispute."""
        if unresolved := self.list_unresolved():
            raise InvalidStateError(
                f"Adjudicate first: {format_count(len(unresolved), 'dispute')} to settle."
            )
        rulings = {
            candidate.id: self.get_consensus(candidate) or NO_LESION
            for candidate in self.candidates.values()
        }
        matches_by_id: dict[str, frozenset[Lesion]] = defaultdict(frozenset)
        for candidate in self.candidates.values():
            matches_by_id[rulings[candidate.id].same_as or candidate.id] |= (
                candidate.matching_lesions
            )
        references: dict[Case, list[ReferenceLesion]] = {case: [] for case in self.proposals}
        for candidate in self.candidates.values():
            if label := rulings[candidate.id].label:
                references[candidate.case].append(
                    ReferenceLesion(candidate, label, matches_by_id[candidate.id])
                )
        return references

    def _find_candidates(self, case: Case) -> list[Candidate]:
        expert = self.expert
        expert_records = expert.records[case.code] if expert else ()
        is_table = expert is not None and expert.source is ReferenceSource.TABLE
        stated = StatedLesions(
            records=[*expert_records, *map(create_record, self.added_lesions[case.code])],
            is_complete=expert is not None,
            any_camera_lesions={record.lesion for record in expert_records if is_table},
        )
        return find_candidates(
            case,
            self._records_by_case[case],
            self.proposals[case],
            self.study.protocol.plan.tolerance,
            load_camera_lookup(self.study, case),
            stated,
        )

    def _index_candidates(self) -> dict[str, Candidate]:
        candidates = chain.from_iterable(self._candidates_by_case.values())
        return {candidate.id: candidate for candidate in candidates}

    def _is_lesion(self, candidate_id: str) -> bool:
        candidate = self.candidates.get(candidate_id)
        if candidate is None or self._rulings.get(candidate_id, NO_LESION).same_as:
            return False
        return bool((self.get_consensus(candidate) or NO_LESION).label)

    def _load_rulings(self) -> dict[str, Ruling]:
        """Return the latest ruling by candidate ID."""
        rows = self.study.library.studies.list_rulings(self.study.id)
        return {candidate_id: Ruling(label, same_as) for candidate_id, label, same_as in rows}
