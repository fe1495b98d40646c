"""Checks for notebook 04."""

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor
from transformer_lens.hook_points import HookPoint

from course_utils.activations import latent_activations
from course_utils.checks import Answer
from course_utils.checks.expecting import (
    SQUEEZED,
    as_lists,
    call,
    call_for_tensor,
    call_with_too_few,
    close,
    expect,
    expect_parts,
    require,
    require_inputs_device,
)
from course_utils.checks.tiny import (
    LEFT_ATTACHED,
    TOO_EARLY,
    busy_latent,
    edited_logits,
    is_clean,
    tiny_gpt2,
    tiny_sae,
)


def check_peak_activation(function: Answer) -> None:
    activations = torch.tensor([[90.0, 2, 5, 70], [80, 3, 2, 1]])
    mask = torch.tensor([[1, 1, 1, 0], [1, 1, 1, 1]]).bool()
    expect(
        call_for_tensor(function, activations, mask),
        [5, 3],
        given={"activations": activations, "mask": mask},
        mistakes={
            "BOS was counted: it is the first position where the mask is True.": [90, 80],
            "Padding was counted: leave out positions where the mask is False.": [70, 3],
            "The first token after BOS was left out too.": [5, 2],
            "That is the last token's activation, not the largest.": [5, 1],
        },
    )
    peak, bos = 1 + torch.rand(2).mul(9).round(), 50
    activations = torch.tensor(
        [[60, 60, bos, peak[0], 0.5], [bos, 0, 0.5, 0, peak[1]], [bos, 0, 0, 7, 7]]
    )
    mask = torch.tensor([[0, 0, 1, 1, 1], [1, 1, 1, 1, 1], [1, 1, 1, 0, 0]]).bool()
    expect(
        call_for_tensor(function, activations, mask),
        [*peak.tolist(), 0],
        given={"activations": activations, "mask": mask},
        mistakes={"With padding on the left, BOS is not at position 0.": [bos, peak[1].item(), 0]},
    )
    require_inputs_device(function, activations, mask)


def check_final_logits(function: Answer) -> None:
    wanted, logits = torch.randn(3, 4), torch.randn(3, 5, 4)
    logits[0, 1], logits[1, 4], logits[2, 4] = wanted
    mask = torch.tensor([[1, 1, 0, 0, 0], [1, 1, 1, 1, 1], [0, 0, 1, 1, 1]]).bool()
    expect(
        call_for_tensor(function, logits, mask),
        wanted,
        given={"logits": logits, "mask": mask},
        mistakes={
            "With padding on the right, position -1 is padding.": logits[:, -1],
            "With padding on the left, length - 1 is not the last token.": logits[
                [0, 1, 2], [1, 4, 2]
            ],
            "That is the first real token, not the last.": logits[[0, 1, 2], [0, 0, 2]],
            "Every prompt got every prompt's position: index the rows as well.": logits[
                :, [1, 4, 4]
            ],
        },
    )
    one = call_for_tensor(function, logits[:1], mask[:1])
    require(one.shape == (1, 4), SQUEEZED, expected=(1, 4), actual=tuple(one.shape))
    require_inputs_device(function, logits, mask)


def check_target_scores(function: Answer) -> None:
    # Logits are log-probabilities plus any offset, so both scores are known in advance.
    chances = torch.tensor([[1, 2, 4, 8, 1], [8, 1, 1, 2, 4], [4, 4, 2, 2, 4]]) / 16
    offset, target_ids = -100 + 10 * torch.rand(3), torch.tensor([1, 3])
    logits = chances.log() + offset[:, None]
    logprob = torch.tensor([4, 2**0.5, 8**0.5]).div(16).log()
    raw, normalised = expect_parts(call(function, logits, target_ids), "logit", "logprob")
    require(isinstance(raw, Tensor) and isinstance(normalised, Tensor), "Return two tensors.")
    given = {"logits": logits, "target_ids": target_ids}
    mistakes = {
        "The two scores are swapped: the raw logit comes first.": logprob,
        "The targets were summed: take their mean.": 2 * (logprob + offset),
    }
    expect(raw, logprob + offset, given=given, mistakes=mistakes)
    over_prompts = (logits - logits.logsumexp(0))[:, target_ids].mean(1)
    both = torch.tensor([10, 3, 6]) / 16
    mistakes = {
        "The softmax ran over the targets only: normalise over the whole vocabulary first.": logprob
        - both.log(),
        "That is the log of a mean or a sum: take the log first, then the mean.": (both / 2).log(),
        "That is the log of the targets' total: take the log first, then the mean.": both.log(),
        "The softmax ran over the batch: normalise over the vocabulary.": over_prompts,
        "These are probabilities, not log-probabilities.": both / 2,
        "The targets were summed: take their mean.": 2 * logprob,
    }
    expect(normalised, logprob, given=given, mistakes=mistakes, tolerance=1e-3)
    logits, target_ids = torch.tensor([[0.0, -200, -300]]), torch.tensor([1])
    expect(
        call(function, logits, target_ids)[1],
        [-200],
        given={"logits": logits, "target_ids": target_ids},
        mistakes={"A tiny probability was rounded to 0: stay in logs throughout.": [-torch.inf]},
    )


