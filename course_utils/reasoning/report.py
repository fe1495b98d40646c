"""The report stage: one HTML page that needs no network, and each of its tables as CSV."""

from typing import NamedTuple

import pandas as pd
import plotly.graph_objects as go
from jinja2 import Environment, PackageLoader
from plotly.offline import get_plotlyjs

from course_utils import plots
from course_utils.files import replacing, spreadsheet_text, write_text
from course_utils.rates import table_html, with_intervals
from course_utils.reasoning import claims, figures, observation_tables, patterns, scoring
from course_utils.reasoning.arms import BASELINE
from course_utils.reasoning.intervening import target_table
from course_utils.reasoning.observing import PAPER_VIEWS, load_views
from course_utils.reasoning.run import Run


class _Page(NamedTuple):
    run: Run
    parts: list[tuple[str, str, str]]  # A title, its CSV's name, and its HTML.

    def table(self, title: str, name: str, numbers: pd.DataFrame, shown: pd.DataFrame) -> None:
        self.add(title, name, numbers, table_html(shown))

    def figure(
        self, title: str, name: str, numbers: pd.DataFrame, figure: go.Figure, height: int = 420
    ) -> None:
        figure.update_layout(template=plots.TEMPLATE, height=height, margin={"t": 40})
        self.add(title, name, numbers, figure.to_html(full_html=False, include_plotlyjs=False))

    def add(self, title: str, name: str, numbers: pd.DataFrame, html: str) -> None:
        """Parts with one name show the same numbers, so only the first writes them."""
        if all(name != earlier for _, earlier, _ in self.parts):
            self._save(name, numbers)
        self.parts.append((title, name, html))

    def _save(self, name: str, numbers: pd.DataFrame) -> None:
        cells = numbers.map(lambda cell: spreadsheet_text(cell) if isinstance(cell, str) else cell)
        with replacing(self.run.path / "tables" / f"{name}.csv") as scratch:
            cells.to_csv(scratch, index=any(numbers.index.names), encoding="utf-8-sig")


def write_report(run: Run) -> None:
    observation, intervention = _Page(run, []), _Page(run, [])
    _observation(observation)
    _intervention(intervention)
    pages = Environment(loader=PackageLoader("course_utils.reasoning"), autoescape=True)
    html = pages.get_template("report.html").render(
        run=run,
        rule=claims.RULE,
        sections={"Observation": observation.parts, "Intervention": intervention.parts},
        reproduced=scoring.reproduced(run),
        plotly=get_plotlyjs(),
    )
    write_text(run.path / "report.html", html)


def _observation(page: _Page) -> None:
    run, tables = page.run, observation_tables
    views = load_views(run)
    found = claims.observation_claims(run, views)
    page.table("The paper's claims", "claims_observation", found, claims.readable_claims(found))
    modes = tables.mode_table(run)
    page.table(
        "The modes", "modes", modes, with_intervals(modes, ["mode", "difficulty"], "measure")
    )
    quality = tables.quality_table(views)
    page.table("The SAEs on the test replies", "sae_quality", quality, quality)

    levels, means = tables.intensity_table(views), tables.mean_table(views)
    figure = figures.intensity_figure(levels[levels["view"].isin(PAPER_VIEWS)])
    page.figure("Figure 1: the top 20 latents' mean activations", "figure_1", levels, figure)
    figure = figures.heatmap_figure(means)
    page.figure("Figure 2: each, as a share of its maximum", "figures_2_and_3", means, figure, 560)
    figure = figures.trajectory_figure(means)
    page.figure("Figure 3: each, across the difficulties", "figures_2_and_3", means, figure)

    sources = tables.source_table(views)
    shown = with_intervals(sources, ["view", "rank", "latent"], "difficulty", ".0f")
    page.table("Table 1: sources of the 100 strongest activations (%)", "table_1", sources, shown)
    kinds = tables.category_table(run, views)
    shown = with_intervals(kinds, ["category", "tokens"], ["view", "difficulty"])
    page.table("Table 2: token categories (%), beside their base rates", "table_2", kinds, shown)
    for name in PAPER_VIEWS:
        examples = patterns.contexts(views[name], run.tokenizer)
        rows = [(one.source, one.value, one.pieces[one.focus or 0], one.text) for one in examples]
        numbers = pd.DataFrame(rows, columns=["problem", "activation", "token", "context"])
        title = f"Table 3: contexts of {name}'s top latent, {views[name].top[0]}"
        page.add(title, f"table_3_{name.lower()}", numbers, examples._repr_html_())

    rates, seeds = tables.rate_table(views), tables.seed_table(run, views)
    page.figure("Control: firing rates", "firing_rates", rates, figures.rate_figure(rates))
    figure = figures.intensity_figure(levels)
    page.figure(
        "Control: Figure 1 with other SAEs, and with the filler", "figure_1", levels, figure
    )
    page.table("Control: the top latents under a second seed", "second_seed", seeds, seeds)
    shapes = tables.shape_table(views)
    shown = with_intervals(shapes, ["view"], "ratio")
    page.table("Figure 1's shape, averaged over difficulties", "figure_1_shape", shapes, shown)
    if not run.centred:
        figure = figures.intensity_figure(levels[levels["view"].isin(tables.CENTRING_VIEWS)])
        page.figure("Control: Figure 1 as written, and centred", "figure_1", levels, figure)
        signs = tables.bias_table(views)
        page.table("Control: are the top latents the mean activation?", "bias", signs, signs)


def _intervention(page: _Page) -> None:
    run = page.run
    scores = scoring.score_arms(run)
    found = claims.intervention_claims(run, scores)
    page.table("The paper's claims", "claims_intervention", found, claims.readable_claims(found))
    chosen = target_table(run)
    page.table("The three latents, and their matched controls", "latents", chosen, chosen)
    if not run.centred:
        chosen = target_table(run, "centred")[["latent", "mean", "rate"]]
        page.table("The centred SAE's three latents", "centred_latents", chosen, chosen)
    levels = scoring.level_table(scores[BASELINE])
    page.table("The baseline", "baseline", levels, with_intervals(levels, ["metric"], "arm"))

    effects, specific = scoring.effect_table(scores), scoring.specific_table(scores)
    shown = scoring.readable(effects[effects["kind"] == "suppress"], scoring.TABLE_4)
    page.table("Table 4: change from the baseline", "effects", effects, shown)
    page.figure("Dose and response", "effects", effects, figures.dose_figure(effects), 560)
    page.figure("Every control", "effects", effects, figures.control_figure(effects), 700)
    full = effects[effects["strength"] == 1]
    page.table("The same, as numbers", "effects", effects, scoring.readable(full, scoring.TABLE_4))
    shown = scoring.readable(specific, scoring.TABLE_4, ["no.", "against"])
    page.table("Suppression against each control", "against_controls", specific, shown)
    title = f"Failing to stop: whole replies, and their first {run.profile.window} tokens"
    page.table(title, "effects", effects, scoring.readable(full, scoring.STOPPING))
