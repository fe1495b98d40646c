"""Greedy replies to many prompts under many steering vectors, reading each prompt only once."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor
from tqdm.auto import tqdm
from transformer_lens.model_bridge import TransformerBridge

from course_utils.activations import like_lengths
from course_utils.identity import model_identity
from course_utils.recorded import recorded

CACHED_TOKENS_IN_A_BATCH = 3000
STOPPED = -1


class Steer(NamedTuple):
    """Add `vector` after block `layer`, at the prompt's last token."""

    layer: int
    vector: Float[Tensor, " d_model"]


def steered_replies(
    model: TransformerBridge,
    prompts: Sequence[str],
    steers: Sequence[Steer],
    n_tokens: int,
    answers: Sequence[str] | None = None,
) -> list[list[str]]:
    """What `steered_reply` gives, as `replies[steer][prompt]`. The result is recorded.

    With `answers`, a reply stops as soon as it is settled whether it gives its prompt's answer.
    """
    key = {
        "version": 2,
        "model": model_identity(model),
        "prompts": list(prompts),
        "answers": answers and list(answers),
        "layers": [int(layer) for layer, _ in steers],
        "n_tokens": n_tokens,
    }
    tokens = recorded(
        "replies",
        key,
        lambda: {"tokens": _generate(model, prompts, steers, n_tokens, answers)},
        vectors=torch.stack([vector.cpu() for _, vector in steers]),
    )["tokens"]
    return [[_text(model, reply) for reply in replies] for replies in tokens]


def _text(model: TransformerBridge, reply: Int[Tensor, " pos"]) -> str:
    return model.to_string(reply[reply != STOPPED])


@torch.no_grad()
def _generate(
    model: TransformerBridge,
    prompts: Sequence[str],
    steers: Sequence[Steer],
    n_tokens: int,
    answers: Sequence[str] | None,
) -> Int[Tensor, "steer prompt pos"]:
    replies = torch.full((len(steers), len(prompts), n_tokens), STOPPED, dtype=torch.int32)
    sequences = [model.to_tokens(prompt) for prompt in prompts]
    lengths = [sequence.shape[1] + n_tokens for sequence in sequences]
    batches = like_lengths(lengths, CACHED_TOKENS_IN_A_BATCH // len(steers), padding=False)
    for rows in tqdm(batches, "Steering", leave=False):
        tokens = torch.cat([sequences[row] for row in rows])
        prefix = model.original_model(tokens[:, :-1], use_cache=True, logits_to_keep=1)
        cache = prefix.past_key_values
        cache.batch_repeat_interleave(len(steers))
        running = [(steer, row) for row in rows for steer in range(len(steers))]
        latest = tokens[:, -1:].repeat_interleave(len(steers), dim=0)
        hooks = _hooks([steers[steer] for steer, _ in running])
        for step in range(n_tokens):
            # Later steps need no hook: the steered token's keys and values are in the cache.
            with model.hooks(fwd_hooks=hooks if step == 0 else []):
                latest = model.original_model(latest, past_key_values=cache).logits.argmax(dim=-1)
            going = []
            for index, token in enumerate(latest[:, 0].tolist()):
                steer, row = running[index]
                replies[steer, row, step] = token
                if not answers or _unsettled(_text(model, replies[steer, row]), answers[row]):
                    going.append(index)
            if not going:
                break
            cache.batch_select_indices(torch.tensor(going, device=latest.device))
            running, latest = [running[index] for index in going], latest[going]
    return replies


def _hooks(steers: Sequence[Steer]) -> list:
    """Hooks that apply `steers[i]` to row `i` of a batch."""
    vectors = torch.stack([steer.vector for steer in steers])
    layers = torch.tensor([steer.layer for steer in steers], device=vectors.device)

    def add(residual: Tensor, hook: object, layer: int) -> Tensor:
        return residual + (vectors * (layers == layer)[:, None])[:, None].to(residual.device)

    return [(f"blocks.{i}.hook_resid_post", partial(add, layer=i)) for i in set(layers.tolist())]


def _unsettled(reply: str, answer: str) -> bool:
    # A token can end partway through a character, which then decodes as U+FFFD.
    return answer.casefold().startswith(reply.lstrip().rstrip("\ufffd").casefold())
