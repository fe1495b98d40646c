"""Checks for the controls of notebooks 05 and 06."""

import torch
from sae_lens import SAE
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize

from course_utils.checks import Answer
from course_utils.checks.expecting import (
    call,
    call_for_tensor,
    close,
    expect,
    require,
    require_inputs_device,
)
from course_utils.checks.tiny import D_MODEL, tiny_sae


def check_bias_signs(function: Answer) -> None:
    """Worked by hand: a steady latent along the mean, a rare one aslant, and one that opposes it."""
    size = int(torch.randint(2, 6, ()))
    z = size * torch.tensor([[3.0, 0, 1], [3, 0, 0], [3, 4, 1], [3, 0, 0]])
    directions, mean = (
        torch.tensor([[1.0, 0], [1.2, 1.6], [-0.5, 0]]),
        size * torch.tensor([4.0, 0]),
    )
    found, given = (
        call(function, z, directions, mean),
        {"z": z, "directions": directions, "mean": mean},
    )
    cosines, shares = torch.tensor([1, 0.6, -1]), torch.tensor([0.75, 0.3, -0.0625])
    wanted: dict[str, tuple[object, dict[str, object]]] = {
        "rate": (
            [1, 0.25, 0.5],
            {
                "rate is a count: divide by the number of tokens.": [4, 1, 2],
                "rate counts zeros: a latent fires where it is above zero.": [1, 1, 1],
            },
        ),
        "variation": (
            [0, 3**0.5, 1],
            {
                "variation divides by one less than the number of tokens: set `correction`.": (
                    [0, 2, (4 / 3) ** 0.5]
                ),
                "variation is not yet divided by the mean.": [0, size * 3**0.5, size / 2],
            },
        ),
        "cosine": (
            cosines,
            {
                "cosine: divide by each direction's length, which need not be 1.": [1, 1.2, -0.5],
                "cosine: divide by the length of `mean` too.": cosines * 4 * size,
                "cosine has lost its sign.": cosines.abs(),
            },
        ),
        "share": (
            shares,
            {
                "share is a length along `mean`: divide by the length of `mean` again.": (
                    shares * 4 * size
                ),
                "share must use each direction at its own length.": [0.75, 0.15, -0.125],
                "share uses the mean where the latent fires: average over all tokens.": (
                    [0.75, 1.2, -0.125]
                ),
                "share counts what is written across `mean` too: project first.": [
                    0.75,
                    0.5,
                    0.0625,
                ],
            },
        ),
    }
    has_keys = isinstance(found, dict) and found.keys() == wanted.keys()
    require(has_keys, f"Return a dict with the keys {list(wanted)}.")
    for name, (values, mistakes) in wanted.items():
        require(
            isinstance(found[name], Tensor), f"{name} should be a tensor, with a value a latent."
        )
        otherwise = f"{name} is not what the docstring describes."
        expect(found[name], values, given=given, mistakes=mistakes, otherwise=otherwise)


def check_hold_at_mean(function: Answer) -> None:
    sae, latent, x, inside = _rows()
    z, decoder, gate = sae.encode(x), sae.W_dec.clone(), inside[:, None]
    active, mean = z[:, [latent]], z[:6, latent].mean().item()
    change = sae.decode(z.index_fill(1, torch.tensor(latent), mean)) - sae.decode(z)
    amounts = {
        "The latent's own part is still there: take it out as you put the mean in.": mean,
        "That switches the latent off: put `mean` in its place.": -active,
        "The sign is reversed, which doubles the distance from the mean.": active - mean,
        "Where the latent is not firing, it must be raised to the mean too.": (
            (mean - active) * (active > 0)
        ),
        "That is this batch's mean: use the argument.": active.mean() - active,
    }
    edits = {text: amount * decoder[latent] * gate for text, amount in amounts.items()} | {
        "Rows outside the thinking block were edited too.": change,
        "That drops the SAE's error: start from x.": (sae(x) - x + change) * gate,
    }
    found = call_for_tensor(function, x, inside, sae, latent, mean)
    require(torch.equal(sae.W_dec, decoder), "It changed the SAE's decoder: work on a copy.")
    expect(
        found,
        x + change * gate,
        given={"x": x, "inside": inside, "latent": latent, "mean": mean},
        mistakes={text: x + edit for text, edit in edits.items()},
        otherwise="A row inside should move along the decoder direction, from its z to `mean`.",
    )
    require_inputs_device(function, x, inside, sae.to("meta"), latent, mean)


