"""Long computations run once: their results are bundled, or cached on first use."""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from course_utils.files import DATA, cache_dir, replacing

Tensors = dict[str, Tensor]


def digest(value: Any) -> str:
    """A short name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def recorded(name: str, key: Mapping[str, Any], compute: Callable[[], Tensors]) -> Tensors:
    """What `compute` returns, on the CPU. `key` holds everything that the result depends on.

    That means the weights, the inputs, the settings, and a version to raise when the method
    changes. With `COURSE_CACHE=data`, a new result lands among the bundled ones.
    """
    file = f"recorded/{name}-{digest(key)}.npz"
    for folder in (DATA, cache_dir()):
        if (folder / file).exists():
            with np.load(folder / file) as arrays:
                return {part: torch.from_numpy(arrays[part]) for part in arrays}
    result = {part: tensor.detach().cpu() for part, tensor in compute().items()}
    arrays = {part: tensor.numpy() for part, tensor in result.items()}
    with replacing(cache_dir() / file) as scratch:
        np.savez_compressed(scratch, **arrays)
    return result
