"""Sample the frames of an epoch, and collate them into augmented batches with targets."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

from wcirs_core.datasets.frames import LabelledBox, LabelledFrame
from wcirs_core.network.targets import Targets
from wcirs_core.pixels import resize_square
from wcirs_core.training.augmentation import (
    AugmentationSample,
    augment_colour,
    augment_sample,
    create_mosaic,
)
from wcirs_core.training.recipe import Preset, Recipe
from wcirs_core.training.transplant import Donor, Transplanter

NORMAL_FRACTION = 0.45
_SMOOTHING_FRAME_COUNT = 20  # added to each stratum's size, to limit the weight of small strata

MOSAIC_EPOCH_FRACTION = 0.98
"""Ultralytics disables mosaics for the last 10 of the paper's 500 epochs."""


def compute_patient_weights(frames: Sequence[LabelledFrame]) -> NDArray[np.float64]:
    """Return the sampling probability of each frame.

    Consecutive frames of one lesion are strongly correlated, so a patient's frames with the same
    labels have a total weight of about the square root of their count. Frames without lesions get
    `NORMAL_FRACTION` of the total.
    """
    strata = [(frame.group, frozenset(frame.lesions), bool(frame.boxes)) for frame in frames]
    stratum_sizes = Counter(strata)
    weights = np.array(
        [(stratum_sizes[stratum] + _SMOOTHING_FRAME_COUNT) ** -0.5 for stratum in strata]
    )
    is_normal = np.array([not frame.lesions for frame in frames])
    for mask, fraction in ((is_normal, NORMAL_FRACTION), (~is_normal, 1 - NORMAL_FRACTION)):
        if mask.any():
            weights[mask] *= fraction / weights[mask].sum()
    return np.asarray(weights / weights.sum())


def compute_balanced_weights(frames: Sequence[LabelledFrame]) -> NDArray[np.float64]:
    """Return `compute_patient_weights`, rescaled to the same lesion fraction in every source.

    Otherwise a model learns that one capsule has fewer lesions, and its scores are not comparable
    between capsules. A source's total weight is the mean of its pooled fractions of all frames and
    of the lesion frames.
    """
    pooled_weights = compute_patient_weights(frames)
    lesion_weights = pooled_weights * [bool(frame.lesions) for frame in frames]
    source_weights = pooled_weights + lesion_weights / (lesion_weights.sum() or 1)
    sources, weights = np.array([frame.source for frame in frames]), np.zeros(len(frames))
    for source in np.unique(sources):
        (indices,) = (sources == source).nonzero()
        source_frames = [frames[index] for index in indices]
        weights[indices] = source_weights[indices].sum() * compute_patient_weights(source_frames)
    return np.asarray(weights / weights.sum())


def sample_frames(
    frames: Sequence[LabelledFrame], sample_count: int, by_patient: bool, rng: Generator
) -> list[LabelledFrame]:
    """Draw `sample_count` frames by systematic sampling, so each count is within 1 of its mean.

    The weights are `compute_patient_weights` if `by_patient` is true, and uniform otherwise.
    """
    if not sample_count:
        return []
    weights = (
        compute_patient_weights(frames) if by_patient else np.full(len(frames), 1 / len(frames))
    )
    positions = (np.arange(sample_count) + rng.random()) / sample_count
    return [frames[index] for index in np.searchsorted(weights.cumsum()[:-1], positions)]


class Sample(NamedTuple):
    """One augmented image, with the fields of `Targets` for that image."""

    image: Tensor
    counts: Tensor
    unknown: Tensor
    lesions: Tensor
    boxes: Tensor
    labels: Tensor


class Batch(NamedTuple):
    images: Tensor
    targets: Targets


class TrainingInputs(NamedTuple):
    """The training frames, and the lesions that can be transplanted into the normal ones."""

    frames: Sequence[LabelledFrame]
    donors: Sequence[Donor] = ()


class _Draw(NamedTuple):
    frame: LabelledFrame
    is_host: bool
    """Whether lesions are transplanted into this normal frame."""


