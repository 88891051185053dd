"""Whole-exam metrics: the lesion sightings that a scan finds, and its false findings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from wcirs_core.domain.model_card import ModelCard, SensitivityLevel, Thresholds
from wcirs_core.evaluation.false_findings import ScannedImage, count_false_findings
from wcirs_core.evaluation.matching import sort_labels
from wcirs_core.evaluation.scoring import compute_fraction, normalise_dataset_label

_FROC_STEP_COUNT = 100
_SUMMARY_STEP_COUNT = 10


class ReferenceSource(StrEnum):
    TRUTH_TABLES = "truth tables"
    SIGNED_READS = "signed reads"


class ReferenceSighting(NamedTuple):
    image_indices: Sequence[int]
    labels: tuple[str, ...]
    is_reader_added: bool = False


@dataclass(frozen=True, eq=False)
class ScoredExam:
    """One model's detections in one exam, and the exam's reference standard."""

    images: Sequence[ScannedImage]
    """In image order. Only images with a detection or a cut are needed."""
    sightings: Sequence[ReferenceSighting]
    is_normal: NDArray[np.bool_]
    """False for each image that shows a lesion, or may show one."""

    def compute_sighting_scores(self) -> list[float]:
        """Return the top detection score of each sighting, or -1 if it has no detection.

        Every detection that reaches a threshold joins a finding, so a sighting is found at any
        threshold up to its score.
        """
        top_scores = np.full(len(self.is_normal), -1.0)
        for image in self.images:
            scores = (detection.score for detection in image.detections)
            top_scores[image.image_index] = max(scores, default=-1)
        return [float(top_scores[sighting.image_indices].max()) for sighting in self.sightings]

    def count_false_findings(self, thresholds: Iterable[float]) -> dict[float, int]:
        """Return, for each threshold, the number of findings with boxes only on normal images."""
        return count_false_findings(self.images, self.is_normal.tolist(), thresholds)


class SightingScore(BaseModel, frozen=True):
    first: int
    last: int
    labels: tuple[str, ...]
    is_reader_added: bool
    score: float | None
    """None if no detection on its images reaches the lowest threshold."""


class ExamMeasurement(NamedTuple):
    """The counts of one exam, which are small enough to retain for any number of exams."""

    name: str
    image_count: int
    normal_image_count: int
    sightings: list[SightingScore]
    false_finding_counts: dict[float, int]
    problems: tuple[str, ...]


class FrocPoint(BaseModel, frozen=True):
    threshold: float
    sightings_found: int
    sensitivity: float | None
    """None without sightings, and against signed reads, whose readers saw a model's findings."""
    reader_added_found: int
    false_findings: int
    false_findings_per_1000: float | None


class ExamMetrics(FrocPoint, frozen=True):
    images: int
    normal_images: int
    sightings: int
    reader_added: int


class ExamResult(ExamMetrics, frozen=True):
    name: str
    sighting_list: tuple[SightingScore, ...]


class ClassSightings(BaseModel, frozen=True):
    label: str
    sightings: int
    sightings_found: int


class ExamScorecard(ExamMetrics, frozen=True):
    """The output of `wcirs evaluate --json` for whole exams; see docs/evaluation.md."""

    model: str
    model_sha256: str
    reference: ReferenceSource
    levels: dict[SensitivityLevel, FrocPoint]
    froc: tuple[FrocPoint, ...]
    """From the highest threshold to the lowest."""
    classes: tuple[ClassSightings, ...]
    exams: tuple[ExamResult, ...]
    problems: tuple[str, ...]
    warnings: tuple[str, ...]

    def list_summary_points(self) -> list[tuple[str, FrocPoint]]:
        """Return the points at the sensitivity levels and at steps of 0.1, with each level name."""
        names = dict.fromkeys(_list_steps(_SUMMARY_STEP_COUNT), "")
        names |= {point.threshold: str(level) for level, point in self.levels.items()}
        names[self.threshold] = SensitivityLevel.USUAL
        return [(names[point.threshold], point) for point in self.froc if point.threshold in names]


def measure_exam(
    name: str, scored_exam: ScoredExam, thresholds: Thresholds, problems: Iterable[str] = ()
) -> ExamMeasurement:
    """Count the false findings at each threshold of the FROC curve, and score each sighting."""
    sightings = [
        SightingScore(
            first=sighting.image_indices[0],
            last=sighting.image_indices[-1],
            labels=sighting.labels,
            is_reader_added=sighting.is_reader_added,
            score=score if score >= 0 else None,
        )
        for sighting, score in zip(
            scored_exam.sightings, scored_exam.compute_sighting_scores(), strict=True
        )
    ]
    return ExamMeasurement(
        name,
        len(scored_exam.is_normal),
        int(scored_exam.is_normal.sum()),
        sightings,
        scored_exam.count_false_findings(_list_froc_thresholds(thresholds)),
        tuple(problems),
    )


