"""Answers to the exercises of notebook 02, function vectors."""

import torch
from jaxtyping import Float
from torch import Tensor
from transformer_lens.model_bridge import TransformerBridge


def without_leaks(
    pairs: list[tuple[str, str]], held_out: list[tuple[str, str]]
) -> list[tuple[str, str]]:
    """Those of `pairs`, in order, that share no word with any pair in `held_out`.

    A word counts whether it is an input or an output, and whatever its case.
    """
    taken = {word.casefold() for pair in held_out for word in pair}
    return [pair for pair in pairs if not any(word.casefold() in taken for word in pair)]


def clean_and_corrupted(
    demonstrations: list[tuple[str, str]], query: str, template: str
) -> tuple[str, str]:
    """Two prompts that end by asking for `query`: one demonstrates the task and one does not.

    A demonstration is `template.format(input)`, a space, its output and two newlines. After the
    demonstrations comes `template.format(query)`, and nothing more. In the corrupted prompt
    each input gets the *previous* demonstration's output, and the first gets the last one's.
    """
    inputs = [word for word, _ in demonstrations]
    outputs = [word for _, word in demonstrations]

    def prompt(answers: list[str]) -> str:
        shown = [f"{template.format(x)} {y}\n\n" for x, y in zip(inputs, answers, strict=True)]
        return "".join(shown) + template.format(query)

    return prompt(outputs), prompt(outputs[-1:] + outputs[:-1])


def gives_answer(reply: str, answer: str) -> bool:
    """Whether `reply` opens with the whole of `answer`, and not with a longer word.

    Case and leading whitespace are ignored. Anything may follow but a letter or a digit.
    """
    reply, answer = reply.lstrip().casefold(), answer.casefold()
    following = reply[len(answer) : len(answer) + 1]
    return reply.startswith(answer) and not following.isalnum()


def mean_head_outputs(
    model: TransformerBridge, prompts: list[str]
) -> Float[Tensor, "layer head d_head"]:
    """Every head's output, `hook_z`, at the last token, averaged over `prompts`.

    The prompts may differ in length. Tokenise them with `model.to_tokens`.
    """
    names = [f"blocks.{layer}.attn.hook_z" for layer in range(model.cfg.n_layers)]
    outputs = []
    for prompt in prompts:
        _, cache = model.run_with_cache(model.to_tokens(prompt), names_filter=names)
        outputs.append(torch.stack([cache[name][0, -1] for name in names]))
    return torch.stack(outputs).mean(dim=0)


def patch_one_head(
    model: TransformerBridge, prompt: str, layer: int, head: int, z: Float[Tensor, " d_head"]
) -> Float[Tensor, " d_vocab"]:
    """The next token's log-probabilities when one head's output is replaced by `z`.

    Only that head changes, and only at the prompt's last token. No hook stays on the model.
    """

    def patch(outputs: Tensor, hook: object) -> Tensor:
        outputs = outputs.clone()
        outputs[0, -1, head] = z
        return outputs

    hooks = [(f"blocks.{layer}.attn.hook_z", patch)]
    logits = model.run_with_hooks(model.to_tokens(prompt), fwd_hooks=hooks)
    return logits[0, -1].log_softmax(dim=-1)


def strongest_heads(
    effects: Float[Tensor, "prompt layer head"], count: int
) -> list[tuple[int, int]]:
    """The `count` heads with the highest mean effect, as (layer, head) in ints, highest first."""
    mean = effects.mean(dim=0)
    ranked = mean.flatten().topk(count).indices.tolist()
    return [divmod(index, mean.shape[1]) for index in ranked]


def function_vector(
    mean_z: Float[Tensor, "layer head d_head"],
    W_O: Float[Tensor, "layer head d_head d_model"],
    heads: list[tuple[int, int]],
) -> Float[Tensor, " d_model"]:
    """The sum of what `heads`, given as (layer, head), write to the residual stream on average."""
    written = [mean_z[layer, head] @ W_O[layer, head] for layer, head in heads]
    return torch.stack(written).sum(dim=0)


def steered_reply(
    model: TransformerBridge,
    prompt: str,
    layer: int,
    vector: Float[Tensor, " d_model"],
    n_tokens: int,
) -> str:
    """The next `n_tokens` tokens as text, taking the likeliest token each time, with no early stop.

    `vector` is added to the residual stream after block `layer`, at the *prompt's* last token
    and nowhere else. The text leaves out the prompt. No hook stays on the model.
    """
    tokens = model.to_tokens(prompt)
    last = tokens.shape[1] - 1

    def steer(residual: Tensor, hook: object) -> Tensor:
        residual = residual.clone()
        residual[0, last] += vector
        return residual

    hooks = [(f"blocks.{layer}.hook_resid_post", steer)]
    for _ in range(n_tokens):
        logits = model.run_with_hooks(tokens, fwd_hooks=hooks)
        tokens = torch.cat([tokens, logits[:, -1:].argmax(dim=-1)], dim=1)
    return model.to_string(tokens[0, last + 1 :])


def reply_fluency(model: TransformerBridge, prompt: str, reply: str) -> float:
    """The mean log-probability of the tokens of `reply`, when it follows `prompt`.

    The prompt gets its usual BOS, and its own tokens are not scored. The reply is tokenised by
    itself, with no BOS.
    """
    prompt_tokens = model.to_tokens(prompt)[0]
    reply_tokens = model.to_tokens(reply, prepend_bos=False)[0]
    logprobs = model(torch.cat([prompt_tokens, reply_tokens])[None])[0].log_softmax(dim=-1)
    predicting = logprobs[len(prompt_tokens) - 1 : -1]
    return float(predicting.gather(1, reply_tokens[:, None]).mean())
