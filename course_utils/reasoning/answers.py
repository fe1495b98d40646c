"""Judge a reply's final answer with math-verify."""

import threading
from functools import lru_cache

from course_utils.reference.trace_metrics import last_boxed


def is_correct(reply: str, answer: str | float) -> bool:
    """Whether the last box after the thinking block equals `answer` as mathematics.

    A number outside a box does not count, and nor does a box inside the block.
    """
    final = reply.partition("</think>")[2] if "</think>" in reply else reply.partition("<think>")[0]
    boxed = last_boxed(final)
    return bool(boxed) and _equal(boxed, str(answer))


@lru_cache(maxsize=65_536)
def _equal(boxed: str, answer: str) -> bool:
    from math_verify import LatexExtractionConfig, parse, verify

    # math-verify's time limit is a signal, which only the main thread can receive.
    seconds = 5 if threading.current_thread() is threading.main_thread() else None

    def read(latex: str) -> list:
        bare = latex.replace("\\$", "").replace("$", "").strip().removesuffix(".")
        return parse(f"$\\boxed{{{bare}}}$", [LatexExtractionConfig()], parsing_timeout=seconds)

    return verify(read(answer), read(boxed), timeout_seconds=seconds)
