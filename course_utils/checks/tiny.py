"""A tiny random GPT-2 and SAE, for checking hook exercises with no download."""

from functools import cache

import torch
from sae_lens import SAE, SAETransformerBridge, StandardSAE, StandardSAEConfig
from sae_lens.saes.sae import SAEMetadata
from tokenizers import Regex, Tokenizer, models, pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

WORDS = "the a red blue old cat dog owl sat ran saw on by mat hill".split()  # noqa: SIM905
D_MODEL, N_HEADS, N_LAYERS, D_SAE, N_CTX = 12, 2, 3, 19, 16


@cache
def _gpt2() -> SAETransformerBridge:
    """Like GPT-2's, its tokens carry their leading space and BOS doubles as padding."""
    end = "<|endoftext|>"
    vocabulary = [*WORDS, *(f" {word}" for word in WORDS), "?", end]
    words = Tokenizer(models.WordLevel({token: i for i, token in enumerate(vocabulary)}, "?"))
    words.pre_tokenizer = pre_tokenizers.Split(Regex(r" ?\w+"), "isolated")
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=words, bos_token=end, eos_token=end, pad_token=end, unk_token="?"
    )
    config = GPT2Config(
        vocab_size=len(vocabulary),
        n_positions=N_CTX,
        n_embd=D_MODEL,
        n_layer=N_LAYERS,
        n_head=N_HEADS,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        architectures=["GPT2LMHeadModel"],
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = GPT2LMHeadModel(config).eval().requires_grad_(False)
        for name, weight in network.named_parameters():
            weight.normal_(1.0 if "ln_" in name and name.endswith("weight") else 0.0, 0.4)
    return SAETransformerBridge.boot_transformers(
        "gpt2", hf_model=network, tokenizer=tokenizer, device="cpu"
    ).requires_grad_(False)


def tiny_gpt2() -> SAETransformerBridge:
    """The shared tiny model, cleared of whatever an earlier answer left attached."""
    model = _gpt2()
    model.reset_saes()
    model.reset_hooks(including_permanent=True)
    return model


def tiny_sae(hook_name: str = "blocks.1.hook_resid_pre") -> SAE:
    """A new random ReLU SAE that fits the tiny model."""
    metadata = SAEMetadata(model_name="gpt2", hook_name=hook_name)
    sae = StandardSAE(StandardSAEConfig(d_in=D_MODEL, d_sae=D_SAE, metadata=metadata))
    for weight in sae.requires_grad_(False).parameters():
        weight.normal_(0.0, 0.4)
    return sae


def is_clean(model: SAETransformerBridge) -> bool:
    """Whether no SAE and no hook is attached."""
    return not model.acts_to_saes and not any(hook.fwd_hooks for hook in model.hook_dict.values())
