"""An experiment record: a JSON log to which entries are only ever added (see docs/records.md).

Running a cell again adds nothing, a blank adds nothing, and a revision goes after what it revises.
So no work is lost, and nobody can move the metric after seeing the result without it showing.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from course_utils.dashboards import highlight
from course_utils.files import open_text, replacing
from course_utils.highlights import Example, Examples
from course_utils.models import Loaded, chosen_source
from course_utils.prompts import require_fit, single_tokens, tokenize
from course_utils.write_ups import Entry, Log, WriteUp

FORMAT_VERSION = 1
METRICS = ("logprob", "logit")


def read_record(path: str | Path) -> Log:
    """A saved record. This needs no model."""
    with open_text(Path(path)) as file:
        try:
            saved = json.load(file)
        except json.JSONDecodeError as error:
            raise ValueError(f"{path} is damaged ({error}). Mend it, or use a new name.") from None
    if not isinstance(saved, dict) or not {"format_version", "setup", "entries"} <= set(saved):
        raise ValueError(f"{path} is not an experiment record. Use another name.")
    if saved["format_version"] != FORMAT_VERSION:
        raise ValueError(f"{path} was written by a newer course-utils. Upgrade to open it.")
    return Log(saved["setup"], saved["entries"])


def source_for(path: str | Path, source: str | Path = "auto") -> str:
    """`source`, except that "auto" stays with the SAE on which the record at `path` began."""
    source = chosen_source(source)
    return read_record(path).setup["source"] if source == "auto" and Path(path).exists() else source


class Record:
    """The record at `path`, which belongs to one latent of one SAE. Every change is saved at once."""

    def __init__(self, path: str | Path, loaded: Loaded, latent: int) -> None:
        require_fit(loaded.model, loaded.sae, latent)
        self.path, self.loaded, self.latent = Path(path).absolute(), loaded, int(latent)
        self._setup = {
            "model": "gpt2",
            "source": loaded.source,
            "release": loaded.release,
            "hook": loaded.sae.cfg.metadata.hook_name,
            "latent": self.latent,
            "fingerprint": loaded.fingerprint,
            "libraries": {n: version(n) for n in ("sae-lens", "transformer-lens", "torch")},
        }
        self._read()

    def state_hypothesis(self, activates_for: str, more_than: str) -> None:
        if _written(activates_for, more_than):
            self._add("hypothesis", activates_for=activates_for, more_than=more_than)

    @property
    def hypothesis(self) -> str:
        """The latest hypothesis as a sentence, or "" if there is none."""
        return self._read().hypothesis()

    def add_support(self, examples: Sequence[str | Example]) -> Examples:
        """Examples from a dashboard keep their source; your own prompts are measured here."""
        return self._add_examples(
            "support", [examples] if isinstance(examples, str | Example) else examples
        )

    def add_minimal_pair(self, with_feature: str | Example, without: str | Example) -> Examples:
        if with_feature and with_feature == without:
            raise ValueError("The two prompts of a minimal pair must differ.")
        return self._add_examples("minimal_pair", [with_feature, without])

    def add_counterexample(self, example: str | Example, comment: str) -> Examples:
        return self._add_examples("counterexample", [example], comment=comment)

    def declare(
        self,
        metric: str,
        targets: Sequence[str],
        prompts: Mapping[str, Sequence[str]],
        prediction: str,
    ) -> None:
        """Fix the metric, its target tokens, and named groups of prompts, before any run."""
        if metric not in METRICS:
            raise ValueError(f"The metric is one of {METRICS}, not {metric!r}.")
        single_tokens(self.loaded.model, targets)
        for group in prompts.values():
            tokenize(self.loaded.model, group, self.loaded.sae)
        groups = {name: list(group) for name, group in prompts.items()}
        self._add("plan", metric=metric, targets=list(targets), prompts=groups)
        if _written(prediction):
            self._add("prediction", text=prediction)

    @property
    def plan(self) -> Entry:
        """What was declared last: its `metric`, `targets` and `prompts`."""
        if plan := self._read().latest("plan"):
            return plan
        raise ValueError("Declare the metric and the prompts first, with record.declare.")

    def run(self, ablation_table: Callable[..., pd.DataFrame], group: str) -> pd.DataFrame:
        """Call your `ablation_table` on one declared group of prompts, and keep the result."""
        plan = self._plan_with(group)
        model, sae = self.loaded.model, self.loaded.sae
        table = ablation_table(model, sae, plan["prompts"][group], self.latent, plan["targets"])
        self._add("results", name=group, rows=json.loads(table.to_json(orient="records")))
        return table

    def add_control(self, name: str, group: str, effects: Sequence[float]) -> None:
        """A control's effect on the declared metric, for each prompt of a group."""
        prompts, values = self._plan_with(group)["prompts"][group], np.asarray(effects, dtype=float)
        if values.shape != (len(prompts),) or not np.isfinite(values).all():
            raise ValueError(f"Give one finite effect for each of the {len(prompts)} prompts.")
        self._add("control", name=name, group=group, effects=values.round(10).tolist())

    def conclude(self, conclusion: str, contrast: str) -> None:
        """What the ablation shows, and how that differs from what a probe or steering would."""
        for kind, text in (("conclusion", conclusion), ("contrast", contrast)):
            if _written(text):
                self._add(kind, text=text.strip())

    def write_up(self) -> WriteUp:
        return self._read().write_up()

    def _plan_with(self, group: str) -> Entry:
        plan = self.plan
        if group not in plan["prompts"]:
            raise ValueError(f"The declared groups are {list(plan['prompts'])}, not {group!r}.")
        return plan

    def _add_examples(self, kind: str, items: Sequence[str | Example], **more: str) -> Examples:
        if not _written(*items, *more.values()):
            return Examples()
        examples = Examples(
            item if isinstance(item, Example) else highlight(self.loaded, self.latent, [item])[0]
            for item in items
        )
        saved = [
            {
                "prompt": e.text,
                "tokens": e.pieces,
                "activations": [round(a, 3) for a in e.activations],
                "source": e.source,
            }
            for e in examples
        ]
        self._add(kind, examples=saved, **more)
        return examples

    def _read(self) -> Log:
        """Always from disk, so that an old Record object cannot undo what a newer one saved."""
        log = read_record(self.path) if self.path.exists() else Log(self._setup, [])
        if any(log.setup[part] != self._setup[part] for part in ("fingerprint", "hook", "latent")):
            raise ValueError(
                f"{self.path.name} is about latent {log.setup['latent']} of {log.setup['release']}, "
                f"whose weights or latent differ from these ({self.loaded.describe(self.latent)}). "
                "Go back to that SAE and latent, or give the record a new file name."
            )
        return log

    def _add(self, kind: str, **content: Any) -> None:
        log = self._read()
        last = log.latest(kind, content.get("name"))
        if last and all(last[part] == value for part, value in content.items()):
            return
        entry = {"kind": kind, "time": datetime.now(UTC).isoformat(timespec="seconds"), **content}
        saved = {
            "format_version": FORMAT_VERSION,
            "setup": log.setup,
            "entries": [*log.entries, entry],
        }
        with replacing(self.path) as scratch:
            scratch.write_text(json.dumps(saved, indent=1, ensure_ascii=False) + "\n", "utf-8")


def _written(*parts: str | Example) -> bool:
    filled = bool(parts) and all(isinstance(p, Example) or str(p).strip(" ._\n") for p in parts)
    if not filled:
        print("Part of this is still blank, so it was not recorded.")
    return filled
