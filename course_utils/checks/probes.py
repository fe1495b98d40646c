"""Checks for the exercises of notebook 01 that need no language model."""

import math
from contextlib import suppress
from typing import Any
from unittest.mock import Mock

import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from course_utils.checks import Answer
from course_utils.checks.expecting import call, close, expect, expect_parts, require
from course_utils.intervals import rate_interval
from course_utils.probing import Labelled, Probe


def _as_in_another_process(names: list[str], salt: int) -> list[str]:
    """The same strings with other hashes, so that a set of them comes in another order."""

    class Salted(str):
        def __hash__(self) -> int:
            return hash(f"{salt} {self}")

    return [Salted(name) for name in names]


def check_split_by_entity(function: Answer) -> None:
    entities = [f"city {n}" for n in (torch.randperm(130) % 53).tolist()]
    # In floating point, the running total of the last shares ends just below 1.
    for shares in ([0.5, 0.2, 0.3], [0.74, 0.26], [0.25] * 4, [0.7, 0.2, 0.1]):
        given = list(entities)
        parts = call(function, given, shares, 1)
        require(given == entities, "It changed the list of entities: work on a copy.")
        require(len(parts) == len(shares), "Return one list for each share.", actual=len(parts))
        rows = [row for part in parts for row in part]
        numbers = not any(isinstance(row, str) for row in rows)
        require(numbers, "Return row numbers, not the entities' names.", actual=str(rows[:4]))
        require(
            len(rows) <= len(entities),
            "Some rows are listed twice: cut a list that holds each entity once.",
            given=f"{len(entities)} rows",
            actual=f"{len(rows)} row numbers",
        )
        require(
            sorted(rows) == list(range(len(entities))),
            "Every row number should appear exactly once: rounding must not drop an entity.",
            given=f"{len(entities)} rows about 53 entities, shares {shares}",
            actual=f"rows {sorted(set(range(len(entities))) - set(rows))} are missing",
        )
        in_order = all(isinstance(part, list) and part == sorted(part) for part in parts)
        require(in_order, "Each part should be a list of row numbers in rising order.")
        names = [{entities[row] for row in part} for part in parts]
        require(
            sum(map(len, names)) == 53,
            "Rows about one entity are in different parts: shuffle the entities, not the rows.",
        )
        expected = [share * 53 for share in shares]
        require(
            all(abs(len(n) - size) < 1.01 for n, size in zip(names, expected, strict=True)),
            "The parts do not hold their shares of the 53 distinct entities, to within one.",
            given=shares,
            expected=expected,
            actual=[len(n) for n in names],
        )
        first, again, other = ({*map(int, function(entities, shares, s)[0])} for s in (1, 1, 2))
        require(first == again, "The same seed gave two different splits.")
        require(first != other, "Two seeds gave the same split: shuffle, using the seed.")
    runs = []
    for salt in range(2):
        # A right answer that converts the strings, as NumPy does, may fail to look these up.
        with suppress(Exception):
            runs.append(function(_as_in_another_process(entities, salt), [0.5, 0.5], 1))
    require(
        all(run == runs[0] for run in runs),
        "The same seed would give another split after a restart. The order of a set of strings "
        "changes each time Python starts, so sort before you shuffle.",
    )


def _probe(result: Any) -> Probe:
    direction, bias = expect_parts(result, "direction", "bias")
    require(isinstance(result, Probe), "Return `Probe(direction, bias)`, not a plain tuple.")
    require(
        isinstance(direction, Tensor) and direction.dtype == torch.float32,
        "The direction should be a float32 tensor.",
        actual=str(getattr(direction, "dtype", type(direction))),
    )
    return Probe(direction, bias)


def check_mass_mean_probe(function: Answer) -> None:
    # Three True rows and six False ones, scattered evenly about two planted centres.
    middle, gap = torch.randn(5) + 2, torch.randn(5) + 1
    centres = {True: middle + gap / 2, False: middle - gap / 2}
    a, b = torch.randn(2, 5)
    labels = torch.tensor([True, False, False, True, False, False, False, True, False])
    scatter = torch.stack([a, a, -a, b, b, -b, 2 * a, -a - b, -2 * a])
    activations = torch.stack([centres[label] for label in labels.tolist()]) + scatter
    direction, bias = _probe(call(function, activations, labels))
    given = {"mean of the True rows": centres[True], "mean of the False rows": centres[False]}
    mistakes = {
        "The direction points from True to False: subtract the other way round.": -gap,
        "The direction has been scaled to length 1: keep its length.": gap / gap.norm(),
    }
    expect(direction, gap, given=given, mistakes=mistakes)
    mistakes = {
        "The bias has the wrong sign: the midpoint should score zero.": middle @ gap,
        "The boundary passes through the mean of all rows, which leans towards the larger class: "
        "use the midpoint of the two class means.": -activations.mean(dim=0) @ gap,
    }
    otherwise = "The point halfway between the two means does not score zero."
    expect(bias, -middle @ gap, given=given, mistakes=mistakes, otherwise=otherwise)


