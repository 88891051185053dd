"""Fine-tune a second stage on the patches that a frozen first stage selects."""

import copy

import torch
from accelerate import Accelerator
from torch import Tensor
from torch.nn import functional

from wcirs_core.network.detector import InferenceNetwork, Network
from wcirs_core.network.folding import fold_batch_norm
from wcirs_core.network.second_stage import SecondStageNetwork, TwoStageNetwork
from wcirs_core.network.teacher import TeacherPredictions
from wcirs_core.network.tensor_ops import convert_to_bytes, create_grid, sample_normal
from wcirs_core.training.distillation.frame_tensors import FrameTensors
from wcirs_core.training.distillation.teacher_loss import TeacherTargets
from wcirs_core.training.distillation.teacher_settings import TEACHER_SETTINGS
from wcirs_core.training.distillation.teacher_trainer import TeacherTrainer
from wcirs_core.training.recipe import Recipe, TeacherSize

_PATCH_FRACTIONS = (0.6, 0.8, 0.8, 1.0)  # of the patch count in a scan; one is drawn for each step
_BOX_BONUS, _NOISE_DEVIATION = 1.5, 0.4  # in logits


class SecondStageTrainer(TeacherTrainer):
    """Trains as a teacher is trained, at about a third of the cost for each frame."""

    def __init__(
        self,
        first_stage: Network,
        second_stage: SecondStageNetwork,
        frames: FrameTensors,
        recipe: Recipe,
        accelerator: Accelerator,
    ) -> None:
        self._first_stage = fold_batch_norm(first_stage).to(accelerator.device)
        self._second_stage = second_stage.to(accelerator.device)
        settings = TEACHER_SETTINGS[TeacherSize.SMALL]
        super().__init__(
            second_stage.teacher, settings, frames, frames.is_located, recipe, accelerator
        )

    @property
    def averaged_network(self) -> TwoStageNetwork:
        """A copy with weights halfway between the current ones and their mean."""
        second_stage = copy.deepcopy(self._second_stage).requires_grad_(False)
        means = self.averaged_teacher.parameters()
        for parameter, mean in zip(second_stage.teacher.parameters(), means, strict=True):
            parameter.lerp_(mean.detach(), 0.5)
        return TwoStageNetwork(self._first_stage, second_stage).eval()

    def predict_batch(self, images: Tensor, targets: TeacherTargets) -> TeacherPredictions:
        fraction = _PATCH_FRACTIONS[int(torch.randint(len(_PATCH_FRACTIONS), ()))]
        patch_count = round(fraction * self._second_stage.patch_count)
        patch_indices = self._rank_patches(images, targets).topk(patch_count).indices
        predictions: TeacherPredictions = self._second_stage.teacher(
            images.permute(0, 2, 3, 1), patch_indices
        )
        return predictions

    @torch.no_grad()
    def _rank_patches(self, images: Tensor, targets: TeacherTargets) -> Tensor:
        """Return the first stage's heatmap, raised inside the known boxes and with smooth noise.

        The noise is there because the first stage is less accurate on frames it has not learned.
        """
        grid_size = self._second_stage.teacher.grid_size
        scores = InferenceNetwork(self._first_stage)(convert_to_bytes(images))[1]
        centres = create_grid(grid_size, images.device).flatten(0, 1)[:, None]
        boxes = targets.boxes[:, None]
        is_inside = ((centres > boxes[..., :2]) & (centres < boxes[..., 2:])).all(-1)
        is_boxed = (is_inside & (targets.labels >= 0)[:, None]).any(-1)
        noise: Tensor = functional.interpolate(
            sample_normal(images, _NOISE_DEVIATION, 1, 4, 4), grid_size, mode="bicubic"
        )
        return self._second_stage.compute_heatmap(scores) + _BOX_BONUS * is_boxed + noise.flatten(1)
