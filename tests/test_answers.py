"""Marking a reply's answer."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from course_utils.reasoning import equality
from course_utils.reasoning.answers import is_correct


@pytest.mark.parametrize(
    ("box", "gold", "right"),
    [
        ("27", "27.0", True),
        ("27", 27.0, True),
        ("25", "025", True),
        ("336", r"336^\circ", True),
        ("0.5", r"$\frac{1}{2}$", True),
        ("84, 69", "$69$,$84$", True),
        (r"\sqrt{8}", r"2\sqrt{2}", True),
        ("2", r"2\sqrt{2}", False),
        ("69", "$69$,$84$", False),
        ("", "5", False),
        ("42", "7 trays of 6 make 7*6=<<7*6=42>>42 buns.\n#### 42", True),
        ("1200", "She pays it.\n#### 1,200", True),
        ("42", r"So there are $\boxed{42}$ buns.", True),
        ("2, 7", "['2,7']", True),
        ("2, 7", "['2', '7']", True),
        ("2, 7", "['2' '7']", True),
        ("0.5", r"['$\\frac{1}{2}$']", True),
        ("0.0000413", "0.0000412", False),
        ("0.00000027", "0.00000031", False),
        (r"3.2\times10^{-8}", "0.000000041", False),
        ("10^{-20}", r"2\cdot10^{-20}", False),
        ("(0.0000001, 2)", "(0.0000002, 2)", False),
        ("0.1234561", "0.1234564", False),
        ("0.0000412", r"4.12\times10^{-5}", True),
        ("0.333333", r"\frac13", True),
        (r"2<x\le5", "(2,5]", True),
        ("(2,5]", r"2<x\le5", True),
        ("x<-5", r"(-\infty,-5)", True),
        ("2<x<5", "(2,5]", False),
        (r"12\,500", "12500", True),
        ("1 234 567", "1234567", True),
        (r"12\,500", "512", False),
        ("1 2", "3", False),
        (r"\frac{7}{2}", "3 1/2", True),
        ("-3.5", "-3 1/2", True),
        ("3 1/2", "2", False),
        (r"\frac 1 2", "0.5", True),
        (r"\log_2 8", "3", True),
        (r"6.1\times10^{21}", "6.1e21", True),
        ("0.00002", 2e-05, True),
        (r"37.5\,\%", "0.375", True),
        ("37.5", r"37.5\%", True),
        (r"0.375\%", r"37.5\%", False),
        ("x=3", "3", True),
        ("x+1=4", "4=x+1", True),
        ("-0.0000001", "0.0000001", False),
        (r"12.5\text{\%}", "0.125", True),
    ],
)
def test_one_box(box, gold, right):
    assert is_correct(rf"So \boxed{{{box}}}.", gold) is right


@pytest.mark.parametrize(
    ("reply", "gold", "right"),
    [
        ("The answer is 5.", "5", False),
        (r"\boxed {12}", "12", True),
        (r"\boxed{5", "5", False),
        (r"\boxed{4}, or rather \boxed{5}", "5", True),
        (r"\boxed{5}, or rather \boxed{4}", "5", False),
        (r"\boxed{5}</think>I give up.", "5", False),
        (r"<think>\boxed{5}", "5", False),
        (r"\boxed{4}</think>\boxed{5}", "5", True),
        (r"x=\boxed{3} and x=\boxed{-8}", "3, -8", True),
        (r"\boxed{69} and \boxed{84}", "$69$,$84$", True),
        (r"\boxed{(1,2)} and \boxed{(3,4)}", "(3,4), (1,2)", True),
        (r"\boxed{-8}", "3, -8", False),
        (r"\boxed{1}, \boxed{3} and \boxed{-8}", "3, -8", False),
        (r"\boxed{2} and \boxed{5}", "(2,5)", False),
    ],
)
def test_which_boxes_count(reply, gold, right):
    assert is_correct(reply, gold) is right


def test_in_a_thread_a_runaway_is_stopped_and_later_answers_are_marked(monkeypatch):
    with ThreadPoolExecutor(1) as pool:
        with monkeypatch.context() as patch:
            patch.setattr(equality, "SECONDS", 0.5)
            assert pool.submit(is_correct, r"\boxed{9^{9^{9^{9}}}}", "12").result(60) is False
        assert pool.submit(is_correct, r"\boxed{\frac{3}{4}}", "0.75").result(60)


def test_it_needs_no_fork_and_no_alarm_as_on_windows():
    code = (
        "import multiprocessing, os, signal, types, math_verify.utils;"
        "from course_utils.reasoning.equality import equal_in_time;"
        "math_verify.utils.os = types.SimpleNamespace(name='nt');"
        "multiprocessing.set_start_method('spawn'); del signal.SIGALRM, os.fork;"
        "assert equal_in_time('8/2', '4') and not equal_in_time('9/2', '4')"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
