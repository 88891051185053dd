"""Group the findings of a case into candidate lesions, and count the reads' votes on each."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

from wcirs_core.domain.enums import Verdict
from wcirs_core.domain.lesion import Lesion
from wcirs_core.pixels import Box
from wcirs_core.study.formats import FindingRecord
from wcirs_core.study.protocol import Case

OPEN_VERDICTS = (Verdict.UNSURE, Verdict.CLEARED)
"""The verdicts that neither confirm nor reject a finding."""


def is_overlapping(lesion: Lesion, other: Lesion, tolerance: int) -> bool:
    """Return whether two lesions lie within `tolerance` images of each other, whatever the labels.

    If any image has a box of both lesions, at least one such pair of boxes must also intersect.
    """
    if max(lesion.first, other.first) - min(lesion.last, other.last) > tolerance:
        return False
    boxes, other_boxes = _group_boxes_by_image(lesion), _group_boxes_by_image(other)
    common_indices = boxes.keys() & other_boxes.keys()
    return not common_indices or any(
        box.compute_iou(other_box) > 0
        for image_index in common_indices
        for box in boxes[image_index]
        for other_box in other_boxes[image_index]
    )


class OverlapGraph:
    """The overlaps between the lesions of one case. Lesions of different cameras never overlap."""

    def __init__(
        self,
        lesions: Iterable[Lesion],
        tolerance: int,
        get_camera: Callable[[int], int],
        any_camera_lesions: Set[Lesion] = frozenset(),
    ) -> None:
        """`any_camera_lesions` have no known camera, so they overlap the lesions of each one."""
        ordered = sorted(set(lesions), key=get_lesion_sort_key)
        self._neighbours = {lesion: {lesion} for lesion in ordered}
        for index, lesion in enumerate(ordered):
            for other_index in range(index + 1, len(ordered)):
                other = ordered[other_index]
                if other.first - lesion.last > tolerance:
                    break
                is_same_camera = get_camera(lesion.best) == get_camera(
                    other.best
                ) or not any_camera_lesions.isdisjoint((lesion, other))
                if is_same_camera and is_overlapping(lesion, other, tolerance):
                    self._neighbours[lesion].add(other)
                    self._neighbours[other].add(lesion)

    def find_overlapping(self, lesions: Iterable[Lesion]) -> set[Lesion]:
        """Return `lesions` and every lesion that overlaps one of them."""
        return set().union(*(self._neighbours[lesion] for lesion in lesions))

    def iter_components(self, lesions: Set[Lesion]) -> Iterator[frozenset[Lesion]]:
        """Return the connected components of the subgraph that `lesions` induce."""
        # Imported here, because SciPy loads slowly and the studies page imports this module.
        from scipy.cluster.hierarchy import DisjointSet

        components = DisjointSet(lesions)
        for lesion in lesions:
            for neighbour in self._neighbours[lesion] & lesions:
                components.merge(lesion, neighbour)
        return map(frozenset, components.subsets())


def get_lesion_sort_key(lesion: Lesion) -> tuple[object, ...]:
    return lesion.first, lesion.last, lesion.best, lesion.label, lesion.boxes


def _group_boxes_by_image(lesion: Lesion) -> dict[int, list[Box]]:
    boxes = defaultdict(list)
    for image_index, box in lesion.boxes:
        boxes[image_index].append(box)
    return boxes


@dataclass(frozen=True)
class Candidate:
    """A possible lesion. It has no reader name, arm or score, which keeps adjudication blinded."""

    id: str
    """Includes a hash of `lesions`, so a ruling applies only to the lesions that it was made on."""
    case: Case
    lesions: tuple[Lesion, ...]
    """Their image indices are the exam's, not the case's."""
    matching_lesions: frozenset[Lesion]
    """The lesions of all reads and of the model that overlap the candidate."""
    read_count: int
    confirmation_count: int
    labels: tuple[tuple[str, int], ...]
    """Each label with the number of reads that confirmed it, most frequent first."""
    undecided_count: int
    """The number of reads that were unsure or undecided, and did not confirm the candidate."""
    was_reviewed: bool
    stated: FindingRecord | None = None
    """The expert's or the adjudicator's finding, if the candidate is not formed from the reads."""

    @property
    def first(self) -> int:
        return self.lesions[0].first

    @property
    def last(self) -> int:
        return max(lesion.last for lesion in self.lesions)

    @property
    def default_label(self) -> str | None:
        """The label that applies without a ruling, or None for no lesion."""
        if self.stated:
            return self.stated.lesion.label
        return self.labels[0][0] if self.labels else None

    @property
    def is_disputed(self) -> bool:
        if self.stated:
            return self.stated.verdict is not Verdict.CONFIRMED
        if self.confirmation_count:
            return self.confirmation_count < self.read_count or len(self.labels) > 1
        return bool(self.undecided_count) or not self.was_reviewed

    @property
    def vote_summary(self) -> str:
        """The vote counts. Rejections are omitted, because they would reveal an aided read."""
        labels = ", ".join(f"{label} × {count}" for label, count in self.labels)
        label_text = f" ({labels})" if labels else ""
        undecided_text = f"; {self.undecided_count} left it open" if self.undecided_count else ""
        return (
            f"{self.confirmation_count} of {self.read_count} confirmed{label_text}{undecided_text}"
        )


class StatedLesions(NamedTuple):
    """The findings of an expert or the adjudicator in one case. Each is one candidate."""

    records: Sequence[FindingRecord] = ()
    is_complete: bool = False
    """Whether they are the whole reference, so that the reads form no further candidate."""
    any_camera_lesions: Set[Lesion] = frozenset()


class _Vote(NamedTuple):
    read_index: int
    verdict: Verdict
    label: str


def find_candidates(
    case: Case,
    reads: Sequence[Sequence[FindingRecord]],
    proposals: Sequence[FindingRecord],
    tolerance: int,
    get_camera: Callable[[int], int] = lambda image_index: 0,
    stated: StatedLesions | None = None,
) -> list[Candidate]:
    """Return the candidates of `case` in image order. `tolerance` is in images.

    Confirmed findings are grouped first, so that an unconfirmed finding cannot join two lesions.
    """
    votes_by_lesion: dict[Lesion, set[_Vote]] = defaultdict(set)
    for read_index, records in enumerate(reads):
        for record in records:
            vote = _Vote(read_index, record.verdict, record.lesion.label)
            votes_by_lesion[record.lesion].add(vote)

    def select_lesions(*verdicts: Verdict) -> set[Lesion]:
        return {
            lesion
            for lesion, votes in votes_by_lesion.items()
            if any(vote.verdict in verdicts for vote in votes)
        }

    stated = stated or StatedLesions()
    stated_records = {record.lesion: record for record in stated.records}
    proposed = {record.lesion for record in proposals}
    graph = OverlapGraph(
        [*votes_by_lesion, *proposed, *stated_records],
        tolerance,
        get_camera,
        stated.any_camera_lesions,
    )
    components: list[tuple[Set[Lesion], FindingRecord | None]] = [
        ({lesion}, record) for lesion, record in stated_records.items()
    ]
    if not stated.is_complete:
        matched = graph.find_overlapping(stated_records)
        confirmed = select_lesions(Verdict.CONFIRMED) - matched
        matched |= graph.find_overlapping(confirmed)
        unconfirmed = (select_lesions(*OPEN_VERDICTS) | proposed) - matched
        for lesions in (confirmed, unconfirmed):
            components += [(component, None) for component in graph.iter_components(lesions)]
    candidates = []
    for component, stated_record in components:
        matching_lesions = frozenset(graph.find_overlapping(component))
        votes = {vote for lesion in matching_lesions for vote in votes_by_lesion.get(lesion, ())}
        candidates.append(
            _create_candidate(case, component, matching_lesions, votes, len(reads), stated_record)
        )
    return sorted(candidates, key=lambda candidate: (candidate.first, candidate.last, candidate.id))


def _create_candidate(
    case: Case,
    component: Iterable[Lesion],
    matching_lesions: frozenset[Lesion],
    votes: Set[_Vote],
    read_count: int,
    stated_record: FindingRecord | None,
) -> Candidate:
    lesions = tuple(sorted(component, key=get_lesion_sort_key))
    confirmations = [vote for vote in votes if vote.verdict is Verdict.CONFIRMED]
    confirming_reads = {vote.read_index for vote in confirmations}
    undecided_reads = {vote.read_index for vote in votes if vote.verdict in OPEN_VERDICTS}
    label_counts = Counter(vote.label for vote in confirmations)
    return Candidate(
        # The suffix stops a ruling on an identical finding of a reader from overriding an expert.
        id=_compute_candidate_id(case, lesions) + ("-ref" if stated_record else ""),
        case=case,
        lesions=lesions,
        matching_lesions=matching_lesions,
        read_count=read_count,
        confirmation_count=len(confirming_reads),
        labels=tuple(sorted(label_counts.items(), key=lambda pair: (-pair[1], pair[0]))),
        undecided_count=len(undecided_reads - confirming_reads),
        was_reviewed=bool(votes),
        stated=stated_record,
    )


def _compute_candidate_id(case: Case, lesions: Sequence[Lesion]) -> str:
    """Return the ID under which rulings are stored. The hashed values are a stored format."""
    lesion_values = [
        [
            lesion.label,
            lesion.first,
            lesion.last,
            [[image_index, *box] for image_index, box in lesion.boxes],
        ]
        for lesion in lesions
    ]
    digest = hashlib.sha256(json.dumps(lesion_values).encode()).hexdigest()
    return f"{case.code}-{lesions[0].first + 1}-{digest[:6]}"
