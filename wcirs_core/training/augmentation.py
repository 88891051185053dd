"""Geometric, colour and mosaic augmentation of training samples."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from wcirs_core.pixels import Box, RgbArray

MOSAIC_SCALE_RANGE = 0.5
_MIN_MOSAIC_VISIBLE_FRACTION = 0.1  # of a box's area; a lesion with less visible is dropped


class AugmentationSample(NamedTuple):
    """A square image with its lesion counts and, if they are complete, its boxes."""

    image: RgbArray
    lesions: Counter[str]
    labelled_boxes: Sequence[tuple[str, Box]]
    """The label and box of every lesion, or of none."""

    @classmethod
    def create_from_boxes(
        cls, image: RgbArray, labelled_boxes: Sequence[tuple[str, Box]]
    ) -> "AugmentationSample":
        return cls(image, Counter(label for label, _ in labelled_boxes), labelled_boxes)

    def clip_boxes(self, min_visible_fraction: float) -> "AugmentationSample":
        """Clip the boxes to the image, dropping each lesion that is too thin or mostly outside."""
        size, labelled_boxes = len(self.image), []
        for label, box in self.labelled_boxes:
            visible_box = box.clip_to_image(size, size)
            is_thin = min(visible_box.x2 - visible_box.x1, visible_box.y2 - visible_box.y1) <= 2
            if not is_thin and visible_box.area > min_visible_fraction * box.area:
                labelled_boxes.append((label, visible_box))
        return AugmentationSample.create_from_boxes(self.image, labelled_boxes)


def augment_sample(sample: AugmentationSample, rng: Generator) -> AugmentationSample:
    """Apply random geometry, colour, outline and degradation.

    Zoom and shift are small, because a lesion without a box must stay inside the image.
    """
    size = len(sample.image)
    transformed = _transform_geometry(sample, rng)
    labelled_boxes = [
        (label, box.clip_to_image(size, size)) for label, box in transformed.labelled_boxes
    ]
    recoloured = augment_colour(transformed._replace(labelled_boxes=labelled_boxes), rng)
    return recoloured._replace(image=_degrade_image(_mask_outline(recoloured.image, rng), rng))


def _transform_geometry(sample: AugmentationSample, rng: Generator) -> AugmentationSample:
    """Apply a random rotation, flip, zoom and shift."""
    size = len(sample.image)
    angle, zoom = rng.uniform(0, 360), rng.uniform(0.92, 1.14)
    shift = rng.uniform(-0.02, 0.02, 2) * size
    if rng.random() < 0.35:
        # Interpolation blurs an image, so some samples must stay as sharp as inference inputs.
        angle, zoom, shift = angle // 90 * 90, 1, shift.round()
    linear = cv2.getRotationMatrix2D((0, 0), angle, zoom)[:, :2] * (rng.choice([-1, 1]), 1)
    offset = (size - 1) / 2 + shift - linear @ np.full(2, (size - 1) / 2)
    image = cv2.warpAffine(sample.image, np.column_stack([linear, offset]), (size, size))

    boxes = np.array([box for _, box in sample.labelled_boxes]).reshape(-1, 4)
    centres = ((boxes[:, :2] + boxes[:, 2:]) / 2 - size / 2) @ linear.T + size / 2 + shift
    # Rotating the corners would inflate the box by up to 41%, so rotate its inscribed ellipse.
    radii = np.sqrt(((boxes[:, 2:] - boxes[:, :2]) / 2) ** 2 @ (linear**2).T)
    corners = np.hstack([centres - radii, centres + radii])
    labels = (label for label, _ in sample.labelled_boxes)
    labelled_boxes = list(zip(labels, map(Box._make, corners.tolist()), strict=True))
    return AugmentationSample(np.asarray(image, np.uint8), sample.lesions, labelled_boxes)


def augment_colour(sample: AugmentationSample, rng: Generator) -> AugmentationSample:
    """Randomise exposure, contrast, white balance, haze and saturation."""
    # Colour identifies blood: with strong tints, a model classifies pink mucosa as bleeding.
    image, tint_strength = sample.image, 0.3 if sample.lesions["bleeding"] else 1
    gains = np.exp(rng.normal(0, 0.13) + tint_strength * rng.normal(0, 0.06, 3))
    input_levels = np.arange(256)[:, None]
    lookup_table = (input_levels / 255) ** np.exp(rng.normal(0, 0.12)) * gains * 255
    if rng.random() < 0.4:
        # Olympus images have less contrast than PillCam's. The black border is unchanged.
        tissue_colour = np.array(cv2.mean(image)[:3]) * gains * 1.15
        lookup_table += (
            tint_strength
            * rng.uniform(-0.2, 0.4)
            * (tissue_colour - lookup_table)
            * (input_levels / 16).clip(max=1)
        )
    adjusted_image = cv2.LUT(image, lookup_table.clip(0, 255).astype(np.uint8)[None])
    saturation = 1 + tint_strength * rng.uniform(-0.28, 0.3)
    colour_matrix = saturation * np.eye(3) + (1 - saturation) * np.array([0.299, 0.587, 0.114])
    return sample._replace(image=np.asarray(cv2.transform(adjusted_image, colour_matrix), np.uint8))


def _mask_outline(image: RgbArray, rng: Generator) -> RgbArray:
    """Apply a random round or octagonal mask, so that the outline does not identify the capsule."""
    size = len(image)
    vertex_count = int(rng.choice([8, 64]))
    angles = (np.arange(vertex_count) + 0.5) * 2 * np.pi / vertex_count
    radius = rng.uniform(0.53, 0.62) * size / np.cos(np.pi / vertex_count)
    vertices = size / 2 + radius * np.column_stack([np.cos(angles), np.sin(angles)])
    mask = cv2.fillConvexPoly(np.zeros((size, size), np.uint8), vertices.astype(np.int32), 255)
    return np.asarray(cv2.copyTo(image, mask), np.uint8)


def _degrade_image(image: RgbArray, rng: Generator) -> RgbArray:
    """Apply random blur or sharpening, and JPEG compression to imitate MPEG artefacts."""
    if rng.random() < 0.4:
        blurred = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.5, 1.2))
        blur_weight = rng.uniform(-0.8, 1)
        image = np.asarray(
            cv2.addWeighted(image, 1 - blur_weight, blurred, blur_weight, 0), np.uint8
        )
    if rng.random() < 0.3:
        jpeg_options = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))]
        encoded = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), jpeg_options)[1]
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB), np.uint8)
    return image


def create_mosaic(samples: Sequence[AugmentationSample], rng: Generator) -> AugmentationSample:
    """Return a randomly shifted, scaled and flipped crop of one sample or a 2 × 2 grid of four.

    The crop may exclude a lesion, so every lesion in `samples` must have a box.
    """
    size, grid_size = len(samples[0].image), 2 if len(samples) == 4 else 1
    images = [sample.image for sample in samples]
    canvas = np.vstack([np.hstack(images[row : row + grid_size]) for row in (0, 2)[:grid_size]])
    max_offset = 0.5 if grid_size == 2 else 0.1
    centre = (grid_size / 2 + rng.uniform(-max_offset, max_offset, 2)) * size
    zoom = rng.uniform(1 - MOSAIC_SCALE_RANGE, 1 + MOSAIC_SCALE_RANGE) * np.array(
        [rng.choice([-1, 1]), 1]
    )
    shift = size / 2 - centre * zoom
    # OpenCV maps pixel centres, whereas box coordinates refer to pixel edges.
    matrix = np.column_stack([np.diag(zoom), shift + (zoom - 1) / 2])
    image: RgbArray = np.asarray(cv2.warpAffine(canvas, matrix, (size, size)), np.uint8)

    labelled_boxes = []
    for index, sample in enumerate(samples):
        offset = np.array([index % 2, index // 2]) * size
        for label, box in sample.labelled_boxes:
            corners = np.sort((np.reshape(box, (2, 2)) + offset) * zoom + shift, axis=0)
            labelled_boxes.append((label, Box(*corners.flat)))
    return AugmentationSample.create_from_boxes(image, labelled_boxes).clip_boxes(
        _MIN_MOSAIC_VISIBLE_FRACTION
    )
