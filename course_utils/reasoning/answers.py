"""Judge a reply's final answer with math-verify, and put right what that gets wrong."""

import ast
import re
from contextlib import suppress

from course_utils.reasoning.equality import equal_in_time
from course_utils.reference.trace_metrics import last_boxed

_GAP = r"(?:\\[,;:! ]|[~\s])"
# In order: notation that math-verify misreads, and what it should be given instead.
_NOTATION = {
    r"\\\$|\$|\\left(?![a-z])|\\right(?![a-z])": "",
    rf"(?<=\d)(?:{_GAP}|\{{,\}}|,\\!)(?=\d{{3}}(?![\d/]))": "",  # 12 500
    rf"(\d+){_GAP}+(\d+)/(\d+)": r"(\1+\\frac{\2}{\3})",  # 3 1/2
    r"\\([dt]?frac)\s*(\d)\s+(\d)": r"\\\1{\2}{\3}",
    r"(?<=\d)[eE]\+?(-?)0*(\d+)(?![\w^])": r"\\times10^{\1\2}",  # 6.1e21
    rf"{_GAP}*(\\text\{{\s*\\?%\}}|\\?%)": "%",
}


def is_correct(reply: str, answer: str | float) -> bool:
    """Whether the last box after the thinking block equals `answer` as mathematics.

    A number outside a box does not count, and nor does a box inside the block. If `answer` lists
    several values, the reply may give each a box of its own.
    """
    found, gold = boxes(final_text(reply)), gold_answer(str(answer))
    if not found or not found[-1].strip():
        return False
    listed = any(
        sum(map(gold[: comma.start()].count, "([{")) == sum(map(gold[: comma.start()].count, ")]}"))
        for comma in re.finditer(r"(?<!\\),|\bor\b|\band\b", gold)
    )
    together = [", ".join(dict.fromkeys(found))] if listed and len(found) > 1 else []
    return any(_equal(_plain(given), _plain(gold)) for given in [found[-1], *together])


def final_text(reply: str, thinking: bool = False) -> str:
    """What follows the thinking block. `thinking` says that the prompt had opened one."""
    before, closed, after = reply.partition("</think>")
    return after if closed or thinking else before.partition("<think>")[0]


def boxes(text: str) -> list[str]:
    r"""What is inside each complete \boxed{...}."""
    starts = re.split(r"\\boxed\s*(?=\{)", text)[1:]
    return [box for start in starts if (box := last_boxed(rf"\boxed{start}")) is not None]


def gold_answer(answer: str) -> str:
    """The result alone, from a worked solution or from a list that was saved as Python writes it."""
    if re.match(r"""\s*\[\s*['"]""", answer):
        with suppress(ValueError, SyntaxError):
            # numpy writes no commas between a list's items.
            return ", ".join(map(str, ast.literal_eval(re.sub(r"'\s+'", "', '", answer.strip()))))
    return (boxes(answer) or [answer.rpartition("####")[2]])[-1].strip()


def _plain(latex: str) -> str:
    for pattern, replacement in _NOTATION.items():
        latex = re.sub(pattern, replacement, latex)
    return latex.strip().removesuffix(".")


def _equal(given: str, gold: str) -> bool:
    if given == gold:
        return True
    if re.fullmatch(r"-?\d{1,99} -?\d{1,99}", f"{given} {gold}"):
        return int(given) == int(gold)
    if any(re.search(rf"(?<![\^_])\d{_GAP}+\d", side) for side in (given, gold)):
        return False  # math-verify would add the two numbers up.
    # Where only one side has a percent sign, it may be the unit or a division by 100.
    readings = [r"/100", ""] if ("%" in given) != ("%" in gold) else [""]
    return any(equal_in_time(given.replace("%", r), gold.replace("%", r)) for r in readings)
