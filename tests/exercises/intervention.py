import math
import re

import torch
from scipy import stats

from course_utils.reference.trace_metrics import count_latex, count_markers, last_boxed
from course_utils.word_lists import METACOGNITIVE, UNCERTAINTY
from tests.exercises import Case, Mistake


def mask_by_loop(tokens, prompt_lengths, close):
    mask = torch.zeros_like(tokens, dtype=torch.bool)
    for row, ids in enumerate(tokens.tolist()):
        mask[row, prompt_lengths[row] : [*ids, close].index(close)] = True
    return mask


def suppress_by_indexing(x, inside, sae, latent, strength):
    edited = x.clone()
    edited[inside] -= strength * torch.outer(sae.encode(x[inside])[:, latent], sae.W_dec[latent])
    return edited


def markers_by_blanking(text, markers):
    text, total = text.lower().replace("’", "'"), 0
    for marker in sorted(markers, key=len)[::-1]:
        text, count = re.subn(rf"(?<!\w){marker.lower()}(?!\w)", "#", text)
        total += count
    return total


def boxed_by_depth(text):
    for start in reversed([match.end() for match in re.finditer(r"\\boxed\{", text)]):
        depth = 1
        for end in range(start, len(text)):
            depth += (text[end - 1] != "\\") * ((text[end] == "{") - (text[end] == "}"))
            if depth == 0:
                return text[start:end]


def metrics_by_hand(text, tokens, close):
    length = [*tokens, close].index(close)
    counts = count_markers(text, METACOGNITIVE), count_markers(text, UNCERTAINTY), count_latex(text)
    densities = [1000 * count / len(tokens) if tokens else 0 for count in counts]
    return dict(
        zip(["metacognitive", "uncertainty", "latex"], densities, strict=True),
        boxed="</think>" in text and bool(last_boxed(text.split("</think>", 1)[1])),
        length=length,
        distinct=len(set(tokens[:length])) / length if length else math.nan,
    )


def change_by_scipy(before, after, relative):
    def change(old, new, axis=-1):
        return (new - old).mean(axis) / (old.mean(axis) if relative else 1)

    options = {"paired": True, "method": "percentile", "n_resamples": 2000, "rng": 1}
    ends = stats.bootstrap((before, after), change, **options).confidence_interval
    return change(before, after), *ends


MASK = "generated & ((tokens == close).cumsum(1) == 0)"
PERCENTILES = "np.percentile(change(before[picks], after[picks]), [2.5, 97.5])"
NORMAL = "change(before, after) + change(before[picks], after[picks]).std() * np.r_[-2, 2]"

