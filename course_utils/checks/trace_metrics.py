"""Checks for the six metrics and their paired interval (notebook 06)."""

from collections.abc import Mapping
from math import isnan

import numpy as np
import torch
from scipy import stats

from course_utils.checks import Answer
from course_utils.checks.expecting import call, close, expect, expect_parts, require


def check_count_markers(function: Answer) -> None:
    markers = ["wait", "let me", "let's see", "but wait", "oh", "oh wait"]
    times = int(torch.randint(3, 9, ()))
    spaced = ["but oh", "let me"]
    cases = [
        ("wait", markers, 1, r"One marker should count once. If you use \b, is the string raw?"),
        ("so wait, and let me think", markers, 2, "A marker can be several words long."),
        ("wait " * times, markers, times, "Count every occurrence, even side by side."),
        ("Wait. LET ME think", markers, 2, "Match in any case."),
        ("they await the waiter", markers, 0, "Match whole words only."),
        ("let’s see, let's see", markers, 2, "Take ’ as an apostrophe too."),
        ("but wait!", markers, 1, "A marker inside a longer one was counted again."),
        ("oh wait", markers, 1, "Where two markers start together, take the longer."),
        ("but, wait\n(wait)", markers, 2, "Punctuation or a line break can end a word."),
        ("but, oh, let. Me", spaced, 0, "A marker's words have only a space between them."),
        ("it might or could", ["might", "could"], 2, "Count the markers that are passed in."),
        ("i think so", ["I think"], 1, "The markers may be in any case too."),
        ("", markers, 0, "An empty text has none."),
    ]
    for text, listed, count, message in cases:
        given = {"text": repr(text), "markers": str(listed)}
        expect(call(function, text, tuple(listed)), count, given=given, otherwise=message)


def check_count_latex(function: Answer) -> None:
    times = int(torch.randint(3, 9, ()))
    cases = {
        r"so \(x\)": (1, "A pair is one formula: do not count its two ends."),
        r"\[x = 1\]": (1, r"Count \[ ... \] as well."),
        r"\(a\) and " * times: (times, "Each formula ends at its own closing sign, not the last."),
        "\\[\nx = 1\n\\]": (1, "A formula may run over several lines."),
        r"f(x) and [1] and $y$": (0, "Only brackets with a backslash count."),
        r"\(f(x) + [0, 1]\)": (1, "A formula may hold plain brackets."),
        r"\(\frac{1}{2}\)": (1, "A formula may hold backslashes."),
        r"\(a\) then \(b": (1, "An opening that is never closed is no formula."),
        r"a\)": (0, "A closing sign that nothing opened is no formula."),
        r"\(a\]": (0, "The two ends must be of the same kind."),
        r"a\) b \(": (0, "The opening must come first."),
    }
    for text, (count, message) in cases.items():
        expect(call(function, text), count, given=text, otherwise=message)


def check_last_boxed(function: Answer) -> None:
    number = str(int(torch.randint(99, ())))
    plain = f"so \\boxed{{{number}}}."
    cases = {
        plain: (number, "Return the text between the box's braces."),
        r"\boxed{\frac{1}{2}}": (r"\frac{1}{2}", "Braces nest: the first } need not end the box."),
        r"\boxed{3} for x^{2}": ("3", "The box ends at its own closing brace, not the last one."),
        r"\boxed{2^{a_{1}}}": ("2^{a_{1}}", "Braces can nest to any depth."),
        r"\boxed{1}, no, \boxed{2}": ("2", "Take the last box."),
        r"\boxed{1}, no, \boxed{}": ("", "An empty box is complete: it holds the empty string."),
        "it is {4}": (None, "With no box, return None."),
        r"\boxed{\frac{1}{2}": (None, "A box that is never closed is not complete."),
        r"\boxed{5} or \boxed{6": ("5", "If the last box is cut off, take the one before it."),
        r"\boxed{\{1}": (r"\{1", r"\{ is a printed brace, and opens nothing."),
        r"\boxed{1\}}": (r"1\}", r"\} is a printed brace, and closes nothing."),
        "\\boxed{5} or \\boxed{\\": ("5", "A text can be cut off just after a backslash."),
        r"} \boxed{7}": ("7", "A stray brace outside the box changes nothing."),
    }
    for text, (content, message) in cases.items():
        try:
            found = function(text)  # None is a right answer here, which `call` would refuse.
        except IndexError:
            require(False, f"It raised an IndexError. {message}", given=text)
        if found is None and text == plain:
            message = r"No box was found. Is the backslash escaped? Otherwise \b is a special sign."
        require(found == content, message, given=text, expected=repr(content), actual=repr(found))


