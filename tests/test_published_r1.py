"""The real R1-Distill-Qwen-1.5B and the hub's problems, against what the code assumes of them."""

import pytest

from course_utils.reasoning.generation import Job, generate
from course_utils.reasoning.problems import gather_problems
from course_utils.reasoning.profiles import profile_named
from course_utils.reasoning.reasoner import closing_token, load_reasoner, load_tokenizer
from course_utils.reasoning.residual import replay
from course_utils.reasoning.run import default_run_device
from course_utils.reference.traces import mode_prompt

pytestmark = pytest.mark.published
PROFILE = profile_named("colab", batch=2, top_p=1e-6)  # So that the likeliest token is drawn.


@pytest.fixture(scope="module")
def tokenizer():
    try:
        return load_tokenizer(PROFILE.model)
    except OSError as refusal:
        pytest.skip(str(refusal).partition("\n")[0])


def test_the_prompt_has_one_bos_and_one_think(tokenizer):
    prompt = mode_prompt(tokenizer, "What is 2 + 3?", thinking=True)
    assert (prompt.count(151646), prompt.count(151648), closing_token(tokenizer)) == (1, 1, 151649)
    assert tokenizer.eos_token_id == 151643


def test_the_problems_load(tokenizer):
    """The fixture shows that the hub answers, so a data set that fails here has moved or changed."""
    problems = gather_problems(PROFILE)
    assert problems.groupby("set", sort=False).size().tolist() == [24, 24, 24, 500]
    assert problems["answer"].str.strip().all()


def test_the_model_answers_and_its_steps_agree_with_one_pass(tokenizer):
    reasoner = load_reasoner(PROFILE, tokenizer, default_run_device())
    prompt = mode_prompt(tokenizer, f"What is 17 + 25?\n{PROFILE.instruction}", thinking=False)
    (reply,) = generate(reasoner, [Job(prompt, 0, 300)], PROFILE)
    assert "42" in tokenizer.decode(reply.tokens)
    again = replay(reasoner, prompt, reply.tokens).argmax(1).tolist()
    assert sum(a == b for a, b in zip(again, reply.tokens, strict=True)) > 0.95 * len(again)
