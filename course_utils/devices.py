"""Which device and number format to compute with."""

import gc
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def free_memory(device: str) -> int:
    """In bytes, counting what PyTorch holds for reuse."""
    if torch.device(device).type != "cuda":
        return psutil.virtual_memory().available
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]


@contextmanager
def releasing_memory() -> Iterator[None]:
    """Give memory back afterwards. A notebook keeps its last traceback, and every tensor in it."""
    try:
        yield
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)
        raise
    finally:
        if torch.cuda.is_initialized():
            gc.collect()
            torch.cuda.empty_cache()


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
