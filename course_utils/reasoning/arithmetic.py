"""The pocket profile's problems: a number, then a few steps of arithmetic, in varied words."""

import operator
import random
import zlib
from collections.abc import Iterator
from typing import NamedTuple

STEPS = {"Easy": 2, "Medium": 3, "Hard": 4}
LARGEST_TERM = {"Easy": 9, "Medium": 15, "Hard": 30}
LARGEST_FACTOR = {"Easy": 3, "Medium": 4, "Hard": 6}
# A sum belongs to one split whatever its wording, so no test sum was ever trained on.
SPLITS = ("adapter", "adapter", "tuning", "sae", "test")
OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul}

_PLAIN = {
    "+": ["add {}", "increase it by {}"],
    "-": ["subtract {}", "take away {}"],
    "*": ["multiply by {}", "multiply it by {}"],
}
_STORY = {
    "+": ["gets {} more", "finds {}", "buys {}"],
    "-": ["loses {}", "sells {}", "gives away {}"],
    "*": ["multiplies them by {}"],
}
_OWNERS = ["A baker", "A child", "A farmer", "A trader", "A teacher", "A sailor"]
_THINGS = ["coins", "apples", "stamps", "cards", "shells", "eggs", "books"]


class Sum(NamedTuple):
    question: str
    start: int
    steps: list[tuple[str, int]]
    values: list[int]  # The result of each step; the last is the answer.
    variable: str  # Empty, unless the question names one.


def sums(difficulty: str, split: str) -> Iterator[Sum]:
    """Different sums of one difficulty and split, always in the same order."""
    rng, seen, misses = random.Random(f"{difficulty} {split}"), set(), 0
    while misses < 10_000:
        drawn = _draw(rng, difficulty)
        key = repr((drawn.start, drawn.steps))
        possible = all(0 < value < 1000 for value in drawn.values)
        if possible and key not in seen and SPLITS[zlib.crc32(key.encode()) % len(SPLITS)] == split:
            seen.add(key)
            misses = 0
            yield drawn
        misses += 1


def _draw(rng: random.Random, difficulty: str) -> Sum:
    values, steps = [rng.randint(2, 2 * LARGEST_TERM[difficulty])], []
    for sign in rng.choices("+-*", weights=[3, 3, 2], k=STEPS[difficulty]):
        number = rng.randint(2, (LARGEST_FACTOR if sign == "*" else LARGEST_TERM)[difficulty])
        steps.append((sign, number))
        values.append(OPERATIONS[sign](values[-1], number))
    form, start, variable = rng.choice(["plain", "story", "variable"]), values[0], ""
    phrases = _STORY if form == "story" else _PLAIN
    *first, last = [rng.choice(phrases[sign]).format(number) for sign, number in steps]
    actions = f"{', '.join(first)}, then {last}"
    if form == "story":
        owner, things = rng.choice(_OWNERS), rng.choice(_THINGS)
        question = f"{owner} has {start} {things}, {actions}. How many are there now?"
    elif form == "variable":
        variable = rng.choice("xnyk")
        question = f"Let {variable} = {start}. First {actions}. Find {variable}."
    else:
        question = f"Start with {start}, {actions}. What is the result?"
    return Sum(question, start, steps, values[1:], variable)
