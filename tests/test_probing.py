"""The generated statements, the batching of activations, and the bag-of-words baseline."""

from collections import Counter

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from course_utils import prompts
from course_utils.probing import bag_of_words_accuracy, collect
from course_utils.reference.probes import last_token_activations, split_by_entity
from course_utils.statements import (
    capital_statements,
    city_statements,
    number_statements,
    with_shortcut,
)
from tests.tiny_models import ARCHITECTURES


@pytest.mark.parametrize("make", [city_statements, capital_statements, number_statements])
def test_no_word_gives_a_label_away(make):
    table = make()
    assert table["text"].is_unique
    assert (table.groupby("entity")["label"].agg(["sum", "size"]) == [1, 2]).all(axis=None)
    true, false = (
        Counter(" ".join(part["text"]).replace(".", "").split())
        for _, part in table.groupby("label")
    )
    assert true == false


def test_labels_are_the_facts_and_negation_reverses_them():
    plain, negated = city_statements(), city_statements(negated=True)
    assert "The city of Beijing is in China." in set(plain["text"][plain["label"]])
    assert list(negated["text"].str.replace(" is not ", " is ")) == list(plain["text"])
    assert list(negated["label"]) == list(~plain["label"])
    capitals = capital_statements()
    assert "The capital of Peru is Lima." in set(capitals["text"][capitals["label"]])
    for row in number_statements().itertuples():
        assert row.label == (int(row.text[:2]) > int(row.text[-3:-1]))
    with pytest.raises(ValueError, match="too few"):
        city_statements(1)


def test_counting_words_finds_a_planted_shortcut():
    train, test = city_statements()[:200], city_statements()[200:]
    marks = ("Atlas: {}", "Guide: {}")
    marked = with_shortcut(train, *marks)
    assert bag_of_words_accuracy(marked, with_shortcut(test, *marks)).value == 1
    assert bag_of_words_accuracy(marked, with_shortcut(test, *marks[::-1])).value == 0
    assert bag_of_words_accuracy(train, test).value < 0.6


@given(st.lists(st.sampled_from("abcdefgh"), min_size=1), st.floats(0, 1), st.integers())
def test_a_split_loses_no_row_and_divides_no_entity(entities, share, seed):
    first, second = split_by_entity(entities, [share, 1 - share], seed)
    assert sorted(first + second) == list(range(len(entities)))
    assert not {entities[row] for row in first} & {entities[row] for row in second}


@pytest.mark.parametrize("make_model", ARCHITECTURES)
def test_batching_by_length_changes_neither_values_nor_order(make_model, monkeypatch):
    monkeypatch.setattr(prompts, "BATCH_TOKENS", 12)
    model = make_model()
    texts = ["a cat", "the red owl sat on", "dog", "old hill by", "the mat"]
    table = pd.DataFrame({"text": texts, "label": [1, 0, 0, 1, 1]}, index=[9, 7, 5, 3, 1])
    found = collect(last_token_activations, model, table, [2, 0])
    for row, text in enumerate(texts):
        cache = model.run_with_cache(text)[1]
        alone = torch.stack([cache["resid_post", layer][0, -1] for layer in (2, 0)])
        torch.testing.assert_close(found.activations[row], alone, atol=1e-4, rtol=1e-4)
    assert found.labels.tolist() == [True, False, False, True, True]
