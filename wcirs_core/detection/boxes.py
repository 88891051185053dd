"""Merge the overlapping cells that the network predicts into one detection per lesion."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wcirs_core.domain.architecture import CELLS_PER_LESION
from wcirs_core.domain.lesion import Detection
from wcirs_core.pixels import Box

MAX_DETECTIONS = 10
MAX_CANDIDATE_CELLS = 200
"""Only this many top-scoring cells of an image are merged, so an engine may omit the rest."""
_MIN_OVERLAP_FRACTION = 0.5  # intersection divided by the area of the smaller box
_EPSILON = 1e-6


def merge_cells(
    boxes: NDArray[np.float32],
    scores: NDArray[np.float32],
    class_scores: NDArray[np.float32],
    classes: Sequence[str],
    min_score: float,
) -> list[Detection]:
    """Return the detections of one image, as `merge_batch_cells` does for each of a batch."""
    return merge_batch_cells(boxes[None], scores[None], class_scores[None], classes, min_score)[0]


def merge_batch_cells(
    boxes: NDArray[np.float32],
    scores: NDArray[np.float32],
    class_scores: NDArray[np.float32],
    classes: Sequence[str],
    min_score: float,
) -> list[list[Detection]]:
    """Return the detections of each image, by descending score. The arrays are images x cells.

    The result holds the top detection and every detection that can reach `min_score`. Overlap is
    measured against the smaller box and across classes, because the three pyramid levels predict
    one lesion as nested boxes. The top cells of a lesion vote on its score, as in the frame loss,
    so a single outlier cell produces no detection.
    """
    images = np.arange(len(scores))
    candidates = images[:, None], np.argsort(-scores)[:, :MAX_CANDIDATE_CELLS]
    boxes, scores, class_scores = boxes[candidates], scores[candidates], class_scores[candidates]
    is_unmerged, top_scores = np.ones(scores.shape, bool), np.zeros(len(scores))
    detections: list[list[Detection]] = [[] for _ in images]
    for _ in range(MAX_DETECTIONS):
        # A vote never exceeds its highest cell, so a search can end at the first that is too low.
        is_eligible = is_unmerged & (scores >= top_scores.clip(max=min_score)[:, None])
        if not len(images := np.flatnonzero(is_eligible.any(axis=1))):
            break
        seeds = is_eligible[images].argmax(axis=1)
        overlaps = compute_overlap_mask(boxes[images, seeds], boxes[images]) & is_unmerged[images]
        overlaps[np.arange(len(images)), seeds] = True
        is_unmerged[images] &= ~overlaps
        voter_indices, is_voter = _select_voters(overlaps)
        voters = images[:, None], voter_indices
        votes = scores[voters].astype(np.float64)
        weights = (votes + _EPSILON) * is_voter
        weights = (weights / weights.sum(axis=1, keepdims=True))[..., None]
        lesion_scores = _average_logits(votes)
        top_scores[images] = np.maximum(top_scores[images], lesion_scores)
        for image_index, class_index, score, box in zip(
            images.tolist(),
            (weights * class_scores[voters]).sum(axis=1).argmax(axis=1).tolist(),
            lesion_scores.tolist(),
            (weights * boxes[voters]).sum(axis=1).tolist(),
            strict=True,
        ):
            detections[image_index].append(Detection(classes[class_index], score, Box(*box)))
    return [sorted(lesions, key=lambda detection: -detection.score) for lesions in detections]


def _select_voters(overlaps: NDArray[np.bool]) -> tuple[NDArray[np.intp], NDArray[np.bool]]:
    """Return the indices of each row's first `CELLS_PER_LESION` overlaps, and which of them exist.

    A missing one has the index of the last cell, whose score is the lowest.
    """
    ranks = np.arange(CELLS_PER_LESION)[:, None]
    indices = (overlaps.cumsum(axis=1)[:, None] <= ranks).sum(axis=2)
    return indices.clip(max=overlaps.shape[1] - 1), indices < overlaps.shape[1]


def _average_logits(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return, for each row, the probability whose logit is the mean of the row's logits."""
    probabilities = probabilities.clip(_EPSILON, 1 - _EPSILON)
    inverse_odds = ((1 - probabilities) / probabilities).prod(axis=1) ** (1 / CELLS_PER_LESION)
    return np.asarray(1 / (1 + inverse_odds))


def compute_overlap_mask(
    box: NDArray[np.float32], other_boxes: NDArray[np.float32]
) -> NDArray[np.bool]:
    """Return, for each of `other_boxes`, whether it covers the same lesion as `box`.

    Both may have a leading batch axis.
    """
    left, top, right, bottom = np.moveaxis(box, -1, 0)[..., None]
    x1, y1, x2, y2 = np.moveaxis(other_boxes, -1, 0)
    width = np.minimum(right, x2) - np.maximum(left, x1)
    height = np.minimum(bottom, y2) - np.maximum(top, y1)
    smaller_area = np.minimum((right - left) * (bottom - top), (x2 - x1) * (y2 - y1))
    return np.asarray(
        width.clip(min=0) * height.clip(min=0)
        > _MIN_OVERLAP_FRACTION * smaller_area.clip(min=_EPSILON)
    )
