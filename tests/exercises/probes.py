"""Right and wrong answers for notebook 01."""

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from course_utils.intervals import rate_interval
from course_utils.probing import Probe
from tests.exercises import Case, Mistake


def one_row_at_a_time(model, tokens, mask, layers):
    caches = [
        model.run_with_cache(row[real][None])[1] for row, real in zip(tokens, mask, strict=True)
    ]
    return torch.stack([torch.stack([c["resid_post", i][0, -1] for i in layers]) for c in caches])


def split_with_numpy(entities, shares, seed):
    names = np.random.default_rng(seed).permutation(np.unique(entities))
    parts = np.split(names, (np.cumsum(shares)[:-1] * len(names)).astype(int))
    home = {name: number for number, part in enumerate(parts) for name in part}
    homes = np.array([home[entity] for entity in entities])
    return [np.flatnonzero(homes == number).tolist() for number in range(len(parts))]


def mass_mean_by_norms(activations, labels):
    true, false = (activations[labels == value].mean(0) for value in (True, False))
    return Probe(true - false, (false.square().sum() - true.square().sum()) / 2)


def accuracy_by_counting(probe, activations, labels):
    says = [bool(row.dot(probe.direction) > -probe.bias) for row in activations]
    return rate_interval(sum(map(bool.__eq__, says, labels.tolist())), len(says))


def logistic_with_a_scaler(activations, labels, c=0.1):
    scaler = StandardScaler().fit(activations.numpy())
    fitted = LogisticRegression(C=c).fit(scaler.transform(activations.numpy()), labels.numpy())
    weights = fitted.coef_[0] / scaler.scale_
    return Probe(torch.tensor(weights).float(), fitted.intercept_[0] - weights @ scaler.mean_)


def layers_by_unbinding(fit, train, held_out):
    pairs = zip(train.activations.unbind(1), held_out.activations.unbind(1), strict=True)
    return [accuracy_by_counting(fit(a, train.labels), b, held_out.labels) for a, b in pairs]


def transfer_by_test_set(fit, train, test):
    rows = [
        {"tested_on": b, "trained_on": a} | accuracy_by_counting(fit(*train[a]), *test[b])._asdict()
        for b in test
        for a in train
    ]
    return pd.DataFrame(rows).rename(columns={"value": "accuracy"})


def push_in_place(model, tokens, where, layer, vector):
    def push(residual, hook):
        residual[where] += vector

    with model.hooks(fwd_hooks=[(f"blocks.{layer}.hook_out", push)]):
        return model(tokens)


def random_with_numpy(vector, count, seed):
    noise = torch.tensor(np.random.default_rng(seed).normal(size=(count, len(vector)))).to(vector)
    return torch.nn.functional.normalize(noise, dim=1) * vector.norm()


