"""Ablate every live latent of the bundled attention SAE, on four indirect-object prompts."""

import torch

from course_utils.indirect_objects import indirect_objects
from course_utils.models import load_gpt2_with_sae
from course_utils.sweeps import ablation_sweep
from tests.benchmarks import timed


def saelens_loop(model, sae, tokens, answers, latents):
    """One batched pass for each latent, and a single baseline."""

    def difference(logits):
        return -logits[:, -1].gather(1, answers).diff()[:, 0]

    baseline, effects = difference(model(tokens)), []
    for latent in latents.split(1):
        hook = (model.get_sae_hook_name(sae), lambda z, hook, i=latent: z.index_fill(-1, i, 0))
        logits = model.run_with_hooks_with_saes(
            tokens, saes=[sae], use_error_term=True, fwd_hooks=[hook]
        )
        effects.append(difference(logits) - baseline)
    return torch.stack(effects)


@torch.no_grad()
def run():
    model, sae, *_ = load_gpt2_with_sae("bundled", "attention")
    template = "Once {A} and {B} got to the station, {S} showed the map to"
    task = indirect_objects(model, template, ["Ben", "Rose", "Jack"])
    tokens, answers = task.tokens[:4], task.answers[:4]
    model(tokens)
    ours, sweep = timed(ablation_sweep, model, sae, tokens, answers)
    peer, effects = timed(saelens_loop, model, sae, tokens, answers, sweep.latents)
    gap = (effects - sweep.effects).abs().max().item()
    print(f"{len(effects)} latents: ours {ours:.1f} s, saelens {peer:.1f} s, largest gap {gap:.0e}")
    assert gap < 2e-3
    return {"saelens": peer / ours}
