"""Tiny random models of two architectures."""

from functools import cache

import torch
from transformer_lens.model_bridge import TransformerBridge
from transformers import LlamaConfig, LlamaForCausalLM

from course_utils.checks.tiny import tiny_gpt2


@cache
def tiny_llama():
    """Rotary positions and grouped queries, as in SmolLM2, with the tiny GPT-2's words."""
    tokenizer = tiny_gpt2().tokenizer
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=24,
        intermediate_size=20,
        num_hidden_layers=3,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.4,
        architectures=["LlamaForCausalLM"],
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = LlamaForCausalLM(config).eval()
    return TransformerBridge.boot_transformers(
        "tiny-llama", hf_model=network, tokenizer=tokenizer, device="cpu"
    ).requires_grad_(False)


ARCHITECTURES = [tiny_gpt2, tiny_llama]