def get_complete_boxes(frame: LabelledFrame, classes: Sequence[str]) -> tuple[LabelledBox, ...]:
    """Return the frame's boxes, or none if a lesion has no box and would count as background."""
    box_counts = Counter(box.label for box in frame.boxes if box.label in classes)
    return frame.boxes if box_counts == Counter(frame.lesions) else ()


def is_fully_localised(frame: LabelledFrame, classes: Sequence[str]) -> bool:
    """Return whether everything outside the frame's boxes is background."""
    return frame.is_normal or bool(get_complete_boxes(frame, classes))


class EpochDataset(Dataset[Sample]):
    """One epoch, with as many samples as frames, determined by the seed and `epoch_index`."""

    def __init__(self, training_inputs: TrainingInputs, recipe: Recipe, epoch_index: int) -> None:
        frames, donors = training_inputs
        self._recipe, self._seed = recipe, (recipe.seed, epoch_index)
        self._uses_paper_preset = recipe.preset is Preset.PAPER
        self._tile_count = 4 if epoch_index < MOSAIC_EPOCH_FRACTION * recipe.epochs else 1
        rng = np.random.default_rng(self._seed)
        normal_frames = [frame for frame in frames if frame.is_normal]
        host_count = round(recipe.transplants * len(frames)) if donors and normal_frames else 0
        self._transplanter = Transplanter(donors, normal_frames) if host_count else None
        draws = [
            _Draw(frame, is_host)
            for candidates, count, is_host in (
                (frames, len(frames) - host_count, False),
                (normal_frames, host_count, True),
            )
            for frame in sample_frames(candidates, count, not self._uses_paper_preset, rng)
        ]
        self._draws = [draws[index] for index in rng.permutation(len(draws))]
        self._localised_draws = [
            draw for draw in draws if is_fully_localised(draw.frame, recipe.classes)
        ]

    def __len__(self) -> int:
        return len(self._draws)

    def __getitem__(self, index: int) -> Sample:
        draw, classes = self._draws[index], self._recipe.classes
        rng = np.random.default_rng((*self._seed, index + 1))
        sample = self._load_sample(draw, rng)
        if self._uses_paper_preset and is_fully_localised(draw.frame, classes):
            other_draws = (
                self._localised_draws[draw_index]
                for draw_index in rng.integers(
                    len(self._localised_draws), size=self._tile_count - 1
                )
            )
            tiles = [sample, *(self._load_sample(other_draw, rng) for other_draw in other_draws)]
            sample = create_mosaic(tiles, rng)
            sample = augment_colour(sample, rng)
        else:
            sample = augment_sample(sample, rng)
        absent_labels = draw.frame.absent_labels
        return Sample(
            image=torch.from_numpy(sample.image),
            counts=torch.tensor([sample.lesions[label] for label in classes]),
            unknown=torch.tensor(
                [bool(absent_labels) and label not in absent_labels for label in classes]
            ),
            lesions=torch.tensor(sample.lesions.total()),
            boxes=torch.tensor([box for _, box in sample.labelled_boxes]).float().reshape(-1, 4),
            labels=torch.tensor(
                [classes.index(label) for label, _ in sample.labelled_boxes]
            ).long(),
        )

    def _load_sample(self, draw: _Draw, rng: Generator) -> AugmentationSample:
        frame, size = draw.frame, self._recipe.input_size
        image = resize_square(frame.read_field_pixels(), size)
        if self._transplanter and frame.is_normal:
            return self._transplanter.transplant_lesions(image.copy(), draw.is_host, rng)
        labelled_boxes = [
            (label, frame.map_box_to_input(box, size))
            for label, box, _ in get_complete_boxes(frame, self._recipe.classes)
        ]
        return AugmentationSample(image, Counter(frame.lesions), labelled_boxes)


def collate_samples(samples: list[Sample]) -> Batch:
    """Stack `samples` into a batch. Padding boxes have the label -1."""
    images, counts, unknown, lesions, boxes, labels = map(list, zip(*samples, strict=True))
    targets = Targets(
        counts=torch.stack(counts),
        unknown=torch.stack(unknown),
        lesions=torch.stack(lesions),
        boxes=pad_sequence(boxes, batch_first=True),
        labels=pad_sequence(labels, batch_first=True, padding_value=-1),
    )
    return Batch(torch.stack(images), targets)
