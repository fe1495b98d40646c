"""64 replies of 10 to 200 tokens from the pocket reasoner, at most 32 at a time, in float32.

Everyone samples at temperature 0.6 and top-p 0.95, and no reply ends before its set length. The
peers cannot refill a row, so each of their batches runs for as long as its longest reply.
"""

import random
from dataclasses import replace
from functools import partial

import torch
from sae_lens import SAETransformerBridge

from course_utils.reasoning import pocket
from course_utils.reasoning.choosing import RECORDED
from course_utils.reasoning.generation import generate
from course_utils.reasoning.intervening import targets
from course_utils.reasoning.run import Run
from course_utils.reference.ablation import scale_latent
from course_utils.reference.suppression import suppress_latent
from tests.benchmarks import timed

REPLIES, BATCH = 64, 32
SAMPLING = {"do_sample": True, "temperature": 0.6, "top_p": 0.95}


def ours(study, jobs):
    end = torch.tensor([study.tokenizer.eos_token_id])
    head = study.reasoner.model.lm_head
    with head.register_forward_hook(lambda module, x, logits: logits.index_fill_(1, end, -1e4)):
        replies = generate(study.reasoner, jobs, replace(study.profile, batch=BATCH))
    assert [len(reply.tokens) for reply in replies] == [job.cap for job in jobs]


def in_batches(tokenizer, jobs, generate_batch):
    for first in range(0, len(jobs), BATCH):
        some = jobs[first : first + BATCH]
        prompts = {"input_ids": [job.prompt for job in some]}
        batch = tokenizer.pad(prompts, padding_side="left", return_tensors="pt")
        longest = max(job.cap for job in some)
        tokens = generate_batch(batch.input_ids, batch.attention_mask, longest)
        assert tokens.shape[1] == batch.input_ids.shape[1] + longest


@torch.no_grad()
def run():
    study, rng = Run(RECORDED), random.Random(0)
    sae, latent, tokenizer = study.sae(), targets(study)[1].latent, study.tokenizer
    edit = partial(suppress_latent, sae=sae, latent=latent, strength=0.5)
    problems = rng.sample(study.ids("Easy", "Medium", "Hard"), REPLIES)
    jobs = [study.job(p, edit=edit)._replace(cap=rng.randint(10, 200)) for p in problems]
    warm_up, seconds = [job._replace(cap=2) for job in jobs[:4]], {}

    def measure(name, contender):
        contender(warm_up)
        seconds[name] = timed(contender, jobs)[0]
        print(f"{name}: {seconds[name]:.1f} s")

    measure("ours", partial(ours, study))
    model = pocket.pocket_model(tokenizer)[0].eval()

    def plain(tokens, mask, length):
        limits = {"min_new_tokens": length, "max_new_tokens": length}
        return model.generate(tokens, attention_mask=mask, top_k=0, **limits, **SAMPLING)

    measure("transformers", lambda jobs: in_batches(tokenizer, jobs, plain))
    bridge = SAETransformerBridge.boot_transformers(
        pocket.BASE, hf_model=model, tokenizer=pocket.pocket_tokenizer(), device="cpu"
    )
    hook = bridge.get_sae_hook_name(sae), partial(scale_latent, latent=latent, scale=0.5)

    def attached(tokens, mask, length):
        with bridge.saes([sae], use_error_term=True), bridge.hooks([hook]):
            options = {"max_new_tokens": length, "stop_at_eos": False, "verbose": False}
            return bridge.generate(tokens, attention_mask=mask, **options, **SAMPLING)

    measure("saelens", lambda jobs: in_batches(tokenizer, jobs, attached))
    return {peer: seconds[peer] / seconds["ours"] for peer in ("saelens", "transformers")}
