"""Factual summaries of a read's confirmed findings, by anatomical location."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from wcirs_core.clinical.landmarks import AnatomicalLocation, Landmarks, locate_image
from wcirs_core.clinical.lesions import get_urgency_rank
from wcirs_core.formatting import format_count, format_sentence_case
from wcirs_core.library import Finding, Verdict
from wcirs_core.library.time_order import sort_by_time
from wcirs_core.library.timing import Clock

_MAX_LISTED_IMAGE_COUNT = 5


def summarise_findings(findings: Iterable[Finding], landmarks: Landmarks, clock: Clock) -> str:
    """Return one line for each segment with confirmed findings, in order of capsule time."""
    segments: dict[str, dict[str, list[Finding]]] = defaultdict(lambda: defaultdict(list))
    for finding, location in _locate_confirmed_findings(findings, landmarks, clock):
        segment = str(location) or "segment not determined"
        segments[segment][finding.lesion.label].append(finding)
    lines = [
        f"{format_sentence_case(segment)}: "
        + "; ".join(
            _format_label_group(findings_by_label[label])
            for label in sorted(findings_by_label, key=get_urgency_rank)
        )
        + "."
        for segment, findings_by_label in segments.items()
    ]
    return "\n".join(lines) or "No finding was confirmed."


def summarise_ulcers(
    findings: Iterable[Finding], landmarks: Landmarks, clock: Clock
) -> dict[int | None, str]:
    """Describe the confirmed ulcers and aphthae by tertile. None has those with no tertile."""
    tertiles: dict[int | None, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    ulcers = (finding for finding in findings if finding.lesion.label in ("ulcer", "aphtha"))
    for finding, location in _locate_confirmed_findings(ulcers, landmarks, clock):
        tertiles[location.tertile][finding.lesion.label].append(finding.lesion.best)
    return {
        tertile: "; ".join(
            f"{label} × {len(image_indices):,} ({_format_image_numbers(image_indices)})"
            for label, image_indices in images_by_label.items()
        )
        for tertile, images_by_label in tertiles.items()
    }


def _locate_confirmed_findings(
    findings: Iterable[Finding], landmarks: Landmarks, clock: Clock
) -> list[tuple[Finding, AnatomicalLocation]]:
    confirmed = [finding for finding in findings if finding.verdict is Verdict.CONFIRMED]
    last_image_index = clock.last_timed_image
    return [
        (finding, locate_image(finding.lesion.best, landmarks, clock.time_of, last_image_index))
        for finding in sort_by_time(confirmed, clock, lambda finding: finding.lesion.best)
    ]


def _format_label_group(findings: Sequence[Finding]) -> str:
    """Describe `findings`, which share a label, by their count, largest size and highest grade."""
    decisions = [finding.decision for finding in findings]
    size_mm = max((decision.size_mm or 0 for decision in decisions), default=0)
    saurin = max((decision.saurin or "" for decision in decisions), default="")
    if len(findings) == 1:
        details = [decisions[0].format_appearance(), saurin and f"Saurin {saurin}"]
    else:
        details = [
            format_count(len(findings), "finding"),
            f"largest estimate {size_mm} mm" if size_mm else "",
            saurin and f"highest Saurin grade {saurin}",
        ]
    text = ", ".join(filter(None, details))
    return findings[0].lesion.label + (f" ({text})" if text else "")


def _format_image_numbers(image_indices: Sequence[int]) -> str:
    numbers = [str(image_index + 1) for image_index in image_indices[:_MAX_LISTED_IMAGE_COUNT]]
    suffix = ", …" if len(image_indices) > len(numbers) else ""
    return f"image{'s' if len(numbers) > 1 else ''} {', '.join(numbers)}{suffix}"
