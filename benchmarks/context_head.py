"""Measure view quality and suggested landmarks. docs/context.md explains the figures.

    python benchmarks/context_head.py DATA [--model FILE] [--cache FILE] [--sheet FILE.png]

The first part refits the head in four folds of the `train` and `val` videos. The second runs the
model's own head, if it has one, on `test`.
"""

import argparse
import csv
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.stats import mannwhitneyu

from wcirs_core.clinical.image_context import REDUCED_VIEW_THRESHOLD
from wcirs_core.clinical.landmark_suggestion import SuggestedLandmarks, suggest_landmarks
from wcirs_core.datasets.context_labels import FrameCategory, categorise_frames, parse_frame_number
from wcirs_core.datasets.frames import ContextLabel, LabelledFrame
from wcirs_core.detection.devices import load_detector
from wcirs_core.detection.engine import Device
from wcirs_core.detection.model import Model
from wcirs_core.detection.torch_engine import load_network
from wcirs_core.domain.enums import Split
from wcirs_core.network.context_head import ContextHead
from wcirs_core.pixels import resize_square
from wcirs_core.threads import iter_chunks
from wcirs_core.training.context_fitting import (
    extract_pooled_features,
    fit_head_weights,
    sample_strata,
)

FOLD_COUNT = 4
TOLERANCE = 30  # images
CLIP_LENGTH, MIN_CLIP_LENGTH = 100, 30
SHEET_IMAGE_COUNT, SHEET_COLUMN_COUNT, THUMBNAIL_SIZE = 50, 10, 140


def read_all_frames(directory: Path) -> list[LabelledFrame]:
    """Return every frame in capture order. `read_dataset` omits held-out context frames."""
    frames = []
    for name in ("frames.csv", "context.csv"):
        with (directory / name).open(encoding="utf-8") as file:
            frames += [
                LabelledFrame(
                    directory / row["image"],
                    row["source"],
                    row["group"],
                    Split(row["split"]),
                    {"other": 1} if row.get("lesions") else {},
                    context_label=ContextLabel(row["label"]) if "label" in row else None,
                )
                for row in csv.DictReader(file)
            ]
    return sorted(
        frames, key=lambda frame: (frame.group, parse_frame_number(frame) or 0, frame.path)
    )


def index_groups(frames: Sequence[LabelledFrame]) -> dict[str, np.ndarray]:
    indices = defaultdict(list)
    for index, frame in enumerate(frames):
        indices[frame.group].append(index)
    return {group: np.array(group_indices) for group, group_indices in indices.items()}


def assign_folds(frames: Sequence[LabelledFrame]) -> np.ndarray:
    """Return each frame's fold. The few videos with a reduced view are spread over the folds."""
    reduced = {frame.group for frame in frames if frame.context_label == ContextLabel.REDUCED_VIEW}
    keys = sorted({(frame.source, frame.group not in reduced, frame.group) for frame in frames})
    folds = {group: index % FOLD_COUNT for index, (*_, group) in enumerate(keys)}
    return np.array([folds[frame.group] for frame in frames])


def cross_validate(
    head: ContextHead,
    frames: Sequence[LabelledFrame],
    features: torch.Tensor,
    is_trainable: np.ndarray,
) -> np.ndarray:
    """Return each frame's context, from a head fitted on the trainable frames of other folds."""
    folds, contexts = assign_folds(frames), np.zeros((len(frames), 4))
    for fold in range(FOLD_COUNT):
        indices = np.flatnonzero(is_trainable & (folds != fold))
        indices = indices[sample_strata([frames[index] for index in indices])]
        fit_head_weights(head, features[indices], [frames[index] for index in indices])
        contexts[folds == fold] = head(features[folds == fold]).detach().numpy()
    return contexts


def compute_auc(positives: np.ndarray, negatives: np.ndarray) -> float:
    return mannwhitneyu(positives, negatives).statistic / (len(positives) * len(negatives))


def print_view_quality(frames: Sequence[LabelledFrame], contexts: np.ndarray) -> None:
    categories, quality = np.array(categorise_frames(frames)), contexts[:, 0]
    is_clean = categories == FrameCategory.CLEAN_VIEW
    is_reduced = categories == FrameCategory.REDUCED_VIEW
    print(f"  View quality AUC: {compute_auc(quality[is_clean], quality[is_reduced]):.3f}")
    for group, indices in index_groups(frames).items():
        if len(reduced := quality[indices][is_reduced[indices]]):
            own_auc = compute_auc(quality[indices][is_clean[indices]], reduced)
            print(
                f"    Reduced views of {group}: {compute_auc(quality[is_clean], reduced):.3f}, "
                f"and {own_auc:.3f} against its own clean views"
            )
    for category in FrameCategory:
        if len(values := quality[categories == category]):
            fraction = np.mean(values < REDUCED_VIEW_THRESHOLD)
            print(f"    Rated as reduced: {fraction:.1%} of {len(values):,} {category.name}")


