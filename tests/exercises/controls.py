import numpy as np
import torch
from torch.nn.functional import cosine_similarity

from tests.exercises import Case, Mistake


def signs_by_vectors(z, directions, mean):
    written = z.mean(0)[:, None] * directions
    return {
        "share": written @ mean / (mean @ mean),
        "cosine": cosine_similarity(directions, mean[None]),
        "variation": (z - z.mean(0)).square().mean(0).sqrt() / z.mean(0),
        "rate": z.count_nonzero(0) / len(z),
    }


def hold_by_decoding(x, inside, sae, latent, mean):
    z = sae.encode(x)
    z[:, latent] = mean
    return torch.where(inside[:, None], sae.decode(z) + x - sae(x), x)


def push_by_numpy(x, inside, sae, latent, strength, seed):
    noise = x.new_tensor(np.random.default_rng(seed).normal(size=x.shape[1]))
    sizes = (strength * sae.encode(x)[:, [latent]] * sae.W_dec[latent]).norm(dim=1)
    return x + torch.outer(sizes * inside, noise / noise.norm())


def close_by_walking(edited, baseline, close, line_break):
    if close not in edited:
        edited = [*edited[: [*baseline, close].index(close)], line_break]
    return [*edited[: [*edited, close].index(close)], close]


SEEDED = ", generator=torch.Generator().manual_seed(seed)"
CASES = {
    "bias_signs": Case(
        signs_by_vectors,
        [
            Mistake(".float().mean(0)", ".sum(0)", "is a count"),
            Mistake("z > 0", "z >= 0", "counts zeros"),
            Mistake(", correction=0", "", "correction"),
            Mistake(") / level", ")", "not yet divided"),
            Mistake(" / directions.norm(dim=1)", "", "each direction's length"),
            Mistake("mean.square().sum()", "mean.norm()", "again"),
            Mistake('"cosine":', '"cos":', "keys"),
        ],
    ),
    "hold_at_mean": Case(
        hold_by_decoding,
        [
            Mistake("(mean - z)", "mean", "still there"),
            Mistake("(mean - z)", "-z", "switches the latent off"),
            Mistake("(mean - z)", "(z - mean)", "reversed"),
            Mistake("* inside", "* inside * (z > 0)", "not firing"),
            Mistake("(mean - z)", "(z.mean() - z)", "batch's mean"),
            Mistake(" * inside", "", "outside"),
        ],
    ),
    "push_randomly": Case(
        push_by_numpy,
        [
            Mistake(" * sae.W_dec[latent].norm()", "", "length 1"),
            Mistake(" / noise.norm()", "", "Each row should move"),
            Mistake("strength * z", "z", "strength is not used"),
            Mistake("strength * z", "strength", "moves alike"),
            Mistake(" * inside", "", "outside"),
            Mistake(SEEDED, "", "global"),
            Mistake("manual_seed(seed)", "manual_seed(0)", "use `seed`"),
            Mistake("torch.randn", "torch.rand", "lean one way"),
            Mistake("* direction", "* sae.W_dec[latent]", "own direction"),
            Mistake(".to(x.device)", "", "on a GPU"),
        ],
    ),
    "force_close": Case(
        close_by_walking,
        [
            Mistake("*edited[: len(thinking)]", "*thinking", "baseline's thinking"),
            Mistake("[: len(thinking)]", "", "not cut"),
            Mistake("len(thinking)", "len(baseline)", "not its answer"),
            Mistake("line_break, close]", "close]", "line break"),
            Mistake("(close) + 1", "(close)", "Keep the `close`"),
            Mistake("if close in edited", "if False", "kept whole"),
        ],
    ),
}
