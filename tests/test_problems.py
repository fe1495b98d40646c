"""Problems from files, from the hub's layouts and from the generator, and judging their answers."""

import json
from itertools import islice
from pathlib import Path

import pandas as pd
import pytest

from course_utils.datasets import read_problems
from course_utils.reasoning.answers import is_correct
from course_utils.reasoning.arithmetic import SPLITS, sums
from course_utils.reasoning.problems import HUB, gather_problems
from course_utils.reasoning.profiles import PROFILES, profile_named


def test_answers_stay_as_typed(tmp_path):
    rows = [
        {"problem": "a", "answer": 27.0},
        {"Question": "b", "answer": "025"},
        {"question": "c", "final_answer": ["$\\frac{1}{2}$", 3], "context": None},
    ]
    (tmp_path / "p.jsonl").write_text("\n".join(map(json.dumps, rows)))
    wanted = pd.DataFrame({"question": list("abc"), "answer": ["27.0", "025", "$\\frac{1}{2}$, 3"]})
    wanted.to_csv(tmp_path / "p.csv", index=False)
    wanted.to_excel(tmp_path / "p.xlsx", index=False)
    for file in tmp_path.iterdir():
        assert read_problems(file).to_dict() == wanted.to_dict()


@pytest.mark.parametrize(
    ("text", "message"),
    [("question,answer\n", "no problems"), ("question,answer\na,\n", "line 2, has no answer")],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_problems(tmp_path / "p.csv")


def write_hub_set(part, rows):
    """`load_dataset` takes a folder of a data set's name ahead of the hub."""
    folder = Path(part.name)
    folder.mkdir(parents=True, exist_ok=True)
    answers = [[f"${i}$"] if part.config else str(i) for i in range(rows)]
    table = {
        part.question: [f"{part.name} {i}" for i in range(rows)],
        part.answer: answers,
        "id": 1,
    }
    pd.DataFrame(table).to_parquet(folder / "rows.parquet")
    files = [{"split": part.split, "path": "rows.parquet"}]
    configs = [{"config_name": part.config or "default", "data_files": files}]
    (folder / "README.md").write_text(f"---\nconfigs: {json.dumps(configs)}\n---\n")


def test_the_hub_sets_load_and_their_counts_are_checked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for parts in HUB.values():
        for part in parts:
            write_hub_set(part, min(part.rows, 1200))
    paper, colab = (gather_problems(PROFILES[name]) for name in ("paper", "colab"))
    assert paper.groupby("set", sort=False).size().tolist() == [40, 60, 675, 1200]
    assert paper.groupby("set", sort=False)["scored"].sum().tolist() == [20, 60, 60, 0]
    assert colab.groupby("set", sort=False).size().tolist() == [24, 24, 24, 500]
    assert all(is_correct(f"\\boxed{{{q.split()[1]}}}", a) for q, a in colab.iloc[::9, 1:3].values)
    write_hub_set(HUB["aime"][1], 29)
    with pytest.raises(ValueError, match="aime25 should have 30 problems, but has 29"):
        gather_problems(PROFILES["colab"])


def test_no_problem_is_both_tested_and_trained_on(tmp_path):
    table = pd.DataFrame({"question": [f"q{i}" for i in range(12)], "answer": 1})
    table.to_csv(file := tmp_path / "p.csv", index=False)
    problems = gather_problems(profile_named("pocket", easy=str(file), train=str(file), problems=5))
    assert problems["question"].is_unique and (problems["set"] == "Training").sum() == 7
    with pytest.raises(ValueError, match="neither a file nor one of"):
        gather_problems(profile_named("pocket", hard="typo.csv"))


def test_the_generator_is_right_and_its_splits_share_no_sum():
    drawn = [one for split in set(SPLITS) for one in islice(sums("Easy", split), 300)]
    assert len({(one.start, *one.steps) for one in drawn}) == 1200
    for one in drawn:
        (a, b), (c, d) = one.steps
        assert eval(f"({one.start} {a} {b}) {c} {d}") == one.values[-1]
