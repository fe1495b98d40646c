"""GPT-2's layer-9 activations on paragraphs as they come, in float32 for everyone."""

import random

import torch
from sae_lens import SAETransformerBridge

from course_utils.activations import capture_ragged
from course_utils.models import load_gpt2_with_sae
from course_utils.prompts import pad_right
from course_utils.texts import load_texts
from tests.benchmarks import timed

# The same values as blocks.9.hook_resid_pre, which stop_at_layer=9 would leave out of the cache.
HOOK = "blocks.8.hook_resid_post"
BATCHES = (1, 8, 32)


def transformer_lens(model, texts, batch):
    found = []
    for first in range(0, len(texts), batch):
        some = texts[first : first + batch]
        tokens, _ = pad_right(model, some)
        _, cache = model.run_with_cache(tokens, names_filter=HOOK, stop_at_layer=9)
        found += [x[1 : 1 + len(text)] for x, text in zip(cache[HOOK], some, strict=True)]
    return found


@torch.no_grad()
def run():
    model = load_gpt2_with_sae("bundled", device="cpu").model
    paragraphs = [line for text, _ in load_texts() for line in text.split("\n") if line.strip()]
    everything = [model.tokenizer.encode(p, add_special_tokens=False) for p in paragraphs]
    random.Random(0).shuffle(everything)
    plain = SAETransformerBridge.boot_transformers(
        "gpt2", device="cpu", center_writing_weights=True
    )
    transformer_lens(plain, everything[-4:], 4)
    dict(capture_ragged(model, everything[-4:], HOOK))
    for count in (24, 240):
        texts = everything[:count]
        ours, found = timed(lambda texts=texts: dict(capture_ragged(model, texts, HOOK)))
        peers = {batch: timed(transformer_lens, plain, texts, batch) for batch in BATCHES}
        for number, x in enumerate(peers[8][1]):
            torch.testing.assert_close(found[number], x, atol=2e-3, rtol=1e-3)
        times = ", ".join(
            f"{seconds:.1f} s at batch {batch}" for batch, (seconds, _) in peers.items()
        )
        lengths = f"{min(map(len, texts))} to {max(map(len, texts))} a text"
        print(f"{sum(map(len, texts)):,} tokens, {lengths}: ours {ours:.1f} s; the peer {times}")
    return {"transformer_lens": min(seconds for seconds, _ in peers.values()) / ours}
