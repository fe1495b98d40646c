"""Read, find and test the latents of a real SAE (notebook 03)."""

from collections.abc import Sequence

import torch
from jaxtyping import Bool, Float, Int
from sae_lens import SAE, SAETransformerBridge
from torch import Tensor
from transformer_lens.hook_points import HookPoint


def cache_latents(
    model: SAETransformerBridge, sae: SAE, tokens: Int[Tensor, "batch pos"]
) -> tuple[Float[Tensor, "batch pos vocab"], Float[Tensor, "batch pos d_sae"]]:
    """The model's logits, unchanged by the SAE, and the SAE's latents, from one forward pass.

    Leaves nothing attached.
    """
    name = model.get_sae_hook_name(sae, "hook_sae_acts_post")
    logits, cache = model.run_with_cache_with_saes(
        tokens, saes=[sae], use_error_term=True, names_filter=name
    )
    return logits, cache[name]


def firing_density(
    z: Float[Tensor, "batch pos d_sae"], counted: Bool[Tensor, "batch pos"]
) -> Float[Tensor, " d_sae"]:
    """For each latent, the share of the counted tokens on which it is above zero."""
    return (z > 0)[counted].float().mean(0)


def top_examples(activations: Float[Tensor, "passage pos"], k: int) -> list[tuple[int, int]]:
    """(passage, position) of the peaks of the k passages that peak highest, highest first.

    A passage where the latent is silent is no example, so there may be fewer than k.
    """
    peaks, positions = activations.max(1)
    best = peaks.argsort(descending=True)[:k].tolist()
    return [(passage, int(positions[passage])) for passage in best if peaks[passage] > 0]


def quantile_examples(
    activations: Float[Tensor, "passage pos"], quantiles: Sequence[float]
) -> list[tuple[int, int]]:
    """For each quantile q, the (passage, position) of one token where the latent fires.

    Sort the n tokens above zero from weakest to strongest, and take number round(q (n - 1)),
    counting from 0. At least one token fires.
    """
    firing = activations > 0
    places = firing.nonzero()[activations[firing].argsort()].tolist()
    return [tuple(places[round(q * (len(places) - 1))]) for q in quantiles]


def direct_logits(
    direction: Float[Tensor, " d_model"],
    gain: Float[Tensor, " d_model"],
    W_U: Float[Tensor, "d_model vocab"],
) -> Float[Tensor, " vocab"]:
    """What a residual direction adds to each logit, up to LayerNorm's division by a scalar.

    Centre the direction, multiply by the gain, unembed, and centre the result over the vocabulary.
    """
    logits = ((direction - direction.mean()) * gain) @ W_U
    return logits - logits.mean()


def contrast_latents(
    present: Float[Tensor, "prompt d_sae"], absent: Float[Tensor, "other d_sae"], k: int
) -> Int[Tensor, " k"]:
    """The k latents whose mean over `present` most exceeds their mean over `absent`, best first."""
    return (present.mean(0) - absent.mean(0)).topk(k).indices


def latent_attribution(
    z: Float[Tensor, " d_sae"],
    W_dec: Float[Tensor, "d_sae d_model"],
    readout: Float[Tensor, " d_model"],
) -> Float[Tensor, " d_sae"]:
    """Each latent's share of (z W_dec) · readout. The shares add up to that number."""
    return z * (W_dec @ readout)


def ablation_effect(
    model: SAETransformerBridge,
    sae: SAE,
    tokens: Int[Tensor, "batch pos"],
    answers: Int[Tensor, "batch 2"],
    latent: int,
) -> Float[Tensor, " batch"]:
    """How each prompt's logit difference changes when `latent` is zeroed at every position.

    The logit difference is the last position's logit for `answers[:, 0]` minus that for
    `answers[:, 1]`. Return ablated minus original, keep the error term, and leave nothing attached.
    """

    def zero(z: Float[Tensor, "batch pos d_sae"], hook: HookPoint) -> Tensor:
        return z.index_fill(-1, torch.tensor(latent, device=z.device), 0)

    ablated = model.run_with_hooks_with_saes(
        tokens, saes=[sae], use_error_term=True, fwd_hooks=[(model.get_sae_hook_name(sae), zero)]
    )
    change = (ablated[:, -1] - model(tokens)[:, -1]).gather(1, answers)
    return change[:, 0] - change[:, 1]
