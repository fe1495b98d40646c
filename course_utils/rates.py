"""Print and plot numbers together with their intervals."""

import re
from collections.abc import Mapping
from html import escape

import pandas as pd
from IPython.display import display

from course_utils.highlights import without_maths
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


def with_intervals(
    table: pd.DataFrame, rows: list[str], columns: str | list[str], spec: str = ".1f"
) -> pd.DataFrame:
    """Spread a table of `value`, `low` and `high` out for reading. Names keep their order."""
    cells = [Interval(*row).brief(spec) for row in table[["value", "low", "high"]].to_numpy()]
    labels = [*rows, *([columns] if isinstance(columns, str) else columns)]
    names = table[labels].select_dtypes(exclude="number")
    ordered = {name: pd.Categorical(column, column.unique()) for name, column in names.items()}
    return table.assign(cell=cells, **ordered).pivot(index=rows, columns=columns, values="cell")


def table_html(table: pd.DataFrame) -> str:
    """Every cell as text: neither HTML nor a formula is rendered."""
    with pd.option_context("display.max_colwidth", None):
        html = table.rename_axis(columns=[None] * table.columns.nlevels).to_html(border=0)
    html = re.sub(r" (to|=) (?=-?\d)", r"&nbsp;\1&nbsp;", html)  # An interval stays on one line.
    return without_maths(html, "overflow-x:auto")


def show_table(table: pd.DataFrame, title: str, source: str) -> None:
    """Show `table` under `title`, with `source` naming the weights that made it."""
    html = f"<b>{escape(title)}</b><br><small>{escape(source)}</small>{table_html(table)}"
    display({"text/html": html, "text/plain": f"{title} ({source})\n{table.to_string()}"}, raw=True)
