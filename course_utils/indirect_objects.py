"""Prompts in which one of two names repeats, so that the other should come next."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Int
from torch import Tensor
from transformer_lens.model_bridge import TransformerBridge

from course_utils.prompts import single_tokens, tokenize


class IndirectObjects(NamedTuple):
    prompts: list[str]
    tokens: Int[Tensor, "prompt pos"]
    answers: Int[Tensor, "prompt 2"]  # The name that should come next, then the repeated one.
    repeat: int  # The position of the repeated name's second mention.
    unrepeated: Int[Tensor, "prompt pos"]  # The same prompts, with a new name at the first mention.


def indirect_objects(
    model: TransformerBridge, template: str, names: Sequence[str]
) -> IndirectObjects:
    """Two prompts for each name: it is `{S}`, and either `{A}` or `{B}`, beside the next name.

    `template` has a space before each slot, and every name is one token after a space.
    """
    if len(set(names)) < max(3, len(names)):
        raise ValueError("Give at least three names, all different.")
    if not 0 < template.find(" {A}") < template.find(" {B}") < template.find(" {S}"):
        raise ValueError("The template needs {A}, {B} and {S} in that order, each after a word.")
    ids = single_tokens(model, [f" {name}" for name in names])
    prompts: list[str] = []
    unrepeated: list[str] = []
    for i, subject in enumerate(names):
        other, new = names[(i + 1) % len(names)], names[(i + 2) % len(names)]
        for first, texts in ((subject, prompts), (new, unrepeated)):
            texts += [
                template.format(A=a, B=b, S=subject) for a, b in ((first, other), (other, first))
            ]
    answers = torch.stack([ids.roll(-1), ids], dim=1).repeat_interleave(2, dim=0)
    tokens, _ = tokenize(model, prompts)
    repeat = int((tokens[0] == ids[0]).nonzero().max())
    return IndirectObjects(prompts, tokens, answers, repeat, tokenize(model, unrepeated)[0])
