"""A function-vector experiment from the split to the controls, on a tiny random model."""

from itertools import permutations

import pandas as pd
import pytest
import torch

from course_utils import task_scores
from course_utils.checks.tiny import WORDS
from course_utils.datasets import read_word_pairs
from course_utils.files import DATA
from course_utils.language_models import first_token
from course_utils.reference import function_vectors as taught
from course_utils.task_scores import recorded_fluency, score_with_controls, search_settings
from course_utils.task_vectors import Split, TaskVector, scan_heads, split_pairs
from tests.tiny_models import ARCHITECTURES, tiny_llama

CLEAN, CORRUPTED, ANSWERS = ["a red cat", "the owl sat on"], ["cat a red", "on owl"], ["dog", "mat"]


@pytest.fixture(autouse=True)
def fresh_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("COURSE_CACHE", str(tmp_path))


@pytest.fixture
def task():
    model, pairs = tiny_llama(), list(permutations(WORDS, 2))
    scan = scan_heads(model, CLEAN, CORRUPTED, ANSWERS)
    heads = taught.strongest_heads(scan.effects, 3)
    vector = taught.function_vector(scan.mean_z, model.W_O, heads)
    return TaskVector(Split(pairs[:12], pairs[50:100:14], pairs[100:130:14]), scan, heads, vector)


@pytest.mark.parametrize("path", sorted(DATA.glob("word_pairs/*.csv")), ids=lambda path: path.stem)
def test_no_word_is_in_two_parts_whatever_the_order_of_the_file(path):
    table = read_word_pairs(path)
    split = split_pairs(table)
    words = [{word.casefold() for pair in part for word in pair} for part in split]
    assert sum(map(len, words)) == len(set.union(*words))
    assert split_pairs(table[::-1]) == split


@pytest.mark.parametrize("lengths", [[30], [100], [200], [7, 12, 26, 26, 154]])
@pytest.mark.parametrize("rings", [False, True])
def test_chains_are_cut_into_stretches(lengths, rings):
    pairs = [
        (f"{chain}-{n}", f"{chain}-{(n + 1) % (length + (not rings))}")
        for chain, length in enumerate(lengths)
        for n in range(length)
    ]
    table = pd.DataFrame(pairs, columns=["input", "output"])
    split = split_pairs(table)
    words = [{word for pair in part for word in pair} for part in split]
    assert sum(map(len, words)) == len(set.union(*words)) and split_pairs(table[::-1]) == split
    assert sum(map(len, split)) >= len(pairs) * 2 / 3 and len(split.test) >= len(pairs) / 4
    assert len(split.build) >= 9 and len(split.tune) >= 3


def test_a_task_with_few_different_outputs_gets_its_cause():
    table = pd.DataFrame({"input": list(map(str, range(60))), "output": ["even", "odd"] * 30})
    with pytest.raises(ValueError, match="outputs that are mostly different"):
        split_pairs(table)


@pytest.mark.parametrize("make_model", ARCHITECTURES)
def test_the_scan_agrees_with_plain_runs(make_model):
    model = make_model()
    scan = scan_heads(model, CLEAN, CORRUPTED, ANSWERS)
    runs = [model.run_with_cache(prompt) for prompt in CLEAN]
    for row, (logits, _) in enumerate(runs):
        target = first_token(model, ANSWERS[row])
        assert abs(scan.clean[row] - logits[0, -1].log_softmax(-1)[target]) < 1e-4
    mean = sum(cache["resid_post", 1][0, -1] for _, cache in runs) / 2
    torch.testing.assert_close(scan.mean_residual[1], mean, atol=1e-4, rtol=1e-4)


def test_the_search_sees_only_tuning_words_and_prefers_weak_and_early(task):
    judged = set()
    grid = search_settings(tiny_llama(), task, lambda reply, answer: not judged.add(answer))
    assert judged == {answer for _, answer in task.split.tune}
    assert len(grid) == 12 and (grid["strength"][0], grid["layer"][0]) == (1, 0)


def test_controls_match_the_vector_in_layer_and_length_only(task, monkeypatch):
    calls, real = [], task_scores.accuracies

    def spy(model, questions, steers, judge):
        calls.append((questions, steers))
        return real(model, questions, steers, judge)

    monkeypatch.setattr(task_scores, "accuracies", spy)
    other = {"other": task._replace(vector=torch.ones_like(task.vector))}
    scores = score_with_controls(tiny_llama(), task, 1, 2, other, taught.gives_answer)
    questions, (steer, nothing, *controls) = calls[0]
    assert [answer for _, answer in questions] == [answer for _, answer in task.split.test]
    assert torch.equal(steer.vector, 2 * task.vector) and not nothing.vector.any()
    assert len(controls) == 8 and len(scores) == 11
    for layer, vector in controls:
        assert layer == 1 and torch.isclose(vector.norm(), steer.vector.norm())
        assert not torch.allclose(vector, steer.vector)


def test_fluency_is_scored_for_each_reply_with_its_own_prompt():
    model, replies = tiny_llama(), [[" dog", " on a mat"], [" dog", " hill"], [" ran", " by"]]
    scores = recorded_fluency(taught.reply_fluency, model, CLEAN, replies)
    assert scores.shape == (3, 2)
    assert abs(scores[1, 1] - taught.reply_fluency(model, CLEAN[1], " hill")) < 1e-6
