"""95% intervals for rates and means."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        spec = spec or ".3g"
        return f"{self.value:{spec}} (95% interval {self.low:{spec}} to {self.high:{spec}})"

    def brief(self, spec: str) -> str:
        """For a cell of a table whose caption says what the brackets are."""
        return f"{self.value:z{spec}} ({self.low:z{spec}} to {self.high:z{spec}})"

    def times(self, factor: float) -> "Interval":
        return Interval(*(factor * number for number in self))


def rate_interval(hits: int, total: int) -> Interval:
    """A rate with Wilson's interval, which treats the trials as independent."""
    low, high = stats.binomtest(int(hits), int(total)).proportion_ci(method="wilson")
    return Interval(hits / total, float(low), float(high))


def mean_interval(values: ArrayLike) -> Interval:
    """A mean with Student's t interval, which treats the values as independent."""
    sample = np.asarray(values, dtype=float)
    if len(sample) < 2:
        raise ValueError(f"An interval needs at least two values, not {len(sample)}.")
    mean, half = (
        float(sample.mean()),
        float(stats.sem(sample) * stats.t.ppf(0.975, len(sample) - 1)),
    )
    return Interval(mean, mean - half, mean + half)
