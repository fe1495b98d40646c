"""Widgets that run a student's own function as its controls change.

They draw HTML and SVG, because plotly inside ipywidgets is unreliable in Colab.
"""

from collections.abc import Callable, Iterable
from html import escape

import ipywidgets


def live_view(draw: Callable[[], str], controls: Iterable[ipywidgets.Widget]) -> ipywidgets.HTML:
    """A panel of the HTML that `draw` returns, drawn again whenever a control changes."""
    view = ipywidgets.HTML()

    def redraw(change: object = None) -> None:
        view.value = f'<div style="opacity:0.4">{view.value}</div>'
        try:
            view.value = draw()
        except Exception as error:  # Jupyter would hide an error raised in a widget's callback.
            view.value = f"<p><b>{type(error).__name__}</b>: {escape(str(error))}</p>"

    for control in controls:
        control.observe(redraw, names="value")
    redraw()
    return view
