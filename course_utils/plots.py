"""The look of every figure, and the one way a figure is shown."""

import plotly.graph_objects as go

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#777777",
)  # fmt: skip

_AXIS = {"gridcolor": "#E8E8E8", "zerolinecolor": "#999999", "automargin": True}
TEMPLATE = go.layout.Template(
    layout={
        "colorway": [BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY],
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "font": {"color": "#222222"},
        "title": {"x": 0.02, "font": {"size": 16}},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
)


def show(figure: go.Figure, title: str, source: str, height: int = 420) -> None:
    """Show `figure` under `title`, with `source` naming the weights that made it."""
    figure.update_layout(
        template=TEMPLATE,
        title={"text": title, "subtitle": {"text": source}},
        height=height,
        margin={"t": 100, "r": 30},
    ).show()


def figure(x_title: str, y_title: str) -> go.Figure:
    """An empty figure with labelled axes."""
    return go.Figure(layout={"xaxis_title": x_title, "yaxis_title": y_title})
