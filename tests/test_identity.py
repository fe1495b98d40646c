"""No result is made on a hooked model, and no cache serves one model's result to another."""

from copy import deepcopy

import pandas as pd
import pytest
import torch
from transformers import GPT2Config

from course_utils.dashboards import highlight
from course_utils.files import cache_dir
from course_utils.identity import model_identity, sae_identity
from course_utils.language_models import load_language_model
from course_utils.probing import collect
from course_utils.recorded import recorded
from course_utils.reference.ablation import ablation_table
from course_utils.reference.function_vectors import reply_fluency, steered_reply
from course_utils.reference.probes import last_token_activations
from course_utils.scans import scan_texts
from course_utils.steering import Steer, steered_replies
from course_utils.sweeps import ablation_sweep
from course_utils.task_scores import recorded_fluency
from course_utils.task_vectors import scan_heads
from course_utils.texts import Document, load_texts
from tests.test_sae_training import save_model

TABLE = pd.DataFrame({"text": ["a cat", "the old dog"], "label": [True, False]})
CALLS = {
    "scan": lambda t: scan_texts(t, [Document("the cat sat", "")]),
    "highlight": lambda t: highlight(t, 3, ["the cat"]),
    "table": lambda t: ablation_table(t.model, t.sae, ["the cat"], 3, [" mat"]),
    "sweep": lambda t: ablation_sweep(
        t.model, t.sae, torch.tensor([[31, 0]]), torch.tensor([[1, 2]])
    ),
    "steer": lambda t: steered_replies(t.model, ["the cat"], [Steer(0, torch.zeros(12))], 2),
    "heads": lambda t: scan_heads(t.model, ["a cat"], ["a dog"], ["mat"]),
    "probe": lambda t: collect(last_token_activations, t.model, TABLE, [1]),
    "fluency": lambda t: recorded_fluency(reply_fluency, t.model, ["a"], [[" cat"]]),
}


def scale(x, hook):
    return x * 0.3


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("left", ["hook", "permanent hook", "torch's hook", "SAE"])
def test_whatever_was_left_on_the_model_is_refused(tiny, call, left):
    model = tiny.model
    if left == "SAE":
        model.add_sae(tiny.sae)
    elif left != "torch's hook":
        model.add_hook("blocks.0.hook_resid_post", scale, is_permanent=left != "hook")
    handle = model.blocks[0].mlp.register_forward_hook(lambda *args: None)
    if left != "torch's hook":
        handle.remove()
    with handle, pytest.raises(ValueError, match="still attached"):
        CALLS[call](tiny)
    assert not cache_dir().exists()
    model.reset_saes()
    model.reset_hooks(including_permanent=True)
    assert CALLS[call](tiny) is not None


@pytest.mark.parametrize("call", ["scan", "highlight", "table", "sweep"])
def test_a_hook_on_the_sae_is_refused(tiny, call):
    tiny.sae.add_hook("hook_sae_acts_post", scale)
    with pytest.raises(ValueError, match=r"sae\.reset_hooks"):
        CALLS[call](tiny)


@pytest.mark.parametrize("processing", [{}, {"center_writing_weights": True}])
def test_every_weight_and_the_settings_are_part_of_a_models_identity(tmp_path, processing):
    def load(**changes):
        config = GPT2Config(n_positions=16, n_embd=16, n_layer=2, n_head=2, **changes)
        return load_language_model(save_model(tmp_path / str(len(changes)), config), **processing)

    model = load()
    found = {model_identity(model), model_identity(load(layer_norm_epsilon=0.1))}
    weights = list(model.original_model.parameters())
    for weight in weights:
        weight.data[(0,) * weight.ndim] += 1e-3
        found.add(model_identity(model))
    assert len(found) == 2 + len(weights) and model_identity(load()) in found
    with pytest.raises(ValueError, match=r"model\.eval"):
        model_identity(model.train())


def test_an_saes_settings_are_part_of_its_identity_and_its_labels_are_not(tiny):
    changed, moved, labelled = (deepcopy(tiny.sae) for _ in range(3))
    changed.cfg.apply_b_dec_to_input = False
    moved.cfg.metadata.hook_name = "blocks.2.hook_resid_pre"
    labelled.cfg.metadata.sae_lens_version = "9"
    assert len(set(map(sae_identity, (tiny.sae, changed, moved, labelled)))) == 3
    peaks = [CALLS["scan"](tiny._replace(sae=sae)).around for sae in (tiny.sae, changed)]
    assert not torch.equal(*peaks)


def test_the_bundled_scan_is_found_though_centring_rounds_by_the_machine(bundled, monkeypatch):
    monkeypatch.setattr("course_utils.scans.capture_ragged", None)
    assert scan_texts(bundled, load_texts()).tokens > 40_000


def test_two_vectors_with_the_same_length_and_signs_get_their_own_replies(tiny):
    vector = torch.ones(12).index_fill(0, torch.tensor(0), 30)
    wanted = [steered_reply(tiny.model, "the cat", 1, v, 3) for v in (vector, vector.roll(1))]
    found = [
        steered_replies(tiny.model, ["the cat"], [Steer(1, v)], 3) for v in (vector, vector.roll(1))
    ]
    assert found == [[[reply]] for reply in wanted] and wanted[0] != wanted[1]


def test_fluency_is_that_of_the_function_that_is_given(tiny):
    assert CALLS["fluency"](tiny).item() < 0
    assert recorded_fluency(lambda *a: 0.0, tiny.model, ["a"], [[" cat"]]).item() == 0


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:200] + bytes(9) + b[209:]]
)
def test_a_damaged_result_is_computed_again_and_replaced(tiny, damage):
    calls, wanted = [], torch.rand(500)

    def ask():
        return recorded("x", {}, lambda: calls.append(1) or {"x": wanted})["x"]

    ask()
    (file,) = cache_dir().rglob("*.npz")
    file.write_bytes(damage(file.read_bytes()))
    assert torch.equal(ask(), wanted) and torch.equal(ask(), wanted) and len(calls) == 2