def check_reply_metrics(function: Answer) -> None:
    end = int(torch.randint(20, 30, ()))
    text = r"Wait, maybe \(x\). Hmm.</think>"
    text += r"It could be \(y\), \(z\) or probably \[\boxed{2}\], I think. Wait."
    tokens = [1, 2, 1, 3, 1, end, 4, 4, 5, 6]
    found = call(function, text, tokens, end)
    keys = {"metacognitive", "uncertainty", "latex", "boxed", "length", "distinct"}
    fits = isinstance(found, Mapping) and set(found) == keys
    message = "Return a dict with exactly the six keys."
    require(fits, message, expected=str(sorted(keys)), actual=str(found))
    given = {"text": repr(text), "tokens": tokens, "close": end}
    counts = {"metacognitive": (5, 3), "uncertainty": (3, 1), "latex": (4, 1)}  # all, thinking
    counted = {name: f"{name.upper()} markers" for name in counts} | {"latex": "formulas"}
    for name, (count, inside) in counts.items():
        mistakes = {
            f"{name} is a count: give it per 1,000 tokens.": count,
            f"{name} is per token: give it per 1,000.": count / 10,
            f"{name} is divided by the thinking tokens: use the whole reply's.": 200 * count,
            f"{name} is taken over the thinking alone: use the whole reply.": 200 * inside,
            f"{name} is counted in the thinking alone: count in the whole text.": 100 * inside,
            f"{name} is per 1,000 characters: divide by the tokens.": 1000 * count / len(text),
        }
        otherwise = f"{name} should be the whole text's {counted[name]}, per 1,000 tokens."
        expect(found[name], 100 * count, given=given, mistakes=mistakes, otherwise=otherwise)
    mistakes = {
        "length is the whole reply's: count thinking tokens.": 10,
        "length is the answer's: the thinking is the first of the two parts.": 4,
        "length counts the closing token.": 6,
    }
    otherwise = "length should be the number of token ids before the closing one."
    expect(found["length"], 5, given=given, mistakes=mistakes, otherwise=otherwise)
    otherwise = "distinct is not right: both of its counts are of the thinking's token ids."
    expect(found["distinct"], 0.6, given=given, otherwise=otherwise)
    unclosed, given = call(function, "a b a a", [1, 2, 1, 1], end), {"tokens": [1, 2, 1, 1]}
    otherwise = "A reply that never closes its block is all thinking: see length and distinct."
    expect([unclosed["length"], unclosed["distinct"]], [4, 0.5], given=given, otherwise=otherwise)

    for reply, boxed, message in [
        ("a</think>\\boxed{2}", 1, "A complete box after </think> counts."),
        ("\\boxed{2}</think>So 2.", 0, "A box inside the thinking block does not count."),
        ("\\boxed{2}", 0, "A reply that never closes its block has no answer."),
        ("a</think>\\boxed{2", 0, "A box that is cut off does not count."),
        ("a</think>\\boxed{}", 0, "An empty box does not count."),
        ("a</think>\\boxed{0}</think>", 1, "The answer begins after the first </think>."),
        ("a</think>b</think>\\boxed{2}", 1, "The answer goes on past a second </think>."),
    ]:
        ids = [1, end, 2] if "</think>" in reply else [1, 2]
        expect(call(function, reply, ids, end)["boxed"], boxed, given=reply, otherwise=message)
    for text, tokens, densities, message in [
        ("", [], [0, 0, 0], "An empty reply has densities of 0."),
        ("</think>Maybe", [end, 1], [500, 500, 0], "A reply with no thinking still has densities."),
    ]:
        given = {"text": repr(text), "tokens": tokens}
        try:
            found = call(function, text, tokens, end)
        except ZeroDivisionError:
            empty = "It divided by zero. A reply can have no thinking tokens, or no tokens at all."
            require(False, empty, given=given)
        measured = [found[name] for name in counts]
        require(close(measured, densities), message, given=given, actual=str(found))
        undefined = found["distinct"] is not None and isnan(found["distinct"])
        message = "With no thinking tokens, distinct is NaN."
        require(undefined, message, given=given, actual=str(found))


