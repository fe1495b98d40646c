"""Load a language model for the probe and steering notebooks."""

import torch
from transformer_lens.model_bridge import TransformerBridge

from course_utils.devices import default_device
from course_utils.linear_layers import use_onednn
from course_utils.recorded import digest

SMOLLM2 = "HuggingFaceTB/SmolLM2-360M-Instruct"


def load_language_model(name: str = SMOLLM2) -> TransformerBridge:
    """The frozen model in float32, on a GPU if there is one."""
    model = TransformerBridge.boot_transformers(name, device=default_device(), dtype=torch.float32)
    use_onednn(model)
    return model.eval().requires_grad_(False)


def weights_key(model: TransformerBridge) -> str:
    """Names the weights in a recorded result's key: two models under one name still differ."""
    sample = model.blocks[-1].attn.W_O[0, 0].tolist()
    return f"{model.cfg.model_name}:{digest(sample)}"


def first_token(model: TransformerBridge, word: str) -> int:
    """The token with which `word` starts when it follows a space."""
    return int(model.to_tokens(f" {word}", prepend_bos=False)[0, 0])
