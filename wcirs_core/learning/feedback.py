"""Fine-tune on most of a library's patients, and compare both models on the remaining ones."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from wcirs_core.datasets.splits import split_groups
from wcirs_core.detection.devices import load_detector
from wcirs_core.detection.engine import Device
from wcirs_core.detection.model import Model
from wcirs_core.domain.enums import Split, Verdict
from wcirs_core.domain.model_card import Thresholds
from wcirs_core.errors import DatasetError
from wcirs_core.files import create_scratch_directory, require_writable
from wcirs_core.formatting import format_count
from wcirs_core.learning.comparison import Comparison, ModelTrial, compare_models
from wcirs_core.learning.exam_evaluation import DECISIONS_SOURCE
from wcirs_core.library import Exam, Library
from wcirs_core.reports.annotations import export_annotations
from wcirs_core.reports.annotations.pseudonyms import compute_patient_pseudonyms
from wcirs_core.reports.export_format import ExportFormat
from wcirs_core.training.datasets import read_frames
from wcirs_core.training.fine_tune import fine_tune_model

MIN_RETAINED_SENSITIVITY = 0.9
"""The fraction of the old model's confirmed findings that the new model must find.

It is below 1 because the old model proposed them: an equally good model would miss a few, and find
others that no reader was shown.
"""


class LearningResult(NamedTuple):
    model: Model
    training_exams: list[Exam]
    held_out_exams: list[Exam]
    comparison: Comparison
    warnings: list[str]

    def format_summary(self) -> str:
        return (
            f"Learned from {format_count(len(self.training_exams), 'exam')}, and compared on "
            f"{format_count(len(self.held_out_exams), 'exam')} of other patients, with "
            f"{format_count(self.comparison.images, 'image')} and "
            f"{format_count(self.comparison.confirmed, 'confirmed finding')}."
        )


def learn(
    library: Library,
    base_model: Model,
    output_path: Path,
    epochs: int | None = None,
    device: Device = Device.AUTO,
    on_progress: Callable[[str, float], None] = lambda stage, fraction: None,
) -> LearningResult:
    """Fine-tune `base_model` on the decisions in `library`, and write it to `output_path`.

    The library and its default model are not changed. `on_progress` receives the name of a stage
    and its completed fraction.
    """
    require_writable(output_path, replace=False)
    training_exams, held_out_exams = split_exams(library)
    # Inside the library, because these are patients' images.
    with create_scratch_directory(library.directory) as staging_path:
        directory = staging_path / "decisions"
        export_result = export_annotations(
            library, training_exams, directory, ExportFormat.COCO, inside_body=True
        )
        frames = [replace(frame, source=DECISIONS_SOURCE) for frame in read_frames(directory)]
        if not any(frame.lesions for frame in frames):
            raise DatasetError(
                "No finding is confirmed in the exams to learn from; rejections alone would teach "
                "the model to find nothing."
            )
        if len(frames) < 2:
            raise DatasetError("There is only one judged image to learn from.")
        tuned_model = fine_tune_model(
            base_model, frames, epochs, device, partial(on_progress, "Learning")
        )
    old_trial, new_trial = (
        ModelTrial(
            library, held_out_exams, load_detector(model, device), partial(on_progress, stage)
        )
        for model, stage in (
            (base_model, "Trying the old model"),
            (tuned_model, "Trying the new model"),
        )
    )
    thresholds = calibrate_thresholds(base_model.card.thresholds, old_trial, new_trial)
    replace(tuned_model, card=tuned_model.card.model_copy(update={"thresholds": thresholds})).save(
        output_path
    )
    comparison = compare_models(
        old_trial, base_model.card.thresholds.flag, new_trial, thresholds.flag
    )
    warnings = list(export_result.warnings)
    if base_model.card.has_context_head:
        warnings.append(
            "Unlike the old model, the new one gives no view quality or suggested landmarks."
        )
    return LearningResult(
        Model.load(output_path), training_exams, held_out_exams, comparison, warnings
    )


def calibrate_thresholds(
    old_thresholds: Thresholds, old_trial: ModelTrial, new_trial: ModelTrial
) -> Thresholds:
    """Lower the thresholds, if needed, until the new model has `MIN_RETAINED_SENSITIVITY`.

    Training on rejections lowers every score, so the old threshold would miss far more lesions.
    """
    threshold = new_trial.find_threshold(
        math.ceil(
            MIN_RETAINED_SENSITIVITY * old_trial.measure_operating_point(old_thresholds.flag).found
        )
    )
    if threshold is None or threshold >= old_thresholds.flag:
        return old_thresholds
    return Thresholds(flag=threshold, keep=old_thresholds.keep * threshold / old_thresholds.flag)


def split_exams(library: Library) -> tuple[list[Exam], list[Exam]]:
    """Return the decided exams for training and those held out. No patient is in both."""
    exams = library.exams()
    pseudonyms = compute_patient_pseudonyms(exams)
    # Pseudonyms are random, so groups are named by an exam ID to keep the split reproducible.
    group_names = {pseudonym: str(exam_id) for exam_id, pseudonym in pseudonyms.items()}
    group_by_exam_id = {
        exam_id: group_names[pseudonym] for exam_id, pseudonym in pseudonyms.items()
    }
    verdicts = [
        (exam, finding.verdict)
        for exam in exams
        if not exam.is_synthetic
        for finding in library.list_findings(exam)
        if finding.verdict in (Verdict.CONFIRMED, Verdict.REJECTED)
    ]
    decided_exams = list({exam.id: exam for exam, _ in verdicts}.values())
    if len({group_by_exam_id[exam.id] for exam in decided_exams}) < 2:
        raise DatasetError(
            "Learning needs confirmed or rejected findings in the exams of two patients or more, "
            "so that one can be held out."
        )
    splits = split_groups(
        [(group_by_exam_id[exam.id], [str(verdict)]) for exam, verdict in verdicts],
        (Split.TRAIN, Split.TEST),
    )
    return (
        [exam for exam in decided_exams if splits[group_by_exam_id[exam.id]] == Split.TRAIN],
        [exam for exam in decided_exams if splits[group_by_exam_id[exam.id]] == Split.TEST],
    )
