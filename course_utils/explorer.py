"""A widget: type a text, pick a latent, and see the tokens light up."""

from html import escape

import ipywidgets as widgets

from course_utils.activations import latent_activations
from course_utils.dashboards import highlight
from course_utils.models import Loaded
from course_utils.playgrounds import live_view
from course_utils.prompts import tokenize

SUGGESTED = 8


def explorer(loaded: Loaded, latent: int, text: str) -> widgets.VBox:
    """It redraws when the latent changes, and when you press Enter or leave the text box."""
    box = widgets.Text(text, description="Text", continuous_update=False, layout={"width": "95%"})
    number = widgets.IntText(int(latent), description="Latent")

    def draw() -> str:
        try:
            shown = highlight(loaded, number.value, [box.value])._repr_html_()
        except ValueError as error:  # Bad input, whose message needs no type in front.
            return f"<b>{escape(str(error))}</b>"
        tokens, _ = tokenize(loaded.model, [box.value], loaded.sae)
        last = latent_activations(loaded.model, loaded.sae, tokens)[0, -1]
        strongest = last.topk(SUGGESTED).indices.tolist()
        others = ", ".join(f"{i} ({last[i].item():.1f})" for i in strongest if last[i] > 0)
        return (
            f"{shown}<small>{escape(loaded.describe(number.value))}.<br>"
            f"Most active on the last token: {others or 'none'}</small>"
        )

    return widgets.VBox([box, number, live_view(draw, [box, number])])
