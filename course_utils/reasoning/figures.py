"""The paper's three figures, and ours for the controls. Each takes a table and shows nothing."""

import pandas as pd
import plotly.express as px
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from course_utils import plots
from course_utils.rates import error_bars
from course_utils.reasoning.arms import CONTROLS, RANKS
from course_utils.reasoning.observing import PAPER_VIEWS
from course_utils.reasoning.profiles import DIFFICULTIES
from course_utils.reasoning.scoring import LABELS, TABLE_4

_ACTIVATION = {"value": "activation per token"}
_COLOURS = {"no. 1": plots.BLUE, "no. 2": plots.ORANGE, "no. 3": plots.GREEN, "none": plots.GREY}


def intensity_figure(table: pd.DataFrame) -> go.Figure:
    """Figure 1, for whichever views are in the `intensity_table`."""
    figure = px.bar(
        table, x="difficulty", color="view", facet_col="statistic", barmode="group",
        facet_col_spacing=0.06, labels=_ACTIVATION, template=plots.TEMPLATE,
        **error_bars(table, "value"),
    )  # fmt: skip
    return _own_scales(figure)


def heatmap_figure(table: pd.DataFrame) -> go.Figure:
    """Figure 2, from the `mean_table`. Each latent's row is divided by its largest entry."""
    figure = make_subplots(1, 2, subplot_titles=PAPER_VIEWS, horizontal_spacing=0.14)
    for column, name in enumerate(PAPER_VIEWS, start=1):
        rows = table[table["view"] == name]
        grid = rows.pivot(index=["rank", "latent"], columns="difficulty", values="value")
        grid = grid[list(DIFFICULTIES)].div(grid.max(axis=1), axis=0)
        latents = [str(latent) for _, latent in grid.index]
        heatmap = go.Heatmap(z=grid.to_numpy(), x=DIFFICULTIES, y=latents, coloraxis="coloraxis")
        figure.add_trace(heatmap, 1, column)
    figure.update_yaxes(title="latent, by rank", type="category", autorange="reversed", dtick=1)
    scale = {
        "colorscale": "Viridis",
        "cmin": 0,
        "cmax": 1,
        "colorbar_title": "share of its<br>maximum",
    }
    return figure.update_xaxes(title="difficulty").update_layout(coloraxis=scale)


def trajectory_figure(table: pd.DataFrame) -> go.Figure:
    """Figure 3, from the `mean_table`."""
    ranks = table["rank"].map(lambda rank: str(rank) if rank in RANKS else "4 to 20")
    figure = px.line(
        table.assign(rank=ranks), x="difficulty", color="rank", line_group="latent",
        facet_col="view", markers=True, labels=_ACTIVATION, template=plots.TEMPLATE,
        color_discrete_sequence=[plots.BLUE, plots.ORANGE, plots.GREEN, "#BBBBBB"],
        **error_bars(table, "value"),
    )  # fmt: skip
    figure.update_traces(error_y_visible=False, line_width=1, selector={"legendgroup": "4 to 20"})
    return _plain_titles(figure).update_yaxes(rangemode="tozero")


def rate_figure(table: pd.DataFrame) -> go.Figure:
    """From the `rate_table`."""
    figure = px.scatter(
        table, x="rank", color="difficulty", facet_col="view", hover_data=["latent"],
        labels={"value": "tokens on which it fires (%)", "rank": "latent's rank"},
        template=plots.TEMPLATE, **error_bars(table, "value"),
    )  # fmt: skip
    figure.update_traces(error_y={"width": 0, "thickness": 1})
    return _plain_titles(figure).update_yaxes(range=[0, 102])


def dose_figure(effects: pd.DataFrame) -> go.Figure:
    """Each metric of Table 4 against the strength of the suppression."""
    rows = _table_4(effects[effects["kind"] == "suppress"])
    figure = px.line(
        rows, x="strength", color="latent", facet_col="metric", facet_col_wrap=4, markers=True,
        facet_col_spacing=0.06, facet_row_spacing=0.18, template=plots.TEMPLATE,
        color_discrete_map=_COLOURS,
        labels={"value": "against the baseline", "strength": "strength α"},
        **error_bars(rows, "value"),
    )  # fmt: skip
    figure.update_traces(error_y={"width": 2, "thickness": 1})
    return _own_scales(figure).update_xaxes(showticklabels=True)


def control_figure(effects: pd.DataFrame) -> go.Figure:
    """Full suppression beside every control."""
    names = {"suppress": "suppressed", **CONTROLS, "reconstruction": "the reconstruction alone"}
    names["centred"] = "the centred SAE's, suppressed"
    rows = _table_4(effects[effects["strength"] == 1])
    rows.loc[rows["kind"] == "reconstruction", "latent"] = "none"
    rows["edit"] = rows["kind"].map(names).str.replace("<", "&lt;")
    figure = px.scatter(
        rows, y="edit", color="latent", facet_col="metric", facet_col_wrap=4,
        facet_row_spacing=0.14, template=plots.TEMPLATE,
        color_discrete_map=_COLOURS,
        category_orders={"latent": [name for name in _COLOURS if name in set(rows["latent"])]},
        labels={"value": "against the baseline"}, **error_bars(rows, "value", axis="x"),
    )  # fmt: skip
    figure.update_traces(orientation="h", error_x={"width": 0}).update_layout(scattermode="group")
    figure.update_yaxes(autorange="reversed", title=None)
    return _plain_titles(figure).update_xaxes(matches=None, showticklabels=True)


def _table_4(effects: pd.DataFrame) -> pd.DataFrame:
    rows = effects[effects["metric"].isin(TABLE_4)]
    return rows.assign(metric=rows["metric"].map(LABELS), latent="no. " + rows["rank"].astype(str))


def _plain_titles(figure: go.Figure) -> go.Figure:
    return figure.for_each_annotation(lambda title: title.update(text=title.text.partition("=")[2]))


def _own_scales(figure: go.Figure) -> go.Figure:
    return _plain_titles(figure).update_yaxes(matches=None, showticklabels=True)
