"""A notebook's cells as top-level Python statements. Nothing here runs any of them."""

import ast
import json
import re
import warnings
from functools import lru_cache
from typing import NamedTuple

from IPython.core.inputtransformer2 import TransformerManager

from course_utils.authoring.exercises import defined_names, needed_names

LONGEST_CELL = 100_000
# These magics run their body as ordinary Python.
WRAPPERS = re.compile(r"\A\s*%%(time|capture|prun)\b.*")


class Statement(NamedTuple):
    code: str
    node: ast.stmt
    binds: frozenset[str]
    needs: frozenset[str]


class Cell(NamedTuple):
    kind: str
    source: str
    tags: list[str]
    run: int  # Its execution count, or 0.
    statements: tuple[Statement, ...] = ()
    error: str = ""


def read_cells(content: bytes) -> list[Cell]:
    """Raises ValueError if `content` is not a notebook. A faulty cell only carries its error."""
    try:
        cells = []
        for cell in json.loads(content)["cells"]:
            kind, source, run = (
                cell["cell_type"],
                "".join(cell["source"]),
                cell.get("execution_count"),
            )
            tags = cell.get("metadata", {}).get("tags", [])
            parsed = _parse(source) if kind == "code" else ((), "")
            cells.append(Cell(kind, source, tags, run if isinstance(run, int) else 0, *parsed))
        return cells
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"The file is not a readable notebook ({error!r:.100}).") from None


@lru_cache(maxsize=4096)  # Most cells are the same in every submission.
def _parse(source: str) -> tuple[tuple[Statement, ...], str]:
    if len(source) > LONGEST_CELL:
        return (), f"The cell is over {LONGEST_CELL:,} characters."
    try:
        with warnings.catch_warnings(action="ignore"):
            python = TransformerManager().transform_cell(WRAPPERS.sub("", source))
            return tuple(map(_statement, ast.parse(python).body)), ""
    except (SyntaxError, ValueError, RecursionError, MemoryError, RuntimeError) as error:
        return (), f"{type(error).__name__}: {error}"


def _statement(node: ast.stmt) -> Statement:
    code = ast.unparse(node)
    binds = defined_names(code)
    # `table["a"] = 1` and `names.append("a")` are part of building a constant.
    changed = re.match(r"(\w+)(\[.*\] \W*= |\.(append|extend|update|add)\()", code)
    return Statement(
        code,
        node,
        frozenset(binds | ({changed[1]} if changed else set())),
        frozenset(needed_names(code)),
    )
