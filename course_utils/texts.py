"""Documents to train on or to show activations on: from files, from the hub, or bundled."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

from course_utils.files import DATA, open_text

SUFFIXES = (".txt", ".md", ".jsonl")
WEB_TEXT = ("HuggingFaceFW/fineweb", "sample-10BT")
WEB_DOCUMENTS, WEB_CHARACTERS = 200, 1000


class Document(NamedTuple):
    text: str
    source: str


def load_texts(own: str | Path | None = None, web: bool = False) -> list[Document]:
    """Your own file or folder, if given. Otherwise the bundled texts, and web text if asked for."""
    if own:
        if documents := list(file_documents([own])):
            return documents
        raise ValueError(f"{own} is empty.")
    documents = list(file_documents(sorted(DATA.glob("texts/*.jsonl"))))
    if web:
        try:
            pages = list(islice(hub_documents(*WEB_TEXT), WEB_DOCUMENTS))
        except Exception as error:  # The hub, HTTP and Arrow libraries each raise their own kinds.
            print(f"No web text: {WEB_TEXT[0]} did not load ({type(error).__name__}).")
        else:
            documents += [Document(text[:WEB_CHARACTERS], source) for text, source in pages]
    return documents


def file_documents(paths: Sequence[str | Path], column: str = "text") -> Iterator[Document]:
    """Stream the paragraphs of .txt and .md files and the rows of .jsonl files, or of folders."""
    for path in _text_files(paths):
        with open_text(path) as lines:
            numbered = enumerate(lines, start=1)
            if path.suffix.lower() == ".jsonl":
                for number, line in numbered:
                    if line.strip() and (text := _field(line, column, f"{path}, line {number}")):
                        yield Document(text, f"{path.name}:{number}")
            else:
                for filled, run in groupby(numbered, key=lambda pair: bool(pair[1].strip())):
                    if filled:
                        numbers, parts = zip(*run, strict=True)
                        yield Document("".join(parts).strip(), f"{path.name}:{numbers[0]}")


def hub_documents(
    dataset: str, config: str | None = None, split: str = "train", column: str = "text"
) -> Iterator[Document]:
    """Stream a Hugging Face data set, downloading only as much as is read."""
    from datasets import load_dataset

    for number, row in enumerate(load_dataset(dataset, config, split=split, streaming=True)):
        if column not in row:
            raise ValueError(f"{dataset} has no column {column!r}; it has {list(row)}.")
        if text := (row[column] or "").strip():
            yield Document(text, f"{dataset}:{number}")


def _text_files(paths: Sequence[str | Path]) -> list[Path]:
    files: list[Path] = []
    for path in (Path(path).expanduser() for path in paths):
        if not path.exists():
            raise FileNotFoundError(f"There is no file or folder at {path}.")
        inside = sorted(path.rglob("[!.]*")) if path.is_dir() else [path]
        found = [file for file in inside if file.suffix.lower() in SUFFIXES and file.is_file()]
        if not found:
            raise ValueError(f"{path} holds no text to read: use {', '.join(SUFFIXES)} files.")
        files += [file for file in found if ".ipynb_checkpoints" not in file.parts]
    return files


def _field(line: str, column: str, where: str) -> str:
    try:
        row = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"{where} is not JSON ({error.msg}): write one object a line.") from error
    fields = {key.strip().lower(): row[key] for key in row} if isinstance(row, dict) else {}
    text = fields.get(column.lower())
    if not isinstance(text, str):
        raise ValueError(f"{where} has no text under {column!r}; its keys are {list(fields)}.")
    return text.strip()
