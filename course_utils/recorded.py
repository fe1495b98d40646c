"""The one cache. Long computations run once: their results are bundled, or kept on first use."""

import hashlib
import json
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from course_utils.files import DATA, cache_dir, replacing

Tensors = dict[str, Tensor]
ROUNDING = 1e-5  # How far, as a share of its length, a computed vector moves between machines.


class DamagedFile(ValueError):
    """A file of tensors was cut short, or fails its checksum."""


def digest(value: Any) -> str:
    """A short name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def recorded(
    name: str,
    key: Mapping[str, Any],
    compute: Callable[[], Tensors],
    vectors: Float[Tensor, "vector d"] | None = None,
    folder: Path | None = None,
) -> Tensors:
    """What `compute` returns, on the CPU. `key` and `vectors` hold everything that it depends on.

    That means the identity of the weights, the inputs, the settings, and a version to raise when the
    method changes. `key` must match exactly, and `vectors` to within rounding. A `folder` is for
    large results, which are kept there uncompressed. With `COURSE_CACHE=data`, a new result lands
    among the bundled ones.
    """
    stem, wanted = f"{name}-{digest(key)}", torch.zeros(0, 0) if vectors is None else vectors
    wanted = wanted.detach().float().cpu()
    folders = [folder] if folder else [DATA / "recorded", cache_dir() / "recorded"]
    for file in (file for place in folders for file in place.glob(f"{stem}*.npz")):
        with suppress(DamagedFile):  # It is computed again, and replaced.
            result = load_tensors(file)
            if _alike(result.pop("_vectors", torch.zeros(0, 0)), wanted):
                return result
    result = {part: tensor.detach().cpu() for part, tensor in compute().items()}
    file = folders[-1] / f"{stem}-{digest(wanted.tolist())[:8]}.npz"
    save_tensors(file, result | {"_vectors": wanted}, compress=not folder)
    return result


def recorded_json(name: str, key: Mapping[str, Any], compute: Callable[[], Any]) -> Any:
    """As `recorded`, for anything that JSON can hold."""

    def encoded() -> Tensors:
        return {
            "json": torch.frombuffer(bytearray(json.dumps(compute()).encode()), dtype=torch.uint8)
        }

    return json.loads(recorded(name, key, encoded)["json"].numpy().tobytes())


def save_tensors(file: Path, tensors: Tensors, compress: bool = True) -> None:
    arrays: dict[str, Any] = {part: tensor.numpy() for part, tensor in tensors.items()}
    with replacing(file) as scratch:
        (np.savez_compressed if compress else np.savez)(scratch, **arrays)


def load_tensors(file: Path) -> Tensors:
    with file.open("rb") as opened:
        try:
            with np.load(opened) as arrays:
                return {part: torch.from_numpy(arrays[part]) for part in arrays}
        except (EOFError, BadZipFile, ValueError, OSError, zlib.error) as error:
            raise DamagedFile(
                f"{file} is damaged. Delete it, and it will be made again."
            ) from error


def _alike(kept: Float[Tensor, "vector d"], wanted: Float[Tensor, "vector d"]) -> bool:
    if kept.shape != wanted.shape:
        return False
    return bool(((kept - wanted).norm(dim=1) <= ROUNDING * wanted.norm(dim=1)).all())
