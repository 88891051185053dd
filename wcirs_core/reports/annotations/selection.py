"""Select the images on which an exam's readers agree, with their annotations."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import NamedTuple

from wcirs_core.clinical.lesions import Saurin, get_dataset_label, parse_dataset_label
from wcirs_core.domain.enums import Origin
from wcirs_core.domain.lesion import Lesion
from wcirs_core.library import Finding, Verdict
from wcirs_core.pixels import Box


class ExclusionReason(StrEnum):
    """The reason for excluding an image that has a decision. Values complete a warning."""

    UNDECIDED = "with an undecided finding"
    UNSURE = "with an unsure finding"
    DISPUTED = "on which readers disagree"


class Annotation(NamedTuple):
    """One confirmed or rejected box. `box` is None for a finding without boxes."""

    finding: int
    label: str
    verdict: Verdict
    origin: Origin
    """The creator of the box. It is the reader once the box was drawn or moved."""
    box: Box | None
    saurin: Saurin | None


class ImageConsensus(NamedTuple):
    """The annotations of one image, and the number of readers who agree on them."""

    annotations: tuple[Annotation, ...]
    reader_count: int

    @property
    def confirmed(self) -> list[Annotation]:
        return [
            annotation for annotation in self.annotations if annotation.verdict is Verdict.CONFIRMED
        ]

    @property
    def rejected_labels(self) -> set[str]:
        return {
            annotation.label
            for annotation in self.annotations
            if annotation.verdict is Verdict.REJECTED
        }

    @property
    def is_boxed(self) -> bool:
        """Whether every lesion has a box, so that training may treat the rest as background."""
        return bool(self.confirmed) and all(annotation.box for annotation in self.confirmed)


class _ImageRead(NamedTuple):
    """One read of one image."""

    findings: list[Finding]
    """Every finding whose range includes the image, with or without a box on it."""
    annotations: list[Annotation]

    @property
    def confirmed_labels(self) -> frozenset[str]:
        confirmed = (finding for finding in self.findings if finding.verdict is Verdict.CONFIRMED)
        return frozenset(get_dataset_label(finding.lesion.label) for finding in confirmed)


def resolve_consensus(
    reads: Sequence[tuple[Sequence[Finding], Sequence[Finding]]],
    get_camera: Callable[[int], int] = lambda image_index: 0,
) -> tuple[dict[int, ImageConsensus], Counter[ExclusionReason]]:
    """Return the consensus by image index, and the count of excluded images by reason.

    `reads` has a (findings, model proposals) pair for each read. `get_camera` maps an image index
    to its camera index. A finding covers the images of its camera within its range, and those on
    which it has a box.
    """
    annotations_by_read = [
        _collect_annotations(findings, proposals) for findings, proposals in reads
    ]
    image_indices = sorted(set().union(*annotations_by_read))
    image_reads = defaultdict(list)
    for (findings, _), annotations in zip(reads, annotations_by_read, strict=True):
        findings_by_image = defaultdict(list)
        for finding in findings:
            start = bisect_left(image_indices, finding.lesion.first)
            camera = get_camera(finding.lesion.best)
            boxed_indices = {image_index for image_index, _ in finding.lesion.boxes}
            for image_index in image_indices[
                start : bisect_right(image_indices, finding.lesion.last)
            ]:
                if get_camera(image_index) == camera or image_index in boxed_indices:
                    findings_by_image[image_index].append(finding)
        for image_index, image_findings in findings_by_image.items():
            if any(finding.verdict for finding in image_findings):
                image_reads[image_index].append(
                    _ImageRead(image_findings, annotations.get(image_index, []))
                )
    outcomes = {
        image_index: _resolve_image(image_reads[image_index]) for image_index in image_indices
    }
    consensuses = {
        image_index: outcome
        for image_index, outcome in outcomes.items()
        if isinstance(outcome, ImageConsensus) and outcome.annotations
    }
    return consensuses, Counter(
        outcome for outcome in outcomes.values() if isinstance(outcome, ExclusionReason)
    )


def _resolve_image(image_reads: Sequence[_ImageRead]) -> ImageConsensus | ExclusionReason:
    complete_reads = [
        image_read
        for image_read in image_reads
        if all(finding.verdict for finding in image_read.findings)
    ]
    if not complete_reads:
        return ExclusionReason.UNDECIDED
    # Exported without a box, an unsure lesion would be learned as background.
    if any(
        finding.verdict is Verdict.UNSURE
        for image_read in image_reads
        for finding in image_read.findings
    ):
        return ExclusionReason.UNSURE
    if len({image_read.confirmed_labels for image_read in image_reads}) > 1:
        return ExclusionReason.DISPUTED
    image_read = max(complete_reads, key=_count_boxes)
    confirmed_classes = set(map(parse_dataset_label, image_read.confirmed_labels))
    annotations = (
        annotation
        for annotation in image_read.annotations
        if annotation.verdict is Verdict.CONFIRMED
        or parse_dataset_label(annotation.label) not in confirmed_classes
    )
    return ImageConsensus(tuple(annotations), len(complete_reads))


def _count_boxes(image_read: _ImageRead) -> tuple[int, int]:
    """Return the number of reader-drawn boxes and the total number of boxes."""
    boxed = [annotation for annotation in image_read.annotations if annotation.box]
    return sum(annotation.origin is Origin.READER for annotation in boxed), len(boxed)


def _collect_annotations(
    findings: Sequence[Finding], proposals: Sequence[Finding]
) -> dict[int, list[Annotation]]:
    # A merged or split finding is reader-created, but its boxes may still be the model's.
    model_boxes = {image_box for finding in proposals for image_box in finding.proposal.boxes}
    annotations = defaultdict(list)
    for finding in findings:
        if finding.verdict in (Verdict.CONFIRMED, Verdict.REJECTED):
            for image_index, box in _list_image_boxes(finding.lesion):
                origin = Origin.MODEL if (image_index, box) in model_boxes else Origin.READER
                label, saurin = get_dataset_label(finding.lesion.label), finding.decision.saurin
                annotations[image_index].append(
                    Annotation(finding.id, label, finding.verdict, origin, box, saurin)
                )
    return annotations


def _list_image_boxes(lesion: Lesion) -> Sequence[tuple[int, Box | None]]:
    """Return (image index, box) for each box of non-zero area, or else (best index, None)."""
    boxes = [
        (image_index, box)
        for image_index, box in lesion.boxes
        if box.x1 < box.x2 and box.y1 < box.y2
    ]
    return boxes or [(lesion.best, None)]
