"""Controls for the claim that a top latent carries reasoning (notebooks 05 and 06)."""

import torch
from jaxtyping import Bool, Float
from sae_lens import SAE
from torch import Tensor

from course_utils.reference.traces import split_reply


def bias_signs(
    z: Float[Tensor, "token latent"],
    directions: Float[Tensor, "latent d_in"],
    mean: Float[Tensor, " d_in"],
) -> dict[str, Float[Tensor, " latent"]]:
    """Four signs that a latent only stands in for `mean`, the model's average activation.

    `z` holds the latents' activations, and `directions` their decoder rows, of any length.

    rate        the share of tokens on which the latent fires
    variation   its standard deviation over all the tokens (divide by their number), over its mean
    cosine      the cosine of the angle between its direction and `mean`
    share       how much of `mean` it supplies: take what it adds to the average reconstruction,
                project that onto `mean`, and give the result as a multiple of `mean`
    """
    level, along = z.mean(0), directions @ mean
    return {
        "rate": (z > 0).float().mean(0),
        "variation": z.std(0, correction=0) / level,
        "cosine": along / directions.norm(dim=1) / mean.norm(),
        "share": level * along / mean.square().sum(),
    }


def hold_at_mean(
    x: Float[Tensor, "row d_in"],
    inside: Bool[Tensor, " row"],
    sae: SAE,
    latent: int,
    mean: float,
) -> Float[Tensor, "row d_in"]:
    """A new tensor in which, in the rows that are `inside`, `latent` writes as if it were at `mean`.

    That holds whether the latent is above `mean`, below it, or not firing at all. The other
    latents' parts, the SAE's error and the other rows stay as they are.
    """
    z = sae.encode(x)[:, latent]
    return x + ((mean - z) * inside)[:, None] * sae.W_dec[latent]


def push_randomly(
    x: Float[Tensor, "row d_in"],
    inside: Bool[Tensor, " row"],
    sae: SAE,
    latent: int,
    strength: float,
    seed: int,
) -> Float[Tensor, "row d_in"]:
    """A new tensor: each row moves exactly as far as `suppress_latent` moves it, but at random.

    One direction, drawn so that all directions are equally likely, serves every row and every call
    with this `seed`. Leave PyTorch's global random numbers alone. A decoder row may have any length.
    """
    noise = torch.randn(x.shape[1], generator=torch.Generator().manual_seed(seed)).to(x.device)
    direction = noise * sae.W_dec[latent].norm() / noise.norm()
    z = sae.encode(x)[:, latent]
    return x - (strength * z * inside)[:, None] * direction


def force_close(edited: list[int], baseline: list[int], close: int, line_break: int) -> list[int]:
    """The start of a reply that keeps `edited`'s thinking and ends in `close`, the id of "</think>".

    If `edited` closed its block, keep it up to and including its first `close`. If not, keep no
    more of its tokens than `baseline` spent on thinking, and add `line_break` and `close`.
    """
    if close in edited:
        return edited[: edited.index(close) + 1]
    thinking, _ = split_reply(baseline, close, thinking=True)
    return [*edited[: len(thinking)], line_break, close]
