"""Find the notebooks in a course site's export. Zips are read in memory and never unpacked."""

import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

LARGEST_FILE = 50_000_000
LITTER = {"__MACOSX", ".ipynb_checkpoints"}
Opener = Callable[[], IO[bytes]]


class Submission(NamedTuple):
    student: str
    file: str
    content: bytes
    problem: str = ""


def find_submissions(source: Path) -> Iterator[Submission]:
    """Each notebook, under the name of its student's folder, or else of its own file."""
    if source.is_dir():
        files = sorted(p for p in source.rglob("*") if p.is_file() and not p.is_symlink())
        yield from _named({p.relative_to(source).as_posix(): partial(io.FileIO, p) for p in files})
    elif zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as archive:
            yield from _named(_members(archive))
    else:
        raise ValueError(f"{source} is neither a folder nor a zip file.")


def _members(archive: zipfile.ZipFile) -> dict[str, Opener]:
    entries = sorted((e for e in archive.infolist() if not e.is_dir()), key=lambda e: e.filename)
    return {entry.filename.replace("\\", "/"): partial(archive.open, entry) for entry in entries}


def _is_work(name: str) -> bool:
    parts = PurePosixPath(name).parts
    return bool(parts) and not LITTER & set(parts) and not parts[-1].startswith(".")


def _named(files: dict[str, Opener]) -> Iterator[Submission]:
    paths = {name: PurePosixPath(name).parts for name in files if _is_work(name)}
    # An export may wrap everything in one folder, which names no student.
    while paths and min(map(len, paths.values())) > 1 and len({p[0] for p in paths.values()}) == 1:
        paths = {name: parts[1:] for name, parts in paths.items()}
    for name, parts in paths.items():
        student = parts[0] if len(parts) > 1 else PurePosixPath(name).stem
        yield from _read(student, name, files[name], may_be_zip=True)


def _read(student: str, name: str, opener: Opener, may_be_zip: bool) -> Iterator[Submission]:
    is_zip = may_be_zip and name.lower().endswith(".zip")
    if not is_zip and ".ipynb" not in name.lower().rsplit("/", 1)[-1]:  # Browsers add ".json".
        return
    try:
        with opener() as file:
            content = file.read(LARGEST_FILE + 1)
        if len(content) > LARGEST_FILE:
            yield Submission(student, name, b"", f"The file is over {LARGEST_FILE // 10**6} MB.")
        elif is_zip:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                members = {
                    n: m
                    for n, m in _members(archive).items()
                    if _is_work(n) and ".ipynb" in n.lower()
                }
                if not 0 < len(members) <= 20:
                    yield Submission(student, name, b"", f"The zip holds {len(members)} notebooks.")
                    return
                for inner, member in members.items():
                    yield from _read(student, f"{name}/{inner}", member, may_be_zip=False)
        else:
            yield Submission(student, name, content)
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        yield Submission(student, name, b"", f"The file cannot be opened: {error}")
