"""Checks for the exercises of notebook 02 that need no language model."""

import torch

from course_utils.checks import Answer
from course_utils.checks.expecting import call, call_for_tensor, expect, expect_parts, require
from course_utils.checks.watching import random_text


def check_without_leaks(function: Answer) -> None:
    a, b, c, d, e, f, g, h = random_text(8).split()
    held_out = [(a, b), ("up", "Down")]
    leaks = {
        (a, c): "A pair with a held-out input survived: one shared word is enough to drop it.",
        (b, a): "A held-out pair survived in reverse: compare inputs with outputs too.",
        (c, b): "A pair survived whose output is a held-out word.",
        (d, a): "A pair survived whose output is a held-out input.",
        (b, d): "A pair survived whose input is a held-out output.",
        ("down", c): "A word survived because its case differs.",
        (c, "UP"): "A word survived because its case differs.",
        ("UP", c): "A word survived because its case differs.",
    }
    safe = [(g, h), ("Upper", "downy"), ("own", f), (e, f), (c, e)]
    pairs = [*safe[:2], *leaks, *safe[2:]]
    copy = list(pairs)
    kept = [tuple(pair) for pair in call(function, copy, held_out)]
    require(copy == pairs, "It changed the list of pairs: build a new one.")
    for pair, message in leaks.items():
        require(pair not in kept, message, given=f"held out: {held_out}", actual=f"kept {pair}")
    message = "Every pair that shares no whole word should stay, unchanged and in order."
    require(kept == safe, message, expected=str(safe), actual=str(kept))


def check_clean_and_corrupted(function: Answer) -> None:
    a, b, c, d, e, f, query = random_text(7).split()
    demonstrations = [(a, b), (c, d), (e, f)]
    for template, before, after in [("Q: {}\nA:", "Q: ", "\nA:"), ("{} ->", "", " ->")]:
        copy = list(demonstrations)
        prompts = expect_parts(call(function, copy, query, template), "clean", "corrupted")
        require(copy == demonstrations, "It changed the list of demonstrations: work on a copy.")
        q1, q2, q3, last = (before + word + after for word in (a, c, e, query))
        clean = f"{q1} {b}\n\n{q2} {d}\n\n{q3} {f}\n\n{last}"
        corrupted = f"{q1} {f}\n\n{q2} {b}\n\n{q3} {d}\n\n{last}"
        mistakes = {
            clean + " ": "The prompt ends with a space, which belongs to the answer's first token.",
            corrupted: "The clean prompt comes first, and keeps every output with its input.",
        }
        message = mistakes.get(prompts[0], "The clean prompt is not laid out as described.")
        given = f"{demonstrations}, {query!r}, {template!r}"
        require(
            prompts[0] == clean, message, given=given, expected=repr(clean), actual=repr(prompts[0])
        )
        mistakes = {
            clean: "The corrupted prompt still demonstrates the task.",
            f"{q1} {d}\n\n{q2} {f}\n\n{q3} {b}\n\n{last}": "The outputs moved the wrong way.",
        }
        require(
            prompts[1] == corrupted,
            mistakes.get(
                prompts[1], "Give each input the previous output, and change nothing else."
            ),
            given=given,
            expected=repr(corrupted),
            actual=repr(prompts[1]),
        )


def check_gives_answer(function: Answer) -> None:
    word, other = random_text(2).split()
    for reply, answer, expected, message in [
        (word, word, True, "A reply that is exactly the answer counts."),
        (f" {word}", word, True, "Leading whitespace should be ignored."),
        (f"\n {word}", word, True, "Leading whitespace should be ignored, newlines too."),
        (f" {word.upper()}", word.title(), True, "Case should be ignored, on both sides."),
        (f" {word}\n\nQ:", word, True, "The reply may go on after the answer."),
        (f" {word}.", word, True, "Punctuation may follow the answer."),
        (" Buenos Aires, of", "Buenos Aires", True, "An answer can have several words."),
        (
            " D.C., of",
            "D.C.",
            True,
            "An answer can end in punctuation, with no word boundary after.",
        ),
        (" Buenos", "Buenos Aires", False, "Only the start of the answer is there."),
        (f" {word}ward", word, False, "A longer word that starts with the answer was accepted."),
        (
            f" {word}ward\n\nQ:",
            word,
            False,
            "A longer word was accepted when more text followed it.",
        ),
        (" caf\u00e9", "caf", False, "A longer word was accepted: é is a letter too."),
        (" no, up", "up", False, "The answer must open the reply, not just occur in it."),
        (" 1x5", "1.5", False, "The answer is plain text: escape it before using it in a pattern."),
        (" 120", "12", False, "A longer number that starts with the answer was accepted."),
        (f" not {word}", word, False, "The answer must open the reply, not just occur in it."),
        (f" {other}", word, False, "A different word was accepted."),
        ("", word, False, "An empty reply was accepted."),
    ]:
        verdict = call(function, reply, answer)
        require(verdict in (True, False), "Return True or False.", actual=repr(verdict))
        given = f"reply {reply!r}, answer {answer!r}"
        require(verdict == expected, message, given=given, expected=expected, actual=repr(verdict))


def check_strongest_heads(function: Answer) -> None:
    effects = 0.1 * torch.rand(3, 7, 4)
    every = [(layer, head) for layer in range(7) for head in range(4) if layer != head]
    *best, harmful, erratic = (every[index] for index in torch.randperm(len(every))[:5].tolist())
    for (layer, head), size in zip(best, (5.0, 4.0, 3.0), strict=True):
        effects[:, layer, head] = size
    effects[:, harmful[0], harmful[1]] = -9.0
    effects[:, erratic[0], erratic[1]] = torch.tensor([20.0, -25.0, 6.0])
    result = call(function, effects, 3)
    require(
        all(isinstance(h, tuple) and [type(n) for n in h] == [int, int] for h in result),
        "Return a list of (layer, head) tuples of plain ints.",
        actual=str(result),
    )
    message = "These are not the heads with the highest mean: check how you recover layer and head."
    if set(result) == set(best):
        message = "The heads are right, but put the strongest first."
    elif harmful in result and set(result) < {*best, harmful, erratic}:
        message = "A head with a large negative effect was chosen: rank by value, not by magnitude."
    elif erratic in result and set(result) < {*best, erratic}:
        message = "A head that helps on some prompts only was chosen: take the mean over them all."
    require(list(result) == best, message, expected=str(best), actual=str(result))


def check_function_vector(function: Answer) -> None:
    # Each head outputs a multiple of one basis vector, and so writes that multiple of one row.
    W_O, mean_z = torch.randn(3, 4, 5, 7), torch.randn(3, 4, 5)
    heads = [(2, 1), (0, 2), (2, 0)]
    for (layer, head), row, size in zip(heads, (4, 0, 3), (2.0, -1.0, 3.0), strict=True):
        mean_z[layer, head] = size * torch.eye(5)[row]
    expected = 2 * W_O[2, 1, 4] - W_O[0, 2, 0] + 3 * W_O[2, 0, 3]
    mistakes = {
        "The heads were averaged: the residual stream adds them up.": expected / 3,
        "The outputs are still in the heads' own space: take each through its `W_O`.": (
            torch.tensor([-1.0, 0, 0, 3, 2])
        ),
        "Only the last head was counted.": 3 * W_O[2, 0, 3],
        "The vector has been scaled to length 1: keep its length.": expected / expected.norm(),
    }
    expect(
        call_for_tensor(function, mean_z, W_O, heads),
        expected,
        given=f"heads {heads}",
        mistakes=mistakes,
        otherwise="Sum over the listed heads and no others. Each is given as (layer, head).",
    )
