"""The tables of notebook 05 and of the report's first half: a row a number, with its interval."""

from collections.abc import Callable, Mapping

import pandas as pd
import torch

from course_utils.intervals import mean_interval, rate_interval
from course_utils.reasoning import patterns
from course_utils.reasoning.answers import final_text, is_correct
from course_utils.reasoning.observing import PAPER_VIEWS, View, second_seed_matches
from course_utils.reasoning.profiles import DIFFICULTIES, TOP
from course_utils.reasoning.run import MODES, Run
from course_utils.reference.controls import bias_signs
from course_utils.reference.trace_metrics import last_boxed
from course_utils.reference.volumes import feature_sources, intensity_summary, token_category
from course_utils.word_lists import CATEGORIES

Views = Mapping[str, View]
CENTRING_VIEWS = ("Thinking", "Thinking, centred SAE")


def mode_table(run: Run) -> pd.DataFrame:
    """How well and how long the model answers, in each mode and at each difficulty."""
    rows = []
    for mode, name in MODES.items():
        traces = run.traces(mode)
        for difficulty in DIFFICULTIES:
            some = [traces[problem] for problem in run.ids(difficulty)]
            finals = [final_text(t.text, mode == "thinking") for t in some]
            answers = run.problems.loc[run.ids(difficulty), "answer"]
            hits = {
                "correct": sum(map(is_correct, finals, answers)),
                "boxed": sum(bool(last_boxed(final)) for final in finals),
                "cut off": sum(not trace.finished for trace in some),
            }
            found = {
                f"{what} (%)": rate_interval(n, len(some)).times(100) for what, n in hits.items()
            }
            found["tokens"] = mean_interval([len(trace.tokens) for trace in some])
            rows += [(name, difficulty, what, *values) for what, values in found.items()]
    return pd.DataFrame(rows, columns=["mode", "difficulty", "measure", "value", "low", "high"])


def intensity_table(views: Views, summary: Callable = intensity_summary) -> pd.DataFrame:
    """Figure 1, for every view."""
    results = {name: patterns.intensities(view, summary) for name, view in views.items()}
    return patterns.tabulate(results, difficulty=DIFFICULTIES, statistic=patterns.STATISTICS)


def mean_table(views: Views) -> pd.DataFrame:
    """Figures 2 and 3."""
    return _by_latent(views, patterns.latent_means)


def rate_table(views: Views) -> pd.DataFrame:
    """The percentage of tokens on which each top latent fires."""
    return _by_latent(views, lambda view: 100 * patterns.firing_rates(view))


def source_table(views: Views, sources: Callable = feature_sources) -> pd.DataFrame:
    """Table 1, in percent, without the latents that supply nothing."""
    table = _by_latent(views, lambda view: 100 * patterns.source_shares(view, sources))
    return table[table.groupby(["view", "rank"])["value"].transform("max") > 0]


def category_table(run: Run, views: Views, category: Callable = token_category) -> pd.DataFrame:
    """Table 2 in percent, with the same shares for all tokens and for the top latent's alone."""
    parts = []
    for tokens, latents in {f"top {TOP}": TOP, "all": None, "top 1": 1}.items():
        shares = {
            name: 100 * patterns.category_shares(views[name], run.tokenizer, category, latents)
            for name in PAPER_VIEWS
        }
        table = patterns.tabulate(shares, difficulty=DIFFICULTIES, category=CATEGORIES)
        table.insert(1, "tokens", tokens)
        parts.append(table)
    return pd.concat(parts, ignore_index=True)


def quality_table(views: Views) -> pd.DataFrame:
    """Each SAE on the test replies, which it was not trained on."""
    rows = {
        name: {
            "tokens": int(view.tokens.sum()),
            "variance explained (%)": round(100 * view.explained, 1),
            "latents that never fire (%)": round(
                100 * (view.firings.sum(0) == 0).float().mean().item(), 1
            ),
        }
        for name, view in views.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("view")


def shape_table(views: Views, summary: Callable = intensity_summary) -> pd.DataFrame:
    """Figure 1 without its units, averaged over the difficulties, so that SAEs can be compared."""
    levels = {name: patterns.intensities(view, summary).mean(1) for name, view in views.items()}
    results = {name: level[:, 1:] / level[:, :1] for name, level in levels.items()}
    return patterns.tabulate(results, ratio=["maximum / mean", "deviation / mean"])


def bias_table(views: Views, signs: Callable = bias_signs, n: int = 5) -> pd.DataFrame:
    """Whether the top `n` latents only stand in for the mean activation, as written and centred."""
    if CENTRING_VIEWS[1] not in views:
        raise ValueError(
            "This run is from release 0.2.0, and has no centred control. Begin a new one."
        )
    parts = {}
    for name in CENTRING_VIEWS:
        view = views[name]
        columns = signs(torch.cat(view.z), view.directions, view.mean)
        found = pd.DataFrame({k: v.tolist() for k, v in ({"latent": view.top} | columns).items()})
        parts[name] = found[:n].set_axis(range(1, n + 1)).round(2)
    return pd.concat(parts, names=["view", "rank"])


def seed_table(run: Run, views: Views) -> pd.DataFrame:
    """For the Thinking SAE's top five latents, the nearest direction that the second seed found."""
    top, again = views["Thinking"].top, views["Thinking, second seed"]
    matches = second_seed_matches(run, top)
    top, cosines, nearest = top[:5], matches["cosines"][:5], matches["nearest"][:5]
    volume = (again.volume / again.tokens[:, None]).mean(0)
    table = {
        "latent": top,
        "nearest with the second seed": nearest,
        "its rank there": (volume > volume[nearest, None]).sum(1) + 1,
        "cosine": cosines.double().round(decimals=2),
    }
    return pd.DataFrame(table, index=pd.RangeIndex(1, len(top) + 1, name="rank"))


def _by_latent(views: Views, measure: Callable[[View], torch.Tensor]) -> pd.DataFrame:
    results = {name: measure(views[name]) for name in PAPER_VIEWS}
    table = patterns.tabulate(results, difficulty=DIFFICULTIES, rank=range(1, TOP + 1))
    pairs = zip(table["view"], table["rank"], strict=True)
    table.insert(3, "latent", [int(views[name].top[rank - 1]) for name, rank in pairs])
    return table