def check_push_randomly(function: Answer) -> None:
    """Any way of drawing the direction will do, so this tests the properties that a control needs."""
    sae, latent, x, inside = _rows()
    sae.W_dec[latent] = 2 * normalize(sae.W_dec[latent], dim=0)
    active, decoder, state = sae.encode(x)[:, latent], sae.W_dec.clone(), torch.get_rng_state()

    def moves(strength: float, seed: int) -> Tensor:
        found = call_for_tensor(function, x, inside, sae, latent, strength, seed)
        require(found.shape == x.shape, "Return the edited rows, in the shape of x.", actual=found)
        return found - x

    for strength in (1.0, 0.3):
        full = strength * active * 2
        sizes = {
            "Rows outside the thinking block were moved too.": full,
            "The direction has length 1: give it the decoder row's length.": full * inside / 2,
            "The strength is not used.": full * inside / strength,
            "Every row moves alike: scale each by its own activation.": 2 * strength * inside,
        }
        expect(
            moves(strength, 0).norm(dim=1),
            full * inside,
            given={
                "activations": active,
                "inside": inside,
                "strength": strength,
                "row's length": 2,
            },
            mistakes=sizes,
            otherwise="Each row should move by strength × its activation × the decoder row's length.",
        )
    require(torch.equal(sae.W_dec, decoder), "It changed the SAE's decoder: work on a copy.")
    message = "It used or reset the global random numbers: make a torch.Generator from `seed`."
    require(torch.equal(torch.get_rng_state(), state), message)
    rows = normalize(moves(1.0, 0)[inside & (active > 0)])
    message = "Each row has a direction of its own: draw one for all of them."
    require(close(rows, rows[:1].expand_as(rows), 1e-3), message)
    message = "The same seed gave another direction, so it would change with every token."
    require(close(moves(1.0, 0), moves(1.0, 0)), message)
    drawn = normalize(torch.stack([moves(1.0, seed)[0] for seed in range(40)]))
    along = cosine_similarity(drawn, decoder[[latent]]).abs()
    require(along.min() < 0.99, "That is the latent's own direction: draw a random one.")
    require(not close(drawn[0], drawn[1]), "Every seed gives the same direction: use `seed`.")
    message = "The directions all lean one way. Draw from a normal distribution, not a uniform one."
    require(drawn.mean(0).norm() < 0.5, message)
    require_inputs_device(function, x, inside, sae.to("meta"), latent, 1.0, 0)


def check_force_close(function: Answer) -> None:
    end, line = int(torch.randint(20, 30, ())), int(torch.randint(30, 40, ()))
    cases: list[tuple[list[int], list[int], list[int], dict[str, object]]] = [
        (
            [1, 2, 3, 4, 5, 6],
            [7, 8, 9, end, 7],
            [1, 2, 3, line, end],
            {
                "That is the baseline's thinking: keep the edited reply's.": [7, 8, 9, line, end],
                "The thinking is not cut to the baseline's length.": [1, 2, 3, 4, 5, 6, line, end],
                "Count only the baseline's thinking, not its answer.": [1, 2, 3, 4, 5, line, end],
                "The baseline's `close` is not part of its thinking.": [1, 2, 3, 4, line, end],
                "The line break before `close` is missing.": [1, 2, 3, end],
            },
        ),
        (
            [1, 2, 3, end, 5, end, 6],
            [7, end, 8],
            [1, 2, 3, end],
            {
                "A block that closed by itself is kept whole, however long.": [1, line, end],
                "A block that closed by itself needs no line break.": [1, 2, 3, line, end],
                "Keep the `close` too, or the model will go on thinking.": [1, 2, 3],
                "Stop at the first `close`.": [1, 2, 3, end, 5, end],
                "Drop the old answer: the model is to write a new one.": [1, 2, 3, end, 5, end, 6],
            },
        ),
        ([1, 2, 3, 4], [7, 8, 9], [1, 2, 3, line, end], {}),
        ([1, 2], [7, 8, 9, end], [1, 2, line, end], {}),
    ]
    for edited, baseline, wanted, mistakes in cases:
        given = {"edited": edited, "baseline": baseline, "close": end, "line_break": line}
        copies = list(edited), list(baseline)
        found = call(function, *copies, end, line)
        require(copies == (edited, baseline), "It changed its input in place: work on a copy.")
        expect(found, wanted, given=given, mistakes=mistakes)
        require(isinstance(found, list), "Return a list of token ids.")


def _rows() -> tuple[SAE, int, Tensor, Tensor]:
    """Six rows in which a latent fires, then three in which it does not. Most are inside."""
    sae, pool = tiny_sae(k=4), torch.randn(300, D_MODEL)
    z = sae.encode(pool)
    latent = int(((z > 0).float().mean(0) - 0.4).abs().argmin())
    order = z[:, latent].argsort(descending=True)
    return sae, latent, pool[torch.cat([order[:30:5], order[-3:]])], torch.arange(9) % 3 != 1
