"""Distil a teacher into a network."""

from typing import cast

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from wcirs_core.network.detector import Network
from wcirs_core.training.distillation.device_trainer import DeviceTrainer
from wcirs_core.training.distillation.replay_buffer import ReplayBuffer
from wcirs_core.training.distillation.student import Student
from wcirs_core.training.distillation.student_loss import StudentLosses
from wcirs_core.training.distillation.student_step import StudentStep
from wcirs_core.training.distillation.targets import ViewLabeller
from wcirs_core.training.precision import has_bf16
from wcirs_core.training.recipe import Recipe

SAMPLES_PER_VIEW = 6
"""How often the student trains on each view that the teacher labels, on average."""
_INITIAL_BATCH_COUNT = 25  # of the student's batches, labelled before its first step
_VIEWS_PER_FRAME, _MAX_GPU_MEMORY_FRACTION, _MAX_CPU_BYTES = 3, 0.2, 2 << 30


class StudentTrainer(DeviceTrainer):
    """Alternates between labelling new views and training on the replay buffer."""

    def __init__(
        self,
        network: Network,
        labeller: ViewLabeller,
        recipe: Recipe,
        accelerator: Accelerator,
    ) -> None:
        frame_count = labeller.frame_count
        super().__init__(recipe, accelerator, frame_count, recipe.batch_size)
        self._labeller = labeller
        self._buffer: ReplayBuffer | None = None
        self._required_view_count = float(min(frame_count, _INITIAL_BATCH_COUNT * self.batch_size))
        uses_bf16 = has_bf16(accelerator.device.type == "cuda")
        student = Student(network, labeller.projection["axes"].shape[1], uses_bf16)
        groups = student.to(accelerator.device).create_parameter_groups(recipe)
        self._step = StudentStep(student, groups, self.batch_size, accelerator)
        self.optimizer = self._step.optimizer
        self.state = nn.ModuleDict(
            {"student": student, "average": self._step.average, "projection": labeller.projection}
        )

    @property
    def averaged_network(self) -> Network:
        return cast(Network, self._step.average)

    def run_step(self, step_index: int, progress: float) -> dict[str, Tensor]:
        # The buffer is created here, after a checkpoint has restored the feature projection.
        self._buffer = self._buffer or self._create_buffer()
        self._required_view_count += self.batch_size / SAMPLES_PER_VIEW
        while self._buffer.appended_count < self._required_view_count:
            self._buffer.append_views(self._labeller.label_views())
        losses = self._step.run_step(self._buffer, step_index, progress)
        return dict(zip(StudentLosses._fields, losses, strict=True))

    def _create_buffer(self) -> ReplayBuffer:
        batch, device = self._labeller.label_views(), self.accelerator.device
        max_bytes = _MAX_CPU_BYTES
        if device.type == "cuda":
            max_bytes = int(torch.cuda.mem_get_info(device)[1] * _MAX_GPU_MEMORY_FRACTION)
        view_bytes = sum(field[0].nbytes for field in batch)
        return ReplayBuffer(
            batch, min(_VIEWS_PER_FRAME * self._labeller.frame_count, max_bytes // view_bytes)
        )
