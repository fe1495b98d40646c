import torch
from torch.nn import functional

from tests.exercises import Case, Mistake


def topk_by_threshold(x, W_enc, b_enc, b_dec, k):
    before = functional.linear(x - b_dec, W_enc.T, b_enc).clamp(min=0)
    return before * (before >= before.sort(-1).values[..., [-k]])


def loss_by_norms(x, x_hat, z, l1):
    return functional.mse_loss(x_hat, x, reduction="sum") / len(x) + l1 * z.norm(1, dim=1).mean()


CASES = {
    "toy_forward": Case(
        lambda f, W, b: torch.clamp(torch.einsum("bf,fd,gd->bg", f, W, W) + b, min=0),
        [
            Mistake(".relu()", "", "negative value survived"),
            Mistake(" + b).relu()", ").relu() + b", "added after the ReLU"),
            Mistake("W.T", "W.T.detach()", "two uses of W"),
            Mistake("features @ W @", "(features @ W).relu() @", "storing is linear"),
        ],
    ),
    "relu_encode": Case(
        lambda x, W, b, b_dec: functional.relu(functional.linear(x, W.T, b - b_dec @ W)),
        [
            Mistake("((x - b_dec) @", "(x.sub_(b_dec) @", "in place"),  # And spoils no later check.
            Mistake("((x - b_dec) @", "(x @", "not subtracted"),
            Mistake(" + b_enc).relu()", ").relu() + b_enc", "added after the ReLU"),
            Mistake(".relu()", "", "ReLU is missing"),
        ],
    ),
    "decode": Case(
        lambda z, W_dec, b_dec: (z[..., None] * W_dec).sum(-2) + b_dec,
        [
            Mistake("@ W_dec + b_dec", "@ W_dec", "b_dec is missing"),
            Mistake("z @ W_dec + b_dec", "(z @ W_dec + b_dec).relu()", "no ReLU"),
        ],
    ),
    "topk_encode": Case(
        topk_by_threshold,
        [
            Mistake(
                "values, indices = before.topk(k, dim=-1)",
                "indices = before.abs().topk(k).indices; values = before.gather(-1, indices)",
                "not by magnitude",
            ),
            Mistake("values.relu()", "values", "apply ReLU"),
            Mistake("topk(k,", "topk(k - 1,", "k-th largest is kept too"),
            Mistake(".scatter(-1, indices, values.relu())", "", "keep its result"),
            Mistake("topk(k,", "topk(before.shape[-1],", "Nothing was dropped"),
            Mistake("zeros_like(before)", "zeros(before.shape)", "fail on a GPU"),
            Mistake("values.relu()", "values.relu().detach()", "No gradient"),
        ],
    ),
    "sae_loss": Case(
        loss_by_norms,
        [
            Mistake(".square().sum(-1)", ".square().mean(-1)", "averaged over dimensions"),
            Mistake("z.abs()", "z.detach().abs()", "No gradient reaches z"),
            Mistake("z.abs()", "(z > 0)", "counts latents"),
            Mistake("z.abs().sum(-1)", "z.norm(dim=-1)", "L2 norm"),
            Mistake("z.abs().sum(-1)", "z.abs().sum()", "penalty was summed"),
            Mistake(".square().sum(-1)", ".square().sum()", "error was summed"),
            Mistake(".mean()", "", "each input's loss"),
            Mistake(".mean()", ".mean().item()", "No gradient"),
        ],
    ),
    "variance_explained": Case(
        lambda x, x_hat: 1 - functional.mse_loss(x_hat, x) / x.var(0, correction=0).mean(),
        [
            Mistake("(x - x.mean(0))", "x", "about zero"),
            Mistake("x.mean(0)", "x.mean()", "each dimension has its own"),
            Mistake("return 1 - ", "return ", "left unexplained"),
            Mistake(".square().sum()", ".norm()", "These are distances"),
            Mistake("(x - x.mean(0)).square().sum()", "(x.var(0).sum() * len(x))", "n - 1"),
        ],
    ),
    "loss_recovered": Case(
        lambda original, spliced, ablated: 1 - (spliced - original) / (ablated - original),
        [
            Mistake("(ablated - spliced)", "(spliced - original)", "share lost"),
            Mistake("(ablated - spliced)", "max(0, ablated - spliced)", "clipped"),
            Mistake("(ablated - spliced)", "(spliced - ablated)", "sign is wrong"),
        ],
    ),
}
