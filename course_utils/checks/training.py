"""Checks for the K schedule and the training step (notebook 05)."""

from numbers import Integral

import torch
from torch.nn.functional import normalize

from course_utils.checks import Answer
from course_utils.checks.expecting import call, close, expect, require
from course_utils.checks.tiny import D_MODEL, tiny_sae


def check_k_schedule(function: Answer) -> None:
    drop = int(torch.randint(2, 9, ()))
    cases = [
        ((0, 100, 200, 20), 200, {"Steps count from 0, where K is k_start.": 196}),
        ((25, 100, 200, 20), 110, {"K falls over half an epoch, not a whole one.": 155}),
        ((50, 100, 200, 20), 20, {}),
        ((70, 100, 200, 20), 20, {"K kept falling: it stops at k_end.": -52}),
        ((110, 100, 200, 20), 20, {"The schedule began again: it runs only once.": 164}),
        ((2, 100, 200, 20), 193, {"192.8 was rounded down: take the nearest whole number.": 192}),
        ((3, 100, 200, 20), 189, {"189.2 was rounded up: take the nearest whole number.": 190}),
        ((1, 5, 30, 10), 22, {"Half of 5 steps is 2.5: do not round that.": 20}),
        ((3, 14, 5 + 7 * drop, 5), 5 + 4 * drop, {}),
    ]
    for arguments, k, mistakes in cases:
        given = dict(zip(("step", "steps_in_epoch", "k_start", "k_end"), arguments, strict=True))
        found = call(function, **given)
        require(
            isinstance(found, Integral), "Return an int: topk takes no other.", actual=repr(found)
        )
        expect(found, k, given=given, mistakes=mistakes)


def check_topk_training_step(function: Answer) -> None:
    """Against SAELens's TopK SAE, with plain gradient descent so that the gradient's size shows."""
    k, rate = 5, 0.02
    sae = tiny_sae(k=k).requires_grad_(True)
    sae.W_dec.data = normalize(sae.W_dec.data)
    theirs = dict(sae.named_parameters())
    weights = {name: weight.detach().clone().requires_grad_() for name, weight in theirs.items()}
    held, optimizer = dict(weights), torch.optim.SGD(weights.values(), rate)
    for step in ("first", "second"):
        x, before = torch.randn(7, D_MODEL), {n: w.detach().clone() for n, w in theirs.items()}
        loss = torch.dist(sae(x), x) ** 2 / len(x)
        error = (sae(x) - x).detach()
        unbiased = torch.dist(error, before["b_dec"]) ** 2 / len(x)
        gradients = torch.autograd.grad(loss, list(theirs.values()))
        for weight, gradient in zip(theirs.values(), gradients, strict=True):
            weight.data -= rate * gradient
        loose = sae.W_dec.detach().clone()
        sae.W_dec.data = normalize(loose)

        found, given = call(function, x, weights, optimizer, k), {"x": x, "k": k, "call": step}
        require(isinstance(found, float), "Return the loss as a float: use .item().")
        mistakes = {
            "The loss is averaged over dimensions: sum over them.": loss / D_MODEL,
            "The loss is summed over the batch: take its mean.": loss * len(x),
            "The error's length is not squared.": error.norm(dim=1).mean(),
            "The reconstruction lacks b_dec.": unbiased,
        }
        otherwise = (
            "The loss is not right. Return the one from before the step, and give topk_encode "
            "x as it is: it subtracts b_dec itself."
        )
        expect(found, loss, given=given, mistakes=mistakes, otherwise=otherwise)
        same = all(weights[name] is weight for name, weight in held.items())
        require(
            same, "A tensor was replaced, so the optimizer no longer updates it: work in place."
        )
        for name in ("b_enc", "W_enc", "b_dec", "W_dec"):
            still = f"{name} did not move: is the step missing, or the gradient zeroed just before?"
            mistakes = {still: before[name]}
            if name == "W_dec":
                mistakes["The decoder was not scaled after the step."] = loose
                mistakes["Scale each row of W_dec, not each column."] = normalize(loose, dim=0)
            stale = step == "second" and not close(weights[name], theirs[name])
            otherwise = (
                "The first step's gradient was used again: zero it."
                if stale
                else f"{name} moved wrongly."
            )
            expect(weights[name], theirs[name], given=given, mistakes=mistakes, otherwise=otherwise)
