"""Read one problem's baseline reply beside its reply in any arm."""

from html import escape
from os.path import commonprefix

import ipywidgets
from IPython.display import HTML

from course_utils.highlights import without_maths
from course_utils.playgrounds import live_view
from course_utils.plots import BLUE, GREY
from course_utils.reasoning.arms import BASELINE, Arm
from course_utils.reasoning.run import Run
from course_utils.reasoning.scoring import Scores


def trace_reader(run: Run, scores: Scores) -> ipywidgets.Widget:
    """`reply_pair`, with menus for the arm and the problem."""
    options = [(arm.label, arm) for arm in sorted(scores, key=lambda arm: arm.place)]
    arm = ipywidgets.Dropdown(options=options, description="Arm", layout={"width": "440px"})
    arm.index = [choice for _, choice in options].index(Arm("suppress"))
    first = (_changed(run, arm.value) or run.scored)[0]
    problem = ipywidgets.Dropdown(options=run.scored, value=first, description="Problem")
    view = live_view(lambda: reply_pair(run, scores, arm.value, problem.value).data, [arm, problem])
    return ipywidgets.VBox([arm, problem, view])


def reply_pair(run: Run, scores: Scores, arm: Arm, problem: str) -> HTML:
    """The baseline's reply to `problem` beside the reply in `arm`."""
    texts = {shown: run.traces(shown.name)[problem].text for shown in (BASELINE, arm)}
    shared, asked = len(commonprefix([*texts.values()])), run.problems.loc[problem]  # noqa: RUF071

    def panel(shown: Arm, colour: str) -> str:
        text, row = texts[shown], scores[shown].loc[problem]
        outcome = "correct" if row["correct"] else "cut off" if row["cut_off"] else "not correct"
        block = "closed" if "</think>" in text else "never closed"
        return (
            f'<div style="flex:1;min-width:0;border-top:3px solid {colour}"><b>{escape(shown.label)}'
            f"</b><br>{row['reply_length']:.0f} tokens, block {block}, {outcome}"
            '<pre style="white-space:pre-wrap;overflow:auto;max-height:26em;line-height:1.4">'
            f'<span style="opacity:.55">{escape(text[:shared])}</span>{escape(text[shared:])}</pre></div>'
        )

    html = (
        f"<p>{escape(asked['question'])} <b>Answer:</b> {escape(asked['answer'])}</p>"
        "<p><small>Grey text is the start that the two replies share. This arm changes "
        f"{len(_changed(run, arm))} of {len(run.scored)} replies.</small></p>"
        f'<div style="display:flex;gap:24px">{panel(BASELINE, GREY)}{panel(arm, BLUE)}</div>'
        f"<small>{escape(run.caption)}</small>"
    )
    return HTML(without_maths(html, "width:860px;max-width:100%"))


def _changed(run: Run, arm: Arm) -> list[str]:
    edited, plain = run.traces(arm.name), run.traces(BASELINE.name)
    return [name for name in run.scored if edited[name].tokens != plain[name].tokens]
