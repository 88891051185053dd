"""The stored parts of a reference standard: an expert's findings and the adjudicator's additions.

Image indices are those of the coordinator's exam.
"""

from collections import defaultdict
from dataclasses import replace
from enum import StrEnum

from pydantic import TypeAdapter

from wcirs_core.domain.enums import Verdict
from wcirs_core.domain.lesion import Lesion
from wcirs_core.formatting import format_count, format_image_range
from wcirs_core.study.formats import Document, FindingRecord
from wcirs_core.study.protocol import Case
from wcirs_core.study.studies import Study

CONSENSUS_DESCRIPTION = "the adjudicated consensus of the reads"
_EXPERT_KIND, _ADDITION_KIND = "expert", "addition"


class ReferenceSource(StrEnum):
    TABLE = "table"
    STUDY_READS = "study reads"
    SIGNED_READS = "signed reads"


class ExpertReference(Document, frozen=True):
    """An expert's findings in every case, which replace the consensus of the reads."""

    source: ReferenceSource
    name: str
    """The expert's name, or the table's SHA-256: a file name can identify a patient."""
    is_aided: bool
    """Whether the expert could see the model's findings."""
    records: dict[str, tuple[FindingRecord, ...]]
    """The confirmed and the open findings, by case code."""
    excluded_count: int
    """The number of findings that were dropped because their images are left out of the case."""

    def __str__(self) -> str:
        source_text = {
            ReferenceSource.TABLE: f"an expert's table (SHA-256 {self.name[:12]}), stated to be",
            ReferenceSource.STUDY_READS: f"the reads of {self.name} in this study,",
            ReferenceSource.SIGNED_READS: f"the signed reads of {self.name},",
        }[self.source]
        return f"{source_text} made {'with' if self.is_aided else 'without'} the model's findings"

    def is_by_reader(self, reader: str) -> bool:
        return self.source is ReferenceSource.STUDY_READS and self.name == reader

    def format_counts(self) -> str:
        case_records = self.records.values()
        text = (
            f"{format_count(sum(map(len, case_records)), 'finding')} in "
            f"{sum(map(bool, case_records)):,} of {format_count(len(case_records), 'case')}"
        )
        if self.excluded_count:
            text += f", without {self.excluded_count:,} on images that are left out"
        return text


class _Addition(Document, frozen=True):
    case: str
    lesion: Lesion


_EXPERT_ADAPTER: TypeAdapter[ExpertReference | None] = TypeAdapter(ExpertReference | None)


def load_expert_reference(study: Study) -> ExpertReference | None:
    """Return the current expert reference, or None if the consensus is the reference."""
    contents = study.library.studies.list_reference_jsons(study.id, _EXPERT_KIND)
    return _EXPERT_ADAPTER.validate_json(contents[-1]) if contents else None


def save_expert_reference(study: Study, reference: ExpertReference | None) -> None:
    """Make `reference` current, or the consensus if it is None. Earlier ones remain stored."""
    content = _EXPERT_ADAPTER.dump_json(reference).decode()
    with study.library.open_transaction():
        before, after = format_reference(load_expert_reference(study)), format_reference(reference)
        study.record_change("reference", "source", before, after)
        study.library.studies.add_reference_entry(study.id, _EXPERT_KIND, content)


def format_reference(reference: ExpertReference | None) -> str:
    return f"{reference}: {reference.format_counts()}" if reference else CONSENSUS_DESCRIPTION


def load_added_lesions(study: Study) -> defaultdict[str, list[Lesion]]:
    """Return the lesions that the adjudicator added, by case code."""
    lesions = defaultdict(list)
    for content in study.library.studies.list_reference_jsons(study.id, _ADDITION_KIND):
        addition = _Addition.model_validate_json(content)
        lesions[addition.case].append(addition.lesion)
    return lesions


def save_added_lesion(study: Study, case: Case, lesion: Lesion) -> None:
    content = _Addition(case=case.code, lesion=lesion).model_dump_json()
    description = f"{lesion.label}, {format_image_range(lesion.first, lesion.last)}"
    with study.library.open_transaction():
        study.record_change(case.code, "lesion added", after=description)
        study.library.studies.add_reference_entry(study.id, _ADDITION_KIND, content)


def create_record(lesion: Lesion, verdict: Verdict = Verdict.CONFIRMED) -> FindingRecord:
    return FindingRecord(lesion=lesion, score=None, verdict=verdict)


def clip_to_case(lesion: Lesion, case: Case) -> Lesion | None:
    """Return the part of `lesion` on the images that `case` includes, or None if there is none."""
    included = case.get_included_indices()
    included = included[(lesion.first <= included) & (included <= lesion.last)]
    if not len(included):
        return None
    return replace(
        lesion,
        first=int(included[0]),
        last=int(included[-1]),
        best=int(included[abs(included - lesion.best).argmin()]),
        boxes=tuple(image_box for image_box in lesion.boxes if image_box.image_index in included),
    )
