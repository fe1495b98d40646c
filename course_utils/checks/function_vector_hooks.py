"""Checks for the exercises of notebook 02 that read or change a model's activations."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from tokenizers import Regex, decoders
from torch import Tensor
from transformer_lens.model_bridge import TransformerBridge

from course_utils.checks import Answer
from course_utils.checks.expecting import call, call_for_tensor, close, expect, require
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
        alone.append(call_for_tensor(function, model, [prompt]))
        expect(
            alone[-1],
            everywhere[:, -1],
            given=str([prompt]),
            mistakes=mistakes,
            otherwise="Read `hook_z` at the last token, and keep the BOS that `to_tokens` adds.",
        )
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
            result = call_for_tensor(function, model, prompt, layer, head, z)
        # The layer's output is linear in each head's, so the right change is known beforehand.
        old = plain[outputs][0].view(-1, N_HEADS, len(z))
        W_O, given = model.blocks[layer].attn.W_O, f"{prompt!r}, layer {layer}, head {head}"
        require(
            patched[written].shape == plain[written].shape,
            "The prompt has the wrong length: tokenise it with `model.to_tokens`, BOS and all.",
        )
        change = (patched[written] - plain[written])[0]
        message = (
            "Earlier tokens changed: patch only the last position, in the given layer. "
            "The axes of `hook_z` are [batch, pos, head, d_head]."
        )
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


@contextmanager
def _with_real_spacing(model: TransformerBridge) -> Iterator[None]:
    """Decode as a real tokenizer does, with nothing between tokens. "hill" becomes a newline."""
    backend = model.tokenizer.backend_tokenizer
    usual, backend.decoder = backend.decoder, decoders.Replace(Regex("^hill$"), "\n")
    try:
        yield
    finally:
        backend.decoder = usual


def _require_the_text_as_it_comes(function: Answer, model: TransformerBridge) -> None:
    """Make the model repeat one token, so that the reply is known whatever the steering does."""
    end = model.tokenizer.eos_token
    for token, text, count, message in [
        (" owl", " owl", 2, "Return the text of the 2 likeliest new tokens, and nothing else."),
        (
            "hill",
            "\n",
            4,
            "Newlines are part of the reply: do not strip it, or stop at a line's end.",
        ),
        (end, end, 3, "The end-of-text token counts like any other: do not stop at it or drop it."),
    ]:
        favour = 100 * torch.eye(model.cfg.d_vocab)[model.tokenizer.convert_tokens_to_ids(token)]
        prompt = "the cat sat on"
        with model.hook_dict["unembed.hook_out"].register_forward_hook(
            lambda module, args, logits, favour=favour: logits + favour
        ):
            reply = call(function, model, prompt, 0, torch.randn(D_MODEL), count)
        require_no_hooks(model)
        require(isinstance(reply, str), "Return the reply as text.", actual=reply)
        if prompt in reply:
            message = "The reply includes the prompt: return only the new tokens."
        elif reply == "owl owl":
            message = "The leading space is part of the reply: do not strip it."
        elif reply.endswith(text * count):
            message = "Something comes before the reply: cut the prompt off as tokens, not as text."
        given = f"{prompt!r}, {count} tokens, from a model that always says {text!r}"
        require(
            reply == text * count,
            message,
            given=given,
            expected=repr(text * count),
            actual=repr(reply),
        )


def _require_the_steering(function: Answer, model: TransformerBridge, layer: int) -> None:
    prompt, vector = random_text(4), 6 * torch.randn(D_MODEL)
    onward = f"blocks.{layer + 1}.ln1.hook_in" if layer < 2 else "ln_final.hook_in"
    with watching(model, "embed.hook_in", onward) as steered:
        reply = call(function, model, prompt, layer, vector, 3)
    given, tokens = f"{prompt!r}, layer {layer}, 3 tokens", steered["embed.hook_in"]
    # An answer that keeps a cache shows only its newest token, and is judged by its text.
    if tokens.shape[1] > 5:
        require(
            torch.equal(tokens[:, :5], model.to_tokens(prompt)),
            "The run does not start with the prompt as `model.to_tokens` gives it, with one BOS.",
        )
        with watching(model, onward) as plain:
            model(tokens)
        position = torch.arange(tokens.shape[1])[:, None]
        mistakes = {
            "Nothing was added on the final step. Steer on every step, and return the tensor from "
            "your hook.": (position < 0) * vector,
            "The vector follows the newest token. Remember where the prompt ended, since position "
            "-1 moves.": (position == position[-1]) * vector,
            "The vector was added at every position.": (position >= 0) * vector,
            "The new tokens were steered too: steer one position only.": (position >= 4) * vector,
        }
        expect(
            (steered[onward] - plain[onward])[0],
            (position == 4) * vector,
            given=given,
            mistakes=mistakes,
            otherwise="Add the vector to what is at `hook_resid_post`, at the prompt's last token "
            "only. The prompt starts with BOS.",
        )
    expected = _generated(model, prompt, layer, vector)
    message = "The reply is not the likeliest 3 tokens, with only the prompt's last token steered."
    require(reply == expected, message, given=given, expected=repr(expected), actual=repr(reply))


def check_steered_reply(function: Answer) -> None:
    model = tiny_gpt2()
    with _with_real_spacing(model):
        _require_the_text_as_it_comes(function, model)
        for layer in (0, 1, 2, 0, 1, 0):
            _require_the_steering(function, model, layer)


def check_reply_fluency(function: Answer) -> None:
    model = tiny_gpt2()
    usual = (
        "The value is off. Normalise over the vocabulary, keep the prompt's BOS, and tokenise the "
        "reply unchanged, with `prepend_bos=False`."
    )
    merged = (
        "Tokenise the reply by itself: joined as text, it can merge with the prompt's last word."
    )
    for space, length, otherwise in [(" ", 3, usual), (" ", 1, usual), ("", 3, merged)]:
        prompt, reply = random_text(4), space + random_text(length)
        pieces = [model.tokenizer.bos_token, *re.findall(r" ?\w+", f"{prompt}|{reply}")]
        tokens = torch.tensor([model.tokenizer.convert_tokens_to_ids(pieces)])
        # TransformerLens's own loss at a position is minus the next token's log-probability.
        logprobs = -model(tokens, return_type="loss", loss_per_token=True)[0]
        raw = model(tokens)[0, 4:-1][range(length), tokens[0, 5:]]
        late = model(tokens)[0, 5:].log_softmax(dim=-1)[range(length), tokens[0, 5:]]
        mistakes = {
            "The log-probabilities were summed: take their mean.": logprobs[4:].sum(),
            "These are logits: apply log_softmax over the vocabulary.": raw.mean(),
            "These are probabilities: average their logarithms.": logprobs[4:].exp().mean(),
            "The sign is reversed: this is a loss.": -logprobs[4:].mean(),
            "The prompt's tokens were scored too.": logprobs.mean(),
            "Off by one: a token is predicted by the logits one position earlier.": late.mean(),
        }
        expect(
            call(function, model, prompt, reply),
            logprobs[4:].mean(),
            given=f"prompt {prompt!r}, reply {reply!r}",
            mistakes=mistakes,
            otherwise=otherwise,
        )
