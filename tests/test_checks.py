"""Every exercise's check, against right answers, the stub, and mistakes that students make."""

import importlib
import pkgutil
import subprocess
import sys

import pytest
import torch

from course_utils import check
from course_utils.authoring.build import read_sources
from course_utils.checks import CheckFailed, all_checks, judge
from course_utils.files import ROOT
from tests import exercises

EXERCISES = {e.name: e for pair in read_sources(ROOT).values() for e in pair.exercises}
CASES = {
    name: case
    for module in pkgutil.iter_modules(exercises.__path__)
    for name, case in importlib.import_module(f"tests.exercises.{module.name}").CASES.items()
}
MISTAKES = [(name, mistake) for name, case in CASES.items() for mistake in case.mistakes]


def as_student(name, code):
    namespace = vars(importlib.import_module(EXERCISES[name].module)) | {"__name__": "__main__"}
    exec(code, namespace)
    return namespace[name]


def test_every_exercise_has_a_check_and_two_mistakes():
    assert set(EXERCISES) == set(all_checks()) == set(CASES)
    assert [name for name, case in CASES.items() if len({m.named for m in case.mistakes}) < 2] == []


@pytest.mark.parametrize("name", EXERCISES)
def test_right_answers_pass(name):
    def also_right(*args, **kwargs):
        return CASES[name].also_right(*args, **kwargs)

    also_right.__name__ = name
    for seed in range(3):
        assert judge(as_student(name, EXERCISES[name].answer), seed) == ("passed", "")
        assert judge(also_right, seed) == ("passed", "")


@pytest.mark.parametrize("name", EXERCISES)
def test_the_stub_is_not_attempted(name):
    assert judge(as_student(name, EXERCISES[name].stub), 0).status == "not attempted"


@pytest.mark.parametrize(("name", "mistake"), MISTAKES, ids=[f"{n}-{m.named}" for n, m in MISTAKES])
def test_a_mistake_is_rejected_by_name(name, mistake):
    answer = EXERCISES[name].answer
    assert mistake.old in answer
    for seed in range(2):
        verdict = judge(as_student(name, answer.replace(mistake.old, mistake.new)), seed)
        assert verdict.status == "failed", verdict
        assert mistake.named in verdict.message.splitlines()[0]


def test_check_prints_a_pass_and_raises_otherwise(capsys):
    exercise = EXERCISES["scale_latent"]
    check(as_student(exercise.name, exercise.answer))
    check(getattr(importlib.import_module(exercise.module), exercise.name))
    assert capsys.readouterr().out == "✓ scale_latent: passed.\n✓ scale_latent: reference used.\n"
    with pytest.raises(CheckFailed, match="not attempted"):
        check(as_student(exercise.name, exercise.stub))
    with pytest.raises(CheckFailed, match=r"(?s)ZeroDivisionError in scale_latent.*input shapes"):
        check(as_student(exercise.name, "def scale_latent(*args, **kwargs): return 1 / 0"))
    with pytest.raises(ValueError, match="not an exercise"):
        check(print)


def test_a_check_leaves_the_random_state_alone():
    before = torch.get_rng_state()
    judge(as_student("scale_latent", EXERCISES["scale_latent"].answer))
    assert torch.equal(torch.get_rng_state(), before)


def test_imports_stay_light_and_checks_never_import_the_answers():
    code = (
        "import sys, course_utils; assert 'torch' not in sys.modules;"
        "course_utils.checks.all_checks(); assert 'course_utils.reference' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
