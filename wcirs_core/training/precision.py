"""Use bf16 only where the hardware has it. Emulated, it is several times slower than fp32."""

import torch


def has_bf16(on_gpu: bool) -> bool:
    """Return whether the GPU, or the CPU if `on_gpu` is false, has native bf16 instructions."""
    if on_gpu:
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def select_mixed_precision(on_gpu: bool) -> str:
    """Return the `mixed_precision` argument for accelerate's `Accelerator`."""
    return "bf16" if has_bf16(on_gpu) else "fp16" if on_gpu else "no"
