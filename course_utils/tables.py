"""Read named columns from a table as people save it: CSV, TSV, JSON, JSON Lines or xlsx.

Every cell comes back as the text that was typed, so "null", "NA" and "007" stay as they are.
"""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import openpyxl
import pandas as pd

from course_utils.files import open_text

# Each wanted column, with the headers that may stand for it, best first.
Columns = Mapping[str, Sequence[str]]
# Where a row is, in words that its author can find it by, and its cells.
Row = tuple[str, list[Any]]

_DELIMITERS = ",;\t|"


def read_columns(path: str | Path, columns: Columns, lists: Sequence[str] = ()) -> pd.DataFrame:
    """The wanted columns as text, with no cell empty. The index says where each row was.

    In the columns that `lists` names, a JSON list is allowed, and is joined with commas.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file at {path}.")
    readers: dict[str, Callable[[Path, Columns], Iterator[Row]]] = {
        **dict.fromkeys([".csv", ".tsv", ".txt"], _delimited_rows),
        **dict.fromkeys([".json", ".jsonl", ".ndjson"], partial(_json_rows, lists=lists)),
        ".xlsx": _sheet_rows,
    }
    if path.suffix.lower() not in readers:
        raise ValueError(f"{path} cannot be read: save it as one of {', '.join(readers)}.")
    rows = {}
    for where, values in readers[path.suffix.lower()](path, columns):
        rows[where] = cells = [as_typed(value) for value in values]
        if "" in cells:
            missing = list(columns)[cells.index("")]
            raise ValueError(f"{path}, {where}, has no {missing}. Fill it in or delete the row.")
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=list(columns), dtype=str)


def as_typed(value: Any) -> str:
    """A cell as text, in the form in which every reader returns it."""
    if isinstance(value, bool):  # A spreadsheet turns the typed word "true" into a Boolean.
        return str(value).lower()
    # These look the same on screen as their plain forms, but would be tokenised differently.
    text = unicodedata.normalize("NFC", "" if value is None else str(value))
    return text.replace("\N{NO-BREAK SPACE}", " ").replace("\0", "").strip()


def _find(header: Iterable[Any], columns: Columns) -> list[int] | None:
    """The place of each wanted column in `header`, if they are all there."""
    names = [re.sub(r"[\W_]", "", as_typed(cell).casefold()) for cell in header]
    places = [
        next((names.index(name) for name in accepted if name in names), -1)
        for accepted in columns.values()
    ]
    return None if -1 in places else places


def _no_header(where: Path | str, columns: Columns, found: Any) -> ValueError:
    if not found:
        return ValueError(f"{where} is empty.")
    wanted = " and ".join(map(repr, columns))
    return ValueError(f"{where} needs columns headed {wanted}, but has {str(found)[:200]}.")


def _below_header(path: Path, rows: Iterable[Row], columns: Columns) -> Iterator[Row]:
    """The wanted cells of the rows after the header. Titles above it and empty rows are skipped."""
    header: list[str] = []
    places = None
    for where, row in rows:
        cells = [as_typed(value) for value in row]
        if not any(cells) or cells == header:
            continue
        if places is None:
            places, header = _find(cells, columns), cells
            if places and any(cells.count(cells[place]) > 1 for place in places):
                raise ValueError(f"{path}, {where}, has one header twice. Rename or delete one.")
        elif any(cells[len(header) :]):
            raise ValueError(
                f"{path}, {where}, has more cells than the header. Put double quotes around any "
                "text that holds the separator."
            )
        else:
            yield where, [cells[place] if place < len(cells) else "" for place in places]


def _delimited_rows(path: Path, columns: Columns) -> Iterator[Row]:
    with open_text(path) as file:
        lines = list(file)
    # The separator is the one under which some line reads as the header.
    for number, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            if _find(line.split(delimiter), columns):
                return _below_header(path, _parse(path, lines, number, delimiter), columns)
    raise _no_header(path, columns, next((repr(x.strip()) for x in lines if x.strip()), None))


def _parse(path: Path, lines: list[str], start: int, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for cells in reader:
            yield f"line {number}", cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{path}, line {number}, has a misplaced double quote ({error}). Put quotes around "
            'the whole cell, and write a quote inside it twice ("").'
        ) from error


def _sheet_rows(path: Path, columns: Columns) -> Iterator[Row]:
    try:
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), data_only=True)
    except (BadZipFile, KeyError) as error:
        raise ValueError(f"{path} is not an Excel workbook. Save it again as .xlsx.") from error
    sheets = {s.title: list(s.values) for s in book.worksheets if s.sheet_state == "visible"}
    fitting = [name for name, rows in sheets.items() if any(_find(row, columns) for row in rows)]
    if not fitting:
        first = next((row for rows in sheets.values() for row in rows if any(row)), None)
        raise _no_header(path, columns, first)
    if len(fitting) > 1:
        raise ValueError(f"{path} has such a table on each of the sheets {fitting}. Keep one.")
    rows = enumerate(sheets[fitting[0]], start=1)
    return _below_header(path, ((f"row {number}", list(row)) for number, row in rows), columns)


def _json_rows(path: Path, columns: Columns, lists: Sequence[str]) -> Iterator[Row]:
    records = _json_values(path)
    if len(records) == 1:
        records = _records_within(records[0], columns)
    for number, record in enumerate(records, start=1):
        where = f"record {number}"
        places = _find(record, columns) if isinstance(record, dict) else None
        if places is None:
            raise _no_header(f"{path}, {where},", columns, record)
        cells = [list(record.values())[place] for place in places]
        for i, name in enumerate(columns):
            if name in lists and isinstance(cells[i], list):
                cells[i] = ", ".join(map(as_typed, cells[i]))
        if any(isinstance(cell, list | dict) for cell in cells):
            raise ValueError(f"{path}, {where}, holds a list or object where one value belongs.")
        yield where, cells


def _json_values(path: Path) -> list[Any]:
    """The values in a file, one after another: JSON has one, and JSON Lines one a line."""
    with open_text(path) as file:
        text = file.read()
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None)
    values, end = [], 0
    while start := re.compile(r"\S").search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise ValueError(f"{path}, line {error.lineno}, is not JSON: {error.msg}.") from error
        values.append(value)
    return values


def _records_within(value: Any, columns: Columns) -> list[Any]:
    """A file's one value is a list of records, an object around such a list, or one record."""
    if isinstance(value, dict) and not _find(value, columns):
        lists = [part for part in value.values() if isinstance(part, list)]
        return lists[0] if len(lists) == 1 else [value]
    return value if isinstance(value, list) else [value]
