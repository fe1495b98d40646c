"""Run the model over replies that are already written."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from tqdm.auto import tqdm

from course_utils.activations import like_lengths, stop_at_hook, tokens_a_pass
from course_utils.reasoning.generation import Edit
from course_utils.reasoning.reasoner import Reasoner, closing_token, require_finite
from course_utils.reference.suppression import thinking_mask


@torch.no_grad()
def reply_activations(
    reasoner: Reasoner, prompts: Sequence[Sequence[int]], replies: Sequence[Sequence[int]]
) -> Iterator[tuple[int, Float[Tensor, "token d"]]]:
    """Each reply's number, and the block's output on its tokens but not its prompt's.

    Replies come longest first, and no later block is run.
    """
    model = reasoner.model

    def run(tokens: Tensor, keep: Callable[[Tensor], None]) -> None:
        with reasoner.block.register_forward_hook(lambda module, inputs, x: keep(x)):
            model.model(tokens.to(model.device), use_cache=False)

    lengths = [len(prompt) + len(reply) for prompt, reply in zip(prompts, replies, strict=True)]
    batches = like_lengths(lengths, tokens_a_pass(model.device))
    for batch in tqdm(batches, desc="Reading activations", leave=False, delay=2):
        rows = [torch.tensor([*prompts[i], *replies[i]]) for i in batch]
        found = stop_at_hook(partial(run, pad_sequence(rows, batch_first=True)))
        assert found is not None
        for i, x in zip(batch, found, strict=True):
            own = x[len(prompts[i]) : lengths[i]].float()
            require_finite(own)
            yield i, own


@torch.no_grad()
def replay(
    reasoner: Reasoner,
    prompt: list[int],
    reply: list[int],
    edit: Edit | None = None,
    mask: Callable = thinking_mask,
) -> Float[Tensor, "token vocab"]:
    """The logits from which each token of `reply` was drawn, from one pass with `edit` in place."""
    model = reasoner.model
    tokens = torch.tensor([prompt + reply], device=model.device)
    inside = mask(tokens, tokens.new_tensor([len(prompt)]), closing_token(reasoner.tokenizer))[0]

    def hook(module: object, inputs: object, x: Float[Tensor, "1 pos d"]) -> Tensor:
        return edit(x[0].float(), inside)[None].to(x.dtype) if edit else x

    with reasoner.block.register_forward_hook(hook):
        return model(tokens, use_cache=False).logits[0, len(prompt) - 1 : -1].float()
