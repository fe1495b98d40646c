"""A stand-in for R1-Distill-Qwen: a tiny random Qwen2, with R1's special tokens and prompt format."""

import json

import torch
from transformers import AutoModelForCausalLM, Qwen2Config

from course_utils.checks.traces import BOS, EOS, TEMPLATE, tiny_r1_tokenizer
from course_utils.reasoning.profiles import profile_named
from course_utils.reasoning.reasoner import load_reasoner, load_tokenizer

SMALL = {
    "layer": 1, "train": "arithmetic", "easy": "arithmetic", "medium": "arithmetic",
    "hard": "arithmetic", "instruction": "Box it.", "train_problems": 24, "problems": 6,
    "scored": 2, "train_length": 160, "cap": 24, "window": 4, "latents": 48, "k": 4, "k_start": 12,
    "thinking_batch": 32, "thinking_epochs": 2, "nothinking_batch": 16, "nothinking_epochs": 1,
    "buffer": 640, "batch": 16, "precision": "float32",
}  # fmt: skip


def write_tiny_model(folder, tokenizer, end, config_class, seed=0, **settings):
    eos, close = map(tokenizer.token_to_id, (end, "</think>"))
    config = config_class(
        vocab_size=tokenizer.get_vocab_size() + 10,
        hidden_size=24,
        intermediate_size=40,
        num_hidden_layers=3,
        num_attention_heads=6,
        num_key_value_heads=2,
        bos_token_id=eos,
        eos_token_id=eos,
        **settings,
    )
    torch.manual_seed(seed)
    model = AutoModelForCausalLM.from_config(config).requires_grad_(False)
    for name, weight in model.named_parameters():
        weight.normal_(1.0 if "norm" in name else 0.0, 0.2)
    # One steady dimension makes these two tokens likely, so that replies close and end unevenly.
    model.model.embed_tokens.weight[:, 0], model.model.norm.weight[0] = 6.0, 1.0
    model.lm_head.weight[:, 0] = 0.0
    model.lm_head.weight[[eos, close]] = 0.0
    model.lm_head.weight[[eos, close], 0] = torch.tensor([0.7, 0.75])
    model.save_pretrained(folder)


def write_tiny_r1(folder, template=TEMPLATE, seed=0):
    """As in R1-Distill's files, config.json names the wrong BOS, the tokenizer's class is Llama's,
    and the model has more outputs than there are tokens."""
    tokenizer = tiny_r1_tokenizer().backend_tokenizer
    write_tiny_model(folder, tokenizer, EOS, Qwen2Config, seed)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {
        "tokenizer_class": "LlamaTokenizerFast",
        "add_bos_token": True,
        "legacy": True,
        "bos_token": BOS,
        "eos_token": EOS,
        "pad_token": EOS,
        "chat_template": template,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings), "utf-8")
    return folder


def small_profile(model, **changes):
    return profile_named("colab", **SMALL | {"model": str(model)} | changes)


def options(model, **changes):
    """The same profile, as options of `course-utils replicate`."""
    settings = SMALL | {"model": model} | changes
    return ["--profile=colab", *(f"--{k.replace('_', '-')}={v}" for k, v in settings.items())]


def load(model, **changes):
    profile = small_profile(model, **changes)
    return load_reasoner(profile, load_tokenizer(profile.model), "cpu"), profile
