"""Read one problem's baseline reply beside its reply in any arm."""

from functools import cache
from html import escape
from os.path import commonprefix

import ipywidgets

from course_utils.playgrounds import live_view
from course_utils.plots import BLUE, GREY
from course_utils.reasoning.arms import BASELINE, Arm
from course_utils.reasoning.run import Run
from course_utils.reasoning.scoring import Scores


def trace_reader(run: Run, scores: Scores) -> ipywidgets.Widget:
    """Whatever the two replies share at their start is greyed."""
    options = [(arm.label, arm) for arm in sorted(scores, key=lambda arm: arm.place)]
    arm = ipywidgets.Dropdown(options=options, description="Arm", layout={"width": "440px"})
    arm.index = [choice for _, choice in options].index(Arm("suppress"))
    traces = cache(run.traces)

    def changed() -> list[str]:
        edited, plain = traces(arm.value.name), traces(BASELINE.name)
        return [name for name in run.scored if edited[name].tokens != plain[name].tokens]

    first = (changed() or run.scored)[0]
    problem = ipywidgets.Dropdown(options=run.scored, value=first, description="Problem")

    def panel(shown: Arm, colour: str, shared: int) -> str:
        text, row = traces(shown.name)[problem.value].text, scores[shown].loc[problem.value]
        outcome = "correct" if row["correct"] else "cut off" if row["cut_off"] else "not correct"
        return (
            f'<div style="flex:1;min-width:0;border-top:3px solid {colour}">'
            f"<b>{escape(shown.label)}</b><br>{row['reply_length']:.0f} tokens, {outcome}"
            '<pre style="white-space:pre-wrap;overflow:auto;max-height:26em;line-height:1.4">'
            f'<span style="opacity:.55">{escape(text[:shared])}</span>{escape(text[shared:])}</pre></div>'
        )

    def draw() -> str:
        texts = [traces(shown.name)[problem.value].text for shown in (BASELINE, arm.value)]
        shared, asked = len(commonprefix(texts)), run.problems.loc[problem.value]  # noqa: RUF071
        differing = changed()
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="width:860px;max-width:100%">'
            f"<small>This arm changes {len(differing)} of {len(run.scored)} replies. "
            f"{escape(', '.join(differing))}</small>"
            f"<p>{escape(asked['question'])} <b>Answer:</b> {escape(asked['answer'])}</p>"
            f'<div style="display:flex;gap:24px">{panel(BASELINE, GREY, shared)}'
            f"{panel(arm.value, BLUE, shared)}</div><small>{escape(run.caption)}</small></div>"
        )

    return ipywidgets.VBox([arm, problem, live_view(draw, [arm, problem])])
