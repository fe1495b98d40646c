"""Checks for the two prompts and the two parts of a reply (notebook 05)."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import BatchEncoding, PreTrainedTokenizerFast

from course_utils.checks import Answer
from course_utils.checks.expecting import as_lists, call, expect_parts, require

BOS, EOS = "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"
# R1-Distill's template as it was first published, and as it is now.
OLD_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<｜{{ m.role | capitalize }}｜>{{ m.content }}{% endfor %}"
    "{% if add_generation_prompt %}<｜Assistant｜>{% endif %}"
)
TEMPLATE = OLD_TEMPLATE.replace("{% endif %}", "<think>\n{% endif %}")


def tiny_r1_tokenizer(template: str = TEMPLATE) -> PreTrainedTokenizerFast:
    """A token for each byte, and R1's special ones. Like R1's, it adds BOS unless told not to."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {letter: i for i, letter in enumerate([*alphabet, "ĊĊ"])}
    tokenizer = Tokenizer(models.BPE(vocabulary, [("Ċ", "Ċ")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([EOS, BOS])
    tokenizer.add_tokens(["<｜User｜>", "<｜Assistant｜>", "<think>", "</think>"])
    start = [(BOS, tokenizer.token_to_id(BOS))]
    tokenizer.post_processor = processors.TemplateProcessing(f"{BOS} $A", None, start)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=BOS, eos_token=EOS, chat_template=template
    )


def check_mode_prompt(function: Answer) -> None:
    question = f"What is {int(torch.randint(99, ()))} + 7?"
    endings = {
        (True, ""): "",
        (False, ""): "\n</think>\n\n",
        (False, "Done."): "Done.\n</think>\n\n",
    }
    templates = {
        "opens the block": TEMPLATE,
        "does not open the block": OLD_TEMPLATE,
        "has other role markers": TEMPLATE.replace("Assistant", "Model"),
    }
    for kind, template in templates.items():
        tokenizer, role = tiny_r1_tokenizer(template), "Model" if "role" in kind else "Assistant"
        for (thinking, filler), ending in (endings | {(True, "Done."): ""}).items():
            try:
                ids = call(function, tokenizer, question, thinking, filler)
            except AttributeError as error:
                as_text = isinstance(error.obj, BatchEncoding) and hasattr(str, error.name or "")
                require(not as_text, "The template gave tokens, its default: ask it for text.")
                raise
            is_ids = isinstance(ids, list) and all(isinstance(token, int) for token in ids)
            require(is_ids, "Return a flat list of token ids.", actual=repr(ids))
            text = tokenizer.decode(ids)
            wanted = f"{BOS}<｜User｜>{question}<｜{role}｜><think>\n{ending}"
            no_turn = role not in text and "｜><think>" not in text
            goes_on = thinking and len(text) > len(wanted)
            left_open = not thinking and "</think>" not in text
            faults = {
                r"A line break came out as a backslash and an n: write \n with one backslash.": (
                    r"\n" in text
                ),
                "There are two start tokens: the template wrote one already.": text.count(BOS) > 1,
                "The block is opened twice: this template opens it.": text.count("<think>") > 1,
                "The model's turn never begins: ask for the generation prompt.": no_turn,
                "The block is never opened: not every template opens it.": "<think>" not in text,
                "The role markers must come from the tokenizer's template.": role not in text,
                "The question must be the user's message.": f"<｜User｜>{question}" not in text,
                "In Thinking mode the prompt ends at the opening.": goes_on,
                "NoThinking must close the block, with a filler or without.": left_open,
                "The filler is missing.": not thinking and filler not in text,
                "The text differs: compare the line breaks.": text != wanted,
                "The text is right, but its tokens differ: encode it whole, not in pieces.": (
                    ids != tokenizer(wanted, add_special_tokens=False).input_ids
                ),
            }
            given = {"thinking": thinking, "filler": repr(filler), "template": kind}
            for message, found in faults.items():
                require(not found, message, given=given, expected=repr(wanted), actual=repr(text))
    tokenizer, question = tiny_r1_tokenizer(OLD_TEMPLATE), "What does <think>\n mean?"
    text = tokenizer.decode(call(function, tokenizer, question, True, ""))
    message = "A question can mention <think> too: look only at how the text ends."
    require(text.endswith("<think>\n"), message, given=repr(question), actual=repr(text))


def check_split_reply(function: Answer) -> None:
    close = int(torch.randint(50, 60, ()))
    a, b = torch.randint(50, (4,)).tolist(), torch.randint(50, (3,)).tolist()
    cases = [
        ([*a, close, *b], True, a, b, "The closing token belongs to neither part."),
        (a, True, a, [], "A reply that never closes its block is all thinking."),
        ([*a, close, *b, close], True, a, [*b, close], "Only the first closing token is special."),
        ([close, *b], True, [], b, "The block can close at position 0."),
        (b, False, [], b, "In NoThinking mode the whole reply is answer."),
        ([*a, close], False, [], [*a, close], "In NoThinking mode nothing divides the reply."),
        ([], True, [], [], "An empty reply has two empty parts."),
    ]
    for reply, thinking, first, second, message in cases:
        copy = list(reply)
        given = {"reply": reply, "close": close, "thinking": thinking}
        try:
            result = call(function, copy, close, thinking)
        except ValueError:
            unclosed = "It raised a ValueError: a reply need not hold the closing token."
            require(close in reply, unclosed, given=given)
            raise
        parts = as_lists(expect_parts(result, "thinking", "answer"))
        require(copy == reply, "It changed the list that it was given.", given=given)
        found, wanted = tuple(parts), (first, second)
        message = "Return the thinking first." if found == (b, a) else message
        require(found == wanted, message, given=given, expected=wanted, actual=found)