def print_landmarks(frames: Sequence[LabelledFrame], contexts: np.ndarray) -> None:
    """Print the outcomes on each video's labelled frames, in capture order."""
    outcomes = {name: Counter[str]() for name in SuggestedLandmarks._fields}
    for indices in index_groups(frames).values():
        suggestions = suggest_landmarks(contexts[indices, 1:])
        labels = ContextLabel.PYLORUS, ContextLabel.VALVE
        for counts, suggestion, label in zip(outcomes.values(), suggestions, labels, strict=True):
            positions = np.flatnonzero([frames[index].context_label == label for index in indices])
            if not len(positions):
                counts["suggested without a label"] += suggestion is not None
            elif suggestion is None:
                counts["null"] += 1
            else:
                distance = max(positions[0] - suggestion, suggestion - positions[-1])
                counts["correct" if distance <= TOLERANCE else "wrong"] += 1
    for name, counts in outcomes.items():
        print(f"  {name}: {dict(sorted(counts.items()))}")


def print_false_landmarks(frames: Sequence[LabelledFrame], contexts: np.ndarray) -> None:
    """Print the suggestions on sequences that contain only small bowel."""
    is_small_bowel = ~np.isin(
        categorise_frames(frames), [FrameCategory.STOMACH, FrameCategory.COLON]
    )
    sequences = defaultdict(list)
    for indices in index_groups(frames).values():
        source, indices = frames[indices[0]].source, indices[is_small_bowel[indices]]
        sequences[f"whole groups of {source}"].append(indices)
        sequences[f"clips of {source}"] += [
            clip for clip in iter_chunks(indices, CLIP_LENGTH) if len(clip) >= MIN_CLIP_LENGTH
        ]
    for name, clips in sequences.items():
        suggestions = [suggest_landmarks(contexts[clip, 1:]) for clip in clips]
        duodenal, caecal = np.not_equal(suggestions, None).sum(0)
        print(f"  False suggestions in {len(clips)} {name}: {duodenal} duodenal, {caecal} caecal")


def print_figures(title: str, frames: Sequence[LabelledFrame], contexts: np.ndarray) -> None:
    print(title)
    print_view_quality(frames, contexts)
    print_landmarks(frames, contexts)
    print_false_landmarks(frames, contexts)


def write_contact_sheet(path: Path, frames: Sequence[LabelledFrame], quality: np.ndarray) -> None:
    """Write the frames with the lowest view quality, followed by those with the highest."""
    order = quality.argsort()
    thumbnails = (
        resize_square(frames[index].read_field_pixels(), THUMBNAIL_SIZE)
        for index in (*order[:SHEET_IMAGE_COUNT], *order[-SHEET_IMAGE_COUNT:])
    )
    sheet = np.vstack([np.hstack(row) for row in iter_chunks(thumbnails, SHEET_COLUMN_COUNT)])
    cv2.imwrite(str(path), sheet[..., ::-1])


def measure_folds(model: Model, frames: Sequence[LabelledFrame], cache_path: Path | None) -> None:
    is_other = np.array(categorise_frames(frames)) == FrameCategory.OTHER_SOURCE
    indices = np.union1d(np.flatnonzero(~is_other), sample_strata(frames))
    frames, is_other = [frames[index] for index in indices], is_other[indices]
    network = load_network(model)
    head = network.attach_context_head()
    cache = np.load(cache_path) if cache_path and cache_path.exists() else {}
    if model.sha256 in cache:
        features = torch.from_numpy(cache[model.sha256])
    else:
        features = extract_pooled_features(network, frames, model.card.input_size)
    if cache_path:
        np.savez(cache_path, **{model.sha256: features.numpy()})
    print_figures(
        "Cross-validation", frames, cross_validate(head, frames, features, np.ones_like(is_other))
    )
    print("Cross-validation, fitted without the sources that have no context labels")
    print_false_landmarks(frames, cross_validate(head, frames, features, ~is_other))


def measure_test_split(
    model: Model, frames: Sequence[LabelledFrame], sheet_path: Path | None
) -> None:
    detector = load_detector(model, Device.CPU)
    fields = (frame.read_field_pixels() for frame in frames)
    contexts = np.concatenate(
        [
            detector.scan_images(batch, 1).contexts
            for batch in iter_chunks(fields, detector.engine.batch_size)
        ]
    )
    print_figures(f"Test, with {detector.engine.name}", frames, contexts)
    if sheet_path:
        indices = np.flatnonzero(np.array(categorise_frames(frames)) == FrameCategory.OTHER_SOURCE)
        write_contact_sheet(sheet_path, [frames[index] for index in indices], contexts[indices, 0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--cache", type=Path, help="an .npz file that stores the features")
    parser.add_argument("--sheet", type=Path, help="a contact sheet of SEE-AI's test frames")
    arguments = parser.parse_args()
    model, frames = Model.load(arguments.model), read_all_frames(arguments.data)
    measure_folds(model, [frame for frame in frames if frame.split != Split.TEST], arguments.cache)
    if model.card.has_context_head:
        test_frames = [frame for frame in frames if frame.split == Split.TEST]
        measure_test_split(model, test_frames, arguments.sheet)


if __name__ == "__main__":
    main()
