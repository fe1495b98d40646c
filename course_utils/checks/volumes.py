"""Checks for Total Activation Volume, and for the figures and tables built on it (notebook 05)."""

import numpy as np
import torch

from course_utils.checks import Answer
from course_utils.checks.expecting import (
    as_lists,
    call,
    call_for_tensor,
    expect,
    expect_parts,
    require,
)


def check_activation_volume(function: Answer) -> None:
    size = 1 + torch.rand(()).item()
    z = size * torch.tensor([[2.0, 0, 1e-9, 0], [4, 0, 0, 9], [0, 0, 0, 0]])
    volume, firings = expect_parts(call(function, z), "volume", "firings")
    require(torch.is_tensor(volume) and torch.is_tensor(firings), "Both parts should be tensors.")
    wanted = size * torch.tensor([6, 0, 1e-9, 9])
    mistakes = {
        "That is a mean: the volume is a sum.": wanted / 3,
        "That sums over latents: sum over tokens.": z.sum(1),
        "That sums everything: give each latent its own total.": z.sum(),
        "Return the volume first.": [2, 0, 1, 1],
    }
    expect(volume, wanted, given={"z": z}, mistakes=mistakes)
    mistakes = {
        "That is a rate: give the number of tokens.": [2 / 3, 0, 1 / 3, 1 / 3],
        "An activation of zero is not a firing.": [3, 3, 3, 3],
        "Any activation above zero is a firing.": [2, 0, 0, 1],
        "That says whether each latent fires: count its tokens.": [1, 0, 1, 1],
    }
    expect(firings, [2, 0, 1, 1], given={"z": z}, mistakes=mistakes)


def check_leading_latents(function: Answer) -> None:
    # Built from each latent's mean a token, so that each usual mistake gives its own ranking.
    means = torch.tensor([[5.0, 1, 7, 0.1, 3], [5, 8, 0.5, 8.5, 1], [4, 3, 3, 0.1, 1]])
    tokens = torch.tensor([2, 100, 10])
    rankings = {
        "The difficulty with most tokens decided: divide each row by its own count.": [3, 1, 0],
        "That ranks by the best difficulty: average over them.": [3, 1, 2],
        "Divide each row by its number of tokens, not by its total volume.": [0, 2, 1],
        "Those are the weakest latents: a sort puts the smallest first.": [4, 3, 2],
    }
    for n in (3, 2):
        order = torch.randperm(5)
        volume, place = (means * tokens[:, None])[:, order], order.argsort()
        mistakes = {text: place[latents][:n] for text, latents in rankings.items()} | {
            "Put the best first.": place[:n].flip(0),
            "Those are the volumes: return the latents' numbers.": [14 / 3, 4, 3.5][:n],
        }
        given = {"volume": volume, "tokens": tokens, "n": n}
        found = call_for_tensor(function, volume, tokens, n)
        otherwise = "Divide each row by its tokens, average the rows, and rank the latents."
        expect(found, place[:n], given=given, mistakes=mistakes, otherwise=otherwise)


def check_intensity_summary(function: Answer) -> None:
    for shape in ((2, 4), (3, 2, 5), (6,)):
        means = 9 * torch.rand(shape)
        values, given = means.numpy(), {"means": means}
        parts = expect_parts(call(function, means), "mean", "maximum", "deviation")
        paired = any(isinstance(part, tuple) for part in parts)
        require(not paired, "Each part should be one tensor: .max(dim) gives two.")
        require(all(map(torch.is_tensor, parts)), "All three parts should be tensors.")
        mistakes = {
            "That reduces everything: reduce the last dimension only.": values.mean(),
            "That reduces the first dimension: reduce the last.": values.mean(0),
            "Reduce the last dimension, whatever comes before it.": values.mean(1 % means.ndim),
        }
        expect(parts[0], np.mean(values, -1), given=given, mistakes=mistakes)
        mistakes = {
            "That is where the maximum is: give its value.": np.argmax(values, -1),
            "Return the maximum second, and the deviation last.": np.std(values, -1),
        }
        otherwise = "The second part should be the maximum over the last dimension."
        expect(parts[1], np.max(values, -1), given=given, mistakes=mistakes, otherwise=otherwise)
        of_a_sample = np.std(values, -1, ddof=1)
        mistakes = {
            "The variance was divided by n - 1, PyTorch's default: divide by n.": of_a_sample,
            "That is the variance: take its root.": np.var(values, -1),
        }
        expect(parts[2], np.std(values, -1), given=given, mistakes=mistakes)


