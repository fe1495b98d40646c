"""Checks for choosing latents and suppressing them (notebook 06)."""

import torch

from course_utils.checks import Answer
from course_utils.checks.expecting import (
    call,
    call_for_tensor,
    expect,
    require,
    require_inputs_device,
)
from course_utils.checks.tiny import D_MODEL, tiny_sae


def check_choose_latents(function: Answer) -> None:
    rows = torch.tensor([[6.0, 1, 4, 0, 2], [0, 0, 0, 90, 50], [6, 9, 4, 1, 0], [0, 3, 0, 0, 0]])
    scored = torch.tensor([False, True, False, True])
    for n in (3, 2):
        order = torch.randperm(5)
        volume, place = rows[:, order], order.argsort()
        found = call(function, volume, scored, n)
        wrong = {
            "The scored problems had a say: choose on the others only.": [3, 4, 1],
            "That ranks by one problem's volume: add the problems up.": [1, 0, 2],
        }
        mistakes = {text: place[latents][:n] for text, latents in wrong.items()}
        mistakes["Put the best first."] = place[:3][:n].flip(0)
        mistakes["Return n latents, which need not be three."] = place[:3]
        expect(
            found, place[:n], given={"volume": volume, "scored": scored, "n": n}, mistakes=mistakes
        )
        plain = isinstance(found, list) and all(isinstance(latent, int) for latent in found)
        require(plain, "Return a list of ints: use .tolist().", actual=repr(found))


def check_thinking_mask(function: Answer) -> None:
    close = int(torch.randint(10, 20, ()))
    # p is a prompt's token and t a thinking one; c closes the block, and C does so in a prompt.
    cases = {
        ("pptttcaa",): "Mark the tokens after the prompt and before the closing one.",
        (
            "ppttcaaa",
            "ppppttca",
            "ptttttca",
        ): "Each row has its own prompt length and closing token.",
        ("pptcaaaa", "pppttttt"): "A reply that never closes its block is thinking to its end.",
        ("ppttcaca", "ppcaaaaa"): "Only a row's first closing token counts.",
        ("ppCpaaaa", "pCpaacaa", "pppttcaa"): "A prompt that closes the block leaves no thinking.",
    }
    for rows, otherwise in cases.items():

        def marked(letters: str, rows: tuple[str, ...] = rows) -> torch.Tensor:
            return torch.tensor([[letter in letters for letter in row] for row in rows])

        tokens = torch.randint(10, (len(rows), 8)).masked_fill(marked("cC"), close)
        lengths = marked("pC").sum(1)
        found = call_for_tensor(function, tokens, lengths, close)
        require(found.dtype == torch.bool, "Return a tensor of Booleans.", actual=str(found.dtype))
        late = marked("t") & marked("t").roll(1, 1)
        mistakes = {
            "The closing token itself is outside the block.": marked("tc"),
            "The prompt is marked: the hook must leave it alone.": marked("pt"),
            "The answer is marked: stop at the closing token.": marked("tca"),
            "The answer is marked: every token after the closing one is outside too.": marked("ta"),
            "The first generated token is missed: its position is the prompt's length.": late,
            "The prompt's last token is marked.": marked("t") | marked("t").roll(-1, 1),
        }
        given = {"tokens": tokens, "prompt_lengths": lengths, "close": close}
        expect(found, marked("t"), given=given, mistakes=mistakes, otherwise=otherwise)
    require_inputs_device(function, tokens, lengths, close)


def check_suppress_latent(function: Answer) -> None:
    sae, pool = tiny_sae(k=4), torch.randn(300, D_MODEL)
    z, raw = sae.encode(pool), ((pool - sae.b_dec) @ sae.W_enc + sae.b_enc).relu()
    # Six rows in which the latent fires, and three in which it is positive but loses in TopK.
    latent = int(torch.minimum((z > 0).sum(0), (raw > z + 0.1).sum(0)).argmax())
    rows = torch.cat([z[:, latent].topk(6).indices, (raw - z)[:, latent].topk(3).indices])
    x, z, raw = pool[rows], z[rows], raw[rows, latent, None]
    inside, decoder = torch.tensor([True, False, True] * 3), sae.W_dec.clone()
    gate, active, direction = inside[:, None], z[:, [latent]], decoder[latent]
    for strength in (0.3, 1.0, 0.0):
        weaker = z.clone()
        weaker[:, latent] *= 1 - strength
        change = sae.decode(weaker) - sae.decode(z)
        amounts = {
            "The latent was added: subtract it.": -strength * active,
            "The strength is the share removed, not the share kept.": (1 - strength) * active,
            "The strength is not used.": active,
            "The amount must depend on the row's activation.": strength,
            "TopK was skipped: take z from sae.encode.": strength * raw,
            "That projects x: take z from sae.encode.": strength * x @ direction[:, None],
        }
        edits = {text: -amount * direction * gate for text, amount in amounts.items()} | {
            "Rows outside the thinking block were edited too.": change,
            "The wrong rows were edited: `inside` is True where the edit belongs.": change * ~gate,
            "That is the reconstruction: keep x, and subtract only the latent's part.": (
                (sae.decode(weaker) - x) * gate
            ),
            "That is the encoder's direction: subtract the decoder's.": (
                -strength * active * sae.W_enc[:, latent] * gate
            ),
        }
        found = call_for_tensor(function, x, inside, sae, latent, strength)
        require(torch.equal(sae.W_dec, decoder), "It changed the SAE's decoder: work on a copy.")
        given = {"x": x, "inside": inside, "latent": latent, "strength": strength}
        mistakes = {text: x + edit for text, edit in edits.items()}
        expect(found, x + change * gate, given=given, mistakes=mistakes)
        untouched = ~inside if strength else torch.ones_like(inside)
        exact = torch.equal(found[untouched], x[untouched])
        require(exact, "Where nothing is removed, x must come back exactly, with no rounding.")
    require_inputs_device(function, x, inside, sae.to("meta"), latent, 1.0)
