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
            "Those are the weakest latents: a sort puts the smallest first.": [3, 4, 2],
        }
        mistakes: dict[str, object] = {text: place[latents][:n] for text, latents in wrong.items()}
        mistakes["Put the best first."] = place[:3][:n].flip(0)
        mistakes["Return n latents, which need not be three."] = place[:3]
        mistakes["Those are the volumes: return the latents' numbers."] = [12, 10, 8][:n]
        given = {"volume": volume, "scored": scored, "n": n}
        otherwise = "Add up the rows that are not scored, and rank the latents by those totals."
        expect(found, place[:n], given=given, mistakes=mistakes, otherwise=otherwise)
        plain = isinstance(found, list) and all(isinstance(latent, int) for latent in found)
        require(plain, "Return a list of ints: use .tolist().", actual=repr(found))


def check_thinking_mask(function: Answer) -> None:
    close = int(torch.randint(10, 20, ()))
    # p is a prompt's token and t a thinking one; c closes the block, and C does so in a prompt.
    cases = {
        "pptttcaa": "Mark the tokens after the prompt and before the closing one.",
        "ppttcaaa ppppttca ptttttca": "Each row has its own prompt length and closing token.",
        "pptcaaaa pppttttt": "A reply that never closes its block is thinking to its end.",
        "ppttcaca ppcaaaaa": "Only a row's first closing token counts.",
        "ppCpaaaa pCpaacaa pppttcaa": "A prompt that closes the block leaves no thinking.",
    }
    for batch, otherwise in cases.items():
        rows = batch.split()

        def marked(letters: str, rows: list[str] = rows) -> torch.Tensor:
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
    _require_no_default_device(function, tokens, lengths, close)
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
    for strength in (0.3, 1.0, 0.0, 30):  # The notebook's positive control goes far beyond 1.
        weaker = z.clone()
        weaker[:, latent] *= 1 - strength
        change = sae.decode(weaker) - sae.decode(z)
        rebuilt, bias = sae.decode(weaker) - x, strength * sae.b_dec
        by_encoder = -strength * active * sae.W_enc[:, latent]
        whole = "The strength can be more than 1." if strength > 1 else "The strength is not used."
        amounts = {
            "The latent was added: subtract it.": -strength * active,
            "The strength is the share removed, not the share kept.": (1 - strength) * active,
            whole: active,
            "The amount must depend on the row's activation.": strength,
            "TopK was skipped: take z from sae.encode.": strength * raw,
            "That projects x: take z from sae.encode.": strength * x @ direction[:, None],
        }
        edits = {text: -amount * direction * gate for text, amount in amounts.items()} | {
            "Rows outside the thinking block were edited too.": change,
            "The wrong rows were edited: `inside` is True where the edit belongs.": change * ~gate,
            "That is the reconstruction: keep x, and subtract the latent's part.": rebuilt * gate,
            "Every row became its reconstruction: start from x.": sae(x) - x + change * gate,
            "sae.decode adds b_dec: subtract the direction alone.": (change - bias) * gate,
            "That is the encoder's direction: subtract the decoder's.": by_encoder * gate,
        }
        found = call_for_tensor(function, x, inside, sae, latent, strength)
        require(torch.equal(sae.W_dec, decoder), "It changed the SAE's decoder: work on a copy.")
        given = {"x": x, "inside": inside, "latent": latent, "strength": strength}
        mistakes = {text: x + edit for text, edit in edits.items()}
        otherwise = "A row inside should lose strength × its activation × the decoder direction."
        expect(found, x + change * gate, given=given, mistakes=mistakes, otherwise=otherwise)
        untouched = ~inside if strength else torch.ones_like(inside)
        exact = torch.equal(found[untouched], x[untouched])
        require(exact, "Where nothing is removed, x must come back exactly, with no rounding.")
    _require_no_default_device(function, x, inside, sae, latent, 1.0)
    require_inputs_device(function, x, inside, sae.to("meta"), latent, 1.0)


def _require_no_default_device(function: Answer, *args: object) -> None:
    """Fail if the result is made on the default device, wherever the inputs are.

    A loop over rows reads values, so it cannot run on the meta inputs of `require_inputs_device`.
    Here the inputs keep their values, and it is the default device that moves.
    """
    try:
        with torch.device("meta"):
            result = function(*args)
    except Exception:  # Copying a new tensor to the inputs' device is right, and fails from meta.
        return
    message = "This would fail on a GPU: make the result on the same device as the inputs."
    require(not result.is_meta, message)
