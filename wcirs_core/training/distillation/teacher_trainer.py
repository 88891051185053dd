"""Fine-tune a teacher."""

from typing import cast

import torch
from accelerate import Accelerator
from timm.layers import DropPath
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import AdamW
from torch.optim.swa_utils import AveragedModel, get_swa_multi_avg_fn

from wcirs_core.network.teacher import Teacher, TeacherPredictions
from wcirs_core.network.tensor_ops import sample_uniform
from wcirs_core.training.distillation.copy_paste import CopyPaste
from wcirs_core.training.distillation.device_trainer import (
    DeviceTrainer,
    apply_gradients,
    can_compile,
)
from wcirs_core.training.distillation.frame_tensors import FrameTensors
from wcirs_core.training.distillation.geometry import apply_outline_mask, warp_images
from wcirs_core.training.distillation.photometry import (
    StyleTransfer,
    apply_colour_jitter,
    degrade_images,
)
from wcirs_core.training.distillation.teacher_loss import TeacherTargets, compute_teacher_losses
from wcirs_core.training.distillation.teacher_settings import TeacherSettings
from wcirs_core.training.optimisation import create_parameter_groups, set_learning_rates
from wcirs_core.training.precision import has_bf16
from wcirs_core.training.recipe import Recipe

_HEAD_RATE, _NORM_RATE, _WEIGHT_DECAY, _MAX_GRADIENT_NORM = 1e-3, 3e-4, 0.05, 2.0
_WARM_UP_PROGRESS = 0.06
_AVERAGING_START, _AVERAGING_PERIOD = 0.35, 10  # progress; steps
_LESION_PASTE_PROBABILITY, _DECOY_PASTE_PROBABILITY = 0.22, 0.2  # for a normal frame
_NORMAL_WEIGHT = 1.2  # replaces the normal frames that receive a lesion
_BLEEDING_JITTER = 0.4  # blood is recognised by its colour


class TeacherTrainer(DeviceTrainer):
    """Uses AdamW with layer-wise rate decay, and keeps the mean of the later weights.

    The last weights alone fit the few lesions of a small source too closely.
    """

    def __init__(
        self,
        teacher: Teacher,
        settings: TeacherSettings,
        frames: FrameTensors,
        is_located: Tensor,
        recipe: Recipe,
        accelerator: Accelerator,
    ) -> None:
        """`is_located` marks the frames in which everything outside the boxes is background."""
        super().__init__(recipe, accelerator, len(frames.images), settings.batch_size)
        self._teacher, self._frames = teacher.to(accelerator.device), frames
        self._is_located = is_located
        teacher.uses_bf16 = has_bf16(accelerator.device.type == "cuda")
        trainable_blocks = _unfreeze_upper_layers(teacher, settings.drop_path)
        self._styles = StyleTransfer(frames)
        self._copy_paste = CopyPaste(frames, self._styles)
        self._weights = frames.weights * torch.where(frames.is_normal, _NORMAL_WEIGHT, 1.0)
        self._mean = AveragedModel(teacher, multi_avg_fn=get_swa_multi_avg_fn())
        self.state = nn.ModuleDict({"teacher": teacher, "mean": self._mean})

        groups = create_parameter_groups(teacher.head.parameters(), _HEAD_RATE, _WEIGHT_DECAY)
        groups += create_parameter_groups(teacher.body.norm.parameters(), _NORM_RATE, _WEIGHT_DECAY)
        for depth, block in enumerate(reversed(trainable_blocks)):
            rate = settings.learning_rate * settings.layer_decay**depth
            groups += create_parameter_groups(block.parameters(), rate, _WEIGHT_DECAY)
        self._parameters = [parameter for group in groups for parameter in group["params"]]
        self.optimizer = AdamW(groups, betas=(0.9, 0.99), fused=True)
        if can_compile(accelerator.device):
            teacher.compile_blocks()

    @property
    def averaged_network(self) -> nn.Module:
        return self.averaged_teacher

    @property
    def averaged_teacher(self) -> Teacher:
        """A copy that is never compiled. Until averaging starts, it gets the current weights."""
        if not self._mean.n_averaged:
            self._mean.module.load_state_dict(self._teacher.state_dict())
        return cast(Teacher, self._mean.module)

    def run_step(self, step_index: int, progress: float) -> dict[str, Tensor]:
        factor = min(progress / _WARM_UP_PROGRESS, (1 - progress) / (1 - _WARM_UP_PROGRESS))
        set_learning_rates(self.optimizer, factor)
        images, targets = self.sample_batch()
        self._teacher.train()
        terms = compute_teacher_losses(self.predict_batch(images, targets), targets)
        torch.stack(list(terms.values())).sum().backward()
        apply_gradients(self.optimizer, self._parameters, self.accelerator, _MAX_GRADIENT_NORM)
        if progress > _AVERAGING_START and step_index % _AVERAGING_PERIOD == 0:
            self._mean.update_parameters(self._teacher)
        return terms

    def predict_batch(self, images: Tensor, targets: TeacherTargets) -> TeacherPredictions:
        predictions: TeacherPredictions = self._teacher(images.permute(0, 2, 3, 1))
        return predictions

    def sample_batch(self) -> tuple[Tensor, TeacherTargets]:
        frames = self._frames
        indices = torch.multinomial(self._weights, self.batch_size, replacement=True)
        images, is_normal = self._styles.load_images(indices), frames.is_normal[indices]
        counts, boxes, labels = (
            frames.counts[indices],
            frames.boxes[indices],
            frames.labels[indices],
        )

        choice = sample_uniform(images, 0, 1)
        images, pasted_box, pasted_label = self._copy_paste.paste_patches(
            images,
            is_normal & (choice < _LESION_PASTE_PROBABILITY),
            is_normal & (choice > 1 - _DECOY_PASTE_PROBABILITY),
        )
        is_pasted = pasted_label >= 0
        boxes[:, 0] = torch.where(is_pasted[:, None], pasted_box, boxes[:, 0])
        labels[:, 0] = torch.where(is_pasted, pasted_label, labels[:, 0])
        counts[:, :-1] += functional.one_hot(pasted_label + 1, counts.shape[1])[:, 1:]
        counts[:, -1] += is_pasted

        # Little zoom or shift: a lesion without a box must not leave the image.
        zoom, shift = sample_uniform(images, 0.88, 1.12), sample_uniform(images, -0.04, 0.04, 2)
        images, boxes = warp_images(images, boxes, zoom, shift)
        strength = torch.ones_like(choice)
        if "bleeding" in frames.classes:
            strength.masked_fill_(counts[:, frames.classes.index("bleeding")] > 0, _BLEEDING_JITTER)
        images = degrade_images(apply_outline_mask(apply_colour_jitter(images, strength)))
        is_known, is_located = frames.is_known[indices], self._is_located[indices]
        return images, TeacherTargets(counts, is_known, boxes, labels, is_located)


def _unfreeze_upper_layers(teacher: Teacher, drop_path: float) -> list[nn.Module]:
    """Freeze the embeddings and the first fifth of the blocks, and return the other blocks."""
    body = teacher.body.requires_grad_(False)
    body.norm.requires_grad_(True)
    trainable_blocks = list(body.blocks[len(body.blocks) // 5 :])
    for block in trainable_blocks:
        block.requires_grad_(True)
        # One rate for all blocks, so that they share one compiled graph.
        block.drop_path1 = block.drop_path2 = DropPath(drop_path)
    return trainable_blocks