def summarise_exams(
    exams: Sequence[ExamMeasurement],
    card: ModelCard,
    model_sha256: str,
    reference: ReferenceSource,
    warnings: Iterable[str] = (),
) -> ExamScorecard:
    """Pool `exams`, which were measured with the thresholds of `card`."""
    thresholds = card.thresholds
    points = {
        threshold: _compute_point(exams, threshold, reference)
        for threshold in _list_froc_thresholds(thresholds)
    }
    sightings = [sighting for exam in exams for sighting in exam.sightings]
    labels = sort_labels(label for sighting in sightings for label in sighting.labels)
    return ExamScorecard(
        **dict(_compute_metrics(exams, thresholds.flag, reference)),
        model=card.name,
        model_sha256=model_sha256,
        reference=reference,
        levels={level: points[thresholds.get_threshold(level)] for level in SensitivityLevel},
        froc=tuple(points.values()),
        classes=tuple(_count_class(sightings, label, thresholds.flag) for label in labels),
        exams=tuple(
            ExamResult(
                **dict(_compute_metrics([exam], thresholds.flag, reference)),
                name=exam.name,
                sighting_list=tuple(exam.sightings),
            )
            for exam in exams
        ),
        problems=tuple(f"{exam.name}: {problem}." for exam in exams for problem in exam.problems),
        warnings=(*warnings, *_iter_class_warnings(card, labels)),
    )


def _list_steps(step_count: int) -> list[float]:
    return [step / step_count for step in range(1, step_count)]


def _list_froc_thresholds(thresholds: Thresholds) -> list[float]:
    """Return the sensitivity levels and even steps down to `keep`, in descending order."""
    steps = {step for step in _list_steps(_FROC_STEP_COUNT) if step >= thresholds.keep}
    return sorted(steps | set(map(thresholds.get_threshold, SensitivityLevel)), reverse=True)


def _select_found(sightings: Iterable[SightingScore], threshold: float) -> list[SightingScore]:
    return [
        sighting
        for sighting in sightings
        if sighting.score is not None and sighting.score >= threshold
    ]


def _compute_point(
    exams: Sequence[ExamMeasurement], threshold: float, reference: ReferenceSource
) -> FrocPoint:
    sightings = [sighting for exam in exams for sighting in exam.sightings]
    found_sightings = _select_found(sightings, threshold)
    false_count = sum(exam.false_finding_counts[threshold] for exam in exams)
    return FrocPoint(
        threshold=threshold,
        sightings_found=len(found_sightings),
        sensitivity=compute_fraction(len(found_sightings), len(sightings))
        if reference is ReferenceSource.TRUTH_TABLES
        else None,
        reader_added_found=sum(sighting.is_reader_added for sighting in found_sightings),
        false_findings=false_count,
        false_findings_per_1000=compute_fraction(
            1000 * false_count, sum(exam.normal_image_count for exam in exams)
        ),
    )


def _compute_metrics(
    exams: Sequence[ExamMeasurement], threshold: float, reference: ReferenceSource
) -> ExamMetrics:
    return ExamMetrics(
        **dict(_compute_point(exams, threshold, reference)),
        images=sum(exam.image_count for exam in exams),
        normal_images=sum(exam.normal_image_count for exam in exams),
        sightings=sum(len(exam.sightings) for exam in exams),
        reader_added=sum(sighting.is_reader_added for exam in exams for sighting in exam.sightings),
    )


def _count_class(
    sightings: Iterable[SightingScore], label: str, threshold: float
) -> ClassSightings:
    class_sightings = [sighting for sighting in sightings if label in sighting.labels]
    return ClassSightings(
        label=label,
        sightings=len(class_sightings),
        sightings_found=len(_select_found(class_sightings, threshold)),
    )


def _iter_class_warnings(card: ModelCard, labels: Iterable[str]) -> Iterator[str]:
    model_labels = set(map(normalise_dataset_label, card.classes))
    if unsupported_labels := [
        label for label in labels if normalise_dataset_label(label) not in model_labels
    ]:
        yield (
            f"The model does not look for {', '.join(unsupported_labels)}; "
            "those sightings are counted too."
        )
