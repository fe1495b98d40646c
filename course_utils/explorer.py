"""A widget: type a text, pick a latent, and see the tokens light up."""

from html import escape

import ipywidgets as widgets

from course_utils.activations import latent_activations
from course_utils.dashboards import highlight
from course_utils.models import Loaded
from course_utils.prompts import tokenize

SUGGESTED = 8


def explorer(loaded: Loaded, latent: int, text: str) -> widgets.VBox:
    """It redraws when the latent changes, and when you press Enter or leave the text box."""
    box = widgets.Text(text, description="Text", continuous_update=False, layout={"width": "95%"})
    number = widgets.IntText(int(latent), description="Latent")
    picture = widgets.HTML()

    def redraw(_change: object = None) -> None:
        try:
            shown = highlight(loaded, number.value, [box.value])._repr_html_()
        except ValueError as error:  # Raised in a callback, it would reach only the log.
            picture.value = f"<b>{escape(str(error))}</b>"
            return
        tokens, _ = tokenize(loaded.model, [box.value], loaded.sae)
        values, latents = latent_activations(loaded.model, loaded.sae, tokens)[0, -1].topk(
            SUGGESTED
        )
        others = ", ".join(
            f"{i} ({v:.1f})"
            for i, v in zip(latents.tolist(), values.tolist(), strict=True)
            if v > 0
        )
        picture.value = (
            f"{shown}<small>{escape(loaded.describe(number.value))}.<br>"
            f"Most active on the last token: {others or 'none'}</small>"
        )

    box.observe(redraw, "value")
    number.observe(redraw, "value")
    redraw()
    return widgets.VBox([box, number, picture])
