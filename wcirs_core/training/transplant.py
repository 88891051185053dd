"""Transplant lesions into normal frames, so that a model learns the lesion and not the patient.

This is Copy-Paste augmentation for data without masks. It also combines one capsule's lesions with
another capsule's tissue.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.detection.detector import Detector
from wcirs_core.evaluation.scoring import score_frames
from wcirs_core.pixels import Box, RgbArray, resize_square
from wcirs_core.training.augmentation import AugmentationSample

MAX_LESION_SIZE_FRACTION = 0.55  # of the field's width; a larger patch copies most of its frame
DECOY_PROBABILITY = 0.5
MAX_TRANSPLANTS = 3
_PATCH_SCALE = 1.45  # the patch size divided by the box size
_SMOOTHING_DONOR_COUNT = 10
_MAX_BORDER_LEVEL = 24
_MAX_PLACEMENT_ATTEMPTS = 8


class Donor(NamedTuple):
    """A boxed lesion that can be transplanted."""

    frame: LabelledFrame
    label: str
    box: Box
    """In the pixels of the frame's field of view."""


def is_transplantable(donor: Donor) -> bool:
    """Return whether the donor's box is within the size limits for a transplant."""
    x1, y1, x2, y2 = donor.box
    shorter_side, longer_side = sorted((x2 - x1, y2 - y1))
    return shorter_side >= 4 and longer_side <= MAX_LESION_SIZE_FRACTION * donor.frame.field.width


class Transplanter:
    """Blends random donors, and decoy patches from `normal_frames`, into normal images."""

    def __init__(self, donors: Sequence[Donor], normal_frames: Sequence[LabelledFrame]) -> None:
        self._donors, self._weights, self._normal_frames = (
            donors,
            _compute_donor_weights(donors),
            normal_frames,
        )

    def transplant_lesions(
        self, host: RgbArray, with_lesions: bool, rng: Generator
    ) -> AugmentationSample:
        """Modify the normal image `host` in place, adding lesions only if `with_lesions` is true.

        A decoy is added with the same probability in both cases.
        """
        if rng.random() < DECOY_PROBABILITY:
            self._add_decoy(host, rng)
        labelled_boxes: list[tuple[str, Box]] = []
        attempt_count = MAX_TRANSPLANTS if with_lesions else 0
        for index in rng.choice(len(self._donors), attempt_count, p=self._weights):
            frame, label, box = self._donors[index]
            occupied_boxes = [placed_box for _, placed_box in labelled_boxes]
            if placed_box := transplant_patch(
                host, frame.read_field_pixels(), box, rng, occupied_boxes
            ):
                labelled_boxes.append((label, placed_box))
                if rng.random() < 0.6:
                    break
        return AugmentationSample.create_from_boxes(host, labelled_boxes)

    def _add_decoy(self, host: RgbArray, rng: Generator) -> None:
        """Blend in a patch of normal tissue, so that a blending seam does not predict a lesion."""
        size = len(host)
        source = resize_square(
            self._normal_frames[int(rng.integers(len(self._normal_frames)))].read_field_pixels(),
            size,
        )
        box_size = np.exp(rng.uniform(np.log(0.1), np.log(0.45)) + rng.normal(0, 0.15, 2)) * size
        corner = rng.uniform(0.1, 0.9, 2) * (size - box_size)
        transplant_patch(host, source, Box(*corner, *(corner + box_size)), rng)


def _compute_donor_weights(donors: Sequence[Donor]) -> NDArray[np.float64]:
    """Return each donor's sampling probability, partly balanced over patients and classes."""
    donor_counts = Counter((donor.frame.group, donor.label) for donor in donors)
    weights = np.array(
        [
            1 / (donor_counts[donor.frame.group, donor.label] + _SMOOTHING_DONOR_COUNT)
            for donor in donors
        ]
    )
    _, class_indices = np.unique([donor.label for donor in donors], return_inverse=True)
    weights /= np.sqrt(np.bincount(class_indices, weights))[class_indices]
    return np.asarray(weights / weights.sum())


