"""A stand-in for SmolLM3-3B: tiny random weights, with a tokenizer that has the real chat template."""

from pathlib import Path

from huggingface_hub import hf_hub_download
from transformers import SmolLM3Config

from course_utils.checks.traces import tiny_r1_tokenizer
from course_utils.reasoning.profiles import PROFILES
from tests.tiny_r1 import write_tiny_model


def write_tiny_smollm3(folder):
    template = hf_hub_download(PROFILES["smollm3"].model, "chat_template.jinja")
    tokenizer = tiny_r1_tokenizer(Path(template).read_text("utf-8"))
    tokenizer.add_tokens(["<|im_start|>"])
    tokenizer.add_special_tokens({"eos_token": "<|im_end|>"})
    tokenizer.save_pretrained(folder)
    # As in the real model, some blocks have no position embedding.
    settings = {"no_rope_layer_interval": 2, "pad_token_id": None, "tie_word_embeddings": False}
    write_tiny_model(folder, tokenizer.backend_tokenizer, "<|im_end|>", SmolLM3Config, **settings)
    return folder
