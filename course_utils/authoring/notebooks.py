"""Make a student notebook and a solution notebook from one source. docs/authoring.md has the tags."""

import hashlib
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import jupytext
from nbformat import NotebookNode, v4

from course_utils.authoring.exercises import Exercise, defined_names, needed_names, read_exercise

TAGS = {"imports", "exercise", "solution", "student", "compare"}
INTRODUCTION = ("**Goal", "**Time", "**Difficulty", "<details>")
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


class Pair(NamedTuple):
    student: NotebookNode
    solution: NotebookNode
    exercises: list[Exercise]


def make_pair(source: Path) -> Pair:
    """Both notebooks, unexecuted. Raises ValueError where the source breaks a rule."""
    cells = jupytext.read(source, fmt="py:percent").cells
    student, solution, exercises = [], [], []
    available: set[str] = set()
    for position, cell in enumerate(cells):
        tags = set(cell.metadata.get("tags", []))
        if tags - TAGS:  # A misspelt "solution" would hand students the answer.
            raise ValueError(f"{source.name}: unknown tag {tags - TAGS}; use {sorted(TAGS)}.")
        question = answer = cell.source
        if "imports" in tags:
            available |= defined_names(cell.source)
        if "exercise" in tags:
            exercise = read_exercise(cell.source)
            _enforce_rules(exercise, available, cells[position - 1], cells[position + 1 :])
            available.add(exercise.name)
            exercises.append(exercise)
            question, answer = exercise.stub, exercise.answer
        kept = sorted(tags & {"exercise"})
        if "solution" not in tags:
            student.append((cell.cell_type, question, kept))
        if "student" not in tags:
            # Assertions with tolerances carry the numbers; nbval compares only discrete text.
            compared = "compare" in tags or re.fullmatch(r"check\(\w+\)", answer)
            ignored = cell.cell_type == "code" and not compared
            solution.append((cell.cell_type, answer, kept + ["nbval-ignore-output"] * ignored))
    return Pair(_notebook(student), _notebook(solution), exercises)


def _enforce_rules(
    exercise: Exercise, available: set[str], before: NotebookNode, after: list[NotebookNode]
) -> None:
    name = exercise.name
    if unknown := needed_names(exercise.answer) - available:
        raise ValueError(
            f"{name} uses {sorted(unknown)}, which is neither in its notebook's import cell nor "
            "an earlier exercise."
        )
    if missing := [mark for mark in INTRODUCTION if mark not in before.source]:
        raise ValueError(f"The text cell before {name} lacks {missing}.")
    if not after or after[0].source != f"check({name})":
        raise ValueError(f"The cell after {name} must be `check({name})`.")


def _notebook(cells: list[tuple[str, str, list[str]]]) -> NotebookNode:
    """Cell ids come from the cells' text, so that a build changes only what was edited."""
    notebook = v4.new_notebook(metadata=METADATA)
    seen: Counter[str] = Counter()
    for kind, text, tags in cells:
        seen[text] += 1
        new_cell = v4.new_code_cell if kind == "code" else v4.new_markdown_cell
        cell_id = hashlib.sha256(f"{seen[text]}{text}".encode()).hexdigest()[:12]
        notebook.cells.append(new_cell(text, id=cell_id, metadata={"tags": tags} if tags else {}))
    return notebook
