import numpy as np
import torch

from tests.exercises import Case, Mistake


def cache_in_context(model, sae, tokens):
    with model.saes([sae], use_error_term=True):
        logits, cache = model.run_with_cache(tokens)
    return logits, cache[f"{sae.cfg.metadata.hook_name}.hook_sae_acts_post"]


def top_by_sorting(activations, k):
    peaks = [(row.max(), i, row.argmax()) for i, row in enumerate(activations) if row.any()]
    return [(i, position) for _, i, position in sorted(peaks, reverse=True)[:k]]


def quantiles_by_numpy(activations, quantiles):
    values = activations.numpy()
    levels = np.quantile(values[values > 0], quantiles, method="nearest")
    return [torch.tensor(np.argwhere(values == level)[0]) for level in levels]


def logits_by_matrices(direction, gain, W_U):
    left, right = (torch.eye(n) - 1 / n for n in W_U.shape)
    return direction @ left @ gain.diag() @ W_U @ right


def effect_by_subtraction(model, sae, tokens, answers, latent):
    def remove(x, hook):
        return x - sae.encode(x)[..., latent, None] * sae.W_dec[latent]

    runs = [
        model.run_with_hooks(tokens, fwd_hooks=[(sae.cfg.metadata.hook_name, remove)]),
        model(tokens),
    ]
    rows = range(len(tokens))
    ablated, original = (r[rows, -1, answers[:, 0]] - r[rows, -1, answers[:, 1]] for r in runs)
    return ablated - original


CASES = {
    "cache_latents": Case(
        cache_in_context,
        [
            Mistake("use_error_term=True", "use_error_term=False", "use the error term"),
            Mistake("hook_sae_acts_post", "hook_sae_acts_pre", "before the ReLU"),
            Mistake("saes=[sae],", "saes=[sae], reset_saes_end=False,", "still attached"),
            Mistake("cache[name]", "cache", "whole cache"),
        ],
    ),
    "firing_density": Case(
        lambda z, counted: ((z > 0) & counted[..., None]).sum((0, 1)) / counted.sum(),
        [
            Mistake("[counted]", ".flatten(0, 1)", "not counted were included"),
            Mistake("(z > 0)", "z", "mean activation"),
            Mistake("z > 0", "z >= 0", "exactly zero"),
            Mistake("[counted].float().mean(0)", ".sum((0, 1)) / counted.sum()", "numerator"),
            Mistake(".mean(0)", ".mean(0) * 100", "percentage"),
        ],
    ),
    "top_examples": Case(
        top_by_sorting,
        [
            Mistake(" if peaks[passage] > 0", "", "silent passage"),
            Mistake("peaks.argsort", "activations.sum(1).argsort", "by their totals"),
            Mistake("descending=True", "", "highest peak leads"),
            Mistake("activations.max", "activations[activations.any(1)].max", "renumbered"),
            Mistake("argsort(descending=True)[:k]", "topk(k).indices", "topk failed"),
            Mistake("positions[passage]", "positions[0]", "its own peak"),
            Mistake(
                "(passage, int(positions[passage]))",
                "(int(positions[passage]), passage)",
                "in that order",
            ),
        ],
    ),
    "quantile_examples": Case(
        quantiles_by_numpy,
        [
            Mistake("activations > 0", "activations >= 0", "silent token"),
            Mistake("argsort()", "argsort(descending=True)", "reversed"),
            Mistake(
                "round(q * (len(places) - 1))",
                "min(round(q * len(places)), len(places) - 1)",
                "n - 1",
            ),
            Mistake("[round(", "[int(", "rounded down"),
            Mistake("[activations[firing].argsort()]", "", "not sorted"),
            Mistake("q in quantiles", "q in sorted(quantiles)", "in which they are given"),
        ],
    ),
    "direct_logits": Case(
        logits_by_matrices,
        [
            Mistake(" * gain", "", "gain is missing"),
            Mistake(" - direction.mean()", "", "direction was not centred"),
            Mistake(" - logits.mean()", "", "over the vocabulary"),
            Mistake(" * gain", " / direction.std() * gain", "its own spread"),
            Mistake(" * gain", " / direction.std(correction=0) * gain", "scalar out"),
        ],
    ),
    "contrast_latents": Case(
        lambda present, absent, k: (absent.mean(0) - present.mean(0)).argsort()[:k].tolist(),
        [
            Mistake(" - absent.mean(0)", "", "most active latents"),
            Mistake(".indices", "", "choose `.values` or `.indices`"),
            Mistake(".topk", ".abs().topk", "keep the sign"),
            Mistake(".mean(0)", ".sum(0)", "not sums"),
            Mistake(".topk(k).indices", ".argsort()[-k:]", "wrong order"),
        ],
    ),
    "latent_attribution": Case(
        lambda z, W_dec, readout: torch.einsum("l,ld,d->l", z, W_dec, readout),
        [
            Mistake("z * (", "(", "silent latent"),
            Mistake("z * (", "(z > 0) * (", "multiply by its activation"),
            Mistake("z * (", "z @ (", "That is the total"),
            Mistake("@ readout)", "@ readout) / (z @ W_dec @ readout)", "fractions"),
            Mistake("z * (W_dec @ readout)", "(z @ W_dec) * readout", "each dimension"),
        ],
    ),
    "ablation_effect": Case(
        effect_by_subtraction,
        [
            Mistake("use_error_term=True", "use_error_term=False", "includes the SAE's error"),
            Mistake("change[:, 0] - change[:, 1]", "change[:, 1] - change[:, 0]", "sign is wrong"),
            Mistake("hook_name(sae)", 'hook_name(sae, "hook_sae_acts_pre")', "before TopK"),
            Mistake("return z.index_fill", "z.index_fill", "Nothing changed"),
            Mistake(".gather(1, answers)", "[:, answers[0]]", "its own two"),
            Mistake(
                "device), 0)",
                "device), 0).index_copy(1, torch.tensor(0), z[:, :1])",
                "first included",
            ),
            Mistake("change[:, 0] - change[:, 1]", "-change.diff().mean()", "That is the mean"),
            Mistake("change[:, 0] - change[:, 1]", "-change.diff().squeeze()", "bare squeeze"),
        ],
    ),
}
