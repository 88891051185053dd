"""List what a reader changed in a pre-read, as feedback for the pre-reader."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import NamedTuple

from wcirs_core.clinical.assessment import Assessment
from wcirs_core.clinical.bookmarks import Bookmarks
from wcirs_core.clinical.landmarks import Landmarks
from wcirs_core.errors import InvalidStateError
from wcirs_core.files import stage_output
from wcirs_core.formatting import format_image_range, format_sentence_case
from wcirs_core.library import Finding, Library, Read
from wcirs_core.library.changes import find_changed_fields
from wcirs_core.library.handovers import find_handover, find_pre_read, load_source_finding_ids
from wcirs_core.tables import write_table

_FIELD_NAMES = {
    "saurin": "Saurin grade",
    "size_mm": "size in mm",
    "adequate": "preparation adequate",
    "lewis": "Lewis score",
    "cecdai": "CECDAI",
}


class Difference(NamedTuple):
    """One value that differs between two reads. Image numbers in its text are one-based."""

    subject: str
    field: str
    pre_read: str
    final: str


class ReadComparison(NamedTuple):
    pre_reader: str
    reader: str
    differences: list[Difference]


def compare_reads(library: Library, read: Read) -> ReadComparison:
    """Compare the findings, landmarks and draft of a pre-read with those of its successor.

    `read` is either of the two. If it is both a pre-read and a successor, it is the pre-read.
    """
    if (handover := find_handover(read)) and handover.successor:
        (read,) = library.list_reads(read.load_exam(), handover.successor)
    pre_read = find_pre_read(read)
    if pre_read is None:
        raise InvalidStateError(
            f"The read of exam {read.exam_id} by {read.reader} has not been taken over and did "
            "not start from a pre-read, so there is nothing to compare."
        )
    differences = list(_iter_finding_differences(pre_read, read))
    for subject, get_values in (
        ("Landmarks", _get_landmark_values),
        ("Bookmarks", _get_bookmark_values),
        ("Report", _get_draft_values),
    ):
        differences += _compare_values(subject, get_values(pre_read), get_values(read))
    return ReadComparison(pre_read.reader, read.reader, differences)


def export_differences(comparison: ReadComparison, path: Path, replace: bool = False) -> None:
    """Write the differences to the CSV file `path`, with the readers' names as headings."""
    columns = "subject", "field", comparison.pre_reader, comparison.reader
    with stage_output(path, replace) as staging_path:
        write_table(staging_path, columns, comparison.differences)


def _iter_finding_differences(pre_read: Read, read: Read) -> Iterator[Difference]:
    source_ids = load_source_finding_ids(read)
    old_findings = {finding.id: finding for finding in pre_read.findings()}
    new_findings = {source_ids.get(finding.id, finding.id): finding for finding in read.findings()}
    all_findings = new_findings | old_findings
    for finding_id in sorted(all_findings, key=lambda key: all_findings[key].lesion.first):
        old, new = old_findings.get(finding_id), new_findings.get(finding_id)
        lesion = all_findings[finding_id].lesion
        image_range = format_image_range(lesion.first, lesion.last)
        subject = f"{format_sentence_case(lesion.label)}, {image_range}"
        if old and new:
            yield from _compare_values(subject, _get_finding_values(old), _get_finding_values(new))
            if old.lesion.boxes != new.lesion.boxes:
                yield Difference(subject, "boxes", "", "changed")
        elif new and new.is_edited:
            yield Difference(subject, "verdict", "not marked", new.verdict or "undecided")
        elif old and old.is_edited:
            yield Difference(subject, "verdict", old.verdict or "undecided", "merged or removed")


def _get_finding_values(finding: Finding) -> dict[str, object]:
    lesion = finding.lesion
    return _get_field_values(finding.decision) | {
        "verdict": finding.verdict or "undecided",
        "lesion": lesion.label,
        "range": format_image_range(lesion.first, lesion.last),
        "best image": lesion.best + 1,
    }


def _get_landmark_values(read: Read) -> dict[str, object]:
    return {
        f"first {landmark} image": image_index + 1
        for landmark, image_index in read.get_entry(Landmarks).get_marked_images().items()
    }


def _get_bookmark_values(read: Read) -> dict[str, object]:
    return {
        format_image_range(bookmark.image_index, bookmark.image_index): bookmark.caption or "marked"
        for bookmark in read.get_entry(Bookmarks).items
    }


def _get_draft_values(read: Read) -> dict[str, object]:
    assessment = read.get_entry(Assessment)
    scores = {"lewis": assessment.lewis, "cecdai": assessment.cecdai}
    return _get_field_values(assessment) | {
        name: score and "; ".join(score.format_calculation()) for name, score in scores.items()
    }


def _get_field_values(record: object) -> dict[str, object]:
    assert is_dataclass(record)
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _compare_values(
    subject: str, old_values: dict[str, object], new_values: dict[str, object]
) -> list[Difference]:
    return [
        Difference(
            subject, _FIELD_NAMES.get(name, name.replace("_", " ")), *map(_format_value, values)
        )
        for name, *values in find_changed_fields(old_values, new_values)
    ]


def _format_value(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)
