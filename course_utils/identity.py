"""Tell one model from another."""

import json
from collections.abc import Mapping
from typing import Any

import torch
import xxhash
from torch import Tensor


def weights_digest(weights: Mapping[str, Tensor], settings: Any = None) -> str:
    """Changes with any bit of any weight, or with `settings`, which is anything that JSON can hold.

    It guards against accidents and not forgery, so the hash is one that is as fast as memory.
    """
    total = xxhash.xxh3_128(json.dumps(settings, sort_keys=True).encode())
    for name, weight in sorted(weights.items()):
        total.update(f"{name} {tuple(weight.shape)} {weight.dtype}".encode())
        total.update(weight.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
    return total.hexdigest()
