"""Pick out of a submission each exercise's function, what that needs, and the written answers."""

import ast
import re
from typing import NamedTuple

from course_utils.authoring.grading.cells import Cell, Statement, read_cells
from course_utils.authoring.grading.submissions import Submission
from course_utils.checks import Verdict
from course_utils.files import NOTEBOOKS

REFERENCE = "course_utils.reference"


class Handout(NamedTuple):
    """A notebook as students got it."""

    name: str
    exercises: list[str]
    cells: list[Cell]


class Program(NamedTuple):
    """What a worker runs to define one exercise. `verdict` is set if nothing needs to run."""

    exercise: str
    steps: tuple[str, ...] = ()
    verdict: Verdict | None = None


class Answers(NamedTuple):
    notebook: str
    programs: dict[str, Program]
    written: list[str]
    problem: str = ""


def read_handouts() -> list[Handout]:
    handouts = []
    for path in sorted(NOTEBOOKS.glob("*.ipynb")):
        cells = read_cells(path.read_bytes())
        names = [name for c in cells if "exercise" in c.tags for name in c.statements[0].binds]
        handouts.append(Handout(path.stem, names, cells))
    return handouts


def read_answers(submission: Submission, handouts: list[Handout]) -> Answers:
    """The notebook is known by the exercises that it mentions, whatever the file is called."""
    if submission.problem:
        return Answers("", {}, [], submission.problem)
    try:
        cells = read_cells(submission.content)
    except ValueError as error:
        return Answers("", {}, [], str(error))
    words = {word for c in cells if c.kind == "code" for word in re.findall(r"\w+", c.source)}
    handout = max(handouts, key=lambda h: len(words.intersection(h.exercises)))
    if words.isdisjoint(handout.exercises):
        return Answers("", {}, [], "The notebook holds none of the workbook's exercises.")
    # Of two copies, the kernel had the one that ran last; if neither ran, take the lower.
    code = sorted((c for c in cells if c.kind == "code"), key=lambda cell: cell.run)
    programs = {name: _program(name, code, handout) for name in handout.exercises}
    return Answers(handout.name, programs, _written(cells, handout))


def _program(name: str, cells: list[Cell], handout: Handout) -> Program:
    attempts: list[Statement | str] = []
    for cell in cells:
        if cell.error and re.search(rf"\bdef\s+{name}\b", cell.source):
            attempts.append(cell.error)
        attempts += [s for s in cell.statements if name in s.binds and not _is_stub(s)]
    # An attempt of the student's own counts, even if they then imported ours to carry on.
    own = [a for a in attempts if isinstance(a, str) or REFERENCE not in a.code]
    if not own:
        return Program(name, verdict=Verdict("reference used" if attempts else "not attempted"))
    runnable = [attempt for attempt in own if isinstance(attempt, Statement)]
    if not runnable:
        return Program(name, verdict=Verdict("error", f"Its cell does not parse. {own[-1]}"))
    steps = _with_needs(runnable[-1], name, cells, handout)
    if any(
        REFERENCE in step and re.search(rf"\b{name}\b|import \*|{REFERENCE}\S* as ", step)
        for step in steps
    ):
        return Program(name, verdict=Verdict("reference used"))
    return Program(name, tuple(steps))


def _is_stub(statement: Statement) -> bool:
    if not isinstance(statement.node, ast.FunctionDef):
        return False
    body = statement.node.body[bool(ast.get_docstring(statement.node)) :]
    return all(
        re.match(r"pass$|\.\.\.$|raise NotImplementedError", ast.unparse(line)) for line in body
    )


def _with_needs(answer: Statement, name: str, cells: list[Cell], handout: Handout) -> list[str]:
    """`answer`, after the imports, helpers and constants that it needs, each after its own needs.

    Other exercises are left undefined, for the worker to fill with the reference.
    """
    given = [s for cell in handout.cells for s in cell.statements]
    imports = [s for s in given if isinstance(s.node, ast.Import | ast.ImportFrom)]
    # The notebook's own computations load models and run experiments.
    barred = {s.code for s in given if not isinstance(s.node, ast.FunctionDef) and "(" in s.code}
    steps = [s.code for cell in cells for s in cell.statements if s.code.endswith(" import *")]
    seen = set(handout.exercises)

    def add(statement: Statement) -> None:
        for need in sorted(statement.needs):
            if need in seen:
                continue
            seen.add(need)
            found = [
                [s for s in c.statements if need in s.binds and s.code not in barred] for c in cells
            ]
            latest = next(filter(None, reversed(found)), [s for s in imports if need in s.binds])
            for part in latest:
                add(part)
        if statement.code not in steps:
            steps.append(statement.code)

    add(answer)
    return steps


def _written(cells: list[Cell], handout: Handout) -> list[str]:
    """Text cells that the student added or changed, and what they typed into the blanks."""
    given = {" ".join(cell.source.split()) for cell in handout.cells}
    blanks = {
        _blank(s) for cell in handout.cells if "student" in cell.tags for s in cell.statements
    }
    written = []
    for cell in cells:
        if " ".join(cell.source.split()) in given or not cell.source.strip():
            continue
        if cell.kind == "markdown" or any(
            _blank(statement) in blanks for statement in cell.statements
        ):
            written.append(cell.source.strip())
    return written


def _blank(statement: Statement) -> str:
    """What a statement calls or assigns to, such as `record.conclude`."""
    return re.split(r"\(| = ", statement.code)[0]
