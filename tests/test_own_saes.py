"""Copies of the bundled SAE with other settings: each gives its own values, or is refused."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from course_utils import models
from course_utils.activations import capture
from course_utils.dashboards import highlight
from course_utils.prompts import single_tokens, tokenize
from course_utils.reference.ablation import ablation_table
from course_utils.reference.latents import ablation_effect
from course_utils.reference.sae import decode
from course_utils.sweeps import ablation_sweep

SENTENCE, PROMPT = "The Jedi drew his lightsaber and faced Darth Vader.", "Luke trained as a Jedi"


@pytest.fixture
def variant(bundled, tmp_path, monkeypatch):
    monkeypatch.setattr(models, "load_language_model", lambda *args, **kwargs: bundled.model)

    def load(settings, scales=None, metadata=None, scaler=None, **more):
        config = json.loads((bundled.folder / "cfg.json").read_text()) | settings
        config["metadata"] |= metadata or {}
        weights = load_file(bundled.folder / "sae_weights.safetensors")
        weights = {name: w.float() * (scales or {}).get(name, 1) for name, w in weights.items()}
        (tmp_path / "cfg.json").write_text(json.dumps(config))
        save_file(weights | more, tmp_path / "sae_weights.safetensors")
        if scaler:
            (tmp_path / "activation_scaler.json").write_text(json.dumps(scaler))
        return models.load_gpt2_with_sae(tmp_path)

    return load


def peak(loaded):
    return highlight(loaded, 2224, [SENTENCE])[0].peak


def sweep(loaded, tokens=None):
    answers = single_tokens(loaded.model, [" Knight", " teacher", " Vader", " cooking"]).view(2, 2)
    tokens = tokenize(loaded.model, [PROMPT])[0] if tokens is None else tokens
    return ablation_sweep(loaded.model, loaded.sae, tokens, answers[: len(tokens)], [2224]).effects[
        0
    ]


def test_the_sweep_leaves_out_padding_on_either_side(bundled):
    other = "On the long flight home from the conference she read about Darth"
    tokens, mask = tokenize(bundled.model, [PROMPT, other])
    left = torch.stack([tokens[0].roll(int((~mask[0]).sum())), tokens[1]])
    for padded in (tokens, left):
        assert sweep(bundled, padded).tolist() == pytest.approx([-0.293, -0.732], abs=2e-3)


def test_an_sae_that_does_not_centre_its_input(variant):
    assert peak(variant({"apply_b_dec_to_input": False})) == pytest.approx(26.78, abs=0.02)


def test_an_sae_that_rescales_by_its_decoder(variant):
    scales = {"W_dec": 3, "W_enc": 1 / 3, "b_enc": 1 / 3}
    own = variant({"rescale_acts_by_decoder_norm": True}, scales)
    assert sweep(own).item() == pytest.approx(-0.293, abs=5e-3)
    x = capture(own.model, own.model.to_tokens(SENTENCE), own.sae.cfg.metadata.hook_name)
    torch.testing.assert_close(decode(own.sae.encode(x), own.sae.W_dec, own.sae.b_dec), own.sae(x))
    own.sae.cfg.rescale_acts_by_decoder_norm = True  # As SAELens's own loader would leave it.
    for name, scale in scales.items():
        getattr(own.sae, name).mul_(scale)
    assert sweep(own).item() == pytest.approx(-0.293, abs=5e-3)


def test_checkpoints_of_saelens_trainer(variant):
    batch_topk = variant({"architecture": "batchtopk"}, topk_threshold=torch.tensor(4.0))
    scaled = variant(
        {"normalize_activations": "expected_average_only_in"},
        {"W_enc": 2, "W_dec": 0.5, "b_dec": 0.5},
        scaler={"scaling_factor": 0.5, "has_whitening": False},
    )
    assert batch_topk.sae.cfg.architecture() == "jumprelu"
    assert [peak(batch_topk), peak(scaled)] == pytest.approx([23.92, 23.92], abs=0.02)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"normalize_activations": "layer_norm"}, "layer_norm"),
        ({"normalize_activations": "expected_average_only_in"}, "activation_scaler.json"),
        ({"architecture": "abstopk"}, "abstopk.*never negative"),
        ({"architecture": "new"}, "does not know.*'new'"),
    ],
)
def test_other_equations_are_refused_with_the_cause(variant, settings, cause):
    with pytest.raises(ValueError, match=cause):
        variant(settings)


@pytest.mark.parametrize("metadata", [{"prepend_bos": False}, {"exclude_special_tokens": True}])
def test_an_sae_that_never_saw_bos_leaves_it_alone(variant, metadata):
    own = variant({}, metadata=metadata)
    own.sae.W_dec[-1] = 0
    table = ablation_table(own.model, own.sae, [PROMPT], 2224, [" Knight"])
    assert table["effect_logprob"].item() == pytest.approx(-0.22, abs=0.01)
    tokens, answers = own.model.to_tokens(PROMPT), single_tokens(own.model, [" Knight", " teacher"])
    taught = ablation_effect(own.model, own.sae, tokens, answers[None], 2224)
    torch.testing.assert_close(sweep(own), taught, atol=2e-3, rtol=0)
