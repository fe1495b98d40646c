"""What the most active latents do: Figures 1 to 3 and Tables 1 to 3 (notebook 05)."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from course_utils.word_lists import MATH_SYMBOLS, REASONING_WORDS


def activation_volume(
    z: Float[Tensor, "token d_sae"],
) -> tuple[Float[Tensor, " d_sae"], Int[Tensor, " d_sae"]]:
    """For each latent: its Total Activation Volume, and the number of tokens on which it fires."""
    return z.sum(0), (z > 0).sum(0)


def leading_latents(
    volume: Float[Tensor, "difficulty d_sae"], tokens: Int[Tensor, " difficulty"], n: int
) -> Int[Tensor, " n"]:
    """The `n` latents with the most volume per token, best first, weighing the difficulties alike.

    Row d of `volume` was summed over `tokens[d]` tokens.
    """
    return (volume / tokens[:, None]).mean(0).topk(n).indices


def intensity_summary(
    means: Float[Tensor, "... latent"],
) -> tuple[Float[Tensor, "..."], Float[Tensor, "..."], Float[Tensor, "..."]]:
    """The mean, maximum and standard deviation over the last dimension.

    These latents are all that is described, not a sample, so the variance divides by their number.
    """
    return means.mean(-1), means.amax(-1), means.std(-1, correction=0)


def feature_sources(z: Float[Tensor, "token latent"], n: int) -> Float[Tensor, " latent"]:
    """Each latent's share, from 0 to 1, of the `n` largest entries of `z`.

    One token can supply several entries, and at least `n` are above zero. Entries can tie: count
    exactly `n`, so that the shares add up to 1.
    """
    latents = z.flatten().topk(n).indices % z.shape[1]
    return torch.bincount(latents, minlength=z.shape[1]) / n


def token_category(token: str) -> str:
    """The first of these that fits the token, once it is lower-cased and stripped of white space:

    "reasoning"  it is in REASONING_WORDS
    "number"     it is one or more digits
    "symbol"     it is one or more characters, all in MATH_SYMBOLS
    "variable"   it is one letter, of any alphabet
    "word"       it is several letters
    "other"      anything else
    """
    text = token.strip().lower()
    if text in REASONING_WORDS:
        return "reasoning"
    if text.isdigit():
        return "number"
    if text and set(text) <= MATH_SYMBOLS:
        return "symbol"
    if text.isalpha():
        return "variable" if len(text) == 1 else "word"
    return "other"


def peak_contexts(replies: list[Float[Tensor, " _token"]], n: int) -> list[tuple[int, int]]:
    """(reply, position) of the strongest token in each of the `n` strongest replies, best first.

    `replies` holds one latent's activations on each reply. Leave out a reply that is empty or on
    which the latent never fires, so fewer than `n` may be left. The rest keep their numbers.
    """
    firing = [i for i, values in enumerate(replies) if values.any()]
    best = sorted(firing, key=lambda i: -float(replies[i].max()))[:n]
    return [(i, int(replies[i].argmax())) for i in best]
