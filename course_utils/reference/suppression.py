"""Choose latents, and turn them down while the model thinks (notebook 06)."""

import torch
from jaxtyping import Bool, Float, Int
from sae_lens import SAE
from torch import Tensor


def choose_latents(
    volume: Float[Tensor, "problem d_sae"], scored: Bool[Tensor, " problem"], n: int
) -> list[int]:
    """The `n` latents with the most total volume, best first, on the problems not `scored`."""
    return volume[~scored].sum(0).topk(n).indices.tolist()


def thinking_mask(
    tokens: Int[Tensor, "batch pos"], prompt_lengths: Int[Tensor, " batch"], close: int
) -> Bool[Tensor, "batch pos"]:
    """True on the generated tokens that come before their row's first `close`, the id of "</think>".

    Each row is a prompt of its own length and then a reply. If the prompt itself holds `close`, which
    makes the model skip its thinking, the whole row is False.
    """
    generated = torch.arange(tokens.shape[1], device=tokens.device) >= prompt_lengths[:, None]
    return generated & ((tokens == close).cumsum(1) == 0)


def suppress_latent(
    x: Float[Tensor, "row d_in"],
    inside: Bool[Tensor, " row"],
    sae: SAE,
    latent: int,
    strength: float,
) -> Float[Tensor, "row d_in"]:
    """A new tensor: x - strength * z * W_dec[latent] in the rows that are `inside`, else x.

    z is the latent's activation in that row, as `sae.encode` gives it. `strength` can be more than 1.
    """
    z = sae.encode(x)[:, latent]
    return x - (strength * z * inside)[:, None] * sae.W_dec[latent]
