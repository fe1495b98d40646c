"""The paper's claims beside a run's figures, judged by a rule that does not look at the results."""

from collections.abc import Mapping
from math import inf, isnan
from typing import NamedTuple

import pandas as pd
from torch import Tensor

from course_utils.intervals import Interval
from course_utils.reasoning import patterns
from course_utils.reasoning.arms import BASELINE, RANKS, Arm
from course_utils.reasoning.observing import PAPER_VIEWS, View
from course_utils.reasoning.run import Run
from course_utils.reasoning.scoring import Scores, change
from course_utils.word_lists import CATEGORIES

RULE = (
    "A claim of a difference asks for at least half of the paper's, in the same direction. A claim "
    "of no difference asks for a ratio between 0.9 and 1.1. It is supported if the whole 95% "
    "interval meets that, not supported if none of it does, and otherwise undecided. Fewer than 10 "
    "problems decide nothing. Claims on length and boxes are undecided if over a fifth of the "
    "baseline replies hit the cap, or if the cap leaves no room for the claimed growth."
)
FEWEST_PROBLEMS = 10
# The paper's Table 4, with its latents in the order of their volume: 4416, 8893 and 28634.
PAPER_TABLE_4 = {
    "metacognitive": (-19.38, -4.33, 34.17),
    "uncertainty": (-4.16, -0.99, 9.25),
    "latex": (-35.22, -29.54, -40.28),
    "boxed": (10, 0, 0),
    "length": (410, 107, 454),
    "distinct": (-37, -42, -63),
}


class Claim(NamedTuple):
    text: str
    paper: float
    nothing: float | None  # The figure if there were no effect. None if that is the claim.
    found: Interval
    problems: int
    obstacle: str = ""

    @property
    def wanted(self) -> tuple[float, float]:
        if self.nothing is None:
            return 0.9, 1.1
        half = (self.paper + self.nothing) / 2
        return (half, inf) if self.paper > self.nothing else (-inf, half)

    @property
    def verdict(self) -> str:
        if self.problems < FEWEST_PROBLEMS or any(map(isnan, self.found)):
            return "undecided: too few problems"
        if self.obstacle:
            return f"undecided: {self.obstacle}"
        least, most = self.wanted
        if least <= self.found.low and self.found.high <= most:
            return "supported"
        return "not supported" if self.found.high < least or self.found.low > most else "undecided"


def observation_claims(run: Run, views: Mapping[str, View]) -> pd.DataFrame:
    problems, claims = int(views["Thinking"].difficulty.bincount().min()), []

    def add(text: str, paper: float, nothing: float | None, draws: Tensor) -> None:
        claims.append(Claim(text, paper, nothing, patterns.interval(draws), problems))

    figure_1 = {name: patterns.intensities(view).mean(1) for name, view in views.items()}
    papers = {
        "mean is lower": 9.0 / 11.7,
        "maximum is higher": 75 / 60,
        "deviation is higher": 19 / 17.5,
    }
    for suffix, through in (("", "its own SAE"), (", shared SAE", "one shared SAE")):
        ratios = figure_1[f"Thinking{suffix}"] / figure_1[f"NoThinking{suffix}"]
        for (what, paper), draws in zip(papers.items(), ratios.T, strict=True):
            text = (
                f"Averaged over difficulties, Thinking's top-20 {what}, through {through} (ratio)"
            )
            add(text, paper, 1, draws)
    for name, paper in zip(PAPER_VIEWS, (73.9 / 75.2, 59.5 / 60.5), strict=True):
        means = patterns.latent_means(views[name])[..., 0]
        text = f"{name}'s top latent is as strong on Hard as on Easy (ratio)"
        add(text, paper, None, means[:, 2] / means[:, 0])

    largest = [100 * patterns.source_shares(views[name]).amax(2) for name in PAPER_VIEWS]
    text = "On Easy, one latent holds more of the 100 peaks in Thinking (points)"
    add(text, 82 - 37, 0, largest[0][:, 0] - largest[1][:, 0])
    for name, paper, shares in zip(PAPER_VIEWS, (100 - 82, 100 - 37), largest, strict=True):
        text = f"In {name}, one latent holds more of them on Hard than on Easy (points)"
        add(text, paper, 0, shares[:, 2] - shares[:, 0])

    kinds = [100 * patterns.category_shares(views[name], run.tokenizer) for name in PAPER_VIEWS]
    for kind, more, paper in (("reasoning", "more", 6.1 - 2.9), ("symbol", "fewer", 15.6 - 22.3)):
        gap = (kinds[0] - kinds[1])[:, 0, CATEGORIES.index(kind)]
        add(f"On Easy, Thinking has {more} {kind} tokens than NoThinking (points)", paper, 0, gap)
    trends = {
        "number": ("fewer", (8.0 - 17.0, 5.9 - 16.0)),
        "word": ("more", (37.7 - 28.2, 36.1 - 21.7)),
    }
    for kind, (more, both) in trends.items():
        for name, paper, shares in zip(PAPER_VIEWS, both, kinds, strict=True):
            gap = (shares[:, 2] - shares[:, 0])[:, CATEGORIES.index(kind)]
            add(f"{name} has {more} {kind} tokens on Hard than on Easy (points)", paper, 0, gap)
    return claim_table(claims)