def check_scale_latent(function: Answer) -> None:
    z = torch.tensor([[[1.0, 2, 3], [4, 6, 8]]])
    expect(
        call_for_tensor(function, z, hook=HookPoint(), latent=1, scale=0.5),
        [[[1, 1, 3], [4, 3, 8]]],
        given={"z": z, "latent": 1, "scale": 0.5},
        mistakes={
            "A position was scaled: latents are the last dimension.": [[[1, 2, 3], [2, 3, 4]]],
            "Only the last position was scaled, or the first was left out: edit every position.": [
                [[1, 2, 3], [4, 3, 8]]
            ],
            "The latent was set to the scale: multiply by it.": [[[1, 0.5, 3], [4, 0.5, 8]]],
            "The latent was zeroed whatever the scale.": [[[1, 0, 3], [4, 0, 8]]],
            "Nothing changed: return the edited copy.": z,
        },
    )
    ablated, latent = torch.rand(2, 3, 5), int(torch.randint(5, ()))
    z = ablated.clone()
    ablated[..., latent] = 0
    expect(
        call_for_tensor(function, z, hook=HookPoint(), latent=latent, scale=0.0),
        ablated,
        given={"z": z, "latent": latent, "scale": 0.0},
        mistakes={"A scale of 0 should remove the latent, and a scale of 1 keep it.": z},
    )
    require_inputs_device(function, z, HookPoint(), latent, 0.0)


def check_run_scaled(function: Answer) -> None:
    model, sae = tiny_gpt2(), tiny_sae(k=3)
    prompts = ["the old cat sat on a mat", "a dog ran"]
    alone = [model.to_tokens(prompt) for prompt in prompts]
    latent = busy_latent(model, sae, alone)

    def planted(scale: float, keep_error: bool, **how: bool) -> Float[Tensor, "batch vocab"]:
        return torch.cat(
            [edited_logits(model, sae, t, latent, scale, keep_error, None, **how) for t in alone]
        )

    for side, scale, keep_error in [
        ("right", 0.0, False),
        ("right", 2.5, True),
        ("left", 0.0, True),
    ]:
        tokens = model.to_tokens(prompts, padding_side=side)
        mask = torch.ones_like(tokens).bool()
        mask[1, slice(4, None) if side == "right" else slice(4)] = False
        result = call_for_tensor(
            function, model, sae, tokens, mask, latent, scale, keep_error=keep_error
        )
        require(is_clean(model), LEFT_ATTACHED)
        edit = (model, sae, tokens, latent, scale, keep_error)
        expect(
            result,
            planted(scale, keep_error),
            given={"prompts": prompts, "padding": side, "scale": scale, "keep_error": keep_error},
            mistakes={
                "The latent was not scaled: is the hook on the SAE's hook_sae_acts_post?": planted(
                    1, keep_error
                ),
                "Add the error term back when keep_error is True, and only then.": planted(
                    scale, not keep_error
                ),
                "The latent was zeroed whatever the scale.": planted(0, keep_error),
                TOO_EARLY: planted(scale, keep_error, too_early=True),
                "Position -1 is padding: use final_logits.": edited_logits(*edit, mask),
                "The model attended to padding: pass the attention mask.": edited_logits(*edit),
            },
        )


