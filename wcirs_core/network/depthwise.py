"""Keep wide and strided depthwise convolutions in fp32 on a CPU.

oneDNN has no fast bf16 gradient for them: under mixed precision they would take most of a step.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


def apply_depthwise_kernels(x: Tensor, kernels: Sequence[Tensor], stride: int) -> list[Tensor]:
    """Convolve `x` with each of `kernels` (channels x 1 x k x k), with a padding of k // 2."""
    source = x.float() if torch.is_autocast_enabled("cpu") else x
    channel_count, padding = int(kernels[0].shape[0]), int(kernels[0].shape[-1]) // 2
    with torch.autocast("cpu", enabled=False):
        outputs = [
            functional.conv2d(source, kernel, None, stride, padding, 1, channel_count)
            for kernel in kernels
        ]
    return [output.to(x.dtype) for output in outputs]


class WideDepthwise(nn.Conv2d):
    def __init__(self, channel_count: int, kernel_size: int, stride: int = 1) -> None:
        super().__init__(
            channel_count,
            channel_count,
            kernel_size,
            stride,
            kernel_size // 2,
            groups=channel_count,
            bias=False,
        )

    def forward(self, input: Tensor) -> Tensor:
        return apply_depthwise_kernels(input, [self.weight], self.stride[0])[0]


def replace_wide_depthwise(backbone: nn.Module) -> None:
    """Replace the depthwise convolutions larger than 3x3 with `WideDepthwise`, in place."""
    for name, conv in list(backbone.named_modules()):
        if type(conv) is not nn.Conv2d or conv.kernel_size[0] <= 3:
            continue
        replacement = WideDepthwise(conv.in_channels, conv.kernel_size[0], conv.stride[0])
        settings = ("groups", "out_channels", "kernel_size", "stride", "padding", "dilation")
        if (
            all(getattr(replacement, key) == getattr(conv, key) for key in settings)
            and conv.bias is None
        ):
            replacement.load_state_dict(conv.state_dict())
            backbone.set_submodule(name, replacement)