def intervention_claims(run: Run, scores: Scores) -> pd.DataFrame:
    """Our latents are not the paper's, so each need only match the weakest of its three."""
    baseline, claims = scores[BASELINE], []

    def claim(text: str, metric: str, paper: float, rank: int) -> Claim:
        found, problems = change(baseline, scores[Arm("suppress", rank)], metric)
        growth = paper if metric == "length" else min(PAPER_TABLE_4["length"])
        obstacle = ""
        if metric in ("length", "boxed"):
            if baseline["cut_off"].mean() > 0.2:
                obstacle = "the baseline often hits the cap"
            elif baseline["length"].mean() * (1 + growth / 100) > run.profile.cap:
                obstacle = "the cap is too low"
        return Claim(text, paper, 100 if metric == "boxed" else 0, found, problems, obstacle)

    for metric, weakest, effect in (
        ("latex", max, "lowers LaTeX density (per 1,000)"),
        ("boxed", max, "loses the boxed answer (% retained)"),
        ("length", min, "lengthens the thinking (%)"),
        ("distinct", max, "lowers Distinct-1 (%)"),
    ):
        paper = weakest(PAPER_TABLE_4[metric])
        claims += [claim(f"Suppressing no. {rank} {effect}", metric, paper, rank) for rank in RANKS]
    for metric, extreme, effect in (
        ("length", max, "makes the thinking several times as long (%)"),
        ("metacognitive", max, "raises metacognitive density (per 1,000)"),
        ("metacognitive", min, "lowers metacognitive density (per 1,000)"),
        ("uncertainty", max, "raises uncertainty density (per 1,000)"),
        ("uncertainty", min, "lowers uncertainty density (per 1,000)"),
    ):
        paper = extreme(PAPER_TABLE_4[metric])
        three = [claim(f"One of the three {effect}", metric, paper, rank) for rank in RANKS]
        found = Interval(*map(extreme, zip(*(one.found for one in three), strict=True)))
        claims.append(three[0]._replace(found=found))
    return claim_table(claims)


def claim_table(claims: list[Claim]) -> pd.DataFrame:
    rows = [(c.text, c.paper, *c.wanted, *c.found, c.verdict) for c in claims]
    columns = ["claim", "paper", "least", "most", "value", "low", "high", "verdict"]
    return pd.DataFrame(rows, columns=columns)


def readable_claims(table: pd.DataFrame) -> pd.DataFrame:
    rows = {
        row.claim: {
            "paper": f"{row.paper:.3g}",
            "needs": _needs(row.least, row.most),
            "this run": Interval(row.value, row.low, row.high).brief(
                ".2f" if "ratio" in row.claim else ".1f"
            ),
            "verdict": row.verdict,
        }
        for row in table.itertuples()
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def claims_by_model(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Claim tables side by side: a column for each model, with its verdict and then its figure."""
    readable = {model: readable_claims(table) for model, table in tables.items()}
    columns = {model: one["verdict"] + ": " + one["this run"] for model, one in readable.items()}
    return next(iter(readable.values()))[["paper", "needs"]].assign(**columns)


def _needs(least: float, most: float) -> str:
    if least == -inf:
        return f"≤ {most:.3g}"
    return f"≥ {least:.3g}" if most == inf else f"{least:.3g} to {most:.3g}"
