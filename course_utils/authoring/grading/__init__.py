"""`course-utils grade`: run our checks on the functions in students' notebooks."""

import os
from pathlib import Path

from course_utils.authoring.grading.answers import read_answers, read_handouts
from course_utils.authoring.grading.reports import Graded, write_reports
from course_utils.authoring.grading.submissions import find_submissions
from course_utils.authoring.grading.workers import Limits, run_all
from course_utils.files import user_path


def grade(submissions: Path, out: Path, limits: Limits, jobs: int | None = None) -> list[Graded]:
    """Grade a folder or a zip of notebooks, and write the reports in the new folder `out`."""
    if not hasattr(os, "fork"):
        raise OSError("Grading needs Linux or macOS. On Windows, use WSL.")
    if min(limits) <= 0 or (jobs is not None and jobs < 1):
        raise ValueError("The limits and the number of jobs must be above zero.")
    submissions, out = user_path(submissions), user_path(out)
    if out.is_file() or (out.exists() and any(out.iterdir())):
        raise ValueError(
            f"{out} is not empty, and may hold marks that you edited. Use a new folder."
        )
    handouts = read_handouts()
    found = [(s.student, s.file, read_answers(s, handouts)) for s in find_submissions(submissions)]
    if not found:
        raise ValueError(f"{submissions} holds no .ipynb file.")
    programs = [program for *_, answers in found for program in answers.programs.values()]
    verdicts = run_all(programs, limits, jobs)
    graded = [
        Graded(
            student=student,
            file=file,
            notebook=answers.notebook,
            problem=answers.problem,
            verdicts={name: verdicts[program] for name, program in answers.programs.items()},
            written=answers.written,
        )
        for student, file, answers in found
    ]
    write_reports(graded, out)
    return graded