def check_ablation_table(function: Answer) -> None:
    model, sae = tiny_gpt2(), tiny_sae()
    prompts, targets = ["a dog ran", "the old cat sat on a mat", "red owl"], [" hill", " cat"]
    alone = [model.to_tokens(prompt) for prompt in prompts]
    latent = busy_latent(model, sae, alone)
    # Tilt the latent's encoder until it is largest at BOS, as a real latent can be.
    _, cache = model.run_with_cache(alone[1], names_filter=sae.cfg.metadata.hook_name)
    inputs = cache[sae.cfg.metadata.hook_name][0] - sae.b_dec
    sae.W_enc[:, latent] += 20 * torch.linalg.pinv(inputs)[:, 0]

    table = call(function, model, sae, prompts, latent, targets)
    require(is_clean(model), LEFT_ATTACHED)
    require(isinstance(table, pd.DataFrame), "Return a pandas DataFrame.", actual=type(table))
    runs, metrics = ["original", "reconstruction", "ablated", "effect"], ["logit", "logprob"]
    columns = ["prompt", "max_activation", *(f"{r}_{m}" for m in metrics for r in runs)]
    missing = [column for column in columns if column not in table]
    require(not missing, f"These columns are missing: {missing}.", actual=list(table))
    found = list(table["prompt"])
    require(
        found == prompts, "Give a row for each prompt, in order.", expected=prompts, actual=found
    )

    numeric = all(table[column].dtype.kind == "f" for column in columns[1:])
    require(numeric, "Some cells hold tensors or other objects: convert with .tolist() or .item().")

    given = {"prompts": prompts, "targets": targets, "latent": latent}
    fired = [latent_activations(model, sae, tokens)[0, :, latent].tolist() for tokens in alone]
    expect(
        table["max_activation"],
        [max(row[1:]) for row in fired],
        given=given,
        otherwise="max_activation should be the latent's peak before the ablation, without BOS or "
        "padding: use peak_activation.",
    )
    ids = [model.to_single_token(target) for target in targets]
    logits = torch.stack(
        [
            torch.cat([edited_logits(model, sae, tokens, latent, *edit) for tokens in alone])
            for edit in [(1, True), (1, False), (0, False), (0, True)]
        ]
    )
    raw = logits[0][:, ids].mean(-1)
    require(not close(table["original_logprob"], raw), "The logprob columns hold raw logits.")
    for metric, values in zip(metrics, [logits, logits.log_softmax(-1)], strict=True):
        original, spliced, ablated, with_error = values[..., ids].mean(-1)
        wanted = [original, spliced, ablated, ablated - spliced]
        known = [
            {"The original run has the SAE in it.": spliced},
            {"The reconstruction equals the original: is the SAE in, without its error?": original},
            {
                "The ablated run equals the reconstruction: the scale should be 0.": spliced,
                "The ablated run kept the error term.": with_error,
            },
            {
                "The effect is measured against the original, so it includes the SAE's error: "
                "subtract the reconstruction.": ablated - original,
                "The effect has the wrong sign: ablated minus reconstruction.": spliced - ablated,
            },
        ]
        for run, value, mistakes in zip(runs, wanted, known, strict=True):
            otherwise = f"{run}_{metric} is not what each prompt gives when it is run alone."
            expect(
                table[f"{run}_{metric}"], value, given=given, mistakes=mistakes, otherwise=otherwise
            )

    many = prompts * 40
    long = call(function, model, sae, many, latent, targets)
    repeats = close(long["effect_logit"], table["effect_logit"].tolist() * 40, 1e-3)
    require(repeats, f"With {len(many)} prompts the rows are wrong: keep every batch, in order.")
    numbered = list(long.index) == list(range(len(many)))
    require(numbered, "Number the rows from 0 with no repeats: concat has ignore_index=True.")


def check_matched_controls(function: Answer) -> None:
    # Squared distances from the first profile: 0, 1, 4, 32, 16, 29 and 3.38.
    profiles = [[0.0, 4, 0], [0, 3, 0], [0, 6, 0], [4, 0, 0], [0, 0, 0], [0, 9, 2], [1.3, 2.7, 0]]
    slot = torch.randperm(len(profiles)) + 2  # slot[i] is the latent that has profile i.
    z = torch.zeros(3, len(profiles) + 2)
    z[:, slot] = torch.tensor(profiles).T
    latent = int(slot[0])
    result = call(function, z, latent, 3)
    given = {"z": z, "latent": latent, "n": 3}
    among = slot[[1, 2, 3, 5, 6]].sort().values
    mistakes = {
        "These are places in a list of candidates: return the latents' own numbers.": torch.searchsorted(
            among, slot[[1, 6, 2]]
        ),
        "The latent cannot be its own control.": slot[[0, 1, 6]],
        "These are the least similar latents: a small distance is best.": slot[[3, 5, 2]],
        "The differences were not squared.": slot[[1, 2, 6]],
    }
    otherwise = "These are not the nearest. Compare position by position, not by total or peak."
    expect(result, slot[[1, 6, 2]], given=given, mistakes=mistakes, otherwise=otherwise)

    result, best = call_with_too_few(function, z, latent, 7), slot[[1, 6, 2, 5, 3]]
    require(
        len(result) <= 5, "A latent that never fires is no control.", expected=best, actual=result
    )
    expect(result, best, given=given | {"n": 7})

    z = torch.tensor([[0.0, 0, 2], [0, 0, 1]])
    otherwise = "Our own latent may be silent, and there may be just one candidate."
    result = call_with_too_few(function, z, 1, 2)
    require(
        as_lists(result) == [2],
        otherwise,
        given={"z": z, "latent": 1, "n": 2},
        expected=[2],
        actual=result,
    )
