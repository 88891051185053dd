"""List the differences between two versions of a report, for the first page of an amendment."""

from collections import defaultdict
from collections.abc import Iterator
from os.path import commonprefix
from typing import NamedTuple, TypeAlias

from wcirs_core.formatting import format_image_range
from wcirs_core.reports.content import Figure, Report

_MAX_QUOTE_LENGTH = 160
_LEADING_LABELS = ("Patient", "Patient ID", "Date of birth", "Conclusion", "Recommendation")
"""Changes to these rows are listed first."""
_PRINTED_IN_FULL_LABELS = ("Conclusion", "Recommendation", "Indication")
_IGNORED_LABELS = ("Scope", "Origin", "Shown", "Position", "Segment", "Tertiles")
"""Rows that change only together with another row."""


class _ReportedFinding(NamedTuple):
    verdict: str
    figure: Figure

    @property
    def number(self) -> str:
        return self.figure.title.partition(". ")[0]

    @property
    def label(self) -> str:
        return self.figure.title.partition(". ")[2]

    @property
    def segment(self) -> str | None:
        return dict(self.figure.rows).get("Segment")

    def format_reference(self) -> str:
        return f"{self.label}, {format_image_range(self.figure.image, self.figure.image)}"


_FindingPair: TypeAlias = tuple[_ReportedFinding | None, _ReportedFinding | None]
"""A finding in the previous and in the current version. None marks its absence."""


def list_report_changes(previous: Report, current: Report) -> list[str]:
    """Return one sentence for each difference between the printed values, most important first."""
    row_changes = _compare_rows(_get_rows(previous), _get_rows(current))
    pairs = _match_findings(previous, current)
    finding_changes = list(_iter_finding_changes(pairs, has_unsure_figures=previous.format > 1))
    if finding_changes:  # the counts follow from the changed findings
        row_changes.pop("Model proposals", None)
    changes = [
        *(row_changes.pop(label) for label in _LEADING_LABELS if label in row_changes),
        *finding_changes,
        *row_changes.values(),
        *_iter_segment_changes(pairs),
        *_iter_bookmark_changes(previous, current),
    ]
    return changes or ["Details of the recording, its timing or undecided findings changed"]


def _get_rows(report: Report) -> dict[str, str]:
    return dict(row for section in (*report.opening, *report.closing) for row in section.rows)


def _compare_rows(previous: dict[str, str], current: dict[str, str]) -> dict[str, str]:
    """Return a sentence for each label whose value differs."""
    changes = {}
    for label in current | previous:
        old_value, new_value = previous.get(label, "").strip(), current.get(label, "").strip()
        if old_value == new_value or label in _IGNORED_LABELS:
            continue
        if not old_value:
            changes[label] = f"{label} added: {_quote(new_value)}"
        elif not new_value:
            changes[label] = f"{label} removed; it was {_quote(old_value)}"
        elif label in _PRINTED_IN_FULL_LABELS:
            changes[label] = (
                f"{label} changed; it was {_quote_from_difference(old_value, new_value)}"
            )
        elif label == "Lewis score":
            old_total, new_total = map(_get_lewis_total, (old_value, new_value))
            changes[label] = (
                f"The calculation of the Lewis score changed; it remains {new_total}"
                if old_total == new_total
                else f"Lewis score changed from {old_total} to {new_total}"
            )
        else:
            changes[label] = f"{label} changed from {_quote(old_value)} to {_quote(new_value)}"
    return changes


def _get_lewis_total(calculation: str) -> str:
    return calculation.rpartition("= ")[2].partition("\n")[0]


def _quote_from_difference(old_text: str, new_text: str) -> str:
    """Quote `old_text`, omitting the start of a long one if `new_text` starts the same way."""
    common_length = len(commonprefix([old_text, new_text]))  # noqa: RUF071 (not paths)
    start = min(common_length - _MAX_QUOTE_LENGTH // 4, len(old_text) - _MAX_QUOTE_LENGTH + 1)
    return _quote(f"…{old_text[start:]}" if start > 1 else old_text)


def _quote(text: str) -> str:
    line = " ".join(text.split())
    return f"“{line[:_MAX_QUOTE_LENGTH]}{'…' if len(line) > _MAX_QUOTE_LENGTH else ''}”"


def _list_findings(report: Report) -> list[_ReportedFinding]:
    return [
        *(_ReportedFinding("confirmed", figure) for figure in report.figures),
        *(_ReportedFinding("unsure", figure) for figure in report.unsure_figures),
    ]


def _match_findings(previous: Report, current: Report) -> list[_FindingPair]:
    """Pair findings by image, preferring equal labels, because their numbers can shift."""
    unmatched = _list_findings(previous)
    findings = _list_findings(current)
    matches: dict[int, _ReportedFinding] = {}
    for get_key in (_ReportedFinding.format_reference, lambda finding: finding.figure.image):
        candidates = defaultdict(list)
        for finding in unmatched:
            candidates[get_key(finding)].append(finding)
        for index, finding in enumerate(findings):
            if index not in matches and candidates[get_key(finding)]:
                matches[index] = candidates[get_key(finding)].pop(0)
        unmatched = [finding for group in candidates.values() for finding in group]
    return [
        *((finding, None) for finding in unmatched),
        *((matches.get(index), finding) for index, finding in enumerate(findings)),
    ]


def _iter_finding_changes(pairs: list[_FindingPair], has_unsure_figures: bool) -> Iterator[str]:
    """`has_unsure_figures` is False if the previous version only counted its unsure findings."""
    for old, new in pairs:
        if old and not new:
            yield f"Finding removed: {old.format_reference()} (it was {old.verdict})"
        elif new and not old:
            action = "added" if has_unsure_figures or new.verdict != "unsure" else "is now shown"
            yield f"Finding {new.number} ({new.format_reference()}) {action} as {new.verdict}"
        elif old and new and (differences := _list_finding_differences(old, new)):
            yield f"Finding {new.number} ({new.format_reference()}): {'; '.join(differences)}"


def _iter_segment_changes(pairs: list[_FindingPair]) -> Iterator[str]:
    """Yield at most one sentence, since one moved landmark can relocate every finding."""
    numbers = [new.number for old, new in pairs if old and new and old.segment != new.segment]
    if numbers:
        yield f"Findings with a different segment or tertile: {', '.join(numbers)}"


def _list_finding_differences(previous: _ReportedFinding, current: _ReportedFinding) -> list[str]:
    previous_values, current_values = (
        {"Verdict": finding.verdict, "Label": finding.label} | dict(finding.figure.rows)
        for finding in (previous, current)
    )
    differences = list(_compare_rows(previous_values, current_values).values())
    if previous.figure.boxes != current.figure.boxes:
        differences.append("Boxes changed")
    return [text[0].lower() + text[1:] for text in differences]


def _iter_bookmark_changes(previous: Report, current: Report) -> Iterator[str]:
    for action, report, other in (("removed", previous, current), ("added", current, previous)):
        other_keys = {(figure.title, figure.image) for figure in other.bookmark_figures}
        for figure in report.bookmark_figures:
            if (figure.title, figure.image) not in other_keys:
                image = format_image_range(figure.image, figure.image)
                yield f"Bookmark {action}: {_quote(figure.title)}, {image}"
