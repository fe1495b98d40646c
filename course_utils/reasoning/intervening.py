"""The intervene stage: answer the scored problems again, under each arm's edit."""

from functools import cache, partial
from typing import NamedTuple

import pandas as pd
import torch
from jaxtyping import Bool, Float
from sae_lens import SAE
from torch import Tensor

from course_utils.reasoning.arms import BASELINE, RANKS, Arm, arms
from course_utils.reasoning.generation import Edit, Job
from course_utils.reasoning.observing import load_easy_volumes
from course_utils.reasoning.replies import fill
from course_utils.reasoning.run import Run
from course_utils.reference.suppression import choose_latents, suppress_latent
from course_utils.reference.traces import split_reply

DIRECTIONS = 6  # The problems take turns with these, so that no one lucky direction is the control.


class Target(NamedTuple):
    latent: int
    mean: float  # Its activation, averaged over all tokens.
    rate: float  # The share of tokens on which it fires.
    matched: int  # The other latent that is most like it in those two.
    matched_mean: float
    matched_rate: float


def targets(run: Run) -> dict[int, Target]:
    """The top three latents by rank, judged on the Easy problems that are not scored."""
    easy = load_easy_volumes(run)
    chosen = choose_latents(easy.volume, easy.scored, len(RANKS))
    totals = torch.stack([easy.volume[~easy.scored].sum(0), easy.firings[~easy.scored].sum(0)], 1)
    habits, found = totals / easy.tokens[~easy.scored].sum(), {}
    logs = habits.clamp(min=1e-12).log()
    for rank, latent in zip(RANKS, chosen, strict=True):
        distance = (logs - logs[latent]).norm(dim=1).index_fill(0, torch.tensor(chosen), torch.inf)
        (mean, rate), matched = habits[latent].tolist(), int(distance.argmin())
        found[rank] = Target(latent, mean, rate, matched, *habits[matched].tolist())
    return found


def target_table(run: Run) -> pd.DataFrame:
    chosen = targets(run)
    table = pd.DataFrame(chosen.values(), index=pd.Index(chosen, name="no.")).round(3)
    return table.rename(columns=lambda name: name.replace("_", " "))


def edit_for(arm: Arm, sae: SAE, target: Target, seed: int = 0) -> Edit:
    """What the hook does in `arm`. `seed` picks the random direction, where there is one."""
    if arm.kind in ("suppress", "matched"):
        latent = target.latent if arm.kind == "suppress" else target.matched
        return partial(suppress_latent, sae=sae, latent=latent, strength=arm.strength)
    own = sae.W_dec[target.latent]
    noise = torch.randn(len(own), generator=torch.Generator().manual_seed(seed)).to(own)
    direction = noise * own.norm() / noise.norm() if arm.kind == "random" else own
    level = target.mean if arm.kind == "mean" else 0.0

    def edit(x: Float[Tensor, "row d"], inside: Bool[Tensor, " row"]) -> Float[Tensor, "row d"]:
        z = sae.encode(x)
        edited = sae.decode(z) if arm.kind in ("reconstruction", "substitute") else x
        if arm.kind != "reconstruction":
            edited = edited - arm.strength * (z[:, [target.latent]] - level) * direction
        return torch.where(inside[:, None], edited, x)

    return edit


def intervene_stage(run: Run) -> None:
    chosen, scored = targets(run), run.scored
    by_name = {arm.name: arm for arm in arms(run.profile)}

    @cache
    def edit(arm: Arm, turn: int) -> Edit:
        seed = (run.profile.seed * len(RANKS) + arm.rank) * DIRECTIONS + turn
        return edit_for(arm, run.sae(), chosen[arm.rank], seed)

    def edited(name: str, problem: str) -> Job:
        turn = scored.index(problem) % DIRECTIONS if by_name[name].kind == "random" else 0
        return run.job(problem, edit=edit(by_name[name], turn))

    traces = cache(run.traces)

    def forced(name: str, problem: str) -> Job:
        suppressed = traces(Arm("suppress", by_name[name].rank).name)[problem].tokens
        return forced_close(run, problem, suppressed, traces(BASELINE.name)[problem].tokens)

    later = {name: scored for name, arm in by_name.items() if arm.kind == "forced"}
    fill(run, {name: scored for name in by_name if name not in later}, edited, "Intervening")
    fill(run, later, forced, "Forcing </think>")


def forced_close(run: Run, problem: str, suppressed: list[int], baseline: list[int]) -> Job:
    """Keep the suppressed thinking, close the block, and let the unedited model answer.

    Thinking that never ended is cut where the baseline's did. A quarter of the cap is kept free.
    """
    thinking, _ = split_reply(suppressed, run.close, thinking=True)
    if run.close not in suppressed:
        thinking = thinking[: len(split_reply(baseline, run.close, thinking=True)[0])]
    thinking = thinking[: run.profile.cap * 3 // 4]
    if not run.tokenizer.decode(thinking[-1:]).endswith("\n"):
        thinking += run.tokenizer.encode("\n", add_special_tokens=False)
    return run.job(problem)._replace(begun=[*thinking, run.close])