def _scoring(probe: Probe, labels: Tensor, right: int) -> Tensor:
    """Activations of which `probe` labels exactly the first `right` correctly, by a margin."""
    says_true = labels == (torch.arange(len(labels)) < right)
    scores = (2 * says_true - 1) * (0.1 + 0.3 * torch.rand(len(labels)))
    points = torch.randn(len(labels), len(probe.direction))
    shortfall = scores - (points @ probe.direction + probe.bias)
    return points + shortfall[:, None] * probe.direction / probe.direction.square().sum()


def check_probe_accuracy(function: Answer) -> None:
    probe, labels = Probe(torch.randn(5) + 1, 3.0), torch.arange(23) % 3 == 0
    for right in (int(torch.randint(18, 21, ())), 23):
        result = call(function, probe, _scoring(probe, labels, right), labels)
        require(hasattr(result, "low"), "Return the Interval that `rate_interval` gives.")
        given = f"23 rows, of which 8 are True and the probe gets {right} right"
        true_hits, false_alarms = labels[:right].sum(), (~labels[right:]).sum()
        mistakes = {
            "Right and wrong are swapped: a score above zero means True.": 1 - right / 23,
            "Every row was called False: add the bias, and use zero as the threshold.": 15 / 23,
            "Every row was called True: compare the score itself with zero.": 8 / 23,
            "This is the share of rows called True, not of rows called correctly.": (
                (true_hits + false_alarms) / 23
            ),
            "Only True rows were counted: a False row called False is a hit too.": true_hits / 23,
            "Give `rate_interval` the number of hits, not their share.": right / 23**2,
        }
        expect(result.value, right / 23, given=given, mistakes=mistakes)
        otherwise = "The interval is off: give `rate_interval` the number right and the total."
        expect(result, rate_interval(right, 23), given=given, otherwise=otherwise)
    tied = torch.tensor([[2.0, 0.0], [1.0, 0.0], [0.0, 0.0]])
    result = call(function, Probe(torch.ones(2), -1.0), tied, torch.tensor([True, False, False]))
    expect(
        result.value,
        1.0,
        given="scores 1, 0 and -1, with the labels True, False and False",
        otherwise="A score of exactly zero is not above zero, so it means False.",
    )


def check_logistic_probe(function: Answer) -> None:
    labels = torch.arange(300) % 3 == 0
    spread = torch.tensor([0.05, 1.0, 8.0, 0.3])
    activations = (torch.randn(300, 4) + 0.8 * labels[:, None] + 2) * spread

    def log_odds(c: float) -> Any:
        pipeline = make_pipeline(StandardScaler(), LogisticRegression(C=c))
        return pipeline.fit(activations.numpy(), labels.numpy()).decision_function(activations)

    for c in (1.0, 0.01):
        direction, bias = _probe(call(function, activations, labels, c))
        require(direction.shape == (4,), "The direction should have the shape [d_model].")
        scores, expected = activations @ direction + bias, torch.tensor(log_odds(c))
        shifted = close(scores - scores.mean(), expected - expected.mean(), 0.05)
        expect(
            scores,
            expected,
            given=f"300 rows whose coordinates differ in spread, c = {c}",
            mistakes={
                "The penalty is not the one asked for: pass `c` itself as `C`.": log_odds(1.0)
            },
            otherwise="All scores are off by one amount, so the direction is right. For the bias, "
            "start from the intercept and fold the mean into it."
            if shifted
            else "The scores on raw activations are not the regression's log-odds: standardise, "
            "fit with `C=c`, then fold the scale into the direction.",
            tolerance=0.05,
        )
    activations[:, 1] = 2.0
    try:
        direction, bias = function(activations, labels, 0.1)
        finite = bool(direction.isfinite().all()) and math.isfinite(bias)
    except ValueError:
        finite = False
    require(finite, "A coordinate that never varies caused a division by zero.")


def _fit(activations: Tensor, labels: Tensor) -> Probe:
    """A stand-in for a probe's fit, which returns the probe written in the data's first row."""
    require(activations.ndim == 2, "Give `fit` one layer at a time: [example, d_model].")
    require(len(labels) == len(activations) == 7, "A probe was fitted to the held-out examples.")
    return Probe(activations[0], 0.0)


