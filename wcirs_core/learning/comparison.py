"""Compare the proposals of two models on exams that readers have decided."""

from collections.abc import Callable, Sequence
from itertools import chain

from pydantic import BaseModel

from wcirs_core.detection.detector import Detector
from wcirs_core.evaluation.exams import ScoredExam
from wcirs_core.formatting import format_decimal
from wcirs_core.learning.scored_exams import detect_stored_images, score_against_findings
from wcirs_core.library import Exam, Library

COMPARISON_COLUMNS = ("Model", "Threshold", "Confirmed found", "False findings")
COMPARISON_LIMITS = (
    "Lesions that both models miss are not counted, and no reader has judged the new model's "
    "false findings. With few patients, the comparison is unreliable."
)
_MIN_SCORE = 0.05


class OperatingPoint(BaseModel, frozen=True):
    threshold: float
    found: int
    """The number of confirmed lesions with a detection on at least one of their images."""
    false: int
    """The number of proposals that overlap no confirmed, unsure or undecided finding."""


class Comparison(BaseModel, frozen=True):
    images: int
    confirmed: int
    old: OperatingPoint
    new: OperatingPoint
    new_at_equal_sensitivity: OperatingPoint | None
    """None if the old model finds nothing, or the new one cannot find as many."""

    def format_rows(self) -> list[tuple[str, ...]]:
        """Return the cells for `COMPARISON_COLUMNS`."""
        points = {
            "Old": self.old,
            "New": self.new,
            "New, at the old sensitivity": self.new_at_equal_sensitivity,
        }
        return [
            (name, format_decimal(point.threshold), f"{point.found:,}", f"{point.false:,}")
            for name, point in points.items()
            if point
        ]


class ModelTrial:
    """Runs a model on every image of `exams`, so that new false findings are counted too."""

    def __init__(
        self,
        library: Library,
        exams: Sequence[Exam],
        detector: Detector,
        on_progress: Callable[[float], None] = lambda fraction: None,
    ) -> None:
        self.image_count = sum(exam.image_count for exam in exams)
        self._scored_exams: list[ScoredExam] = []
        completed_count = 0

        def report_progress(processed_count: int) -> None:
            on_progress((completed_count + processed_count) / self.image_count)

        for exam in exams:
            images = detect_stored_images(library, exam, detector, _MIN_SCORE, report_progress)
            findings = library.list_findings(exam)
            self._scored_exams.append(score_against_findings(library, exam, images, findings))
            completed_count += exam.image_count
        self.lesion_scores = sorted(
            chain(*map(ScoredExam.compute_sighting_scores, self._scored_exams)), reverse=True
        )

    def measure_operating_point(self, threshold: float) -> OperatingPoint:
        return OperatingPoint(
            threshold=threshold,
            found=sum(score >= threshold for score in self.lesion_scores),
            false=sum(
                exam.count_false_findings([threshold])[threshold] for exam in self._scored_exams
            ),
        )

    def find_threshold(self, lesion_count: int) -> float | None:
        """Return the highest threshold that finds `lesion_count` confirmed lesions.

        Return None if `lesion_count` is 0 or the model cannot find that many.
        """
        score = self.lesion_scores[lesion_count - 1] if lesion_count else -1
        return score if score >= 0 else None


def compare_models(
    old: ModelTrial, old_threshold: float, new: ModelTrial, new_threshold: float
) -> Comparison:
    """Compare two trials at their thresholds, and at the sensitivity of `old`."""
    baseline = old.measure_operating_point(old_threshold)
    equal_sensitivity_threshold = new.find_threshold(baseline.found)
    return Comparison(
        images=old.image_count,
        confirmed=len(old.lesion_scores),
        old=baseline,
        new=new.measure_operating_point(new_threshold),
        new_at_equal_sensitivity=None
        if equal_sensitivity_threshold is None
        else new.measure_operating_point(equal_sensitivity_threshold),
    )