CASES = {
    "choose_latents": Case(
        lambda volume, scored, n: (-(~scored).float() @ volume).argsort().tolist()[:n],
        [
            Mistake("volume[~scored]", "volume", "had a say"),
            Mistake("volume[~scored]", "volume[scored]", "had a say"),
            Mistake(".sum(0)", ".amax(0)", "add the problems up"),
            Mistake(".tolist()", "", "list of ints"),
            Mistake("topk(n)", "topk(3)", "need not be three"),
            Mistake(".indices", ".values", "latents' numbers"),
            Mistake(".topk(n).indices", ".argsort()[:n]", "weakest"),
        ],
    ),
    "thinking_mask": Case(
        mask_by_loop,
        [
            Mistake(">= prompt_lengths", "> prompt_lengths", "first generated token"),
            Mistake(", device=tokens.device", "", "on a GPU"),
            Mistake("return generated & ", "return ", "prompt is marked"),
            Mistake("(tokens == close).cumsum", "((tokens == close) & generated).cumsum", "closes"),
            Mistake("prompt_lengths[:, None]", "prompt_lengths[0]", "its own prompt length"),
            Mistake(".cumsum(1)", "", "every token after"),
            Mistake(MASK, f"torch.tensor(({MASK}).tolist())", "on a GPU"),
        ],
    ),
    "suppress_latent": Case(
        suppress_by_indexing,
        [
            Mistake(" * inside)", ")", "outside the thinking block"),
            Mistake("(strength * z", "((1 - strength) * z", "share removed"),
            Mistake("return x - ", "return torch.where(inside[:, None], sae(x), x) - ", "reconstr"),
            Mistake("return x - (", "return x.sub_(1) + 1 - (", "in place"),
            Mistake("sae.encode(x)", "((x - sae.b_dec) @ sae.W_enc + sae.b_enc).relu()", "TopK"),
            Mistake("sae.encode(x)[:, latent]", "x @ sae.W_dec[latent]", "projects"),
            Mistake("None] * sae.W_dec[latent]", "None] * sae.W_enc[:, latent]", "encoder's"),
            Mistake("None] * sae.W_dec[latent]", "None] * sae.W_dec[latent].mul_(2)", "the SAE's"),
            Mistake("(strength * z", "(min(strength, 1) * z", "more than 1"),
            Mistake("return x - ", "return sae(x) - ", "Every row"),
            Mistake("return x - ", "return x - strength * inside[:, None] * sae.b_dec - ", "b_dec"),
            Mistake("z * inside", "z.where(inside, torch.zeros(len(x)))", "on a GPU"),
        ],
    ),
    "count_markers": Case(
        markers_by_blanking,
        [
            Mistake(", re.IGNORECASE", "", "any case"),
            Mistake('r"\\b(?:"', 'r"(?:"', "whole words"),
            Mistake("reverse=True", "reverse=False", "take the longer"),
            Mistake("""text.replace("’", "'")""", "text", "apostrophe"),
            Mistake("sorted(markers", "sorted(METACOGNITIVE", "passed in"),
            Mistake('r"\\b(?:"', '"\\b(?:"', "string raw"),
            Mistake("sorted(markers", 'sorted([m for m in markers if " " not in m]', "several"),
        ],
    ),
    "count_latex": Case(
        lambda text: sum(
            len(re.findall(p, text)) for p in (r"(?s)\\\(.*?\\\)", r"(?s)\\\[.*?\\\]")
        ),
        [
            Mistake(", re.DOTALL", "", "several lines"),
            Mistake("return len(", 'return text.count("\\\\(") or len(', "never closed"),
            Mistake("return len(", 'return text.count("\\\\)") or len(', "nothing opened"),
        ],
    ),
    "last_boxed": Case(
        boxed_by_depth,
        [
            Mistake("found = text[", "found = found or text[", "last box"),
            Mistake("|\\\\.|", "|", "printed brace"),
            Mistake("found, opened = None", 'found, opened = ""', "return None"),
            Mistake("return found", "return found or None", "empty box"),
            Mistake("return found", 'return text[text.rfind("\\\\") + 1] and found', "a backslash"),
            Mistake('r"\\\\boxed', 'r"\\boxed', "No box was found"),
        ],
    ),
    "reply_metrics": Case(
        metrics_by_hand,
        [
            Mistake("max(1, len(tokens))", "max(1, len(thinking))", "whole reply's"),
            Mistake('text.partition("</think>")[2]', "text", "inside the thinking block"),
            Mistake('text.partition("</think>")[2]', 'text.split("</think>")[-1]', "never closes"),
            Mistake('"length": len(thinking)', '"length": len(tokens)', "count thinking tokens"),
            Mistake("len(thinking),", "len(thinking) * (close in tokens),", "all thinking"),
            Mistake("1000 / max", "1000 * bool(thinking) / max", "still has"),
            Mistake("(text, UNCERTAINTY)", '(text.split("</")[0], UNCERTAINTY)', "thinking alone"),
            Mistake("(text, UNCERTAINTY)", "(text, METACOGNITIVE)", "UNCERTAINTY markers"),
            Mistake("[2]", '[2].split("</think>")[0]', "past a second"),
            Mistake("max(1, len(tokens))", "max(1, len(text))", "characters"),
            Mistake("max(1, len(tokens))", "len(tokens)", "divided by zero"),
            Mistake("thinking, _ =", "_, thinking =", "the answer's"),
            Mistake("set(thinking)", "set(tokens)", "thinking's token ids"),
        ],
    ),
    "paired_change": Case(
        change_by_scipy,
        [
            Mistake("after[picks]", "after[picks[::-1]]", "far too wide"),
            Mistake("[2.5, 97.5]", "[5, 95]", "percentiles"),
            Mistake("default_rng(0)", "default_rng()", "seed the generator"),
            Mistake("new.mean(-1) / old.mean(-1)", "(new / old).mean(-1)", "ratio of the means"),
            Mistake("[2.5, 97.5]", "[0.025, 0.975]", "takes percentages"),
            Mistake("if relative else", "if False else", "other kind"),
            Mistake("(2000, len(before))", "(2000, 2000)", "far too narrow"),
            Mistake("integers(len(before),", "integers(len(before) - 1,", "never drawn"),
            Mistake(PERCENTILES, NORMAL, "plain percentiles"),
        ],
    ),
}
