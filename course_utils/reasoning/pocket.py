"""The pocket reasoner: SmolLM2-135M-Instruct, given R1's thinking tokens and a small adapter."""

import torch
from safetensors.torch import load_file
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from course_utils.files import DATA
from course_utils.identity import weights_digest

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
ADAPTER = DATA / "pocket" / "adapter"
# Like R1-Distill's, this template has no system prompt and opens the thinking block.
TEMPLATE = (
    "{{ bos_token }}user\n{{ messages[-1]['content'] }}{{ eos_token }}\n"
    "{{ bos_token }}assistant\n<think>{{ '\n' }}"
)


def pocket_tokenizer() -> PreTrainedTokenizerBase:
    tokenizer = AutoTokenizer.from_pretrained(BASE)
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.chat_template = TEMPLATE
    return tokenizer


def untrained_pocket(tokenizer: PreTrainedTokenizerBase) -> PreTrainedModel:
    """The base model, in which each new token starts as the mean of the pieces that spell it."""
    model = AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32).requires_grad_(False)
    embedding = model.resize_token_embeddings(len(tokenizer), mean_resizing=False).weight
    for opening in ("<", "</"):
        pieces = tokenizer.convert_tokens_to_ids([opening, "think", ">"])
        token = tokenizer.convert_tokens_to_ids(f"{opening}think>")
        embedding.data[token] = embedding.data[pieces].mean(0)
    return model


def pocket_model(tokenizer: PreTrainedTokenizerBase) -> tuple[PreTrainedModel, str]:
    """The model, and a digest of the weights that went into it: merging rounds by the machine."""
    from peft import PeftModel

    base = untrained_pocket(tokenizer)
    size = tokenizer.convert_tokens_to_ids("<think>")  # The rows from here on were computed.
    parts = {name: weight[:size] for name, weight in base.state_dict().items()}
    digest = weights_digest(parts | load_file(ADAPTER / "adapter_model.safetensors"))
    return PeftModel.from_pretrained(base, ADAPTER).merge_and_unload(), digest
