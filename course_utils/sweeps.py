"""Ablate every latent in turn, repeating only the work that each ablation can change.

Zeroing a latent changes nothing on prompts where it is silent, nothing before the first position
where it fires, and nothing below the SAE's layer. And only two logits are wanted. So the clean
pass runs once and lends its keys and values to short, batched passes over what is left.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from sae_lens import SAE, SAETransformerBridge
from torch import Tensor
from tqdm.auto import tqdm
from transformers import DynamicCache

from course_utils.activations import decoder_rows, encode_flat, like_lengths
from course_utils.language_models import skips_bos
from course_utils.prompts import require_fit

TOKENS_A_PASS = 2048


class Sweep(NamedTuple):
    latents: Int[Tensor, " latent"]
    effects: Float[Tensor, "latent prompt"]


@torch.no_grad()
def ablation_sweep(
    model: SAETransformerBridge,
    sae: SAE,
    tokens: Int[Tensor, "prompt pos"],
    answers: Int[Tensor, "prompt 2"],
    latents: Sequence[int] | None = None,
) -> Sweep:
    """`ablation_effect` for each of `latents`, or else for every latent that fires after BOS.

    For GPT-2. Padding, on either side, is left out, so each prompt gives what it would alone.
    """
    for latent in [0] if latents is None else latents:
        require_fit(model, sae, latent)
    rows = [_unpadded(row, model.tokenizer.bos_token_id) for row in tokens]
    batches = like_lengths([len(row) for row in rows], tokens.numel(), padding=False)
    passes = [_CleanPass(model, sae, torch.stack([rows[i] for i in some])) for some in batches]
    if latents is None:
        fires = torch.stack([(clean.z[:, 1:] > 0).any(1).any(0) for clean in passes])
        chosen = fires.any(0).nonzero().flatten()
    else:
        chosen = torch.tensor(latents, dtype=torch.long, device=tokens.device)
    effects = passes[0].z.new_zeros(len(chosen), len(tokens))
    for some, clean in zip(batches, passes, strict=True):
        effects[:, some] = clean.effects(chosen, answers[some])
    return Sweep(chosen, effects)


def _unpadded(row: Int[Tensor, " pos"], bos: int) -> Int[Tensor, " own"]:
    """GPT-2 pads with its BOS token, so all but the one just before the text is padding."""
    (text,) = torch.where(row != bos)
    return row[max(0, int(text[0]) - 1) : int(text[-1]) + 1] if len(text) else row[:1]


class _CleanPass:
    """The unedited run, with what a rerun from the SAE's layer needs."""

    def __init__(
        self, model: SAETransformerBridge, sae: SAE, tokens: Int[Tensor, "prompt pos"]
    ) -> None:
        self.model, self.sae = model, sae
        self.hook_name = sae.cfg.metadata.hook_name
        self.layer = int(self.hook_name.split(".")[1])
        self.cache = DynamicCache()
        seen: dict[str, Tensor] = {}
        names = {self.hook_name, f"blocks.{self.layer}.hook_resid_pre"}
        hooks = [(name, lambda x, hook, name=name: seen.update({name: x})) for name in names]
        with model.hooks(hooks):
            output = model.original_model.transformer(
                tokens, past_key_values=self.cache, use_cache=True
            )
        self.final = output.last_hidden_state[:, -1]
        self.x, self.residual = seen[self.hook_name], seen[f"blocks.{self.layer}.hook_resid_pre"]
        self.z = encode_flat(sae, self.x.flatten(2))
        if skips_bos(sae):
            self.z[tokens == model.tokenizer.bos_token_id] = 0

    def effects(
        self, latents: Int[Tensor, " latent"], answers: Int[Tensor, "prompt 2"]
    ) -> Float[Tensor, "latent prompt"]:
        fires, length = self.z[..., latents] > 0, self.z.shape[1]
        first = torch.where(fires.any(1), fires.int().argmax(1), -1)  # [prompt, latent]
        readouts = (self.model.W_U[:, answers[:, 0]] - self.model.W_U[:, answers[:, 1]]).T
        effects = self.z.new_zeros(len(latents), len(answers))
        for start in tqdm(range(length), desc="Ablating", delay=2):
            pairs = (first == start).nonzero()
            for batch in pairs.split(TOKENS_A_PASS // (length - start)) if len(pairs) else []:
                prompts, rows = batch.T
                change = self.rerun_without(latents[rows], prompts, start) - self.final[prompts]
                effects[rows, prompts] = (change * readouts[prompts]).sum(1)
        return effects

    def rerun_without(
        self, latents: Int[Tensor, " row"], prompts: Int[Tensor, " row"], start: int
    ) -> Float[Tensor, "row d_model"]:
        """The normalised final residual of each prompt with its latent gone from `start` on."""
        model, x = self.model, self.x[prompts, start:]
        removed = self.z[prompts, start:, latents, None] * decoder_rows(self.sae, latents)[:, None]
        edited = x - removed.view_as(x)
        length = self.x.shape[1]
        causal = x.new_full((length, length), torch.finfo(x.dtype).min).triu(1)[None, None, start:]
        residual = self.residual[prompts, start:]
        with model.hooks([(self.hook_name, lambda x, hook: edited)]):
            for layer in range(self.layer, model.cfg.n_layers):
                past, kept = DynamicCache(), self.cache.layers[layer]
                past.update(kept.keys[prompts, :, :start], kept.values[prompts, :, :start], layer)
                residual = model.blocks[layer](
                    residual, past_key_values=past, attention_mask=causal
                )
        return model.ln_final(residual[:, -1:])[:, 0]
