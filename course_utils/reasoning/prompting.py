"""Each mode's prompt, in the format of the model at hand."""

from transformers import PreTrainedTokenizerBase

from course_utils.reasoning.profiles import FILLER
from course_utils.reference.traces import mode_prompt

# Without this switch, SmolLM3's template adds today's date and a long text that differs by mode.
OVERRIDE = "/system_override"
SYSTEM = "You are a helpful assistant."


def model_prompt(tokenizer: PreTrainedTokenizerBase, question: str, mode: str) -> list[int]:
    """`mode` is "thinking", "nothinking" or "filler". The prompts differ only in how they end."""
    thinking, filler = mode == "thinking", FILLER if mode == "filler" else ""
    if OVERRIDE not in tokenizer.get_chat_template():
        return mode_prompt(tokenizer, question, thinking, filler)
    messages = [
        {"role": "system", "content": f"{SYSTEM} {OVERRIDE}"},
        {"role": "user", "content": question},
    ]
    text = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, tokenize=False, enable_thinking=thinking
    )
    if thinking:
        text += "<think>\n"
    else:
        before, opening, after = text.rpartition("<think>\n")
        text = before + opening + filler + after
    return tokenizer.encode(text, add_special_tokens=False)
