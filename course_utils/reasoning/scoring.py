"""Score every intervention arm, and compare arms problem by problem: Table 4 and its controls."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import nan

import numpy as np
import pandas as pd

from course_utils.intervals import Interval, mean_interval, rate_interval
from course_utils.rates import with_intervals
from course_utils.reasoning.answers import final_text, is_correct
from course_utils.reasoning.arms import BASELINE, CONTROLS, RANKS, RECONSTRUCTION, Arm
from course_utils.reasoning.folder import Trace
from course_utils.reasoning.run import Run
from course_utils.reference.trace_metrics import paired_change, reply_metrics

Scores = Mapping[Arm, pd.DataFrame]
DENSITIES = ("metacognitive", "uncertainty", "latex")
# What each column of scores is called once two arms are compared.
LABELS = {
    "metacognitive": "metacognitive (per 1,000)",
    "uncertainty": "uncertainty (per 1,000)",
    "latex": "LaTeX (per 1,000)",
    "boxed": "boxes retained (%)",
    "length": "thinking length (%)",
    "distinct": "Distinct-1 (%)",
    "correct": "accuracy (points)",
    "cut_off": "cut off (points)",
    "reply_length": "whole reply's length (%)",
    "reply_distinct": "whole reply's Distinct-1 (%)",
    "window_metacognitive": "window: metacognitive",
    "window_uncertainty": "window: uncertainty",
    "window_latex": "window: LaTeX",
    "window_distinct": "window: Distinct-1 (%)",
}
TABLE_4 = list(LABELS)[:7]
STOPPING = list(LABELS)[7:]
# What the baseline's own levels are called.
LEVELS = {name: LABELS[name] for name in DENSITIES} | {
    "boxed": "boxed (%)",
    "length": "thinking tokens",
    "distinct": "Distinct-1 (%)",
    "correct": "correct (%)",
    "cut_off": "cut off (%)",
}


def score_arms(run: Run, metrics: Callable = reply_metrics) -> dict[Arm, pd.DataFrame]:
    return {arm: score(run, run.traces(arm.name).values(), metrics) for arm in run.arms}


def score(run: Run, traces: Iterable[Trace], metrics: Callable = reply_metrics) -> pd.DataFrame:
    """A row for each Thinking reply, with the columns of LABELS."""
    rows, size, close = {}, run.profile.window, run.close
    for trace in traces:
        tokens, final = trace.tokens, final_text(trace.text, thinking=True)
        row = dict(metrics(trace.text, tokens, close))
        row["correct"] = is_correct(final, run.problems.at[trace.problem, "answer"])
        row["cut_off"] = not trace.finished
        row["reply_length"] = len(tokens)
        row["reply_distinct"] = len(set(tokens)) / len(tokens) if tokens else nan
        # With no closing token to look for, the whole window counts as thinking.
        window = metrics(run.tokenizer.decode(tokens[:size]), tokens[:size], -1)
        for name in (*DENSITIES, "distinct"):
            row[f"window_{name}"] = window[name] if len(tokens) >= size else nan
        rows[trace.problem] = row
    return pd.DataFrame.from_dict(rows, orient="index", dtype=float)


def change(
    before: pd.DataFrame, after: pd.DataFrame, metric: str, paired: Callable = paired_change
) -> tuple[Interval, int]:
    """In the units of LABELS, with the number of problems for which it could be measured."""
    old, new = pd.concat([before[metric], after[metric]], axis=1).dropna().to_numpy().T
    if metric == "boxed":
        kept = new[old == 1]
        rate = rate_interval(kept.sum(), len(kept)) if len(kept) else Interval(nan, nan, nan)
        return rate.times(100), len(kept)
    relative = metric.endswith(("length", "distinct"))
    if len(old) < 2:
        return Interval(nan, nan, nan), len(old)
    with np.errstate(divide="ignore", invalid="ignore"):
        found = Interval(*map(float, paired(old, new, relative)))
    return found.times(1 if metric.endswith(DENSITIES) else 100), len(old)


def effect_table(scores: Scores, paired: Callable = paired_change) -> pd.DataFrame:
    """Every arm against the baseline. The baseline is listed as each latent at strength 0."""
    listed = {Arm("suppress", rank, 0.0): scores[BASELINE] for rank in RANKS} | dict(scores)
    rows = [
        (arm.label, *arm, metric, *found, problems)
        for arm in sorted(listed, key=lambda arm: arm.place)
        for metric in LABELS
        for found, problems in [change(scores[BASELINE], listed[arm], metric, paired)]
    ]
    columns = ["arm", *Arm._fields, "metric", "value", "low", "high", "problems"]
    return pd.DataFrame(rows, columns=columns)


def specific_table(scores: Scores, paired: Callable = paired_change) -> pd.DataFrame:
    """Each full suppression against its own controls, and not against the baseline."""
    pairs = {}
    for rank in RANKS:
        if Arm("random", rank) in scores:
            for kind in ("random", "matched", "mean"):
                pairs[rank, CONTROLS[kind]] = Arm(kind, rank), Arm("suppress", rank)
        if Arm("substitute", rank) in scores:
            pairs[rank, "the reconstruction"] = RECONSTRUCTION, Arm("substitute", rank)
    rows = [
        (*key, metric, *found, problems)
        for key, (control, edited) in pairs.items()
        for metric in TABLE_4
        for found, problems in [change(scores[control], scores[edited], metric, paired)]
    ]
    columns = ["no.", "against", "metric", "value", "low", "high", "problems"]
    return pd.DataFrame(rows, columns=columns)


def level_table(baseline: pd.DataFrame) -> pd.DataFrame:
    """The baseline's own level of each metric, from which the changes start."""
    rows = []
    for metric, label in LEVELS.items():
        values = baseline[metric].dropna()
        if metric in ("boxed", "correct", "cut_off"):
            found = rate_interval(values.sum(), len(values))
        else:
            found = mean_interval(values) if len(values) > 1 else Interval(nan, nan, nan)
        rows.append((BASELINE.label, label, *found.times(100 if "%" in label else 1)))
    return pd.DataFrame(rows, columns=["arm", "metric", "value", "low", "high"])


def readable(
    table: pd.DataFrame, metrics: list[str], rows: Sequence[str] = ("arm",)
) -> pd.DataFrame:
    """A column for each of `metrics`, from an `effect_table` or a `specific_table`."""
    once = table.drop_duplicates([*rows, "metric"])  # The baseline is listed for each latent.
    return with_intervals(once, list(rows), "metric")[metrics].rename(columns=LABELS)


def reproduced(run: Run) -> int:
    """How many replies at strength 0 are, token for token, those made with no hook at all."""
    plain = run.traces("thinking")
    return sum(t.tokens == plain[t.problem].tokens for t in run.read_traces(BASELINE.name))
