"""One optimisation step of a student, which a GPU replays as a single CUDA graph."""

import copy
from typing import Any, cast

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from wcirs_core.training.distillation.device_trainer import apply_gradients, can_compile
from wcirs_core.training.distillation.replay_buffer import ReplayBuffer
from wcirs_core.training.distillation.student_loss import StudentLosses
from wcirs_core.training.muon import Muon
from wcirs_core.training.optimisation import set_learning_rates

_WARM_UP_STEPS, _DECAY_PROGRESS = 150, 0.75
_FINAL_FEATURE_WEIGHT = 0.25  # the feature loss weight decays linearly from 1 to this
_MIN_AVERAGE_RATE, _AVERAGE_WARM_UP = 0.002, 12
_MAX_GRADIENT_NORM = 5.0
_STEPS_BEFORE_CAPTURE = 3  # compilation and cuDNN's set-up cannot be recorded


class StudentStep:
    """Samples a batch, updates the student, and updates the moving average of its network."""

    def __init__(
        self,
        student: nn.Module,
        groups: list[dict[str, Any]],
        batch_size: int,
        accelerator: Accelerator,
    ) -> None:
        """`student` is on the device already, and `groups` are its optimiser's parameter groups."""
        device = accelerator.device
        self._batch_size, self._accelerator = batch_size, accelerator
        self._network = cast(nn.Module, student.network)
        self._parameters = [parameter for group in groups for parameter in group["params"]]
        self._compute_losses = (
            torch.compile(student, dynamic=False) if can_compile(device) else student
        )
        self._uses_graph = device.type == "cuda" and accelerator.num_processes == 1
        self._graph: torch.cuda.CUDAGraph | None = None
        self._eager_step_count = 0
        self.stream = torch.cuda.Stream() if self._uses_graph else None
        self.optimizer = Muon(groups, betas=(0.9, 0.99), capturable=self._uses_graph)
        self.average = copy.deepcopy(self._network).eval()
        # Schedules are tensors, so that the graph reads their current values.
        self._average_rate = torch.ones((), device=device)
        self._loss_weights = torch.ones(len(StudentLosses._fields), device=device)
        self._losses = torch.zeros_like(self._loss_weights)

    def run_step(self, buffer: ReplayBuffer, step_index: int, progress: float) -> Tensor:
        """Return the terms of `StudentLosses`. Every call must pass the same `buffer`."""
        step_count = step_index + 1
        factor = min(step_count / _WARM_UP_STEPS, 1, (1 - progress) / _DECAY_PROGRESS)
        set_learning_rates(self.optimizer, factor)
        self._average_rate.fill_(max(_MIN_AVERAGE_RATE, min(1, _AVERAGE_WARM_UP / step_count)))
        self._loss_weights[0].fill_(1 - (1 - _FINAL_FEATURE_WEIGHT) * progress)
        if not self.stream:
            self._update_weights(buffer)
        elif self._eager_step_count < _STEPS_BEFORE_CAPTURE:
            self._eager_step_count += 1
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self._update_weights(buffer)
            torch.cuda.current_stream().wait_stream(self.stream)
        else:
            if not self._graph:
                self._graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self._graph, stream=self.stream):
                    self._update_weights(buffer)
            self._graph.replay()
        return self._losses

    def _update_weights(self, buffer: ReplayBuffer) -> None:
        losses = self._compute_losses(buffer.sample_views(self._batch_size))
        (losses * self._loss_weights).sum().backward()
        apply_gradients(self.optimizer, self._parameters, self._accelerator, _MAX_GRADIENT_NORM)
        self._losses.copy_(losses.detach())
        averaged, current = (
            [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
            for network in (self.average, self._network)
        )
        differences = torch._foreach_sub(current, averaged)
        torch._foreach_mul_(differences, self._average_rate)
        torch._foreach_add_(averaged, differences)
