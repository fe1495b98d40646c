"""The settings of an SAE training run. `course-utils train-sae` takes each as an option."""

import os
from dataclasses import dataclass, field
from typing import Any

PRECISIONS = ("auto", "float32", "bfloat16")


def setting(default: Any, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True)
class TrainSettings:
    model: str = setting("gpt2", "a Hugging Face model's name or folder")
    hook: str = setting("blocks.9.hook_resid_pre", "the TransformerLens hook point")
    center: bool = setting(False, "load the model with center_writing_weights")
    latents: int = setting(6144, "the number of latents")
    k: int = setting(20, "latents kept for each token")
    k_start: int = setting(200, "k at the first step; it falls to k in half an epoch")
    tokens: int = setting(1_048_576, "the most tokens to train on in an epoch")
    epochs: int = setting(4, "passes over those tokens")
    batch: int = setting(1024, "tokens in a step")
    learning_rate: float = setting(1e-3, "Adam's constant learning rate")
    context: int = setting(128, "tokens in a window of text, counting BOS")
    buffer: int = setting(65_536, "tokens held in memory and shuffled together")
    held_out: int = setting(32_768, "the most held-out tokens to report on")
    precision: str = setting("auto", "float32, bfloat16, or auto: the fastest on this hardware")
    seed: int = setting(0, "fixes the sample of text, its order and the first weights")

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", os.path.expanduser(self.model))  # noqa: PTH111
        for name, value in vars(self).items():
            if name not in ("model", "hook", "center", "precision", "seed") and not value > 0:
                raise ValueError(f"{name} must be above zero, not {value}.")
        if self.seed < 0:
            raise ValueError(f"seed must not be negative, as {self.seed} is.")
        if self.k >= self.latents:
            raise ValueError(f"k ({self.k}) must be less than latents ({self.latents}).")
        if self.context < 3:
            raise ValueError("context must be at least 3: BOS, a token, and a token to predict.")
        if self.buffer < 2 * max(self.batch, self.context):
            raise ValueError("buffer must be at least twice as large as batch and context.")
        if self.precision not in PRECISIONS:
            raise ValueError(f"precision must be one of {PRECISIONS}, not {self.precision!r}.")
