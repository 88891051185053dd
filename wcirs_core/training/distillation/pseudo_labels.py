"""Add a teacher's boxes to the lesion frames that have only labels."""

import torch
from torch import Tensor

from wcirs_core.network.teacher import Teacher
from wcirs_core.network.tensor_ops import (
    compute_giou,
    create_grid,
    decode_boxes,
    resample_cells,
)
from wcirs_core.training.distillation.frame_tensors import MAX_BOXES, FrameTensors

_MIN_CANDIDATE_SCORE, _MIN_SCORE = 0.3, 0.6
_GRID_SIZE, _BATCH_SIZE = 28, 64


@torch.no_grad()
def add_pseudo_labels(frames: FrameTensors, teacher: Teacher) -> FrameTensors:
    """Return `frames` with model-labelled boxes, where the teacher is confident of all its boxes.

    A frame gets boxes only of the classes it is labelled with, and no more than were counted.
    Existing boxes are unchanged.
    """
    boxes, labels = frames.boxes.clone(), frames.labels.clone()
    needs_boxes = (frames.counts[:, :-1] > 0).any(1) & (labels < 0).all(1)
    centres = create_grid(_GRID_SIZE, boxes.device).flatten(0, 1)
    for indices in filter(len, needs_boxes.nonzero()[:, 0].split(_BATCH_SIZE)):
        predictions = teacher(frames.images[indices])
        logits, distances = (
            resample_cells(cells, _GRID_SIZE).flatten(1, 2)
            for cells in (predictions.logits, predictions.distances)
        )
        boxes[indices], labels[indices] = _select_boxes(
            (logits[..., :-1].sigmoid() * logits[..., -1:].sigmoid()).sqrt(),
            decode_boxes(distances, centres).clamp(-1, 1),
            centres,
            frames.counts[indices, :-1],
        )
    return frames._replace(boxes=boxes, labels=labels)


def _select_boxes(
    scores: Tensor, cell_boxes: Tensor, centres: Tensor, counts: Tensor
) -> tuple[Tensor, Tensor]:
    """Pick boxes greedily from batch x cells x classes `scores`, up to `counts` of each class."""
    remaining_counts = counts.clone()
    rows = torch.arange(len(scores), device=scores.device)
    selections = []
    for _ in range(MAX_BOXES):
        score, best_index = (scores * (remaining_counts > 0)[:, None]).flatten(1).max(1)
        cell, label = best_index // scores.shape[2], best_index % scores.shape[2]
        overlaps = compute_giou(cell_boxes, cell_boxes[rows, cell][:, None])
        votes = (overlaps > 0.5) * scores[rows, :, label].square() + 1e-9
        box = (cell_boxes * votes[..., None]).sum(1) / votes.sum(1, keepdim=True)
        selections.append((box, label, score))
        remaining_counts[rows, label] -= 1
        is_inside = (centres > box[:, None, :2] - 0.04) & (centres < box[:, None, 2:] + 0.04)
        scores = scores * ~(is_inside.all(-1) | (overlaps > 0.2))[..., None]
    boxes, labels, box_scores = (torch.stack(column, 1) for column in zip(*selections, strict=True))
    is_candidate = box_scores > _MIN_CANDIDATE_SCORE
    is_uncertain = (is_candidate & (box_scores < _MIN_SCORE)).any(1, keepdim=True)
    return boxes, labels.masked_fill(~is_candidate | is_uncertain, -1)
