"""Use a model's second stage as a teacher, so that a distilled run has none to train."""

from torch import Tensor, nn

from wcirs_core.detection.model import Model
from wcirs_core.detection.torch_engine import load_network, load_second_stage
from wcirs_core.network.detector import InferenceNetwork
from wcirs_core.network.folding import fold_batch_norm
from wcirs_core.network.teacher import TeacherPredictions
from wcirs_core.network.tensor_ops import gather_cells

_MIN_DISTANCE = 0.005


class SecondStageTeacher(nn.Module):
    """Returns the second stage's own outputs, on the patches that the first stage selects."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._first_stage = InferenceNetwork(fold_batch_norm(load_network(model)))
        self._second_stage = load_second_stage(model)
        self.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> TeacherPredictions:
        """Return features for every cell. They are zero in the cells that were not read."""
        heatmap = self._second_stage.compute_heatmap(self._first_stage(images)[1])
        patch_indices = self._second_stage.select_patches(heatmap)
        second: TeacherPredictions = self._second_stage.teacher(images, patch_indices)
        features = second.features.new_zeros(*heatmap.shape, second.features.shape[-1])
        features.scatter_(1, patch_indices[..., None].expand_as(second.features), second.features)
        # Any lower logit in the unread cells would teach the student which patches are read.
        min_logits = gather_cells(second.logits, patch_indices).amin(1, keepdim=True)
        return second._replace(
            features=features,
            logits=second.logits.maximum(min_logits),
            distances=second.distances.clamp(min=_MIN_DISTANCE),
        )
