import csv
import json
import zipfile

import pytest

from course_utils.authoring.build import read_sources
from course_utils.authoring.grading import grade
from course_utils.authoring.grading.workers import Limits
from course_utils.cli import main
from course_utils.files import NOTEBOOKS, ROOT

SOURCES = read_sources(ROOT)
ANSWERS = {e.name: e.answer for pair in SOURCES.values() for e in pair.exercises}
HOOK = "def scale_latent(z, hook, latent, scale):\n    "
RIGHT = f"{HOOK}return z * torch.where(torch.arange(z.shape[-1]) == latent, scale, 1.0).to(z)"


def notebook(*cells):
    """A cell is its code, or (code, execution count)."""
    pairs = [cell if isinstance(cell, tuple) else (cell, None) for cell in cells]
    return json.dumps(
        {"cells": [{"cell_type": "code", "source": s, "execution_count": n} for s, n in pairs]}
    )


CASES = {
    "right": (notebook(RIGHT), "passed"),
    "wrong": (notebook(f"{HOOK}return z"), "failed"),
    "deleted": (notebook(ANSWERS["final_logits"]), "not attempted"),
    "imported": (
        notebook("from course_utils.reference.ablation import scale_latent"),
        "reference used",
    ),
    "wrapped": (
        notebook(
            "from course_utils.reference.ablation import scale_latent as f",
            f"{HOOK}return f(z, hook, latent, scale)",
        ),
        "reference used",
    ),
    "tried then imported": (
        notebook(f"{HOOK}return z", "from course_utils.reference.ablation import scale_latent"),
        "failed",
    ),
    "stub copied below": (notebook(RIGHT, f"{HOOK}raise NotImplementedError"), "passed"),
    "upper copy ran last": (notebook((RIGHT, 9), (f"{HOOK}return z", 4)), "passed"),
    "magics": (
        notebook("!pip install x\n%matplotlib inline", f"%%time\n{RIGHT}\n%time 1"),
        "passed",
    ),
    "typo elsewhere": (notebook("def oops(:", RIGHT), "passed"),
    "typo inside": (notebook(f"{HOOK}return z)"), "error"),
    "own helpers, reordered": (
        notebook(
            f"{HOOK}return z * factors(z.shape[-1], latent, scale).to(z)",
            "def factors(n, i, s):\n    return T.where(T.arange(n) == i, s, KEEP['x'])",
            "import torch as T\nONE = 1.0\nKEEP = {}\nKEEP['x'] = ONE\nwhile True: pass",
        ),
        "passed",
    ),
    "endless": (notebook(f"{HOOK}while True: print('x' * 9999)"), "timed out"),
    "exits": (notebook(f"{HOOK}import sys; sys.exit(0)"), "error"),
    "crashes": (notebook(f"{HOOK}import os; os._exit(0)"), "error"),
    "hog": (notebook(f"{HOOK}return torch.ones(10**9)"), "error"),
    "spoils torch": (notebook(f"{HOOK}torch.where = torch.allclose = None; return z"), "error"),
    "looks around": (
        notebook(f"{HOOK}import os; raise OSError(os.getenv('SECRET'), os.listdir())"),
        "error",
    ),
    "=1+1 <script>": (
        notebook(f"{HOOK}raise OSError('<img src=x>')", "record.conclude('<b>mine</b>', '')"),
        "error",
    ),
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("class")
    with (
        zipfile.ZipFile(folder / "export.zip", "w") as export,
        pytest.MonkeyPatch.context() as patch,
    ):
        for student, (content, _) in CASES.items():
            export.writestr(f"{student}/Copy of work (1).ipynb", content)
        export.writestr("corrupt.ipynb", '{"cells": [{"cell_')
        export.writestr("not a zip.zip", "text")
        export.writestr("../../escaped.ipynb", notebook(RIGHT))
        export.writestr("__MACOSX/right/._work.ipynb", "litter")
        with export.open("zipped.zip", "w") as file, zipfile.ZipFile(file, "w") as inner:
            inner.writestr("work/04.ipynb", notebook(f"{HOOK}return z", ANSWERS["run_scaled"]))
        for name in SOURCES:
            export.write(NOTEBOOKS / name, f"untouched/{name}")
            export.write(ROOT / "solutions" / name, f"solved/{name}")
        export.close()
        patch.setenv("SECRET", "the instructor's token")
        return grade(folder / "export.zip", folder / "out", Limits(4, 1), jobs=1), folder / "out"


def rows_of(graded, student):
    return [row for row in graded[0] if row.student == student]


@pytest.mark.parametrize("student", CASES)
def test_each_kind_of_submission(graded, student):
    (row,) = rows_of(graded, student)
    assert row.verdicts["scale_latent"].status == CASES[student][1], row.verdicts["scale_latent"]


def test_solutions_pass_and_handouts_are_not_attempted(graded):
    for student, status in [("solved", "passed"), ("untouched", "not attempted")]:
        rows = rows_of(graded, student)
        assert [f"{row.notebook}.ipynb" for row in rows] == list(SOURCES)
        assert {verdict for row in rows for verdict in row.verdicts.values()} == {(status, "")}
    assert not any(row.written for row in rows)


def test_one_mistake_costs_one_exercise(graded):
    (row,) = rows_of(graded, "zipped")
    assert (row.verdicts["scale_latent"].status, row.verdicts["run_scaled"].status) == (
        "failed",
        "passed",
    )


def test_submitted_code_sees_no_secret_and_an_empty_folder(graded):
    assert "[Errno None] []" in rows_of(graded, "looks around")[0].verdicts["scale_latent"].message


def test_a_bad_file_costs_only_itself_and_nothing_leaves_the_folder(graded):
    assert sorted(row.student for row in graded[0] if row.problem) == ["corrupt", "not a zip"]
    out = graded[1]
    assert sorted(path.name for path in out.parent.iterdir()) == ["export.zip", "out"]
    assert len(list((out / "feedback").iterdir())) == len({row.student for row in graded[0]})


def test_names_and_answers_stay_text(graded):
    out = graded[1]
    with (out / "gradebook.csv").open(encoding="utf-8-sig") as file:
        book = {row["student"]: row for row in csv.DictReader(file)}
    assert (book["right"]["passed"], book["right"]["out_of"], book["wrong"]["scale_latent"]) == (
        "1",
        "7",
        "failed",
    )
    pages = [out / "written.html", out / "summary.html", out / book["'=1+1 <script>"]["feedback"]]
    written, summary, feedback = (page.read_text("utf-8") for page in pages)
    assert "&lt;b&gt;mine" in written and "Rubric" in written and "&lt;img" in feedback
    assert "<td>3</td><td><code>scale_latent</code></td><td>Nothing changed" in summary
    assert not any(
        tag in page for tag in ("<script", "<img") for page in (written, summary, feedback)
    )


def test_the_command_reads_a_folder_and_never_overwrites_marks(tmp_path, capsys):
    (tmp_path / "in/week 4").mkdir(parents=True)
    command = ["grade", str(tmp_path / "in"), "--out", str(tmp_path / "out")]
    with pytest.raises(SystemExit, match=r"no \.ipynb"):
        main(command)
    for student in ("a_1_work", "b_2_work"):
        (tmp_path / f"in/week 4/{student}.ipynb").write_text(notebook("check(decode)"), "utf-8-sig")
    main(command)
    assert "Graded 2" in capsys.readouterr().out
    assert "b_2_work,week 4/b_2_work.ipynb,03_" in (tmp_path / "out/gradebook.csv").read_text(
        "utf-8"
    )
    with pytest.raises(SystemExit, match="not empty"):
        main(command)
