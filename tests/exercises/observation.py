import numpy as np
import torch
from torch.nn import functional

from course_utils.word_lists import MATH_SYMBOLS, REASONING_WORDS
from tests.exercises import Case, Mistake


def prompt_by_stripping(tokenizer, question, thinking, filler=""):
    turn = [{"content": question, "role": "user"}]
    text = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
    ending = "" if thinking else f"{filler}\n</think>\n\n"
    return tokenizer(f"{text.removesuffix('<think>' + chr(10))}<think>\n{ending}").input_ids[1:]


def split_by_loop(reply, close, thinking):
    parts = [[], []]
    for token in reply:
        if thinking and token == close:
            thinking = False
        else:
            parts[not thinking].append(token)
    return parts


def step_by_gathering(x, weights, optimizer, k):
    """As 0.2.0's notebook asked for it, with no `centred`."""
    values, ids = ((x - weights["b_dec"]) @ weights["W_enc"] + weights["b_enc"]).relu().topk(k)
    x_hat = (values[..., None] * weights["W_dec"][ids]).sum(1) + weights["b_dec"]
    loss = functional.mse_loss(x_hat, x, reduction="sum") / len(x)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    weights["W_dec"].data = functional.normalize(weights["W_dec"].data)
    return float(loss.detach())


def sources_by_sorting(z, n):
    _, columns = torch.unravel_index(z.flatten().argsort()[-n:], z.shape)
    return functional.one_hot(columns, z.shape[1]).double().mean(0)


def category_by_table(token):
    word = token.lower().strip()
    tests = {
        "reasoning": word in REASONING_WORDS,
        "number": word.isdecimal(),
        "symbol": word != "" and all(sign in MATH_SYMBOLS for sign in word),
        "variable": word.isalpha() and not word[1:],
        "word": word.isalpha(),
        "other": True,
    }
    return max(tests, key=tests.get)


def peaks_by_sorting(replies, n):
    found = [(*z.max(0), i) for i, z in enumerate(replies) if len(z)]
    return [(i, place) for value, place, i in sorted(found, reverse=True) if value > 0][:n]


TOP_COLUMNS = "z.flatten().topk(n).indices % z.shape[1]"