def _call_with_fit(function: Answer, *sets: Any) -> Any:
    fit = Mock(wraps=_fit)
    result = call(function, fit, *sets)
    require(fit.called, "`fit` was never called: make each probe with it, whichever kind it is.")
    return result


def check_accuracy_by_layer(function: Answer) -> None:
    train = Labelled(torch.randn(7, 4, 5), torch.arange(7) % 2 == 0)
    labels, right = torch.arange(31) % 3 == 0, (torch.randperm(12)[:4] + 19).tolist()
    layers = [_scoring(Probe(train.activations[0, i], 0.0), labels, right[i]) for i in range(4)]
    result = _call_with_fit(function, train, Labelled(torch.stack(layers, dim=1), labels))
    require(len(result) == 4, "Give one accuracy for each layer.", expected=4, actual=len(result))
    require(all(hasattr(r, "low") for r in result), "Each entry should be an Interval.")
    values = [interval.value for interval in result]
    out_of_seven = all(close(7 * value, round(7 * float(value))) for value in values)
    expect(
        values,
        [count / 31 for count in right],
        given="7 training and 31 held-out examples, 4 layers",
        otherwise="These are accuracies on the training examples: score on `held_out`."
        if out_of_seven
        else "Fit a new probe at each layer, and score it on that same layer of `held_out`.",
    )


def check_transfer_table(function: Answer) -> None:
    # The second probe is the first one reversed, so it is right exactly where the first is wrong.
    first = Labelled(torch.randn(7, 5), torch.arange(7) % 2 == 0)
    train = {"owls": first, "bats": Labelled(-first.activations, first.labels)}
    labels = torch.arange(31) % 3 == 0
    right = dict(zip(["owls", "cats", "eels"], (torch.randperm(12) + 19).tolist(), strict=False))
    probe = Probe(first.activations[0], 0.0)
    test = {name: Labelled(_scoring(probe, labels, n), labels) for name, n in right.items()}
    table = _call_with_fit(function, train, test)
    columns = ["trained_on", "tested_on", "accuracy", "low", "high"]
    require(
        isinstance(table, pd.DataFrame) and set(table) >= set(columns),
        f"Return a DataFrame with the columns {columns}.",
    )
    found = {(row[0], row[1]): row[2:] for row in table[columns].to_numpy().tolist()}
    require(
        len(table) == 6 and set(found) == {(a, b) for a in train for b in test},
        "There should be one row for each training set with each test set, named in that order.",
        given=f"train: {list(train)}, test: {list(test)}",
        actual=str(list(found)),
    )
    for (trained_on, tested_on), numbers in found.items():
        count = right[tested_on] if trained_on == "owls" else 31 - right[tested_on]
        expect(
            numbers,
            rate_interval(count, 31),
            given=f"trained on {trained_on}, tested on {tested_on}",
            otherwise="This row's accuracy, low and high are not those of its own probe and set.",
        )


def check_matched_random_vectors(function: Answer) -> None:
    vector = 3 * torch.randn(7) + 4
    vectors = call(function, vector, 900, 1)
    require(
        isinstance(vectors, Tensor) and vectors.shape == (900, 7),
        "Return a tensor of shape [count, d_model].",
        expected="(900, 7)",
        actual=str(tuple(getattr(vectors, "shape", ()))),
    )
    dtypes = vectors.dtype, function(vector.double(), 2, 1).dtype
    require(dtypes == (torch.float32, torch.float64), "Give them the dtype of `vector`.")
    expect(
        vectors.norm(dim=1),
        vector.norm().expand(900),
        given={"vector": vector},
        mistakes={"The vectors have length 1: scale them to the given length.": torch.ones(900)},
        otherwise="The lengths are off: every row must be exactly as long as the given vector.",
    )
    require(not close(vectors[0], vectors[1]), "The rows are all the same: seed only once.")
    require(
        vectors.mean(dim=0).norm() < 0.2 * vector.norm(),
        "The vectors all lean one way: draw each from a normal distribution centred on zero.",
    )
    # On a sphere in 7 dimensions, the fourth powers of a unit vector add up to 1/3 on average.
    spikiness = (vectors / vector.norm()).pow(4).sum(1).mean()
    require(
        spikiness > 0.29, "Points in a cube favour its corners: draw from a normal distribution."
    )
    require(close(function(vector, 900, 1), vectors), "The same seed gave different vectors.")
    require(not close(function(vector, 900, 2), vectors), "Two seeds gave the same vectors.")
