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


def shortlist_dtype(device: str) -> torch.dtype:
    """The fastest format for a product that may be rough: on x86 processors, int8."""
    return torch.int8 if has_onednn(device) else fastest_dtype(device)


def has_onednn(device: str) -> bool:
    """Whether this is an x86 processor, for which PyTorch carries oneDNN's fast products."""
    x86 = device == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return x86 and torch.backends.mkldnn.is_available()
