"""Timings against peers, outside the test run."""

import time


def timed(function, *args, **kwargs):
    """The seconds that a call takes, and its result."""
    started = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - started, result
