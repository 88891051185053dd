"""WConv (Eq. 3-4): a convolution that weights each tap by a function of the input at that position.

The paper leaves the shape of alpha open. Here it is one map for each tap, shared across channels.
"""

from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

from wcirs_core.network.depthwise import apply_depthwise_kernels

TAPS = 9


class WConv(nn.Module):
    """Wraps a padded 3x3 convolution and initially equals it, so pretrained weights stay valid."""

    one_hot: Tensor

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv
        self.gate = nn.Conv2d(conv.in_channels, TAPS, 3, conv.stride[0], 1)
        for parameter in self.gate.parameters():
            nn.init.zeros_(parameter)
        one_hot = torch.eye(TAPS).view(TAPS, 1, 1, 3, 3).repeat(1, conv.in_channels, 1, 1, 1)
        self.register_buffer("one_hot", one_hot.flatten(0, 1), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        alphas = (2 * self.gate(x).sigmoid()).chunk(TAPS, 1)  # Eq. 4
        weight, bias, is_depthwise = self.conv.weight, self.conv.bias, self.conv.groups > 1
        taps = [alpha * tap for alpha, tap in zip(alphas, self._select_taps(x), strict=True)]
        # Eq. 3
        if is_depthwise:
            total: Tensor = reduce(torch.add, taps)
            return total if bias is None else total + bias[:, None, None]
        stacked = weight.permute(0, 2, 3, 1).flatten(1)[:, :, None, None]
        return functional.conv2d(torch.cat(taps, 1), stacked, bias)

    def _select_taps(self, x: Tensor) -> list[Tensor]:
        """Return the input under each kernel position, times its weight if depthwise."""
        weight, stride, is_depthwise = self.conv.weight, self.conv.stride[0], self.conv.groups > 1
        if not torch.compiler.is_compiling():
            # One-hot depthwise kernels, because the gradient of an eager slice has a slow layout.
            kernels = self.one_hot.unflatten(0, (TAPS, -1)) * (weight if is_depthwise else 1)
            return apply_depthwise_kernels(x, kernels.unbind(), stride)
        padded, (height, width) = functional.pad(x, (1, 1, 1, 1)), x.shape[2:]
        return [
            padded[..., row : row + height : stride, column : column + width : stride]
            * (weight[:, :, row, column, None].to(x.dtype) if is_depthwise else 1)
            for row in range(3)
            for column in range(3)
        ]


def wrap_downsampling_convolutions(backbone: nn.Module) -> None:
    """Wrap the 3x3 convolutions among the last three stride-2 layers of `backbone` in `WConv`.

    The first two are not wrapped: their feature maps are so large that weighting them would cost
    more than all other WCIRS components together.
    """
    downsampling_layers = [
        (name, module)
        for name, module in backbone.named_modules()
        if isinstance(module, nn.Conv2d) and module.stride == (2, 2) and module.kernel_size[0] > 1
    ]
    for name, conv in downsampling_layers[-3:]:
        is_dense_or_depthwise = (
            conv.groups == 1 or conv.groups == conv.in_channels == conv.out_channels
        )
        if conv.kernel_size == (3, 3) and conv.padding == (1, 1) and is_dense_or_depthwise:
            backbone.set_submodule(name, WConv(conv))
    if not any(isinstance(module, WConv) for module in backbone.modules()):
        raise ValueError("it has no 3x3 downsampling convolution for WConv to weight")
