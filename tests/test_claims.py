"""The rule that judges claims, and the tables that it reads, on planted results."""

from math import nan
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from course_utils.intervals import Interval
from course_utils.reasoning import patterns, scoring
from course_utils.reasoning.arms import BASELINE, RANKS, Arm
from course_utils.reasoning.claims import Claim, intervention_claims
from course_utils.reasoning.observing import View
from course_utils.reference.trace_metrics import count_latex, count_markers, last_boxed
from course_utils.reference.volumes import feature_sources
from course_utils.word_lists import METACOGNITIVE, UNCERTAINTY


@pytest.mark.parametrize(
    ("paper", "nothing", "low", "high", "verdict"),
    [
        (40, 0, 21, 90, "supported"),
        (40, 0, 5, 19, "not supported"),
        (40, 0, 19, 90, "undecided"),
        (10, 100, 0, 54, "supported"),
        (10, 100, 56, 100, "not supported"),
        (0.98, None, 0.91, 1.09, "supported"),
        (0.98, None, 1.11, 1.3, "not supported"),
        (0.98, None, 0.5, 1.5, "undecided"),
        (40, 0, nan, nan, "undecided: too few problems"),
    ],
)
def test_the_rule(paper, nothing, low, high, verdict):
    assert Claim("", paper, nothing, Interval(low, low, high), 10).verdict == verdict


def verdicts(cap, cut_off):
    noise = np.random.default_rng(0).uniform(0.9, 1.1, 30)
    before = {"metacognitive": 20, "uncertainty": 5, "latex": 45, "length": 100, "distinct": 0.5}
    after = before | {"latex": 5, "length": 600, "distinct": 0.1}
    old, new = (pd.DataFrame({k: v * noise for k, v in side.items()}) for side in (before, after))
    scores = {Arm("suppress", rank): new.assign(boxed=0.0) for rank in RANKS}
    scores[BASELINE] = old.assign(boxed=1.0, cut_off=cut_off)
    table = intervention_claims(SimpleNamespace(profile=SimpleNamespace(cap=cap)), scores)
    return table["verdict"].tolist()


def test_the_cap_can_leave_length_and_boxes_undecided():
    assert verdicts(1000, 0.0) == ["supported"] * 13 + ["not supported"] * 4
    assert verdicts(1000, 0.21)[3:9] == ["undecided: the baseline often hits the cap"] * 6
    assert verdicts(200, 0.0)[3:9] == ["undecided: the cap is too low"] * 6
    assert verdicts(300, 0.0)[:13] == ["supported"] * 12 + ["undecided: the cap is too low"]


def test_arms_are_paired_by_problem_and_not_by_order():
    before = pd.DataFrame({"latex": [1.0, 50, 9, nan], "boxed": [1.0, 1, 0, 1]}, index=list("abcd"))
    after = before.assign(latex=before["latex"] + 2, boxed=[1.0, 0, 1, 0])[::-1]
    assert scoring.change(before, after, "latex") == (pytest.approx((2, 2, 2)), 3)
    assert scoring.change(before, after, "boxed")[0].value == pytest.approx(100 / 3)


def test_the_resampled_tables_agree_with_plain_sums():
    torch.manual_seed(0)
    z = [torch.rand(150, 20) * torch.rand(20) for _ in range(12)]
    view = View([], torch.arange(12) // 4, torch.tensor([600] * 3), None, None, None, z, 0.0)
    means, shares = patterns.latent_means(view), patterns.source_shares(view)
    for draw in range(4):
        for d, times in enumerate(patterns._resamples(view)[draw].long()):
            tokens = torch.cat([z[i] for i in torch.arange(12).repeat_interleave(times)])
            torch.testing.assert_close(means[draw, d], tokens.mean(0))
            torch.testing.assert_close(shares[draw, d], feature_sources(tokens, 100))


def test_a_longer_difficulty_gets_no_more_chances_in_table_1():
    z = [torch.ones(length, 20) for length in (200, 200, 2000)]
    z[2][::20, 7] = 9  # These would fill the top 100 if every token took part.
    view = View([], torch.arange(3), torch.tensor([200, 200, 2000]), None, None, None, z, 0.0)
    assert 0.03 < patterns.source_shares(view)[0, 2, 7] < 0.25


@given(st.lists(st.sampled_from(METACOGNITIVE)), st.sampled_from([str.upper, str.title, str]))
def test_each_marker_counts_once(markers, case):
    assert (len(METACOGNITIVE), len(UNCERTAINTY)) == (16, 9)
    assert count_markers(case(". ".join(markers).replace("'", "’")), METACOGNITIVE) == len(markers)


def test_replies_that_loop_on_an_opening_have_no_formula_or_box():
    assert count_latex("\\(\\[" * 30_000) == 0 and last_boxed("\\boxed{" * 30_000) is None
