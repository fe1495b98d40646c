"""Checks for the exercises of notebook 01 that read or change a model's activations."""

import torch

from course_utils.checks import Answer
from course_utils.checks.expecting import call_for_tensor, expect, require
from course_utils.checks.tiny import D_MODEL, tiny_gpt2
from course_utils.checks.watching import random_text, require_no_hooks, watching
from course_utils.prompts import tokenize


def check_last_token_activations(function: Answer) -> None:
    model = tiny_gpt2()
    tokens, mask = tokenize(model, [random_text(n) for n in (2, 6, 4, 1)])
    # Hugging Face's hidden state n + 1 is the residual stream after block n.
    states = torch.stack(model.original_model(tokens, output_hidden_states=True).hidden_states, 2)
    last, before_last = states[range(4), [2, 6, 4, 1]], states[range(4), [1, 5, 3, 0]]
    mistakes = {
        "The short rows were read at their padding: use each row's own length.": (
            states[:, -1, [2, 1]]
        ),
        "Every row was read one token early. Count with the mask: BOS may have the same id as "
        "padding.": before_last[:, [2, 1]],
        "These are the blocks' inputs: read `hook_resid_post`.": last[:, [1, 0]],
        "The layers are not in the order in which they were given.": last[:, [1, 2]],
    }
    given = {"real tokens in each row": mask.sum(dim=1), "layers": [1, 0]}
    try:
        result = call_for_tensor(function, model, tokens, mask, [1, 0])
    except KeyError as error:
        missing = "blocks.1.hook_resid_post" in str(error)
        require(not missing, "The deepest layer is not in the cache: did the run stop before it?")
        raise
    doubled = result.shape[:2] == (4, 4)
    require(not doubled, "Each layer came twice: a cache holds aliases, so index it by name.")
    require_no_hooks(model)
    otherwise = "Read `hook_resid_post` of each layer, at the last position that `mask` marks."
    expect(result, last[:, [2, 1]], given=given, mistakes=mistakes, otherwise=otherwise)


def check_logits_after_push(function: Answer) -> None:
    model = tiny_gpt2()
    tokens, _ = tokenize(model, [random_text(4), random_text(4)])
    where = torch.tensor([[0, 1, 0, 1, 0], [0, 0, 1, 0, 0]], dtype=torch.bool)
    vector = torch.randn(D_MODEL) + 1
    for layer in (0, 1):
        onward = f"blocks.{layer + 1}.ln1.hook_in"
        with watching(model, onward) as plain:
            model(tokens)
        with watching(model, onward, "unembed.hook_out") as pushed:
            result = call_for_tensor(function, model, tokens, where, layer, vector)
        planted = torch.zeros_like(plain[onward])
        planted[where] = vector
        mistakes = {
            "Nothing changed after the given block: check the hook's name, and that your hook "
            "returns the new tensor.": 0 * planted,
            "The vector was added at every position, not only where `where` is True.": (
                vector.expand_as(planted)
            ),
            "The vector was subtracted.": -planted,
        }
        expect(
            pushed[onward] - plain[onward],
            planted,
            given={"where": where, "layer": layer},
            mistakes=mistakes,
            otherwise="The change after the given block is not the vector: add it at "
            "`hook_resid_post`, at the marked positions only.",
        )
        otherwise = "The push is right, but return the logits of that run as they are."
        expect(result, pushed["unembed.hook_out"], given={"layer": layer}, otherwise=otherwise)
