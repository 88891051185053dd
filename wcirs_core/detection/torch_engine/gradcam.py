"""Grad-CAM (Selvaraju et al., 2017): the image regions that raised the score of one detection.

Gradients weight the backbone's three outputs element-wise. The original method averages them
spatially, which in a detector highlights regions that the detection does not depend on.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from wcirs_core.detection.boxes import compute_overlap_mask
from wcirs_core.detection.model import Model
from wcirs_core.detection.torch_engine import load_network
from wcirs_core.domain.architecture import CELLS_PER_LESION
from wcirs_core.network.head import Predictions
from wcirs_core.pixels import Box, RgbArray, resize_square


class GradCam:
    def __init__(self, model: Model) -> None:
        self._card = model.card
        self._network = load_network(model).eval()

    def compute_heatmap(self, field: RgbArray, box: Box, label: str) -> NDArray[np.float32]:
        """Return a value from 0 to 1 for each pixel of `field`. `box` is in field coordinates."""
        size, (height, width) = self._card.input_size, field.shape[:2]
        with torch.no_grad():
            levels = self._network.extract_features(
                torch.from_numpy(resize_square(field, size))[None]
            )
        cells = self._network.head(
            self._network.neck([tensor.requires_grad_() for tensor in levels])
        )
        voters = _select_voting_cells(cells, box.scale_by(size / width, size / height))
        target_logits = cells.lesion_logits[0, voters]
        if label in self._card.classes:  # a reader may have relabelled the finding
            target_logits = (
                target_logits + cells.class_logits[0, voters, self._card.classes.index(label)]
            )
        heatmap = torch.zeros(height, width)
        for level, gradient in zip(
            levels, torch.autograd.grad(target_logits.sum(), levels), strict=True
        ):
            weighted = (gradient * level.detach()).relu().sum(1, keepdim=True)
            upsampled = functional.interpolate(weighted, (height, width), mode="bilinear")[0, 0]
            heatmap += upsampled * weighted.numel()  # a coarser cell covers more pixels
        return (heatmap / heatmap.max().clamp(min=1e-12)).numpy()


def _select_voting_cells(cells: Predictions, box: Box) -> Tensor:
    """Return the indices of the top-scoring cells that overlap `box`, as `merge_cells` does."""
    overlaps = compute_overlap_mask(
        np.array(box, np.float32), cells.decode_boxes()[0].detach().numpy()
    )
    ranks = cells.lesion_logits[0].sigmoid() + torch.from_numpy(overlaps)
    return ranks.topk(CELLS_PER_LESION).indices