CASES = {
    "last_token_activations": Case(
        one_row_at_a_time,
        [
            Mistake("[rows, last]", "[rows, -1]", "read at their padding"),
            Mistake("mask.sum", "(tokens != model.tokenizer.pad_token_id).sum", "one token early"),
            Mistake("hook_resid_post", "hook_resid_pre", "blocks' inputs"),
            Mistake("max(layers) + 1", "max(layers)", "stop before it"),
            Mistake("for name in names]", "for name in cache]", "aliases"),
            Mistake("for layer in layers", "for layer in sorted(layers)", "order"),
        ],
    ),
    "split_by_entity": Case(
        split_with_numpy,
        [
            Mistake(
                "    names =", "    entities = range(len(entities))\n    names =", "not the rows"
            ),
            Mistake(
                "round(sum(shares[:end]) * len(names))",
                "sum(int(s * len(names)) for s in shares[:end])",
                "drop an entity",
            ),
            Mistake("enumerate(entities) if", "[*enumerate(entities)][::-1] if", "rising order"),
            Mistake("random.Random(seed)", "random", "same seed"),
            Mistake("random.Random(seed).shuffle(names)", "pass", "Two seeds"),
            Mistake("sum(shares[:end])", "end / len(shares)", "their shares"),
            Mistake("sorted(set(entities))", "list(set(entities))", "after a restart"),
            Mistake("sorted(set(entities))", "sorted(entities)", "listed twice"),
            Mistake("[row for row,", "[entity for row,", "not the entities' names"),
            Mistake(
                "round(sum(shares[:end])",
                "int(pd.Series([0, *shares]).cumsum()[end]",
                "rounding must not",
            ),
        ],
    ),
    "mass_mean_probe": Case(
        mass_mean_by_norms,
        [
            Mistake("true_mean - false_mean", "false_mean - true_mean", "other way round"),
            Mistake("(true_mean + false_mean) / 2", "activations.mean(dim=0)", "larger class"),
            Mistake("-float(", "float(", "wrong sign"),
            Mistake("Probe(direction,", "Probe(direction / direction.norm(),", "length 1"),
        ],
    ),
    "probe_accuracy": Case(
        accuracy_by_counting,
        [
            Mistake("direction + probe.bias > 0", "direction > 0", "add the bias"),
            Mistake("> 0", "< 0", "swapped"),
            Mistake("(predictions == labels)", "predictions", "share of rows called True"),
            Mistake("predictions == labels", "predictions & labels", "Only True rows"),
            Mistake("> 0", ">= 0", "exactly zero"),
            Mistake(
                "int((predictions == labels).sum())",
                "(predictions == labels).sum() / len(labels)",
                "number of hits",
            ),
        ],
    ),
    "logistic_probe": Case(
        logistic_with_a_scaler,
        [
            Mistake("float32) / scale", "float32)", "fold the scale"),
            Mistake(" - float(mean @ direction)", "", "fold the mean"),
            Mistake("C=c, ", "", "pass `c` itself"),
            Mistake(".clamp(min=1e-6)", "", "never varies"),
            Mistake("Probe(direction,", "Probe(direction.double(),", "float32"),
        ],
    ),
    "accuracy_by_layer": Case(
        layers_by_unbinding,
        [
            Mistake(
                "fit(train.activations[:, layer], train.labels)",
                "fit(held_out.activations[:, layer], held_out.labels)",
                "fitted to the held-out",
            ),
            Mistake("held_out.activations[:, layer]", "held_out.activations[:, -1]", "same layer"),
            Mistake("shape[1]", "shape[1] - 1", "each layer"),
            Mistake("held_out.", "train.", "on the training examples"),
            Mistake("probe = fit(", "probe = mass_mean_probe(", "never called"),
        ],
    ),
    "transfer_table": Case(
        transfer_by_test_set,
        [
            Mistake(
                "probe_accuracy(probe,", "probe_accuracy(fit(*held_out),", "fitted to the held"
            ),
            Mistake("(trained_on, tested_on, *", "(tested_on, trained_on, *", "in that order"),
            Mistake("probe = fit(", "probe = mass_mean_probe(", "never called"),
        ],
    ),
    "logits_after_push": Case(
        push_in_place,
        [
            Mistake("where[..., None] * vector", "vector", "every position"),
            Mistake("return residual +", "residual +", "Nothing changed"),
            Mistake("hook_resid_post", "hook_resid_pre", "`hook_resid_post`"),
            Mistake(
                "tokens, fwd_hooks", "tokens, reset_hooks_end=False, fwd_hooks", "still attached"
            ),
        ],
    ),
    "matched_random_vectors": Case(
        random_with_numpy,
        [
            Mistake("torch.randn", "torch.rand", "lean one way"),
            Mistake(
                "torch.randn(count, len(vector), generator=generator)",
                "(torch.rand(count, len(vector), generator=generator) - 0.5)",
                "corners",
            ),
            Mistake(".to(vector)", ".to(vector.device)", "dtype"),
            Mistake(" * vector.norm()", "", "length 1"),
            Mistake("dim=1, keepdim=True", "", "lengths are off"),
            Mistake(", generator=generator", "", "same seed"),
            Mistake(".to(vector)", ".to(vector)[[0] * count]", "seed only once"),
        ],
    ),
}
