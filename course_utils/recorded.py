"""Long computations run once: their results are bundled, or cached on first use."""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any

from safetensors.torch import load_file, save_file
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
    file = f"recorded/{name}-{digest(key)}.safetensors"
    for folder in (DATA, cache_dir()):
        if (folder / file).exists():
            return load_file(folder / file)
    result = {part: tensor.cpu().contiguous() for part, tensor in compute().items()}
    with replacing(cache_dir() / file) as scratch:
        save_file(result, scratch)
    return result