def transplant_patch(
    host: RgbArray, source: RgbArray, box: Box, rng: Generator, occupied_boxes: Sequence[Box] = ()
) -> Box | None:
    """Blend `box` of `source` into the square `host` in place, and return its box in `host`.

    Return None, with `host` unchanged, if no position on tissue and outside `occupied_boxes` is
    found.
    """
    zoom = len(host) / source.shape[1] * np.exp(rng.uniform(-0.45, 0.2))
    box_size = np.subtract(box[2:], box[:2]) * zoom
    width, height = (box_size * _PATCH_SCALE + 6).clip(8, len(host)).astype(int)
    shift = np.array([width, height]) / 2 - np.add(box[:2], box[2:]) / 2 * zoom
    patch = cv2.warpAffine(source, np.column_stack([np.eye(2) * zoom, shift]), (width, height))

    xs, ys = (np.linspace(-1, 1, length, dtype=np.float32) for length in (width, height))
    radius = (xs[None] ** 4 + ys[:, None] ** 4) ** 0.25
    opacity = ((1 - radius) / 0.35).clip(0, 1) * _compute_tissue_mask(np.asarray(patch, np.uint8))
    rim_weights = opacity * (radius > 0.65)
    if rim_weights.sum() < 1:
        return None

    max_offset = len(host) - np.array([width, height])
    for x, y in rng.integers(0, max_offset + 1, (_MAX_PLACEMENT_ATTEMPTS, 2)):
        patch_box = Box(x, y, x + width, y + height)
        # A later rotation would move a patch in a corner out of the image.
        is_in_corner = np.hypot(*((x, y) - max_offset / 2)) > 0.44 * len(host)
        if is_in_corner or any(map(patch_box.compute_iou, occupied_boxes)):
            continue
        region = host[y : y + height, x : x + width]
        gains = np.average(region, (0, 1), rim_weights) / (
            np.average(patch, (0, 1), rim_weights) + 1
        )
        if (
            0.55 < gains[0] < 1.8
            and np.average(_compute_tissue_mask(region), weights=opacity) > 0.9
        ):
            blend = (opacity * _compute_tissue_mask(region))[..., None]
            region[:] = (region + blend * (patch * gains.astype(np.float32) - region)).clip(0, 255)
            centre = np.array([x + width / 2, y + height / 2])
            return Box(*(centre - box_size / 2), *(centre + box_size / 2))
    return None


def _compute_tissue_mask(pixels: RgbArray) -> NDArray[np.float32]:
    """Return a soft mask that is 1 on tissue and 0 on the black border of the field of view."""
    mask = cv2.erode(
        (pixels[..., 0] > _MAX_BORDER_LEVEL).astype(np.float32), np.ones((5, 5), np.uint8)
    )
    return np.asarray(cv2.blur(mask, (5, 5)), np.float32)


def find_donors(
    frames: Sequence[LabelledFrame], classes: Sequence[str], locator: Detector | None
) -> list[Donor]:
    """Return the boxed lesions, and those that `locator` finds in frames without boxes.

    A detection must have one of its frame's labels. Such a model-labelled box only defines the
    patch to copy; it is not added to the frame's targets.
    """
    candidates = [
        (frame, labelled_box.label, labelled_box.box)
        for frame in frames
        for labelled_box in frame.boxes
    ]
    if locator:
        unboxed_frames = [frame for frame in frames if frame.lesions and not frame.boxes]
        for frame, detections in score_frames(locator, unboxed_frames):
            label, score, box = detections[0]
            if label in frame.lesions and score >= locator.card.thresholds.flag:
                candidates.append((frame, label, box))
    donors = (
        Donor(frame, label, frame.map_box_to_field(box))
        for frame, label, box in candidates
        if label in classes
    )
    return list(filter(is_transplantable, donors))
