"""Make a student notebook and a solution notebook from one source (see docs/authoring.md)."""

import hashlib
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import jupytext
from nbformat import NotebookNode, v4

from course_utils.authoring.colab import Fork, badge, set_up_cell
from course_utils.authoring.exercises import Exercise, defined_names, needed_names, read_exercise

TAGS = {"imports", "exercise", "solution", "student", "compare", "gpu"}
INTRODUCTION = ("**Goal", "**Time", "**Difficulty", "<details>")
WAY_OUT = """

<details><summary>Still stuck?</summary>

Put this line in place of the function to carry on, and come back to it later.

```python
{}
```

</details>"""
CLOSING = """## Before you hand in

This runs every check again, on the functions as they are now."""
PROGRESS = """from course_utils.progress import show_progress

show_progress(
    globals(),
    [
{}    ],
)"""
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
GPU = {"accelerator": "GPU", "colab": {"gpuType": "T4"}}  # Colab then starts such a runtime.
Cell = tuple[str, str, list[str]]  # kind, text, tags


class Pair(NamedTuple):
    student: NotebookNode
    solution: NotebookNode
    exercises: list[Exercise]


def make_pair(source: Path, fork: Fork | None) -> Pair:
    """Both notebooks, unexecuted. Raises ValueError where the source breaks a rule."""
    cells = [c for c in jupytext.read(source, fmt="py:percent").cells if c.source.strip()]
    student: list[Cell] = []
    solution: list[Cell] = []
    exercises = []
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
            for copy in (student, solution):
                kind, text, kept = copy[-1]
                copy[-1] = (kind, text + WAY_OUT.format(cell.source), kept)
        kept = sorted(tags & {"exercise", "student"})
        if "solution" not in tags:
            student.append((cell.cell_type, question, kept))
        if "student" not in tags:
            # Assertions with tolerances carry the numbers; nbval compares only discrete text.
            compared = "compare" in tags or re.fullmatch(r"check\(\w+\)", answer)
            ignored = cell.cell_type == "code" and not compared
            solution.append((cell.cell_type, answer, kept + ["nbval-ignore-output"] * ignored))
    names = "".join(f'        "{exercise.name}",\n' for exercise in exercises)
    for copy, folder, tags_of_code in (
        (student, "notebooks", []),
        (solution, "solutions", ["nbval-ignore-output"]),
    ):
        copy[1:1] = [
            ("markdown", badge(fork, f"{folder}/{source.stem}.ipynb"), []),
            ("code", set_up_cell(fork), ["set-up", *tags_of_code]),
        ]
        copy += [("markdown", CLOSING, []), ("code", PROGRESS.format(names), tags_of_code)]
    wants_gpu = any("gpu" in cell.metadata.get("tags", []) for cell in cells)
    metadata = METADATA | GPU if wants_gpu else METADATA
    return Pair(_notebook(student, metadata), _notebook(solution, metadata), exercises)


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


def _notebook(cells: list[Cell], about: dict) -> NotebookNode:
    """Cell ids come from the cells' text, so that a build changes only what was edited."""
    notebook = v4.new_notebook(metadata=about)
    seen: Counter[str] = Counter()
    for kind, text, tags in cells:
        seen[text] += 1
        new_cell = v4.new_code_cell if kind == "code" else v4.new_markdown_cell
        cell_id = hashlib.sha256(f"{seen[text]}{text}".encode()).hexdigest()[:12]
        metadata: dict[str, object] = {"tags": tags} if tags else {}
        if "set-up" in tags:  # Folded away in JupyterLab.
            metadata["jupyter"] = {"source_hidden": True}
        notebook.cells.append(new_cell(text, id=cell_id, metadata=metadata))
    return notebook
