"""The gradebook, a page for each student, the written answers, and the class's commonest mistakes."""

import csv
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader
from markdown_it import MarkdownIt

from course_utils.checks import Verdict
from course_utils.files import DATA, spreadsheet_text


class Graded(NamedTuple):
    student: str
    file: str
    notebook: str
    problem: str  # Why the file could not be graded, if it could not.
    verdicts: dict[str, Verdict]
    written: list[str]

    @property
    def passed(self) -> int:
        return sum(verdict.status == "passed" for verdict in self.verdicts.values())


def write_reports(graded: list[Graded], out: Path) -> None:
    (out / "feedback").mkdir(parents=True)
    pages = Environment(loader=PackageLoader(__name__.rpartition(".")[0]), autoescape=True)

    def render(template: str, path: Path, **values: object) -> None:
        # A notebook's JSON can hold half of a character, which UTF-8 cannot.
        path.write_text(pages.get_template(template).render(values), "utf-8", errors="replace")

    by_student = defaultdict(list)
    for row in graded:
        by_student[row.student].append(row)
    feedback = {}
    for number, (student, rows) in enumerate(by_student.items(), start=1):
        plain = re.sub(r"[^\w-]+", "_", student)[:50]
        feedback[student] = f"feedback/{number:03}_{plain}.html"
        render("feedback.html", out / feedback[student], title=student, rows=rows)

    rubric = (
        MarkdownIt("commonmark").enable("table").render((DATA / "rubric.md").read_text("utf-8"))
    )
    render(
        "written.html", out / "written.html", title="Written answers", rows=graded, rubric=rubric
    )
    tallies: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    mistakes: Counter[tuple[str, str]] = Counter()
    for row in graded:
        for name, (status, message) in row.verdicts.items():
            tallies[row.notebook, name][status] += 1
            if status in ("failed", "error", "timed out"):
                mistakes[name, message.partition("\n")[0]] += 1
    summary = {"tallies": tallies, "mistakes": mistakes.most_common(30), "rows": graded}
    render("summary.html", out / "summary.html", title="The class", **summary)
    _write_gradebook(graded, feedback, out / "gradebook.csv")


def _write_gradebook(graded: list[Graded], feedback: dict[str, str], path: Path) -> None:
    in_order = sorted(graded, key=lambda row: row.notebook)
    exercises = list(dict.fromkeys(name for row in in_order for name in row.verdicts))
    # The byte-order mark makes Excel read names as UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        table = csv.writer(file)
        table.writerow(
            ["student", "file", "notebook", "passed", "out_of", "problem", "feedback", *exercises]
        )
        for row in graded:
            statuses = [
                row.verdicts[name].status if name in row.verdicts else "" for name in exercises
            ]
            cells = [
                row.student,
                row.file,
                row.notebook,
                row.passed,
                len(row.verdicts),
                row.problem,
            ]
            table.writerow(map(spreadsheet_text, [*cells, feedback[row.student], *statuses]))
