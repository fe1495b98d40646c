import random
import re

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from course_utils.activations import latent_activations
from course_utils.checks.tiny import WORDS
from course_utils.dashboards import highlight, local_dashboard, residual_directions
from course_utils.explorer import explorer
from course_utils.highlights import make_example
from course_utils.prompts import pad_right
from course_utils.reference.latents import firing_density, top_examples
from course_utils.scans import BINS, TOP, scan_texts
from course_utils.texts import Document


def documents(count):
    rng = random.Random(0)
    return [
        Document(" ".join(rng.choices(WORDS, k=rng.randint(4, 30))), f"<{i}>") for i in range(count)
    ]


def test_the_scan_equals_the_taught_functions_on_the_whole_matrix(tiny):
    tiny.sae.b_enc[0], tiny.sae.b_enc[1] = -1e4, -4  # One dead latent, and one rare.
    scan = scan_texts(tiny, documents(60))
    tokens, counted = pad_right(tiny.model, [passage.tokens.tolist() for passage in scan.passages])
    z, counted = latent_activations(tiny.model, tiny.sae, tokens)[:, 1:], counted[:, 1:]
    torch.testing.assert_close(scan.density, firing_density(z, counted))
    for latent in range(tiny.sae.cfg.d_sae):
        activations, dashboard = z[..., latent] * counted, local_dashboard(scan, latent)
        best = top_examples(activations, TOP)
        assert [e.peak for e in dashboard.top] == pytest.approx(
            [activations[p].item() for p in best], 1e-3
        )
        bins = activations[activations > 0].histc(BINS, 0, 2.0 ** scan.exponent[latent].item())
        assert (scan.histogram[latent] - bins).abs().sum() <= 2  # A value can sit on an edge.
        for example in dashboard.top:  # Passages are short here, so each is shown from its start.
            rows = [
                i for i, passage in enumerate(scan.passages) if passage.source == example.source
            ]
            shown = torch.tensor(example.activations)
            assert (activations[rows, : len(shown)] - shown).abs().amax(1).min() < 0.02
            assert example.value == example.peak
        spread = [example.value for example in dashboard.spread]
        assert spread == sorted(spread, reverse=True)
        sampled = scan.passage[TOP:, latent], scan.position[TOP:, latent].long()
        assert (activations[sampled] > 0)[sampled[0] >= 0].all()
    assert "does not fire" in local_dashboard(scan, 0)._repr_html_()
    assert "&lt;" in local_dashboard(scan, 2)._repr_html_()


def test_what_a_scan_keeps_does_not_grow_and_is_reused_only_for_the_same_input(tiny, monkeypatch):
    small, large = scan_texts(tiny, documents(5)), scan_texts(tiny, documents(50))
    assert [t.shape for t in small[2:]] == [t.shape for t in large[2:]]
    monkeypatch.setattr("course_utils.scans.capture_ragged", None)
    assert torch.equal(scan_texts(tiny, documents(5)).around, small.around)
    with pytest.raises(TypeError):  # Other weights have to run the model.
        tiny.sae.W_enc[0, 0] += 1e-3
        scan_texts(tiny, documents(5))


def test_an_attention_latents_direction_passes_through_w_o(tiny):
    tiny.sae.cfg.metadata.hook_name = "blocks.1.attn.hook_z"
    row, hook = tiny.sae.W_dec[4].view(2, 6), "blocks.1.hook_attn_out"
    before = tiny.model.run_with_cache("the cat")[1][hook]
    with tiny.model.hooks([("blocks.1.attn.hook_z", lambda z, hook: z + row)]):
        after = tiny.model.run_with_cache("the cat")[1][hook]
    torch.testing.assert_close(
        residual_directions(tiny.model, tiny.sae, [4])[0], (after - before)[0, 1]
    )


@given(st.text(st.characters(codec="utf-8", exclude_characters="\ufffd"), min_size=1, max_size=12))
def test_any_text_is_shown_as_it_was_typed(bundled, text):
    tokens = bundled.model.tokenizer.tokenize(text)
    assert make_example(tokens, [1.0] * len(tokens), "").text == text


def test_a_split_character_takes_its_larger_activation_and_markup_stays_text(bundled):
    assert make_example(["ĠðŁ", "ĺ", "Ģ", "!"], [1, 5, 2, 0], "")[:2] == ([" 😀", "!"], [5, 0])
    text = '東京 <script>alert("x")</script> café'
    shown = highlight(bundled, bundled.latent, [text])
    assert shown[0].text == text
    assert set(re.findall(r"<(\w+)", shown._repr_html_())) == {"div", "b", "span", "small"}


def test_the_explorer_redraws_and_explains_bad_input(tiny):
    text, latent, picture = explorer(tiny, 3, "the cat").children
    first = picture.value
    text.value = "a red owl"
    assert "owl" in picture.value and "owl" not in first
    latent.value = 99
    assert "out of range" in picture.value
    latent.value, text.value = 4, " "
    assert "empty" in picture.value
