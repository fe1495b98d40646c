"""The six metrics of the paper's Table 5, and an interval for a change in one (notebook 06)."""

import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from course_utils.reference.traces import split_reply
from course_utils.word_lists import METACOGNITIVE, UNCERTAINTY


def count_markers(text: str, markers: Sequence[str]) -> int:
    """How many times any of `markers` occurs in `text`.

    Match whole words. Ignore case in both the text and the markers, and take ' and ’ as the same.
    Read from left to right, taking the longest marker that fits; no word is counted twice.
    """
    plain = [marker.replace("’", "'") for marker in sorted(markers, key=len, reverse=True)]
    pattern = r"\b(?:" + "|".join(map(re.escape, plain)) + r")\b"
    return len(re.findall(pattern, text.replace("’", "'"), re.IGNORECASE)) if plain else 0


def count_latex(text: str) -> int:
    r"""The number of matched pairs \( ... \) and \[ ... \]. A formula may run over several lines."""
    # Each search gives up at the next opening, so a reply that loops on one is still read quickly.
    return len(re.findall(r"\\\((?:(?!\\\().)*?\\\)|\\\[(?:(?!\\\[).)*?\\\]", text, re.DOTALL))


def last_boxed(text: str) -> str | None:
    r"""What is inside the last complete \boxed{...}, or None if there is none.

    Braces nest. The printed braces \{ and \} neither open nor close anything. An empty box is
    complete, and gives "".
    """
    found, opened = None, []
    for match in re.finditer(r"\\boxed\{|\\.|[{}]", text):
        if match[0] in ("{", "\\boxed{"):
            opened.append(match)
        elif match[0] == "}" and opened and (start := opened.pop())[0] != "{":
            found = text[start.end() : match.start()]
    return found


def reply_metrics(text: str, tokens: list[int], close: int) -> dict[str, float]:
    """The six metrics of one Thinking reply, given as its text and its token ids:

    metacognitive, uncertainty, latex   counts in the whole text, per 1,000 of all its tokens
                                        (0 for an empty reply)
    boxed                               1 if the text after the first "</think>" has a complete
                                        box, and the last such box is not empty, else 0
    length                              the number of thinking tokens
    distinct                            different thinking tokens / length (NaN if length is 0)
    """
    thinking, _ = split_reply(tokens, close, thinking=True)
    per_thousand = 1000 / max(1, len(tokens))
    return {
        "metacognitive": count_markers(text, METACOGNITIVE) * per_thousand,
        "uncertainty": count_markers(text, UNCERTAINTY) * per_thousand,
        "latex": count_latex(text) * per_thousand,
        "boxed": float(bool(last_boxed(text.partition("</think>")[2]))),
        "length": len(thinking),
        "distinct": len(set(thinking)) / len(thinking) if thinking else float("nan"),
    }


def paired_change(
    before: Float[np.ndarray, " problem"], after: Float[np.ndarray, " problem"], relative: bool
) -> tuple[float, float, float]:
    """(change, low, high): the change in the mean, and its 95% paired bootstrap interval.

    The change is mean(after) - mean(before), or, if `relative`, mean(after) / mean(before) - 1.
    Draw 2,000 resamples of the problems, seeded, and take the 2.5th and 97.5th percentiles.
    """
    picks = np.random.default_rng(0).integers(len(before), size=(2000, len(before)))

    def change(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        return new.mean(-1) / old.mean(-1) - 1 if relative else new.mean(-1) - old.mean(-1)

    low, high = np.percentile(change(before[picks], after[picks]), [2.5, 97.5])
    return float(change(before, after)), float(low), float(high)
