"""Right and wrong answers for notebook 02."""

import re
from itertools import product

import torch

from course_utils.prompts import tokenize
from tests.exercises import Case, Mistake


def disjoint_pairs(pairs, held_out):
    def words(pair):
        return set(map(str.lower, pair))

    return [p for p in pairs if all(words(p).isdisjoint(words(other)) for other in held_out)]


def prompts_by_index(demonstrations, query, template):
    return tuple(
        "\n\n".join(
            [
                template.format(word) + " " + demonstrations[i - shift][1]
                for i, (word, _) in enumerate(demonstrations)
            ]
            + [template.format(query)]
        )
        for shift in (0, 1)
    )


def answer_by_pattern(reply, answer):
    return bool(re.match(rf"\s*{re.escape(answer)}(?![^\W_])", reply, re.IGNORECASE))


def mean_over_a_padded_batch(model, prompts):
    tokens, mask = tokenize(model, prompts)
    _, cache = model.run_with_cache(tokens)
    z = torch.stack([cache["z", layer] for layer in range(model.cfg.n_layers)])
    return z[:, range(len(prompts)), mask.sum(1) - 1].mean(1)


def patch_in_place(model, prompt, layer, head, z):
    def patch(outputs, hook):
        outputs[:, -1, head] = z

    with model.hooks(fwd_hooks=[(f"blocks.{layer}.attn.hook_z", patch)]):
        return model(prompt)[0, -1].softmax(-1).log()


def heads_by_sorting(effects, count):
    heads = product(*map(range, effects.shape[1:]))
    return sorted(heads, key=lambda h: -effects[:, h[0], h[1]].sum())[:count]


def vector_by_einsum(mean_z, W_O, heads):
    layers, numbers = map(list, zip(*heads, strict=True))
    return torch.einsum("nd,ndm->m", mean_z[layers, numbers], W_O[layers, numbers])


def reply_with_a_cache(model, prompt, layer, vector, n_tokens):
    def steer(residual, hook):
        residual[:, -1] += vector

    with model.hooks(fwd_hooks=[(f"blocks.{layer}.hook_resid_post", steer)]):
        output = model.original_model(model.to_tokens(prompt), use_cache=True)
    reply = ""
    for _ in range(n_tokens):
        token = output.logits[:, -1:].argmax(-1)
        reply += model.to_string(token[0])
        output = model.original_model(token, past_key_values=output.past_key_values)
    return reply


def fluency_by_cross_entropy(model, prompt, reply):
    ids = model.to_tokens(prompt)[0].tolist()
    tokens = torch.tensor(ids + model.tokenizer.encode(reply, add_special_tokens=False))
    start = len(ids)
    logits = model(tokens[None, :-1])[0, start - 1 :]
    return -torch.nn.functional.cross_entropy(logits, tokens[start:]).item()


