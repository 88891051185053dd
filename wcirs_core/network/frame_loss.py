"""A multiple-instance loss for frames that have lesion labels but no boxes.

It is not in the paper. A frame with a lesion must have a few high-scoring cells at any location,
and a frame without a lesion must have none.
"""

import torch
from torch import Tensor
from torch.nn import functional

from wcirs_core.domain.architecture import CELLS_PER_LESION
from wcirs_core.network.head import Predictions
from wcirs_core.network.targets import Targets

MAX_POOLED_LESIONS = 3
LESION_GAIN = 3.0  # "any lesion" decides what is flagged, and is one term against many classes
_MASKED_LOGIT = -20.0


def compute_frame_loss(predictions: Predictions, targets: Targets) -> Tensor:
    """Return the mean over frames of the per-class, any-lesion and label losses."""
    # A cell that predicts a class of unknown presence is not penalised.
    ignored_cells = ((predictions.class_logits > 0) & targets.unknown[:, None]).any(-1)
    lesion_logits = predictions.lesion_logits.masked_fill(ignored_cells, _MASKED_LOGIT)
    logits = torch.cat([predictions.class_logits, lesion_logits[..., None]], -1)
    counts = torch.cat([targets.counts, targets.lesions[:, None]], 1)
    presence_loss = functional.binary_cross_entropy_with_logits(
        pool_top_cells(logits, counts), (counts > 0).float(), reduction="none"
    )
    class_loss, lesion_loss = (
        (presence_loss[:, :-1] * ~targets.unknown).sum(1),
        presence_loss[:, -1],
    )
    return (
        class_loss + LESION_GAIN * lesion_loss + _compute_label_loss(predictions, targets)
    ).mean()


def pool_top_cells(logits: Tensor, counts: Tensor) -> Tensor:
    """Return the mean of each map's top logits, over more cells for higher lesion `counts`."""
    top_logits = logits.topk(CELLS_PER_LESION * MAX_POOLED_LESIONS, dim=1).values
    cell_counts = counts.clamp(1, MAX_POOLED_LESIONS) * CELLS_PER_LESION
    return top_logits.cumsum(1).gather(1, cell_counts[:, None] - 1)[:, 0] / cell_counts


def _compute_label_loss(predictions: Predictions, targets: Targets) -> Tensor:
    """Penalise the top cell, which labels the frame, for predicting a class that is absent."""
    peak_indices = predictions.lesion_logits.argmax(1)
    peak_probabilities = predictions.class_logits[
        torch.arange(len(peak_indices)), peak_indices
    ].softmax(-1)
    present = targets.counts > 0
    return -(peak_probabilities * present).sum(1).clamp(min=1e-6).log() * present.any(1)
