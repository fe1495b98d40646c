"""The replication's settings, and its four sizes. `course-utils replicate` takes each as an option."""

import os
from dataclasses import dataclass, replace
from typing import Any

from course_utils.sae_settings import setting

DIFFICULTIES = ("Easy", "Medium", "Hard")
STAGES = ("prepare", "generate", "train", "observe", "intervene", "report")
PRECISIONS = ("auto", "float32", "bfloat16", "float16")
TOP = 20  # Latents that Figures 1 to 3 and Tables 1 and 2 are about.
FILLER = "Okay, I think I have finished thinking."  # Ma et al., 2025
# These decide how much is done at once, not what is done, so a resumed run may change them.
PACE = ("batch", "cache_gb")


@dataclass(frozen=True)
class Profile:
    """The defaults are the paper's (section 4.1), or ours where it is silent."""

    name: str = "paper"
    model: str = setting("deepseek-ai/DeepSeek-R1-Distill-Qwen-7B", "a hub name or a folder")
    layer: int = setting(12, "the block whose output is read and edited, counting from 0")
    precision: str = setting("auto", f"one of {', '.join(PRECISIONS)}")
    instruction: str = setting(
        "Work through this step by step, and give the final answer inside \\boxed{}.",
        "a line added below each question",
    )
    train: str = setting("deepmath", "the SAEs' training problems: a source's name or a file")
    easy: str = setting("amc23", "the Easy problems, likewise")
    medium: str = setting("aime", "the Medium problems")
    hard: str = setting("olympiadbench", "the Hard problems")
    train_problems: int = setting(200_000, "the most training problems")
    problems: int = setting(1000, "the most problems at each difficulty")
    scored: int = setting(60, "the most of those on which each intervention is scored")
    train_length: int = setting(1024, "tokens in a training sequence, with its prompt")
    cap: int = setting(32_768, "the most tokens in any other reply")
    window: int = setting(512, "tokens in the fixed-window metrics")
    temperature: float = setting(0.6, "for sampling")
    top_p: float = setting(0.95, "for sampling")
    latents: int = setting(65_536, "latents in each SAE")
    k: int = setting(20, "latents kept for each token")
    k_start: int = setting(200, "k at the first step")
    learning_rate: float = setting(1e-3, "Adam's constant learning rate")
    thinking_batch: int = setting(1024, "tokens in a step of the Thinking and shared SAEs")
    thinking_epochs: int = setting(4, "their passes over the training tokens")
    nothinking_batch: int = setting(128, "tokens in a step of the NoThinking SAE")
    nothinking_epochs: int = setting(3, "its passes")
    buffer: int = setting(524_288, "tokens whose activations are held and shuffled together")
    controlled: int = setting(3, "how many of the top three get lower strengths and the controls")
    controlled_by: str = setting("volume", "which those are: the first by volume, or by effect")
    lower_strengths: int = setting(3, "how many of the strengths 0.5, 0.3 and 0.1 they get")
    substitution: str = setting("yes", "no leaves out their control inside the reconstruction")
    seed: int = setting(0, "fixes the choice of problems, the sampling and the SAEs")
    batch: int = setting(256, "the most replies generated at once")
    cache_gb: float = setting(45.0, "memory for their keys and values, which may lower the batch")

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", os.path.expanduser(self.model))  # noqa: PTH111
        for name, value in vars(self).items():
            if name in ("layer", "seed"):
                if value < 0:
                    raise ValueError(f"{name} must not be negative, as {value} is.")
            elif not isinstance(value, str) and not value > 0:
                raise ValueError(f"{name} must be above zero, not {value}.")
        largest_step = max(self.thinking_batch, self.nothinking_batch)
        rules = {
            f"precision must be one of {PRECISIONS}": self.precision in PRECISIONS,
            "top_p must be at most 1": self.top_p <= 1,
            "controlled must be 1, 2 or 3": self.controlled <= 3,
            "controlled_by must be volume or effect": self.controlled_by in ("volume", "effect"),
            "lower_strengths must be 1, 2 or 3": self.lower_strengths <= 3,
            "substitution must be yes or no": self.substitution in ("yes", "no"),
            "problems must be at least 4": self.problems >= 4,
            "k must be at most k_start, and k_start at most latents": (
                self.k <= self.k_start <= self.latents
            ),
            f"latents must be at least {TOP}": self.latents >= TOP,
            "cap must be at least 16, and at least window": self.cap >= max(16, self.window),
            "buffer must be at least four times train_length and each SAE's batch": (
                self.buffer >= 4 * max(self.train_length, largest_step)
            ),
        }
        for rule, kept in rules.items():
            if not kept:
                raise ValueError(f"{rule}.")

    def fixed(self) -> dict[str, Any]:
        """The settings that cannot change once a run has begun."""
        return {name: value for name, value in vars(self).items() if name not in PACE}

    def sources(self) -> dict[str, tuple[str, int]]:
        """For each set of problems: where it comes from, and the most to take."""
        tested = {name: (getattr(self, name.lower()), self.problems) for name in DIFFICULTIES}
        return tested | {"Training": (self.train, self.train_problems)}


PROFILES = {
    "paper": Profile(),
    "colab": Profile(
        name="colab",
        model="deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B",
        train_problems=500,
        problems=24,
        scored=8,
        cap=4096,
        latents=8192,
        buffer=262_144,
        controlled=1,
        batch=128,
        cache_gb=8.0,
    ),
    "smollm3": Profile(
        name="smollm3",
        model="HuggingFaceTB/SmolLM3-3B",
        layer=16,  # The 17th of 36 blocks is as deep as the 13th of 28.
        train="arithmetic",
        easy="arithmetic",
        medium="arithmetic",
        hard="arithmetic",
        train_problems=48,
        problems=12,
        scored=6,
        cap=1024,
        window=256,
        latents=2048,
        thinking_batch=256,
        thinking_epochs=8,
        nothinking_batch=64,
        nothinking_epochs=6,
        buffer=131_072,
        controlled=1,
        controlled_by="effect",
        lower_strengths=1,
        substitution="no",
        batch=64,
        cache_gb=5.0,
    ),
    "pocket": Profile(
        name="pocket",
        model="pocket",
        layer=13,  # The 14th of 30 blocks is as deep as the 13th of 28.
        precision="float32",
        instruction="",
        train="arithmetic",
        easy="arithmetic",
        medium="arithmetic",
        hard="arithmetic",
        train_problems=450,
        problems=100,
        scored=20,
        train_length=256,
        cap=576,
        window=48,
        latents=896,
        thinking_batch=256,
        thinking_epochs=16,
        nothinking_batch=64,
        nothinking_epochs=12,
        buffer=131_072,
        controlled=1,
        batch=96,
        cache_gb=3.0,
    ),
}


def profile_named(name: str, **changes: Any) -> Profile:
    if name not in PROFILES:
        raise ValueError(f"The profile must be one of {list(PROFILES)}, not {name!r}.")
    return replace(PROFILES[name], **changes)