CASES = {
    "without_leaks": Case(
        disjoint_pairs,
        [
            Mistake(
                "any(word.casefold() in taken for word in pair)",
                "pair[0].casefold() in taken",
                "whose output",
            ),
            Mistake("in held_out for word in pair", "in held_out for word in pair[:1]", "output"),
            Mistake(".casefold()", "", "case differs"),
        ],
    ),
    "clean_and_corrupted": Case(
        prompts_by_index,
        [
            Mistake("+ template.format(query)", "+ template.format(query) + ' '", "with a space"),
            Mistake("outputs[-1:] + outputs[:-1]", "outputs[1:] + outputs[:1]", "wrong way"),
            Mistake("outputs[-1:] + outputs[:-1]", "outputs[::-1]", "previous output"),
        ],
    ),
    "gives_answer": Case(
        answer_by_pattern,
        [
            Mistake(" and not following.isalnum()", "", "longer word"),
            Mistake("reply.startswith(answer)", "answer.startswith(reply)", "may go on"),
            Mistake("len(answer) + 1]", "]", "more text followed"),
            Mistake(".lstrip()", "", "whitespace"),
            Mistake("answer.casefold()", "answer", "Case"),
            Mistake(
                "not following.isalnum()",
                "answer[-1].isalnum() != following.isalnum()",
                "end in punctuation",
            ),
        ],
    ),
    "mean_head_outputs": Case(
        mean_over_a_padded_batch,
        [
            Mistake("[0, -1]", "[0].mean(dim=0)", "All positions"),
            Mistake(".mean(dim=0)", ".sum(dim=0)", "summed"),
            Mistake(
                "to_tokens(prompt)", "to_tokens(prompts)[prompts.index(prompt)][None]", "padding"
            ),
        ],
    ),
    "patch_one_head": Case(
        patch_in_place,
        [
            Mistake("[0, -1, head]", "[0, :, head]", "Earlier tokens"),
            Mistake("[0, -1, head]", "[0, -1]", "Every head"),
            Mistake("head] = z", "head] += z", "should replace"),
            Mistake("return outputs", "pass", "Nothing changed"),
            Mistake(".log_softmax(dim=-1)", "", "logits"),
        ],
    ),
    "strongest_heads": Case(
        heads_by_sorting,
        [
            Mistake("mean.flatten()", "mean.abs().flatten()", "not by magnitude"),
            Mistake("effects.mean(dim=0)", "effects.amax(dim=0)", "some prompts only"),
            Mistake("effects.mean(dim=0)", "effects.median(dim=0).values", "take the mean"),
            Mistake("in ranked", "in ranked[::-1]", "strongest first"),
            Mistake("mean.shape[1])", "mean.shape[1])[::-1]", "recover layer and head"),
        ],
    ),
    "function_vector": Case(
        vector_by_einsum,
        [
            Mistake(".sum(dim=0)", ".mean(dim=0)", "averaged"),
            Mistake(" @ W_O[layer, head]", "", "own space"),
            Mistake("for layer, head in heads", "for head, layer in heads", "(layer, head)"),
        ],
    ),
    "steered_reply": Case(
        reply_with_a_cache,
        [
            Mistake("residual[0, last]", "residual[0, -1]", "position -1 moves"),
            Mistake("residual[0, last]", "residual[0]", "every position"),
            Mistake("tokens[0, last + 1 :]", "tokens[0]", "includes the prompt"),
            Mistake("hook_resid_post", "hook_resid_pre", "`hook_resid_post`"),
            Mistake("residual[0, last]", "residual[0, last:]", "new tokens were steered"),
            Mistake("return residual", "pass", "Nothing was added"),
            Mistake("to_tokens(prompt)", "to_tokens(prompt, prepend_bos=False)", "one BOS"),
            Mistake("last + 1 :])", "last + 1 :]).strip()", "leading space"),
            Mistake("last + 1 :])", "last + 1 :]).rstrip()", "do not strip"),
            Mistake("last + 1 :])", "last + 1 :]).split('\\n')[0]", "a line's end"),
            Mistake(
                "model.to_string(",
                "model.tokenizer.decode(skip_special_tokens=True, token_ids=",
                "or drop it",
            ),
            Mistake("[0, last + 1 :])", "[0])[len(prompt) :]", "as tokens, not as text"),
            Mistake(
                "dim=1)\n",
                "dim=1)\n        if tokens[0, -1] == model.tokenizer.eos_token_id:\n            break\n",
                "do not stop at it",
            ),
        ],
    ),
    "reply_fluency": Case(
        fluency_by_cross_entropy,
        [
            Mistake("len(prompt_tokens) - 1 : -1", "len(prompt_tokens) :", "Off by one"),
            Mistake(".mean()", ".sum()", "summed"),
            Mistake(".log_softmax(dim=-1)", "", "These are logits"),
            Mistake("reply, prepend_bos=False", "reply", "prepend_bos"),
            Mistake("log_softmax", "softmax", "These are probabilities"),
            Mistake(
                "to_tokens(reply, prepend_bos=False)[0]",
                "to_tokens(prompt + reply)[0, len(prompt_tokens) :]",
                "by itself",
            ),
        ],
    ),
}
