"""See what passes through a model while a student's function runs it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from transformer_lens.model_bridge import TransformerBridge

from course_utils.checks.expecting import require
from course_utils.checks.tiny import WORDS, is_clean


@contextmanager
def watching(model: TransformerBridge, *names: str) -> Iterator[dict[str, Tensor]]:
    """Yield what last reached each hook point, and insist that the student's hooks are removed."""
    seen: dict[str, Tensor] = {}
    handles = [
        model.hook_dict[name].register_forward_hook(
            lambda module, args, output, name=name: seen.update({name: output.detach().clone()})
        )
        for name in names
    ]
    try:
        yield seen
    finally:
        for handle in handles:
            handle.remove()
    require_no_hooks(model)
    require(len(seen) == len(names), "The model was not run to its end.")


def require_no_hooks(model: TransformerBridge) -> None:
    require(
        is_clean(model), "A hook is still attached afterwards, and would change every later run."
    )


def random_text(n_words: int) -> str:
    """Different words from the tiny model's vocabulary, one token each."""
    return " ".join(WORDS[index] for index in torch.randperm(len(WORDS))[:n_words].tolist())
