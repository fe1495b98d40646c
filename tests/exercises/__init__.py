"""Right and wrong answers to every exercise, one module a topic. test_checks.py runs them.

Each module has a dict, CASES, from an exercise's name to its Case.
"""

from collections.abc import Callable
from typing import NamedTuple


class Mistake(NamedTuple):
    """The reference answer with `old` replaced by `new`; the check's message must hold `named`."""

    old: str
    new: str
    named: str


class Case(NamedTuple):
    also_right: Callable
    mistakes: list[Mistake]