CASES = {
    "mode_prompt": Case(
        prompt_by_stripping,
        [
            Mistake(", add_special_tokens=False", "", "two start tokens"),
            Mistake('if not text.endswith("<think>\\n")', "if True", "opened twice"),
            Mistake('if not text.endswith("<think>\\n")', "if False", "never opened"),
            Mistake("add_generation_prompt=True, ", "", "generation prompt"),
            Mistake("text += filler + ", "text += ", "filler is missing"),
            Mistake('filler + "\\n</think>\\n\\n"', 'filler + "</think>"', "line breaks"),
            Mistake('not text.endswith("<think>\\n")', '"<think>" not in text', "can mention"),
            Mistake(", tokenize=False", "", "ask it for text"),
            Mistake("\\n", "\\\\n", "one backslash"),
            Mistake('"user"', '"system"', "user's message"),
            Mistake("if not thinking", "if not thinking and filler", "must close the block"),
        ],
    ),
    "split_reply": Case(
        split_by_loop,
        [
            Mistake("reply[end + 1 :]", "reply[end:]", "neither part"),
            Mistake("else len(reply)", "else 0", "all thinking"),
            Mistake("if not thinking:", "if False:", "whole reply is answer"),
            Mistake(" if close in reply else len(reply)", "", "need not hold"),
            Mistake("reply[end + 1 :]", "[t for t in reply[end:] if t != close]", "Only the first"),
        ],
    ),
    "k_schedule": Case(
        lambda step, steps_in_epoch, k_start, k_end: int(
            np.interp(step, [0, steps_in_epoch / 2], [k_start, k_end]) + 0.5
        ),
        [
            Mistake("2 * step", "step", "half an epoch"),
            Mistake("min(1.0, ", "min(9.0, ", "kept falling"),
            Mistake("return round(", "return int(", "rounded down"),
            Mistake("2 * step", "2 * (step % steps_in_epoch)", "began again"),
            Mistake("2 * step", "2 * (step + 1)", "count from 0"),
            Mistake("min(1.0, ", "max(1.0, ", "wrong end"),
            Mistake("2 * step", "step / 2", "two epochs"),
            Mistake("k_start + (k_end - k_start)", "200 - 180", "need not be 200"),
        ],
    ),
    "topk_training_step": Case(
        step_by_gathering,
        [
            Mistake("optimizer.zero_grad()", "pass", "used again"),
            Mistake("norm(dim=1", "norm(dim=0", "each row"),
            Mistake('weights["W_dec"] /= ', 'weights["W_dec"] = weights["W_dec"] / ', "replaced"),
            Mistake(".sum(1).mean()", ".mean()", "averaged over dimensions"),
            Mistake("optimizer.step()", "pass", "did not move"),
            Mistake("optimizer.step()", "optimizer.zero_grad()", "gradient zeroed"),
            Mistake(' + weights["b_dec"] - x', " - x", "lacks b_dec"),
            Mistake(".square().sum(1)", ".norm(dim=1)", "not squared"),
            Mistake("topk_encode(x,", 'topk_encode(x - weights["b_dec"],', "subtracts b_dec"),
            Mistake(".sum(1).mean()", ".sum(0).mean()", "not the reverse"),
            Mistake(".sum(1).mean()", ".sum(1).mean() + 0.1 * z.sum()", "no penalty"),
            Mistake("if centred", "if True", "must read x"),
            Mistake("if centred", "if not centred", "the default"),
            Mistake("(z @", "(z.detach() @", "detached"),
            Mistake("dim=1, keepdim=True", "", "whole matrix"),
        ],
    ),
    "activation_volume": Case(
        lambda z: (torch.einsum("tl->l", z), z.count_nonzero(0)),
        [
            Mistake("z.sum(0),", "z.mean(0),", "is a mean"),
            Mistake("z > 0", "z >= 0", "not a firing"),
            Mistake("z > 0", "z > 1e-6", "Any activation above zero"),
            Mistake("(z > 0).sum(0)", "(z > 0).float().mean(0)", "is a rate"),
            Mistake("(z > 0).sum(0)", "(z > 0).any(0)", "count its tokens"),
            Mistake("z.sum(0),", "z.sum(),", "sums everything"),
        ],
    ),
    "leading_latents": Case(
        lambda volume, tokens, n: (-(1 / tokens) @ volume).argsort()[:n],
        [
            Mistake("(volume / tokens[:, None])", "volume", "most tokens"),
            Mistake(".mean(0)", ".amax(0)", "best difficulty"),
            Mistake("tokens[:, None]", "volume.sum(1, keepdim=True)", "not by its total volume"),
            Mistake(".indices", ".values", "latents' numbers"),
            Mistake(".topk(n).indices", ".argsort()[:n]", "weakest"),
        ],
    ),
    "intensity_summary": Case(
        lambda m: (m.mean(-1), m.max(-1).values, m.var(-1, unbiased=False) ** 0.5),
        [
            Mistake(", correction=0", "", "n - 1"),
            Mistake("means.amax(-1)", "means.max(-1)", "gives two"),
            Mistake("means.mean(-1)", "means.mean(1)", "last dimension"),
            Mistake("means.mean(-1)", "means.mean()", "reduces everything"),
            Mistake("means.mean(-1)", "means.mean(0)", "first dimension"),
            Mistake("means.mean(-1)", "means.numpy().mean(-1)", "should be tensors"),
            Mistake("means.amax(-1)", "means.argmax(-1)", "give its value"),
            Mistake("means.amax(-1)", "means.std(-1, correction=0)", "maximum second"),
        ],
    ),
    "feature_sources": Case(
        sources_by_sorting,
        [
            Mistake(TOP_COLUMNS, "z.argmax(1)[z.amax(1).topk(n).indices]", "only its strongest"),
            Mistake(TOP_COLUMNS, "(z >= z.flatten().topk(n)[0][-1]).nonzero()[:, 1]", "can tie"),
            Mistake(", minlength=z.shape[1]", "", "last latents are missing"),
            Mistake(") / n", ")", "counts"),
            Mistake(") / n", ") / len(z)", "number of tokens"),
            Mistake("% z.shape[1]", "// z.shape[1] % z.shape[1]", "its column"),
        ],
    ),
    "token_category": Case(
        category_by_table,
        [
            Mistake("token.strip()", "token", "Strip the token"),
            Mistake(".lower()", "", "Lower-case"),
            Mistake("if text and set", "if set", "empty once stripped"),
            Mistake("set(text) <= MATH_SYMBOLS", "text in MATH_SYMBOLS", "several characters"),
            Mistake("text.isalpha()", "text.isalpha() and text.isascii()", "any alphabet"),
            Mistake("text.isalpha()", "text.isalpha() or len(text) == 1", "any one character"),
            Mistake("text.isalpha()", "text.isalpha() or len(text) > 1", "letters only"),
        ],
    ),
    "peak_contexts": Case(
        peaks_by_sorting,
        [
            Mistake("replies[i].max()", "replies[i].sum()", "largest activation"),
            Mistake("if values.any()", "if len(values)", "never fires"),
            Mistake("firing = ", "replies = [*filter(len, replies)]; firing = ", "as they were"),
            Mistake("(i, int(replies[i].argmax()))", "(int(replies[i].argmax()), i)", "and then"),
            Mistake("values.any()", "values.max() > 0", "empty reply"),
            Mistake("[:n]", "[: len(torch.ones(len(replies)).topk(n)[0])]", "fewer than n"),
            Mistake("[:n]", "", "no more than n"),
            Mistake("int(replies", "float(replies", "pairs of ints"),
        ],
    ),
}
