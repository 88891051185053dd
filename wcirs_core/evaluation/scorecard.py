"""Collect the metrics that `wcirs evaluate` reports for one model and one split."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from wcirs_core.clinical.lesions import normalise_name
from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.datasets.loading import LabelledDataset
from wcirs_core.detection.detector import Detector
from wcirs_core.domain.enums import Split
from wcirs_core.domain.model_card import ModelCard
from wcirs_core.errors import DatasetError
from wcirs_core.evaluation.boxes import BoxMetrics, compute_median_iou, measure_boxes
from wcirs_core.evaluation.cost import ModelCost, measure_throughput
from wcirs_core.evaluation.error_analysis import (
    BoxOutcome,
    ErrorBreakdown,
    classify_boxes,
    find_common_classes,
    select_error_examples,
    summarise_errors,
)
from wcirs_core.evaluation.flagging import SourceMetrics, measure_source
from wcirs_core.evaluation.matching import sort_labels
from wcirs_core.evaluation.scoring import (
    ALL_SPLITS,
    ScoredFrame,
    list_stage_warnings,
    normalise_dataset_label,
    score_frames,
)
from wcirs_core.formatting import format_count


class Scorecard(BoxMetrics, frozen=True):
    """The output of `wcirs evaluate --json`; docs/evaluation.md defines the fields."""

    model: str
    model_sha256: str
    split: str
    frames: int
    threshold: float
    median_iou_with_model_labels: float | None
    sources: tuple[SourceMetrics, ...]
    misses: ErrorBreakdown
    false_boxes: ErrorBreakdown
    parameters: int
    gflops: float | None
    second_stage_gflops: float | None
    fps: float
    input_size: int
    engine: str
    warnings: tuple[str, ...]


class Evaluation(NamedTuple):
    """A scorecard, with the example errors that its page shows and every frame's detections."""

    scorecard: Scorecard
    missed_examples: list[BoxOutcome]
    false_examples: list[BoxOutcome]
    scored_frames: list[ScoredFrame]


def evaluate_detector(
    detector: Detector,
    cost: ModelCost,
    dataset: LabelledDataset,
    split: str | None = None,
    on_progress: Callable[[int, int], object] = lambda scored_count, frame_count: None,
) -> Evaluation:
    """Evaluate `detector` on `split`, which is a `Split` or `ALL_SPLITS`.

    The default is `test`, or `val` if `dataset` has no test frames. `on_progress` receives the
    number of scored frames and the total.
    """
    has_test_split = any(frame.split == Split.TEST for frame in dataset.frames)
    split = split or (Split.TEST if has_test_split else Split.VAL)
    # A data.yaml may give one directory as both val and test.
    frames = list(
        {
            frame.path: frame for frame in dataset.frames if split in (frame.split, ALL_SPLITS)
        }.values()
    )
    if not frames:
        message = f"The data has no frames in {split}; --split {ALL_SPLITS} takes every frame."
        raise DatasetError(" ".join([message, *dataset.warnings]))
    card, threshold = detector.card, detector.card.thresholds.flag
    scored_frames = score_frames(
        detector, frames, lambda scored_count: on_progress(scored_count, len(frames))
    )
    lesions, detections = classify_boxes(
        scored_frames, threshold, find_common_classes(dataset.frames)
    )
    scorecard = Scorecard(
        **dict(measure_boxes(scored_frames, threshold)),
        model=card.name,
        model_sha256=detector.sha256,
        split=split,
        frames=len(frames),
        threshold=threshold,
        median_iou_with_model_labels=compute_median_iou(scored_frames),
        sources=tuple(
            measure_source(
                [
                    scored_frame
                    for scored_frame in scored_frames
                    if scored_frame.frame.source == source
                ],
                threshold,
            ).model_copy(update={"split": str(split)})
            for source in sorted({frame.source for frame in frames})
        ),
        misses=summarise_errors(lesions),
        false_boxes=summarise_errors(detections),
        **cost._asdict(),
        fps=measure_throughput(detector, frames),
        input_size=card.input_size,
        engine=detector.engine.name,
        warnings=(
            *list_stage_warnings(card, detector.second_stage is None),
            *_iter_warnings(card, frames),
            *dataset.warnings,
        ),
    )
    return Evaluation(
        scorecard, select_error_examples(lesions), select_error_examples(detections), scored_frames
    )


def _iter_warnings(card: ModelCard, frames: Sequence[LabelledFrame]) -> Iterator[str]:
    training_sources = {normalise_name(training_data.source) for training_data in card.data}
    if seen_sources := sorted(
        {frame.source for frame in frames if normalise_name(frame.source) in training_sources}
    ):
        yield (
            f"The model was trained on {' and '.join(seen_sources)}, so this is not an external "
            "validation like Table 3, and any exam that it was trained on inflates the results."
        )
    if not training_sources:
        yield "The model's card does not say what it was trained on; it may have seen these frames."
    present_labels = {label for frame in frames for label in frame.lesions}
    if unsupported_labels := sort_labels(
        present_labels - set(map(normalise_dataset_label, card.classes))
    ):
        yield (
            f"The model does not detect {', '.join(unsupported_labels)}; "
            "those lesions count as misses."
        )
    lesion_frames = [frame for frame in frames if frame.lesions]
    if 2 * sum(frame.is_model_labelled for frame in lesion_frames) > len(lesion_frames):
        yield "Most of these lesions were found by a model, so the sensitivity will be too high."
    if unboxed_count := sum(not frame.has_expert_boxes for frame in lesion_frames):
        yield (
            f"Left out of the figures for boxes: {format_count(unboxed_count, 'lesion frame')} "
            "that experts did not box in full."
        )
