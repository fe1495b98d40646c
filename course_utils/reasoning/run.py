"""A run: its folder, together with the model and SAEs, which load when they are first needed."""

import zlib
from datetime import timedelta
from functools import cached_property
from pathlib import Path

from accelerate import PartialState
from sae_lens import SAE
from torch import nn
from transformers import PreTrainedTokenizerBase

from course_utils.devices import default_device
from course_utils.reasoning.arms import RANKS, Arm, arms
from course_utils.reasoning.folder import Folder
from course_utils.reasoning.generation import Edit, Job
from course_utils.reasoning.prompting import model_prompt
from course_utils.reasoning.reasoner import (
    Reasoner,
    closing_token,
    load_reasoner,
    load_tokenizer,
    version_1_digest,
)

# Each mode's folder under traces/, and its name in tables.
MODES = {"thinking": "Thinking", "nothinking": "NoThinking", "filler": "NoThinking with filler"}


def processes() -> PartialState:
    """This process's place under `accelerate launch`. One may wait hours for another's shard."""
    return PartialState(cpu=default_device() == "cpu", timeout=timedelta(days=7))


def default_run_device() -> str:
    return "cpu" if default_device() == "cpu" else str(processes().device)


class Run(Folder):
    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        self.device = default_run_device()
        self._saes: dict[str, SAE] = {}

    @property
    def model_name(self) -> str:
        model = self.profile.model
        name = "Pocket reasoner (not R1-Distill)" if model == "pocket" else Path(model).name
        return f"{name}, block {self.profile.layer}"

    @property
    def caption(self) -> str:
        """Names the weights, under every figure and table."""
        profile = self.profile
        saes = "centred SAEs" if self.centred else "SAEs"
        return f"{self.model_name}, the {profile.name} run's {saes} of {profile.latents:,} latents"

    @cached_property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        return load_tokenizer(self.profile.model, self.record["model"]["revision"])

    @property
    def close(self) -> int:
        return closing_token(self.tokenizer)

    @cached_property
    def reasoner(self) -> Reasoner:
        began = self.record["model"]
        reasoner = load_reasoner(
            self.profile, self.tokenizer, self.device, began["revision"], began["precision"]
        )
        now = reasoner.identity["weights"]
        if self.version == 1:
            now = version_1_digest(reasoner.model, self.profile.model)
        self.require_digest("weights", began["weights"], now)
        return reasoner

    def sae(self, name: str = "thinking") -> SAE:
        if name not in self._saes:
            if not (self.path / "saes" / name / "cfg.json").is_file():
                raise ValueError(f"The run in {self.path} holds no SAE called {name!r}.")
            sae = SAE.load_from_disk(self.path / "saes" / name, self.device, dtype="float32")
            self._saes[name] = sae.requires_grad_(False)
        return self._saes[name]

    @property
    def loaded(self) -> list[nn.Module]:
        """The model and the SAEs, as far as they are in memory."""
        return [*self._saes.values(), *([self.reasoner.model] if "reasoner" in vars(self) else [])]

    def message(self, problem: str) -> str:
        """What the user says: the question, and the profile's instruction."""
        return f"{self.problems.at[problem, 'question']}\n{self.profile.instruction}".strip()

    def prompt(self, problem: str, mode: str = "thinking") -> list[int]:
        return model_prompt(self.tokenizer, self.message(problem), mode)

    def job(self, problem: str, mode: str = "thinking", edit: Edit | None = None) -> Job:
        """A problem has the same seed and cap in every mode and arm."""
        prompt, cap = self.prompt(problem, mode), self.profile.cap
        if self.problems.at[problem, "set"] == "Training":
            cap = max(1, self.profile.train_length - len(prompt))
        return Job(prompt, zlib.crc32(f"{self.profile.seed} {problem}".encode()), cap, edit)

    @property
    def scored(self) -> list[str]:
        """The problems on which the interventions are scored."""
        return list(self.problems.index[self.problems["scored"]])

    @property
    def controlled(self) -> list[int]:
        """The ranks of the latents that get the controls. By effect, none until that is measured."""
        by_volume = self.profile.controlled_by == "volume"
        order = RANKS if by_volume else self.record.get("ranks_by_effect", ())
        return list(order[: self.profile.controlled])

    @property
    def arms(self) -> list[Arm]:
        return arms(self.profile, self.controlled, not self.centred)

    def ids(self, *sets: str) -> list[str]:
        return list(self.problems.index[self.problems["set"].isin(sets)])
