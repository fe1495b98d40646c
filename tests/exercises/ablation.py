import pandas as pd
import torch

from course_utils.reference.ablation import scale_latent, target_scores
from tests.exercises import Case, Mistake


def peak_by_row(activations, mask):
    return torch.stack([row[real][1:].max() for row, real in zip(activations, mask, strict=True)])


def final_by_row(logits, mask):
    return torch.stack([row[real][-1] for row, real in zip(logits, mask, strict=True)])


def scores_by_logsumexp(logits, target_ids):
    raw = logits.index_select(-1, target_ids).mean(-1)
    return [raw, raw - logits.logsumexp(-1)]


def scale_by_vector(z, hook, latent, scale):
    return z * torch.where(torch.arange(z.shape[-1], device=z.device) == latent, scale, 1.0)


def run_in_context(model, sae, tokens, mask, latent, scale, keep_error=False):
    name = f"{sae.cfg.metadata.hook_name}.hook_sae_acts_post"
    hooks = [(name, lambda z, hook: scale_latent(z, hook, latent, scale))]
    with model.saes([sae], use_error_term=keep_error), model.hooks(hooks):
        return final_by_row(model(tokens, attention_mask=mask.long()), mask)


def table_by_prompt(model, sae, prompts, latent, targets):
    ids, rows = torch.tensor([model.to_single_token(t) for t in targets]), {}
    for prompt in set(prompts):
        tokens = model.to_tokens(prompt)
        mask = torch.ones_like(tokens).bool()
        logits, cache = model.run_with_cache(tokens)
        z = sae.encode(cache[sae.cfg.metadata.hook_name])
        runs = [run_in_context(model, sae, tokens, mask, latent, scale) for scale in (1, 0)]
        row = rows[prompt] = {"prompt": prompt, "max_activation": z[0, 1:, latent].max().item()}
        scores = target_scores(torch.cat([logits[:, -1], *runs]), ids)
        for metric, (a, b, c) in zip(["logit", "logprob"], scores, strict=True):
            values = {"original": a, "reconstruction": b, "ablated": c, "effect": c - b}
            row |= {f"{run}_{metric}": value.item() for run, value in values.items()}
    return pd.DataFrame([rows[prompt] for prompt in prompts])


def controls_by_sorting(z, latent, n):
    others = [i for i in range(z.shape[1]) if i != latent and z[:, i].max() > 0]
    return sorted(others, key=lambda i: torch.dist(z[:, i], z[:, latent]))[:n]


CASES = {
    "peak_activation": Case(
        peak_by_row,
        [
            Mistake("mask & (mask.cumsum(1) > 1)", "mask", "BOS was counted"),
            Mistake("mask & (", "(", "Padding was counted"),
            Mistake("mask.cumsum(1) > 1", "torch.arange(mask.shape[1]) > 0", "not at position 0"),
            Mistake(
                "mask.cumsum(1) > 1",
                "torch.arange(mask.shape[1]) > mask.int().argmax(1, keepdim=True)",
                "fail on a GPU",
            ),
        ],
    ),
    "final_logits": Case(
        final_by_row,
        [
            Mistake("mask.cumsum(1).argmax(1)", "-1", "position -1 is padding"),
            Mistake("mask.cumsum(1).argmax(1)", "mask.sum(1) - 1", "padding on the left"),
            Mistake("mask.cumsum(1)", "(mask * torch.arange(mask.shape[1]))", "fail on a GPU"),
            Mistake("torch.arange(len(logits))", ":", "index the rows"),
            Mistake(", last]", ", last].squeeze()", "bare squeeze"),
        ],
    ),
    "target_scores": Case(
        scores_by_logsumexp,
        [
            Mistake(
                ".log_softmax(1)[:, target_ids]", "[:, target_ids].log_softmax(1)", "targets only"
            ),
            Mistake("log_softmax", "softmax", "These are probabilities"),
            Mistake(".mean(1)", ".sum(1)", "were summed"),
            Mistake("log_softmax(1)", "softmax(1).log()", "stay in logs"),
            Mistake("log_softmax(1)", "log_softmax(0)", "over the batch"),
        ],
    ),
    "scale_latent": Case(
        scale_by_vector,
        [
            Mistake("z.clone()", "z", "in place"),
            Mistake("[..., latent]", "[:, latent]", "A position was scaled"),
            Mistake("[..., latent]", "[:, -1, latent]", "Only the last position"),
            Mistake("*= scale", "*= 1 - scale", "A scale of 0"),
            Mistake(
                "[..., latent] *= scale",
                " = z * torch.where(torch.arange(z.shape[-1]) == latent, scale, 1.0)",
                "fail on a GPU",
            ),
        ],
    ),
    "run_scaled": Case(
        run_in_context,
        [
            Mistake("attention_mask=mask,", "", "attended to padding"),
            Mistake("hook_name(sae)", 'hook_name(sae, "hook_sae_acts_pre")', "before TopK"),
            Mistake("use_error_term=keep_error,", "", "error term"),
            Mistake("saes=[sae],", "saes=[sae], reset_saes_end=False,", "still attached"),
            Mistake("final_logits(logits, mask)", "logits[:, -1]", "Position -1 is padding"),
        ],
    ),
    "ablation_table": Case(
        table_by_prompt,
        [
            Mistake('- scores["reconstruction"]', '- scores["original"]', "against the original"),
            Mistake("use_error_term=False", "use_error_term=True", "equals the original"),
            Mistake(
                "peak_activation(cache[name][..., latent], mask)",
                "cache[name][..., latent].amax(1)",
                "max_activation",
            ),
            Mistake("ignore_index=True", "", "no repeats"),
            Mistake("values.tolist()", "list(values)", "hold tensors"),
            Mistake("scale=0.0", "scale=1.0", "scale should be 0"),
        ],
    ),
    "matched_controls": Case(
        controls_by_sorting,
        [
            Mistake("candidates != latent", "candidates >= 0", "its own control"),
            Mistake("z > 0", "z >= 0", "never fires"),
            Mistake(".square().sum(0)", ".sum(0).square()", "position by position"),
            Mistake(".square()", ".abs()", "not squared"),
            Mistake(
                "candidates[distances.argsort()[:n]]", "distances.argsort()[:n]", "own numbers"
            ),
            Mistake("argsort()", "argsort(descending=True)", "least similar"),
            Mistake("argsort()[:n]", "topk(n, largest=False).indices", "topk failed"),
        ],
    ),
}
