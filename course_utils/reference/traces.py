"""Notebook 05: the two prompts, and the two parts of a reply."""

from transformers import PreTrainedTokenizerBase


def mode_prompt(
    tokenizer: PreTrainedTokenizerBase, question: str, thinking: bool, filler: str = ""
) -> list[int]:
    r"""The token ids after which the model thinks, or after which it must answer at once.

    Both modes apply the chat template to one user message. The text then ends in "<think>\n":
    add that only if the template has not. NoThinking goes on with `filler` and
    "\n</think>\n\n". The template writes the start token, so the tokenizer must not add another.
    """
    messages = [{"role": "user", "content": question}]
    text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    if not text.endswith("<think>\n"):
        text += "<think>\n"
    if not thinking:
        text += filler + "\n</think>\n\n"
    return tokenizer.encode(text, add_special_tokens=False)


def split_reply(reply: list[int], close: int, thinking: bool) -> tuple[list[int], list[int]]:
    """A reply's thinking tokens and its answer tokens. `close` is the id of "</think>".

    In Thinking mode the first `close` divides the two and belongs to neither. A reply without one
    never stopped thinking. In NoThinking mode the prompt closed the block, so all is answer.
    """
    if not thinking:
        return [], reply
    end = reply.index(close) if close in reply else len(reply)
    return reply[:end], reply[end + 1 :]
