"""Store a transformer's matrices as 8-bit integers, a quarter of their size in fp32."""

from collections.abc import Mapping

import torch
from torch import Tensor

_SCALE_SUFFIX = ".row_scales"
_MAX_INTEGER = 127
_MIN_ELEMENT_COUNT = 1 << 16  # smaller matrices, such as an output layer, stay exact


def pack_weights(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return `state` on the CPU, with each large matrix as integers and a scale for each row."""
    packed = {name: value.cpu().contiguous() for name, value in state.items()}
    for name, value in list(packed.items()):
        if value.ndim == 2 and value.numel() >= _MIN_ELEMENT_COUNT:
            scales = value.abs().amax(1, keepdim=True).clamp(min=1e-12) / _MAX_INTEGER
            packed[name] = (value / scales).round().to(torch.int8)
            packed[name + _SCALE_SUFFIX] = scales
    return packed


def unpack_weights(packed: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Invert `pack_weights`, apart from its rounding."""
    return {
        name: value * packed.get(name + _SCALE_SUFFIX, 1)
        for name, value in packed.items()
        if not name.endswith(_SCALE_SUFFIX)
    }
