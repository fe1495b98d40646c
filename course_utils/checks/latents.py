"""Checks for notebook 03: reading, finding and testing the latents of a real SAE."""

import torch

from course_utils.activations import latent_activations
from course_utils.checks import Answer
from course_utils.checks.expecting import (
    SQUEEZED,
    as_lists,
    call,
    call_for_tensor,
    call_with_too_few,
    expect,
    expect_parts,
    require,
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


def check_cache_latents(function: Answer) -> None:
    model, sae = tiny_gpt2(), tiny_sae()
    tokens = torch.randint(model.cfg.d_vocab, (2, 5))
    passes = []
    with model.embed.register_forward_hook(lambda *_: passes.append(1)):
        logits, z = expect_parts(call(function, model, sae, tokens), "logits", "latents")
    require(len(passes) < 2, "The model ran more than once: one pass can give both results.")
    require(is_clean(model), LEFT_ATTACHED)
    require(not hasattr(z, "keys"), "That is the whole cache: look the latents up by their name.")
    spliced, cache = model.run_with_cache_with_saes(tokens, saes=[sae])
    wanted = latent_activations(model, sae, tokens)
    mistakes = {
        "The SAE's error changed the logits: use the error term.": spliced,
        "The two results are swapped: the logits come first.": wanted,
    }
    expect(logits, model(tokens), given={"tokens": tokens}, mistakes=mistakes)
    others = {
        "These are the values before the ReLU: use hook_sae_acts_post.": "hook_sae_acts_pre",
        "That is the SAE's input or output, not its latents.": "hook_sae_input",
    }
    mistakes = {text: cache[model.get_sae_hook_name(sae, hook)] for text, hook in others.items()}
    expect(z, wanted, given={"tokens": tokens}, mistakes=mistakes)


def check_firing_density(function: Answer) -> None:
    size = 2 + torch.rand(()).item()
    z = size * torch.tensor(
        [[[1, 1, 0, 0], [1, 0, 0, 1], [1, 0, 0, 1]], [[1, 1, 0, 0], [0, 0, 0, 1], [1, 1, 0, 0]]]
    )
    counted = torch.tensor([[0, 1, 1], [0, 1, 0]]).bool()
    expect(
        call_for_tensor(function, z, counted),
        [2 / 3, 0, 0, 1],
        given={"z": z, "counted": counted},
        mistakes={
            "Tokens that are not counted were included.": [5 / 6, 0.5, 0, 0.5],
            "Tokens that are not counted are still in the numerator.": [5 / 3, 1, 0, 1],
            "A latent at exactly zero is silent: count only what is above zero.": [1, 1, 1, 1],
            "Give a fraction, not a percentage.": [200 / 3, 0, 0, 100],
            "Divide by the number of counted tokens, not by all positions.": [1 / 3, 0, 0, 0.5],
            "That is the mean activation: count the tokens above zero.": [2 / 3 * size, 0, 0, size],
            "These are counts: divide by the number of counted tokens.": [2, 0, 0, 3],
            "Each passage was given equal weight: each token should be.": [0.5, 0, 0, 1],
        },
    )


def check_top_examples(function: Answer) -> None:
    rows = torch.tensor([[0.0, 9, 8, 0, 0], [0, 0, 0, 0, 0], [3, 0, 0, 3.5, 4], [0, 0, 6, 0, 0]])
    # Row i becomes passage at[i]. The best comes last, so no slip in order or numbering can hide.
    at = [3, *torch.randperm(3).tolist()]
    activations = torch.zeros(4, 5).index_copy(0, torch.tensor(at), rows)
    best = [(at[0], 1), (at[3], 2), (at[2], 4)]
    mistakes = {
        "One passage appears twice: take each passage's peak first.": [best[0], (at[0], 2)],
        "The passages were ranked by their totals: rank by the peak.": [best[0], best[2]],
        "The order is wrong: the highest peak leads.": [best[1], best[0]],
        "These are the weakest passages: the highest peak leads.": [best[2], best[1]],
        "The passages were not sorted: the highest peak leads.": sorted(best)[:2],
        "The sort put a silent passage first: the highest peak leads.": [best[2]],
        "The passages were renumbered when the silent one was dropped: keep their own numbers.": [
            (passage - (passage > at[1]), position) for passage, position in best[:2]
        ],
        "Each pair is (passage, position), in that order.": [pair[::-1] for pair in best[:2]],
    }
    given = {"activations": activations, "k": 2}
    otherwise = "Give the passages that peak highest, each with the position of its own peak."
    result = call(function, activations, 2)
    expect(result, best[:2], given=given, mistakes=mistakes, otherwise=otherwise)
    silent = {"A silent passage is no example: leave it out.": [*best, (at[1], 0)]}
    for k in (4, 9):  # More than there are examples, and then more than there are passages.
        result = call_with_too_few(function, activations, k)
        expect(result, best, given=given | {"k": k}, mistakes=silent)
    whole = all(isinstance(number, int) for pair in as_lists(result) for number in pair)
    require(whole, "Passages and positions are indices: return whole numbers, not floats.")


def check_quantile_examples(function: Answer) -> None:
    spots = torch.randperm(21)[:5].sort().values[[3, 1, 4, 2, 0]]  # Never in order of strength.
    activations = torch.zeros(21).index_copy(0, spots, torch.tensor([1.0, 2, 3, 4, 40])).view(3, 7)
    weakest_first = [divmod(spot, 7) for spot in spots.tolist()]
    quantiles = [1.0, 0.6, 0.2, 0.0]
    given = {"activations": activations, "quantiles": quantiles}
    result = call(function, activations, quantiles)
    expected = [weakest_first[i] for i in (4, 2, 1, 0)]
    pairs = [tuple(pair) for pair in as_lists(result) if isinstance(pair, list)]
    swapped = [pair[::-1] for pair in expected]
    require(
        pairs == swapped or set(pairs) <= set(weakest_first),
        "A silent token was chosen: take quantiles among the tokens above zero.",
        given=given,
        expected=expected,
        actual=result,
    )
    mistakes = {
        "The order is reversed: quantile 1 is the strongest.": [
            weakest_first[i] for i in (0, 2, 3, 4)
        ],
        "The rank was rounded down: round it to the nearest.": [
            weakest_first[i] for i in (4, 2, 0, 0)
        ],
        "The last rank is n - 1, so multiply q by that.": [weakest_first[i] for i in (4, 3, 1, 0)],
        "The tokens were not sorted by their activations.": [
            sorted(weakest_first)[i] for i in (4, 2, 1, 0)
        ],
        "Answer the quantiles in the order in which they are given.": expected[::-1],
        "Each pair is (passage, position), in that order.": swapped,
    }
    expect(result, expected, given=given, mistakes=mistakes)


def check_direct_logits(function: Answer) -> None:
    # Centred, the direction is [1, -1]; with the gain, [2, -3]; unembedded, [2, -3, 4].
    direction, gain = torch.tensor([3.0, 1]), torch.tensor([2.0, 3])
    W_U = torch.tensor([[1.0, 0, 2], [0, 1, 0]])
    divided = "The direction was divided by its own spread: leave LayerNorm's scalar out."
    expect(
        call_for_tensor(function, direction, gain, W_U),
        [1, -4, 3],
        given={"direction": direction, "gain": gain, "W_U": W_U},
        mistakes={
            "The direction was not centred, as LayerNorm would centre it.": [-1, -4, 5],
            "The gain is missing.": [1 / 3, -5 / 3, 4 / 3],
            divided: torch.tensor([1, -4, 3]) / direction.std(),
            "The result was not centred over the vocabulary.": [2, -3, 4],
            "The gain came before the centring: centre first.": [0.5, -2.5, 2],
            "That is the direction times W_U alone: LayerNorm comes between.": [3, 1, 6],
        },
    )
    direction = torch.rand(5) + 2 * torch.randperm(5)  # Its spread is far from 1.
    gain, W_U = torch.rand(5) + 0.5, torch.randn(5, 8)
    normed = torch.layer_norm(direction, [5], gain, eps=0) * direction.std(correction=0)
    wanted = normed @ (W_U - W_U.mean(1, keepdim=True))
    expect(
        call_for_tensor(function, direction, gain, W_U),
        wanted,
        given={"direction": direction, "gain": gain},
        mistakes={divided: wanted / direction.std(correction=0)},
        tolerance=1e-3,
    )


def check_contrast_latents(function: Answer) -> None:
    # The differences of the means are 1, 4, -7, 2.5, 0.1 and 2.2.
    present = torch.tensor([[20.0, 5, 0, 6, 0.1, 4.4], [20, 5, 0, 6, 0.1, 0]])
    absent = torch.tensor([[19.0, 1, 7, 3.5, 0, 0]] * 3)
    slot = torch.randperm(6)
    present, absent = (torch.zeros_like(z).index_copy(1, slot, z) for z in (present, absent))
    expect(
        call(function, present, absent, 2),
        slot[[1, 3]],
        given={"present": present, "absent": absent, "k": 2},
        mistakes={
            "These are the most active latents: subtract the other group's mean.": slot[[0, 3]],
            "A latent that prefers the other group was chosen: keep the sign.": slot[[2, 1]],
            "The groups differ in size: compare means, not sums.": slot[[1, 5]],
            "These have the highest single values: compare means.": slot[[5, 1]],
            "The difference is the wrong way round.": slot[[2, 4]],
            "These are the right latents in the wrong order: the best comes first.": slot[[3, 1]],
            "These are the differences: return the latents' numbers.": [4, 2.5],
        },
    )


def check_latent_attribution(function: Answer) -> None:
    z, readout = torch.tensor([2.0, 0, 3]), torch.tensor([1.0, -2])
    W_dec = torch.tensor([[3.0, 1], [4, 0], [0, 1]])
    expect(
        call_for_tensor(function, z, W_dec, readout),
        [2, 0, -6],
        given={"z": z, "W_dec": W_dec, "readout": readout},
        mistakes={
            "A silent latent got a share: weigh each latent by its activation.": [1, 4, -2],
            "A firing latent counts once: multiply by its activation.": [1, 0, -2],
            "That is the total: give each latent's share.": -4,
            "These are fractions of the total: a share is in logits.": [-0.5, 0, 1.5],
            "That is a share for each dimension: give one for each latent.": [6, -10],
            "A latent can push the other way: keep the sign.": [2, 0, 6],
        },
    )
    z, W_dec, readout = torch.rand(7), torch.randn(7, 4), torch.randn(4)
    alone = [(row @ W_dec) @ readout for row in z.diag()]
    expect(
        call_for_tensor(function, z, W_dec, readout),
        torch.stack(alone),
        given={"z": z, "readout": readout},
    )


def check_ablation_effect(function: Answer) -> None:
    model, sae = tiny_gpt2(), tiny_sae(k=3)
    tokens = torch.randint(model.cfg.d_vocab, (3, 5))
    answers = torch.randperm(model.cfg.d_vocab)[:6].view(3, 2)
    latent = busy_latent(model, sae, list(tokens.split(1)))
    sae.b_enc[latent] += 20  # Now it fires throughout, so a position that is left out shows.
    result = call_for_tensor(function, model, sae, tokens, answers, latent)
    require(is_clean(model), LEFT_ATTACHED)
    edits = [
        (1, True, False),
        (0, True, False),
        (1, False, False),
        (0, False, False),
        (0, True, True),
    ]
    runs = [
        edited_logits(model, sae, tokens, latent, s, keep, None, soon) for s, keep, soon in edits
    ]
    original, ablated, spliced, bare, early = (-run.gather(1, answers).diff()[:, 0] for run in runs)
    shared = (runs[0] - runs[1])[:, answers[0]].diff()[:, 0]
    expect(
        result,
        ablated - original,
        given={"tokens": tokens, "answers": answers, "latent": latent},
        mistakes={
            "The sign is wrong: ablated minus original, and first answer minus second.": original
            - ablated,
            "The effect includes the SAE's error: keep the error term.": bare - original,
            "Both runs use the reconstruction: keep the error term.": bare - spliced,
            "The baseline has the SAE's error in it: use the plain model.": ablated - spliced,
            TOO_EARLY: early - original,
            "That is the ablated logit difference: subtract the original's.": ablated,
            "Nothing changed: does the hook return the edited latents?": torch.zeros(3),
            "The first prompt's answers were used for all: each prompt has its own two.": shared,
            "That is the mean: give each prompt's effect.": (ablated - original).mean(),
        },
        otherwise="The values differ. Zero the latent at every position, the first included, and "
        "read the logits at the last.",
    )
    one = call_for_tensor(function, model, sae, tokens[:1], answers[:1], latent)
    require(one.shape == (1,), SQUEEZED, expected=(1,), actual=tuple(one.shape))