def check_paired_change(function: Answer) -> None:
    # The problems differ far more than the two arms do, so only a paired interval is narrow.
    before = (100 * torch.rand(200).double() ** 2 + 5).numpy()
    after = before + 4 + 3 * torch.randn(200).double().numpy()
    reach = 1.96 * stats.sem(after - before)
    for relative in (False, True):
        result = call(function, before.copy(), after.copy(), relative)
        change, *ends = expect_parts(result, "change", "low", "high")
        given = {"before": before, "after": after, "relative": relative}
        ratio, difference = np.sum(after) / np.sum(before), np.mean(after - before)
        wanted, other = (ratio - 1, difference) if relative else (difference, ratio - 1)
        of_ratios = np.mean(after / before) - 1
        mistakes = {
            "The sign is reversed: the change is after minus before.": -wanted,
            "That is the other kind of change: look at `relative`.": other,
            "That is the mean of each problem's ratio: take the ratio of the means.": of_ratios,
            "That is the ratio: subtract 1.": ratio,
            "Give a fraction, not a percentage.": 100 * wanted,
        }
        otherwise = "The change is not right. It comes first, and from the data, not the resamples."
        expect(change, wanted, given=given, mistakes=mistakes, otherwise=otherwise, tolerance=1e-6)
        if relative:  # The normal approximation for a ratio.
            reach = 1.96 * stats.sem(after - ratio * before) / np.mean(before)
        low, high = map(float, ends)
        about = f"about {wanted - reach:.3g} to {wanted + reach:.3g}"
        width = (high - low) / (2 * reach)
        fits = 0.89 < width < 1.11 and abs((low + high) / 2 - wanted) < 0.3 * reach
        below = high < wanted - reach / 2
        faults = {
            "Give the low end before the high one.": low > high,
            "The interval is far too wide: resample problems, each with both of its values, and "
            "take each resample's means.": width > 1.8,
            "The interval lies below the change: np.percentile takes percentages.": below,
            "The interval has almost no width: draw with replacement.": width < 0.01,
            "The interval is far too narrow: a resample has as many problems as the data, and "
            "its means are taken over those.": width < 0.6,
            "The ends should be the 2.5th and 97.5th percentiles of 2,000 changes, each with "
            "both of its means taken from its own resample.": not fits,
        }
        for message, found in faults.items():
            require(not found, message, expected=about, actual=(low, high))
    again = call(function, before.copy(), after.copy(), True)
    message = "Two calls gave two intervals: seed the generator inside the function."
    require(close(again, result, 1e-12), message)
    # Only the last problem changes. A third of resamples miss it, 5.8% draw it three times or more
    # and 0.7% four times or more, so every seed gives the same two ends.
    before, after = np.ones(5), np.array([1.0, 1, 1, 1, 11])
    expect(
        call(function, before.copy(), after.copy(), False),
        [2, 0, 6],
        given={"before": before, "after": after, "relative": False},
        mistakes={"The last problem is never drawn.": [2, 0, 0]},
        otherwise="The ends are plain percentiles, so need not be equally far from the change.",
    )