def check_feature_sources(function: Answer) -> None:
    z = torch.tensor([[9.0, 8, 0, 0], [7, 0, 1, 0], [6, 2, 0, 0], [0, 0, 5, 0.5], [0, 3, 0, 0]])
    for order in (torch.arange(4), torch.randperm(4)):
        shares = {
            "Each token gave only its strongest latent: rank all the entries.": [0.75, 0, 0.25, 0],
            "That weighs entries by size: count them.": [22 / 30, 8 / 30, 0, 0],
            "Those are counts: divide by n.": [3, 1, 0, 0],
            "That divides by the number of tokens: divide by n.": [0.6, 0.2, 0, 0],
            "Give fractions, not percentages.": [75, 25, 0, 0],
        }
        mistakes = {text: torch.tensor(wrong)[order] for text, wrong in shares.items()}
        short = "The last latents are missing: give every latent a share, even 0."
        mistakes[short] = torch.tensor([0.75, 0.25])
        rows = z[torch.randperm(5)][:, order]
        found, wanted = call_for_tensor(function, rows, 4), torch.tensor([0.75, 0.25, 0, 0])[order]
        otherwise = "An entry's latent is its column: see how you get that from a flat index."
        require(found.shape != (len(rows),), otherwise, given={"z": rows, "n": 4}, actual=found)
        expect(found, wanted, given={"z": rows, "n": 4}, mistakes=mistakes, otherwise=otherwise)
    expect(call_for_tensor(function, z, 8), [3 / 8, 3 / 8, 2 / 8, 0], given={"z": z, "n": 8})
    # Table 1's intervals draw some replies twice, so ties are the rule there.
    z = torch.tensor([[9.0, 0], [0, 4], [0, 4]])
    otherwise = "Entries can tie: count exactly n of them, so that the shares add up to 1."
    expect(call_for_tensor(function, z, 2), [0.5, 0.5], given={"z": z, "n": 2}, otherwise=otherwise)


def check_token_category(function: Answer) -> None:
    cases = {
        "angle": ("word", "Several letters make a word."),
        "therefore": ("reasoning", "Test for reasoning words before other words."),
        " the": ("word", "Strip the token first: most carry a space."),
        " Since": ("reasoning", "Lower-case the token before you look it up."),
        "letter": ("word", "A reasoning word must be the whole token."),
        str(int(torch.randint(10, 9999, ()))): ("number", "Digits make a number."),
        "7": ("number", "One digit is a number too."),
        " x": ("variable", "One letter is a variable."),
        "A": ("variable", "One letter is a variable."),
        " θ": ("variable", "A letter can be from any alphabet."),
        "=": ("symbol", "That sign is in MATH_SYMBOLS."),
        " \\(": ("symbol", "A symbol token can have several characters."),
        "}\n": ("symbol", "Strip line breaks as well as spaces."),
        ").": ("other", "Every character of a symbol token must be in MATH_SYMBOLS."),
        "\n\n": ("other", "A token that is empty once stripped is no symbol."),
        "x2": ("other", "Letters mixed with digits are not a word."),
        "3.5": ("other", "A number is digits only."),
        ",": ("other", "Punctuation is not in MATH_SYMBOLS."),
    }
    too_wide = {
        "number": "A number is digits only.",
        "variable": "A variable is one letter, and not any one character.",
        "word": "A word is letters only, with no digits or punctuation.",
    }
    for token, (category, message) in cases.items():
        found = call(function, token)
        if category == "other" and isinstance(found, str):
            message = too_wide.get(found, message)
        shown = {"given": repr(token), "expected": repr(category), "actual": repr(found)}
        require(found == category, message, **shown)


def check_peak_contexts(function: Answer) -> None:
    size = 1 + torch.rand(()).item()
    firing = [[3.0, 3.5, 3, 3], [0, 8, 9], [7]]
    ranked = [[1, 2], [2, 0], [0, 1]]
    renumbered = "Number the replies as they were given, counting those left out."
    cases: list[tuple[list, int, list[list[int]], str]] = [
        (firing, 2, ranked[:2], "Rank the replies by their largest activation, best first."),
        ([*firing, [0, 0]], 9, ranked, "Leave out a reply on which the latent never fires."),
        ([*firing, []], 9, ranked, "Leave out an empty reply."),
        ([[0, 0], [], [0, 1]], 1, [[2, 1]], renumbered),
    ]
    for rows, n, wanted, otherwise in cases:
        given = {"replies": str([[round(size * v, 1) for v in row] for row in rows]), "n": n}
        try:
            result = call(function, [size * torch.tensor(row) for row in rows], n)
        except (IndexError, RuntimeError, ValueError) as error:
            message = "There may be fewer than n replies to return."
            require("k out of range" not in str(error) or n < len(rows), message, given=given)
            message = "It failed on an empty reply, which has no maximum: leave that out first."
            require([] not in rows, message, given=given)
            raise
        found = as_lists(result)
        fits = isinstance(found, list) and all(map(_is_pair_of_ints, found))
        require(fits, "Return a list of (reply, position) pairs of ints.", actual=repr(result))
        mistakes = {
            "One reply appears twice: take only its strongest token.": [[1, 2], [1, 1]],
            "Each pair gives the reply first, and then the position.": [p[::-1] for p in wanted],
            "Return no more than n replies.": ranked,
            "That ranks by total activation: rank by the largest activation.": [[1, 2], [0, 1]],
        }
        message = next((text for text, wrong in mistakes.items() if found == wrong), otherwise)
        require(found == wanted, message, given=given, expected=wanted, actual=found)


def _is_pair_of_ints(value: object) -> bool:
    return isinstance(value, list) and [type(part) for part in value] == [int, int]
