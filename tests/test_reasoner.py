"""The real loader, on a tiny model whose files are laid out like R1-Distill's."""

import json
import shutil

import pytest
import torch
from huggingface_hub import constants
from transformer_lens.model_bridge import TransformerBridge
from transformers import AutoModelForCausalLM

from course_utils.checks.traces import BOS, OLD_TEMPLATE, TEMPLATE
from course_utils.reasoning.profiles import PROFILES
from course_utils.reasoning.reasoner import chosen_dtype, load_tokenizer
from course_utils.reasoning.residual import reply_activations
from course_utils.reference.traces import mode_prompt
from tests.tiny_r1 import load, write_tiny_r1


@pytest.mark.parametrize("template", [TEMPLATE, OLD_TEMPLATE], ids=["new", "old"])
def test_a_prompt_has_one_bos_and_one_think(template, tmp_path):
    tokenizer = load_tokenizer(str(write_tiny_r1(tmp_path, template)))
    assert tokenizer("a").input_ids[0] == tokenizer.bos_token_id  # The trap is set.
    start = f"{BOS}<｜User｜>Is 1 + 1 = 2?<｜Assistant｜><think>\n"
    for thinking, wanted in ((True, start), (False, start + "\n</think>\n\n")):
        assert tokenizer.decode(mode_prompt(tokenizer, "Is 1 + 1 = 2?", thinking)) == wanted


def test_activations_are_the_blocks_output_on_generated_tokens(r1_folder):
    reasoner, _ = load(r1_folder)
    prompts, replies = [[5, 6, 7], [8, 9]], [[10], [11, 12, 13, 14]]
    found = dict(reply_activations(reasoner, prompts, replies))
    plain = AutoModelForCausalLM.from_pretrained(r1_folder)
    tokens = [torch.tensor([p + r]) for p, r in zip(prompts, replies, strict=True)]
    for i, prompt in enumerate(prompts):
        second_layer = plain(tokens[i], output_hidden_states=True).hidden_states[2]
        torch.testing.assert_close(found[i], second_layer[0, len(prompt) :])
    bridge = TransformerBridge.boot_transformers(
        str(r1_folder), hf_model=plain, tokenizer=load_tokenizer(str(r1_folder)), device="cpu"
    )
    cache = bridge.run_with_cache(tokens[1])[1]
    torch.testing.assert_close(found[1], cache["blocks.1.hook_resid_post"][0, 2:])


def test_the_hub_name_loads_and_its_revision_is_recorded(r1_folder, tmp_path, monkeypatch):
    name, commit = PROFILES["colab"].model, "a1" * 20
    cached = tmp_path / f"models--{name.replace('/', '--')}"
    shutil.copytree(r1_folder, cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert load(name)[0].identity["revision"] == commit
    with pytest.raises(OSError, match=r"(?s)Qwen-7B did not load.*'pocket'"):
        load(PROFILES["paper"].model)


def test_a_tokenizer_that_drops_spaces_is_refused(tmp_path):
    file = write_tiny_r1(tmp_path) / "tokenizer.json"
    rule = {"normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": ""}}
    file.write_text(json.dumps(json.loads(file.read_text("utf-8")) | rule), "utf-8")
    with pytest.raises(ValueError, match="changes text"):
        load_tokenizer(str(tmp_path))


def test_a_layer_that_is_not_there_is_refused(r1_folder):
    with pytest.raises(ValueError, match="layer must be below 3"):
        load(r1_folder, layer=3)


def test_a_t4_gets_float16(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    assert chosen_dtype("auto", "cuda:0") == torch.float16
