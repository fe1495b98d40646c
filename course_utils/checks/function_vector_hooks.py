"""Checks for the exercises of notebook 02 that read or change a model's activations."""

import torch
from torch import Tensor
from transformer_lens.model_bridge import TransformerBridge

from course_utils.checks import Answer
from course_utils.checks.expecting import call, close, expect, require
from course_utils.checks.tiny import D_MODEL, N_HEADS, N_LAYERS, tiny_gpt2
from course_utils.checks.watching import random_text, require_no_hooks, watching


def check_mean_head_outputs(function: Answer) -> None:
    model = tiny_gpt2()
    prompts = [random_text(n) for n in (2, 6, 4, 3)]
    names = [f"blocks.{layer}.attn.hook_z" for layer in range(N_LAYERS)]
    alone = []
    for prompt in prompts:
        with watching(model, *names) as seen:
            model(prompt)
        everywhere = torch.stack(
            [seen[name][0].view(-1, N_HEADS, model.cfg.d_head) for name in names]
        )
        mistakes = {
            "All positions were averaged: take the last token only.": everywhere.mean(dim=1),
            "This is the first token: take the last.": everywhere[:, 0],
        }
        alone.append(call(function, model, [prompt]))
        expect(alone[-1], everywhere[:, -1], given=str([prompt]), mistakes=mistakes)
    expect(
        call(function, model, prompts),
        sum(alone) / 4,
        given=str(prompts),
        mistakes={
            "The prompts were summed: take their mean.": sum(alone),
            "Only the last prompt was counted.": alone[-1],
        },
        otherwise="One prompt works and several do not. In a padded batch, the last position "
        "of a short prompt is padding.",
    )
    require_no_hooks(model)


def check_patch_one_head(function: Answer) -> None:
    model = tiny_gpt2()
    prompt, z = random_text(4), torch.randn(model.cfg.d_head) + 2
    for layer, head in [(1, 0), (0, 1)]:
        outputs, written = f"blocks.{layer}.attn.hook_z", f"blocks.{layer}.attn.hook_out"
        with watching(model, outputs, written) as plain:
            model(prompt)
        with watching(model, written, "unembed.hook_out") as patched:
            result = call(function, model, prompt, layer, head, z)
        # The layer's output is linear in each head's, so the right change is known beforehand.
        old = plain[outputs][0].view(-1, N_HEADS, len(z))
        W_O, given = model.blocks[layer].attn.W_O, f"{prompt!r}, layer {layer}, head {head}"
        require(
            patched[written].shape == plain[written].shape,
            "The prompt has another length than `model.to_tokens` gives it.",
        )
        change = (patched[written] - plain[written])[0]
        message = "Earlier tokens changed: patch only the last position, in the given layer."
        require(close(change[:-1], 0 * change[:-1]), message, given=given)
        mistakes = {
            "Nothing changed in the given layer: does your hook return its tensor?": 0 * change[-1],
            "`z` was added to the head's output, and should replace it.": z @ W_O[head],
            "Every head of the layer was patched.": torch.einsum("hd,hdm->m", z - old[-1], W_O),
        }
        expect(
            change[-1],
            (z - old[-1, head]) @ W_O[head],
            given=given,
            mistakes=mistakes,
            otherwise="The layer's output is not what replacing this one head would give.",
        )
        logits = patched["unembed.hook_out"][0, -1]
        mistakes = {
            "These are logits: return log-probabilities.": logits,
            "These are probabilities: return log-probabilities.": logits.softmax(dim=-1),
        }
        expect(result, logits - logits.logsumexp(dim=-1), given=given, mistakes=mistakes)


def _generated(model: TransformerBridge, prompt: str, layer: int, vector: Tensor) -> str:
    """Three tokens from Hugging Face's cached generation, whose first step reads the prompt."""

    def add(residual: Tensor, hook: object) -> Tensor:
        if residual.shape[1] > 1:
            residual[0, -1] += vector
        return residual

    tokens = model.to_tokens(prompt)
    with model.hooks(fwd_hooks=[(f"blocks.{layer}.hook_resid_post", add)]):
        output = model.original_model.generate(
            tokens,
            attention_mask=torch.ones_like(tokens),
            max_new_tokens=3,
            do_sample=False,
            eos_token_id=model.cfg.d_vocab,
            pad_token_id=0,
        )
    return model.to_string(output[0, -3:])


def check_steered_reply(function: Answer) -> None:
    model = tiny_gpt2()

    def same(a: str, b: str) -> bool:
        return "".join(a.split()) == "".join(b.split())

    for layer in (0, 1, 2, 0, 1, 0):
        prompt, vector = random_text(4), 6 * torch.randn(D_MODEL)
        onward = f"blocks.{layer + 1}.ln1.hook_in" if layer < 2 else "ln_final.hook_in"
        with watching(model, onward) as plain:
            model(prompt)
        with watching(model, onward) as steered:
            reply = call(function, model, prompt, layer, vector, 3)
        require(isinstance(reply, str), "Return the reply as text.", actual=reply)
        given = f"{prompt!r}, layer {layer}, 3 tokens"
        # An answer that keeps a cache shows only its newest token, and is judged by its text.
        if steered[onward].shape[1] > 5:
            change = steered[onward][0, :5] - plain[onward][0]
            mistakes = {
                "The prompt's last token was not steered on the final step. Steer on every step, "
                "and remember where the prompt ended, since position -1 moves.": 0 * change,
                "The vector was added at every position.": vector.expand_as(change),
            }
            expect(
                change,
                torch.eye(5)[4, :, None] * vector,
                given=given,
                mistakes=mistakes,
                otherwise="Add the vector to what is at `hook_resid_post`, at the prompt's last token "
                "only. The prompt starts with BOS.",
            )
        expected = _generated(model, prompt, layer, vector)
        message = "The reply is not the likeliest 3 tokens, or later tokens were steered too."
        if "".join(prompt.split()) in "".join(reply.split()):
            message = "The reply includes the prompt: return only the new tokens."
        require(same(reply, expected), message, given=given, expected=expected, actual=reply)


def check_reply_fluency(function: Answer) -> None:
    model = tiny_gpt2()
    for length in (3, 1):
        prompt, reply = random_text(4), " " + random_text(length)
        tokens = model.to_tokens(prompt + reply)
        # TransformerLens's own loss at a position is minus the next token's log-probability.
        logprobs = -model(tokens, return_type="loss", loss_per_token=True)[0]
        raw = model(tokens)[0, 4:-1][range(length), tokens[0, 5:]]
        late = model(tokens)[0, 5:].log_softmax(dim=-1)[range(length), tokens[0, 5:]]
        mistakes = {
            "The log-probabilities were summed: take their mean.": logprobs[4:].sum(),
            "These are logits: apply log_softmax over the vocabulary.": raw.mean(),
            "The sign is reversed: this is a loss.": -logprobs[4:].mean(),
            "The prompt's tokens were scored too.": logprobs.mean(),
            "Off by one: a token is predicted by the logits one position earlier.": late.mean(),
        }
        expect(
            call(function, model, prompt, reply),
            logprobs[4:].mean(),
            given=f"prompt {prompt!r}, reply {reply!r}",
            mistakes=mistakes,
            otherwise="The value is off. Normalise over the vocabulary, and tokenise the reply "
            "unchanged, with `prepend_bos=False`.",
        )
