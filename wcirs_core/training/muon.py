"""The Muon optimiser (Jordan et al., 2024), with AdamW for parameters that are not matrices.

timm's and torch's implementations always orthogonalise in bf16, which is several times slower than
fp32 on hardware that emulates it.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.adamw import adamw

from wcirs_core.training.precision import has_bf16

MOMENTUM = 0.95
_NEWTON_SCHULZ_COEFFICIENTS = [
    (4.0848, -6.8946, 2.9270),
    (3.9505, -6.3029, 2.6377),
    (3.7418, -5.5913, 2.3037),
    (2.8769, -3.1427, 1.2046),
    (2.8366, -3.0525, 1.2012),
]
_MIN_MATRIX_SIZE, _MAX_ASPECT_RATIO = 4, 128


class Muon(Optimizer):
    """Orthogonalises the Nesterov momentum of each matrix, scaled to the RMS of an AdamW update.

    A parameter group with `use_muon=False` uses AdamW throughout. With `capturable`, each group's
    `lr` is a tensor on the GPU, so that a CUDA graph can record `step`.
    """

    def __init__(
        self,
        groups: Sequence[dict[str, Any]],
        betas: tuple[float, float] = (0.9, 0.95),
        capturable: bool = False,
    ) -> None:
        defaults = {"weight_decay": 0, "use_muon": True, "betas": betas, "capturable": capturable}
        super().__init__(groups, defaults)
        for group in self.param_groups:
            group["lr"] = torch.zeros((), device="cuda") if capturable else 0.0

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            matrices_by_shape, other_parameters = defaultdict(list), []
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                if (self.state[parameter] or self._create_state(parameter, group))["use_muon"]:
                    matrices_by_shape[parameter.shape].append(parameter)
                else:
                    other_parameters.append(parameter)
            for matrices in matrices_by_shape.values():
                self._update_matrices(matrices, group)
            if other_parameters:
                self._update_with_adamw(other_parameters, group)

    def _create_state(self, parameter: Tensor, group: dict[str, Any]) -> dict[str, Any]:
        state: dict[str, Any] = self.state[parameter]
        state["use_muon"] = group["use_muon"] and _is_matrix(parameter)
        if state["use_muon"]:
            state["momentum_buffer"] = torch.zeros_like(parameter)
        else:
            state["step"] = torch.zeros((), device="cuda" if group["capturable"] else "cpu")
            state["exp_avg"] = torch.zeros_like(parameter)
            state["exp_avg_sq"] = torch.zeros_like(parameter)
        return state

    def _update_matrices(self, parameters: list[Any], group: dict[str, Any]) -> None:
        """Update parameters of one shape, which share each batched matrix product."""
        gradients = [parameter.grad for parameter in parameters]
        momenta = [self.state[parameter]["momentum_buffer"] for parameter in parameters]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        directions = torch.stack(gradients).lerp_(torch.stack(momenta), MOMENTUM)
        orthogonal = zeropower_via_newtonschulz(
            directions.flatten(2),
            len(_NEWTON_SCHULZ_COEFFICIENTS),
            _NEWTON_SCHULZ_COEFFICIENTS,
            dtype=torch.bfloat16 if has_bf16(directions.is_cuda) else torch.float32,
        )
        scale = 0.2 * max(orthogonal.shape[1:]) ** 0.5
        updates = orthogonal.float().reshape(directions.shape) * scale
        updates = (updates + group["weight_decay"] * torch.stack(parameters)) * group["lr"]
        torch._foreach_sub_(parameters, updates.unbind())

    def _update_with_adamw(self, parameters: list[Any], group: dict[str, Any]) -> None:
        states = [self.state[parameter] for parameter in parameters]
        adamw(
            parameters,
            [parameter.grad for parameter in parameters],
            [state["exp_avg"] for state in states],
            [state["exp_avg_sq"] for state in states],
            [],
            [state["step"] for state in states],
            foreach=parameters[0].is_cuda,
            capturable=group["capturable"],
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=1e-7,
            maximize=False,
        )


def _is_matrix(parameter: Tensor) -> bool:
    """Return whether `parameter` is a linear layer or a dense convolution of a usual shape."""
    if parameter.ndim < 2 or parameter.shape[1] == 1:
        return False
    short_side, long_side = sorted((len(parameter), parameter[0].numel()))
    return short_side >= _MIN_MATRIX_SIZE and long_side <= _MAX_ASPECT_RATIO * short_side
