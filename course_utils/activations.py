"""Read a model's activations at one hook point, running no layer beyond it."""

from collections.abc import Iterator, Sequence

import torch
from jaxtyping import Float, Int
from sae_lens import SAE
from torch import Tensor
from tqdm.auto import tqdm
from transformer_lens.hook_points import HookPoint
from transformer_lens.model_bridge import TransformerBridge

from course_utils.prompts import pad_right


class Reached(Exception):
    """Ends the forward pass at the hook, which `stop_at_layer` can only do between blocks."""


@torch.no_grad()
def capture(
    model: TransformerBridge,
    tokens: Int[Tensor, "batch pos"],
    hook_name: str,
) -> Float[Tensor, "batch pos ..."]:
    """The activations at `hook_name`. Pad on the right: no position sees what follows it."""
    if hook_name not in model.hook_dict:
        raise ValueError(
            f"{model.cfg.model_name} has no hook point {hook_name!r}. Names look like "
            f"'blocks.N.hook_resid_pre', with N from 0 to {model.cfg.n_layers - 1}."
        )
    found: list[Tensor] = []

    def keep(activations: Tensor, hook: HookPoint) -> None:
        found.append(activations)
        raise Reached

    try:
        model.run_with_hooks(tokens.to(model.cfg.device), fwd_hooks=[(hook_name, keep)])
    except Reached:
        if found[0].shape[:2] != tokens.shape or found[0].ndim < 3:
            raise ValueError(f"{hook_name!r} does not hold one vector for each token.") from None
        return found[0]
    raise ValueError(f"The forward pass of {model.cfg.model_name} never reaches {hook_name!r}.")


def capture_ragged(
    model: TransformerBridge, texts: Sequence[Sequence[int]], hook_name: str
) -> Iterator[tuple[int, Float[Tensor, "pos ..."]]]:
    """Each text's number and its activations after BOS, longest text first."""
    batches = like_lengths([1 + len(text) for text in texts], model.cfg.device)
    for numbers in tqdm(batches, desc="Running the model", leave=False, delay=2):
        tokens, _ = pad_right(model, [texts[number] for number in numbers])
        for number, x in zip(numbers, capture(model, tokens, hook_name), strict=True):
            yield number, x[1 : 1 + len(texts[number])]


def tokens_a_pass(device: str | torch.device) -> int:
    """Enough to keep the hardware busy. On a CPU, more would only fall out of its cache."""
    return 1024 if torch.device(device).type == "cpu" else 16384


def like_lengths(lengths: Sequence[int], device: str | torch.device) -> list[list[int]]:
    """Group the numbers of sequences into batches that need little padding, longest first."""
    batches: list[list[int]] = []
    width = 0
    for number in sorted(range(len(lengths)), key=lambda i: -lengths[i]):
        # A batch closes early, when a quarter full, ahead of a row that would be much padded.
        room = tokens_a_pass(device) / (1 if lengths[number] > 0.85 * width else 4)
        if not batches or (len(batches[-1]) + 1) * width > room:
            batches.append([])
            width = lengths[number]
        batches[-1].append(number)
    return batches


def encode_flat(sae: SAE, x: Float[Tensor, "... d_in"]) -> Float[Tensor, "... d_sae"]:
    """`sae.encode` on vectors of width d_in, even for an SAE that wants its heads apart."""
    return sae.encode(x.unsqueeze(-2) if sae.hook_z_reshaping_mode else x)


def latent_activations(
    model: TransformerBridge, sae: SAE, tokens: Int[Tensor, "batch pos"]
) -> Float[Tensor, "batch pos d_sae"]:
    """The SAE's latents on `tokens`, without attaching it or finishing the forward pass."""
    return encode_flat(sae, capture(model, tokens, sae.cfg.metadata.hook_name).flatten(2))
