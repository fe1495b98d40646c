"""Long computations run once: their results are bundled, or cached on first use."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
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
            return load_tensors(folder / file)
    result = {part: tensor.detach().cpu() for part, tensor in compute().items()}
    save_tensors(cache_dir() / file, result)
    return result


def save_tensors(file: Path, tensors: Tensors) -> None:
    arrays: dict[str, Any] = {part: tensor.numpy() for part, tensor in tensors.items()}
    with replacing(file) as scratch:
        np.savez_compressed(scratch, **arrays)


def load_tensors(file: Path) -> Tensors:
    with np.load(file) as arrays:
        return {part: torch.from_numpy(arrays[part]) for part in arrays}
