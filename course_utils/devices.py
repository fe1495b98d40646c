"""Which device and number format to compute with."""

import torch


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def fastest_dtype(device: str) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if torch.device(device).type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
