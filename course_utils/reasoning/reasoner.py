"""Load a reasoning model: R1-Distill from the hub, a folder like it, or the pocket reasoner."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import torch
from huggingface_hub import hf_hub_download
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    PreTrainedTokenizerFast,
)

from course_utils.devices import fastest_dtype
from course_utils.linear_layers import pack_linear_layers
from course_utils.reasoning import pocket
from course_utils.reasoning.profiles import Profile
from course_utils.reasoning.slots import ATTENTION
from course_utils.reference.traces import mode_prompt


class Reasoner(NamedTuple):
    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    block: torch.nn.Module  # Its output is what the SAEs read and the hooks edit.
    identity: dict[str, str | None]  # The revision, precision and a digest of the weights.


def closing_token(tokenizer: PreTrainedTokenizerBase) -> int:
    return tokenizer.convert_tokens_to_ids("</think>")


def load_tokenizer(model: str, revision: str | None = None) -> PreTrainedTokenizerBase:
    """The tokenizer, once it is known to write prompts that the model will understand."""
    if model == "pocket":
        return pocket.pocket_tokenizer()
    with naming_the_model(model):
        AutoConfig.from_pretrained(model, revision=revision)  # Its errors name the hub's reason.
        # R1-Distill's files name Llama's class, which AutoTokenizer may let override tokenizer.json.
        tokenizer = PreTrainedTokenizerFast.from_pretrained(model, revision=revision)
    sample = "Wait, so x = 12.\n\nThen \\(x^2\\) is 144."
    if tokenizer.decode(tokenizer.encode(sample, add_special_tokens=False)) != sample:
        raise ValueError(f"{model}'s tokenizer changes text. Upgrade transformers, and try again.")
    if not {"<think>", "</think>"} <= tokenizer.get_vocab().keys():
        raise ValueError(f"{model} has no <think> and </think> tokens, as R1-Distill has.")
    prompt = tokenizer.convert_ids_to_tokens(mode_prompt(tokenizer, sample, thinking=True))
    if prompt.count("<think>") != 1 or "</think>" in prompt:
        raise ValueError(f"{model}'s chat template does not leave one thinking block open.")
    return tokenizer


def load_reasoner(
    profile: Profile,
    tokenizer: PreTrainedTokenizerBase,
    device: str,
    revision: str | None = None,
    precision: str | None = None,
) -> Reasoner:
    """The frozen model. `revision` and `precision` hold a resumed run to those that it began with."""
    dtype, digest = chosen_dtype(precision or profile.precision, device), hashlib.sha256()
    if profile.model == "pocket":
        model = pocket.pocket_model(tokenizer).to(device, dtype)
        digest.update((pocket.ADAPTER / "adapter_model.safetensors").read_bytes())
    else:
        with naming_the_model(profile.model):
            model = AutoModelForCausalLM.from_pretrained(
                profile.model, revision=revision, dtype=dtype, device_map=device
            )
    config = model.config
    if config.model_type not in ("llama", "qwen2") or getattr(config, "use_sliding_window", False):
        raise ValueError(
            "The model must be a Qwen2 or a Llama with full attention, as R1-Distill is."
        )
    if profile.layer >= config.num_hidden_layers:
        raise ValueError(f"layer must be below {config.num_hidden_layers} for {profile.model}.")
    model.eval().requires_grad_(False).set_attn_implementation(ATTENTION)
    for weight in model.parameters():
        if weight.ndim == 1:  # Few, and not rounded differently on each machine by a merged LoRA.
            digest.update(weight.float().cpu().numpy())
    pack_linear_layers(model)
    source = pocket.BASE if profile.model == "pocket" else profile.model
    identity = {
        "revision": revision or _revision(source),
        "precision": str(dtype).removeprefix("torch."),
        "weights": digest.hexdigest()[:16],
    }
    return Reasoner(model, tokenizer, model.model.layers[profile.layer], identity)


def _revision(model: str) -> str | None:
    """The commit that was just loaded, after which the hub's cache names its folder."""
    if Path(model).is_dir():
        return None
    return Path(hf_hub_download(model, "config.json", local_files_only=True)).parent.name


def chosen_dtype(precision: str, device: str) -> torch.dtype:
    """For "auto": bfloat16 where it is native, else float16 on a GPU and float32 on a CPU."""
    if precision != "auto":
        return getattr(torch, precision)
    dtype = fastest_dtype(device)
    return torch.float16 if dtype == torch.float32 and device.startswith("cuda") else dtype


def require_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise ValueError(
            "The model's activations hold NaN or infinity, as float16 can give. Start a new run "
            "with precision 'bfloat16' if your GPU has it, or else 'float32'."
        )


@contextmanager
def naming_the_model(model: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(
            f"{model} did not load: {error}\nTry again later, or use the profile 'pocket'."
        ) from error
