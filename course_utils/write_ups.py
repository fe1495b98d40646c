"""Read an experiment record's entries, and render them as the assignment's write-up."""

import json
import re
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from course_utils.intervals import mean_interval

Entry = dict[str, Any]
PART_OF_A_PLAN = ("prediction", "results", "control")
METRIC_NAMES = {"logprob": "log-probability", "logit": "raw logit"}


class WriteUp(NamedTuple):
    markdown: str
    missing: list[str]

    def save(self, path: str | Path) -> Path:
        """Save under `path`, or a numbered name beside it if a different text is already there."""
        target, number = Path(path), 1
        while target.exists() and target.read_bytes() != self.markdown.encode():
            number += 1
            target = Path(path).with_stem(f"{Path(path).stem}_{number}")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(self.markdown.encode())
        return target

    def __repr__(self) -> str:
        return f"A write-up that lacks: {'; '.join(self.missing) or 'nothing'}"

    def _repr_markdown_(self) -> str:
        return self.markdown


class Log(NamedTuple):
    setup: dict[str, Any]
    entries: list[Entry]

    def current(self, kind: str) -> list[Entry]:
        """The entries of one kind, leaving out any that belong to an earlier plan."""
        plans = [i for i, entry in enumerate(self.entries) if entry["kind"] == "plan"]
        start = plans[-1] if plans and kind in PART_OF_A_PLAN else 0
        return [entry for entry in self.entries[start:] if entry["kind"] == kind]

    def latest(self, kind: str, name: str | None = None) -> Entry:
        """The last such entry, or an empty one."""
        return next((e for e in reversed(self.current(kind)) if e.get("name") == name), {})

    def hypothesis(self) -> str:
        guess = self.latest("hypothesis")
        sentence = "Latent {latent} activates for {activates_for} more than {more_than}."
        return sentence.format(latent=self.setup["latent"], **guess) if guess else ""

    def write_up(self) -> WriteUp:
        setup = self.setup
        sections = {
            "Hypothesis": _text(self.hypothesis()),
            "Supporting examples": _examples(self.latest("support")),
            "Minimal pair": _examples(self.latest("minimal_pair")),
            "Counterexample": _examples(self.latest("counterexample")),
            "Metric and prompts": self._plan(),
            "Prediction": self._prediction(),
            "Ablation against the reconstruction": self._results(),
            "Controls": self._controls(),
            "Conclusion": _text(self.latest("conclusion").get("text", "")),
            "Contrast with a probe and with steering": _text(
                self.latest("contrast").get("text", "")
            ),
        }
        missing = [title for title, body in sections.items() if not body]
        support = self.latest("support").get("examples", [])
        if support and len({e["prompt"] for e in support if max(e["activations"]) > 0}) < 2:
            missing.append("Two different supporting examples on which the latent fires")
        groups = self.latest("plan").get("prompts", {})
        if self.current("results"):
            missing += [f"Results for {g}" for g in groups if not self.latest("results", g)]
        lines = [
            f"# Write-up: latent {setup['latent']}",
            f"Model {_code(setup['model'])}, SAE {_code(setup['release'])} (weights "
            f"{_code(setup['fingerprint'])}), hook point {_code(setup['hook'])}.",
            f"**Still missing:** {_text('; '.join(missing))}."
            if missing
            else "No part is missing.",
            *(f"## {title}\n\n{body or '*Missing.*'}" for title, body in sections.items()),
        ]
        return WriteUp("\n\n".join(lines) + "\n", missing)

    def _plan(self) -> str:
        if not (plan := self.latest("plan")):
            return ""
        groups = ", ".join(
            f"{_text(name)} ({len(group)})" for name, group in plan["prompts"].items()
        )
        text = (
            f"The mean next-token {METRIC_NAMES[plan['metric']]} of "
            f"{', '.join(map(_code, plan['targets']))}, declared at {plan['time']}. "
            f"Groups of prompts: {groups}. The record holds each prompt."
        )
        if any(e["kind"] == "results" for e in self.entries[: self.entries.index(plan)]):
            text += " **This plan was declared after an earlier plan's results had been seen.**"
        return text

    def _prediction(self) -> str:
        if not (guess := self.latest("prediction")):
            return ""
        late = any(e["kind"] == "results" for e in self.entries[: self.entries.index(guess)])
        return _text(guess["text"]) + " **(Written after results had been seen.)**" * late

    def _effects(self, group: str) -> list[float]:
        column = f"effect_{self.latest('plan')['metric']}"
        return [row[column] for row in self.latest("results", group).get("rows", [])]

    def _results(self) -> str:
        rows, metric = [], self.latest("plan").get("metric")
        for group, entry in {e["name"]: e for e in self.current("results")}.items():
            table = entry["rows"]
            fired = f"{sum(row['max_activation'] > 0 for row in table)} of {len(table)}"
            runs = ("original", "reconstruction", "ablated")
            means = [f"{fmean(row[f'{run}_{metric}'] for row in table):.2f}" for run in runs]
            rows.append([_text(group), fired, *means, _mean(self._effects(group))])
        header = ["Prompts", "Latent fires on", "Original", "Reconstruction", "Ablated"]
        return _table([*header, "Ablated − reconstruction"], rows)

    def _controls(self) -> str:
        rows = []
        for name, entry in {e["name"]: e for e in self.current("control")}.items():
            gaps = [
                a - b for a, b in zip(self._effects(entry["group"]), entry["effects"], strict=False)
            ]
            rows.append([_text(name), _text(entry["group"]), _mean(entry["effects"]), _mean(gaps)])
        return _table(
            ["Control", "Prompts", "Its effect", "The latent's effect − the control's"], rows
        )


def _mean(values: list[float]) -> str:
    if len(values) < 2:
        return f"{values[0]:+.2f}" if values else "not run"
    return f"{mean_interval(values):+.2f}"


def _examples(entry: Entry) -> str:
    lines = []
    for example in entry.get("examples", []):
        peak, token = max(zip(example["activations"], example["tokens"], strict=True))
        where = f"peak {peak:.1f} on {_code(token)}" if peak > 0 else "silent"
        lines.append(f"- {_code(example['prompt'])}: {where} ({_text(example['source'])})")
    return "\n".join(lines) + (f"\n\n{_text(entry['comment'])}" if "comment" in entry else "")


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _code(text: str) -> str:
    """The exact text, quoted, in a code span that nothing in it can close."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{json.dumps(text, ensure_ascii=False)}{fence}"


def _text(text: str) -> str:
    """Paragraphs in which Markdown, HTML and maths marks are only characters."""
    marks = re.compile(r"[\\`*_\[\]<>&|#~$]|^[-+=]|(?<=^\d)[.)]")
    paragraphs = [" ".join(part.split()) for part in re.split(r"\n\s*\n", text)]
    # MathJax reads the finished page, and pairs its delimiters only within one element.
    return "\n\n".join(
        marks.sub(
            lambda m: f"<span>&#{ord(m[0])};</span>" if m[0] in "$\\" else f"&#{ord(m[0])};", part
        )
        for part in paragraphs
    )
