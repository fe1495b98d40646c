"""Print and plot numbers together with their intervals."""

from collections.abc import Mapping

import pandas as pd

from course_utils.intervals import Interval


def report(title: str, source: str, intervals: Mapping[str, Interval], spec: str = ".1%") -> None:
    """Print one line for each interval, under `title` and the name of the model."""
    print(f"{title} ({source})")
    width = max(map(len, intervals))
    for name, interval in intervals.items():
        print(f"  {name:{width}}  {interval:{spec}}")


def interval_table(intervals: Mapping, index: str, value: str = "accuracy") -> pd.DataFrame:
    """A row for each interval, with its key under `index`, then `value`, `low` and `high`."""
    rows = [(key, *interval) for key, interval in intervals.items()]
    return pd.DataFrame(rows, columns=[index, value, "low", "high"])


def error_bars(table: pd.DataFrame, value: str = "accuracy", axis: str = "y") -> dict:
    """The arguments with which plotly express draws `value` on `axis`, from `low` to `high`."""
    return {
        axis: value,
        f"error_{axis}": table["high"] - table[value],
        f"error_{axis}_minus": table[value] - table["low"],
    }
