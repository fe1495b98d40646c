"""Checks for the K schedule and the training step (notebook 05)."""

import inspect
from numbers import Integral

import torch
from torch.nn.functional import normalize

from course_utils.checks import Answer
from course_utils.checks.expecting import call, close, expect, require
from course_utils.checks.tiny import D_MODEL, tiny_sae


def check_k_schedule(function: Answer) -> None:
    drop = int(torch.randint(2, 9, ()))
    at_first = {
        "Steps count from 0, where K is k_start.": 196,
        "K begins at k_end: is the line reversed, or held at the wrong end?": 20,
    }
    midway = {
        "K falls over half an epoch, not a whole one.": 155,
        "K falls over two epochs: the fraction was halved where it should be doubled.": 178,
    }
    odd = {
        "Half of 5 steps is 2.5: do not round that.": 20,
        "Use k_start and k_end, which need not be 200 and 20.": 128,
    }
    cases = [
        ((0, 100, 200, 20), 200, at_first),
        ((25, 100, 200, 20), 110, midway),
        ((50, 100, 200, 20), 20, {}),
        ((70, 100, 200, 20), 20, {"K kept falling: it stops at k_end.": -52}),
        ((110, 100, 200, 20), 20, {"The schedule began again: it runs only once.": 164}),
        ((2, 100, 200, 20), 193, {"192.8 was rounded down: take the nearest whole number.": 192}),
        ((3, 100, 200, 20), 189, {"189.2 was rounded up: take the nearest whole number.": 190}),
        ((1, 5, 30, 10), 22, odd),
        ((3, 14, 5 + 7 * drop, 5), 5 + 4 * drop, {}),
    ]
    for arguments, k, mistakes in cases:
        given = dict(zip(("step", "steps_in_epoch", "k_start", "k_end"), arguments, strict=True))
        found = call(function, **given)
        message = "Return an int: topk takes no other."
        require(isinstance(found, Integral), message, actual=repr(found))
        otherwise = "K should lie on a line from k_start at step 0 to k_end at half an epoch."
        expect(found, k, given=given, mistakes=mistakes, otherwise=otherwise)


def check_topk_training_step(function: Answer) -> None:
    _check_steps(function, {})
    if "centred" in inspect.signature(function).parameters:  # 0.2.0's notebook does not ask for it.
        _check_steps(function, {"centred": False})


def _check_steps(function: Answer, options: dict[str, bool]) -> None:
    """Against SAELens's TopK SAE, with plain gradient descent so that the gradient's size shows."""
    k, rate, centred = 5, 0.02, options.get("centred", True)
    sae = tiny_sae(k=k).requires_grad_(True)
    sae.cfg.apply_b_dec_to_input = centred
    sae.W_dec.data = normalize(sae.W_dec.data)
    theirs = dict(sae.named_parameters())
    weights = {name: weight.detach().clone().requires_grad_() for name, weight in theirs.items()}
    held, optimizer = dict(weights), torch.optim.SGD(weights.values(), rate)
    for step in ("first", "second"):
        x, before = torch.randn(7, D_MODEL), {n: w.detach().clone() for n, w in theirs.items()}
        loss = torch.dist(sae(x), x) ** 2 / len(x)
        error = (sae(x) - x).detach()
        unbiased = torch.dist(error, before["b_dec"]) ** 2 / len(x)
        too_few, too_many = (
            torch.dist(sae(x + sign * sae.b_dec), x).detach() ** 2 / len(x) for sign in (1, -1)
        )
        gradients = torch.autograd.grad(loss, list(theirs.values()))
        for weight, gradient in zip(theirs.values(), gradients, strict=True):
            weight.data -= rate * gradient
        loose = sae.W_dec.detach().clone()
        sae.W_dec.data = normalize(loose)

        found = call(function, x, weights, optimizer, k, **options)
        given = {"x": x, "k": k, "call": step, **options}
        require(isinstance(found, float), "Return the loss as a float: use .item().")
        transposed = loss * len(x) / D_MODEL
        mistakes = {
            "The loss is averaged over dimensions: sum over them.": loss / D_MODEL,
            "The loss is summed over the batch: take its mean.": loss * len(x),
            "Sum over dimensions and average over the batch, not the reverse.": transposed,
            "The error's length is not squared.": error.norm(dim=1).mean(),
            "The reconstruction lacks b_dec.": unbiased,
        }
        if centred:
            mistakes["Give topk_encode x as it is: it subtracts b_dec itself."] = too_many
            mistakes["When `centred`, which is the default, the encoder reads x - b_dec."] = too_few
        else:
            mistakes["With centred=False the encoder must read x, and not x - b_dec."] = too_many
        otherwise = "The loss should be the squared error from before the step, with no penalty."
        expect(found, loss, given=given, mistakes=mistakes, otherwise=otherwise)
        message = "A tensor was replaced, so the optimizer no longer updates it: work in place."
        require(all(weights[name] is weight for name, weight in held.items()), message)
        stepped = not close(weights["b_dec"], before["b_dec"], 1e-7)
        why = "is the step missing, or the gradient zeroed just before?"
        why = "no gradient reaches it, so look for something detached." if stepped else why
        for name in ("b_enc", "W_enc", "b_dec", "W_dec"):
            mistakes = {f"{name} did not move: {why}": before[name]}
            otherwise = f"{name} moved wrongly: only the optimizer's one step should change it."
            if name == "W_dec":
                mistakes["The decoder was not scaled after the step."] = loose
                mistakes["Scale each row of W_dec, not each column."] = normalize(loose, dim=0)
                mistakes["Scale each row of W_dec, not the whole matrix."] = loose / loose.norm()
                otherwise = "W_dec is not right: after the step, each row should have length 1."
            if step == "second":
                otherwise = "The first step's gradient was used again: zero it."
            expect(weights[name], theirs[name], given=given, mistakes=mistakes, otherwise=otherwise)
