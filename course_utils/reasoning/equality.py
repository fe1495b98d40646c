"""Ask math-verify whether two formulas are equal, in a process that can be stopped.

Its own time limit needs a signal, so it fails on Windows and in threads. The process runs this file
as a script, and so imports nothing else of ours.
"""

import atexit
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

SECONDS = 5
_lock = threading.Lock()


@lru_cache(maxsize=65_536)
def equal_in_time(given: str, gold: str) -> bool:
    """False if that cannot be settled within SECONDS."""
    with _lock:
        if _worker(os.getpid()).poll() is not None:
            _worker.cache_clear()
        worker, reply = _worker(os.getpid()), ""
        timer = threading.Timer(SECONDS, worker.kill)
        timer.start()
        try:
            print(json.dumps([given, gold]), file=worker.stdin, flush=True)
            reply = worker.stdout.readline()
        finally:
            timer.cancel()
            if not reply:  # After an interrupt, its late reply would answer the next question.
                _stop(worker)
        return reply == "True\n"


@cache
def _worker(parent: int) -> Any:
    """A forked process must not share its parent's."""
    pipe = subprocess.PIPE
    worker: Any = subprocess.Popen(
        [sys.executable, "-P", __file__], stdin=pipe, stdout=pipe, text=True
    )
    atexit.register(_stop, worker)
    if worker.stdout.readline() != "ready\n":
        raise OSError("math-verify did not start, so no answer can be marked. Its error is above.")
    return worker


def _stop(worker: subprocess.Popen[str]) -> None:
    worker.kill()
    with suppress(ValueError):  # It was stopped before.
        worker.communicate()


def _equal(given: str, gold: str) -> bool:
    from math_verify import LatexExtractionConfig, parse, verify
    from sympy import Float

    sides = [
        parse(f"$\\boxed{{{latex}}}$", [LatexExtractionConfig()], parsing_timeout=None)
        for latex in (gold, given)
    ]
    if not verify(*sides, allow_set_relation_comp=True, timeout_seconds=None):
        return False
    # It rounds to six places, which makes all small numbers equal. So compare their ratio too.
    first, second = (sorted(_values(side[0])) for side in sides)
    rounded = sum(not isinstance(side[0], str) and side[0].has(Float) for side in sides) == 1
    tolerance = 1e-4 if rounded else 1e-9
    pairs = zip(first, second, strict=True) if len(first) == len(second) else ()
    return all(a == b or abs(a - b) <= tolerance * max(abs(a), abs(b)) for a, b in pairs)


def _values(formula: Any) -> list[Any]:
    """The real numbers that `formula` gives: one, or those of a list, an interval or "x = ..."."""
    from sympy import Eq, FiniteSet, Interval, Tuple

    if isinstance(formula, Eq) and formula.lhs.is_Symbol:
        return _values(formula.rhs)
    if isinstance(formula, FiniteSet | Interval | Tuple):
        return [value for part in formula.args for value in _values(part)]
    value = formula.doit().evalf(30) if getattr(formula, "is_number", False) else None
    return [value] if value is not None and value.is_comparable else []


if __name__ == "__main__":
    import logging
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A notebook's interrupt reaches its children too.
    logging.disable()  # It warns that its own time limit is off.
    _equal("1", "2")
    print("ready", flush=True)
    for line in sys.stdin:
        print(_equal(*json.loads(line)), flush=True)
