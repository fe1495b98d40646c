"""The smollm3 profile on a tiny stand-in, and its recorded run from the stored tokens alone."""

import shutil
import subprocess

import pytest
import torch
from transformers import AutoModelForCausalLM

from course_utils.cli import main
from course_utils.files import ROOT
from course_utils.reasoning import claims
from course_utils.reasoning.arms import BASELINE, RANKS, RECONSTRUCTION, Arm
from course_utils.reasoning.choosing import open_run
from course_utils.reasoning.generation import generate
from course_utils.reasoning.intervening import forced_start, ranks_by_effect, targets
from course_utils.reasoning.observing import load_easy_volumes, load_views
from course_utils.reasoning.problems import gather_problems
from course_utils.reasoning.profiles import FILLER, PROFILES
from course_utils.reasoning.run import MODES, Run
from course_utils.reasoning.scoring import reproduced, score_arms
from tests.test_generation import GREEDY, ragged_jobs
from tests.tiny_r1 import load, options
from tests.tiny_smollm3 import write_tiny_smollm3


@pytest.fixture(scope="module")
def tiny_smollm3(tmp_path_factory):
    return write_tiny_smollm3(tmp_path_factory.mktemp("tiny-smollm3"))


@pytest.fixture
def recording(monkeypatch):
    monkeypatch.setattr("course_utils.reasoning.run.load_reasoner", None)
    return open_run("smollm3")


def test_the_profile_runs_to_its_report(tiny_smollm3, tmp_path):
    small = options(tiny_smollm3, train_length=220, buffer=900, precision="bfloat16")[1:]
    main(["replicate", "--profile=smollm3", *small, f"--out={tmp_path}"])
    run = Run(tmp_path)
    assert run.reasoner.model.config.model_type == "smollm3" and reproduced(run) == 6
    (rank,) = run.controlled
    assert rank == ranks_by_effect(run)[0]
    controls = {Arm(kind, rank) for kind in ("mean", "random", "matched", "forced")}
    assert {Arm("suppress", rank, 0.5), Arm("centred"), RECONSTRUCTION, *controls} < set(run.arms)
    assert all(list(run.traces(arm.name)) == run.scored for arm in run.arms)
    assert "largest effect" in (tmp_path / "report.html").read_text("utf-8")


def test_greedy_replies_are_those_of_transformers(tiny_smollm3):
    reasoner, profile = load(tiny_smollm3, batch=3, **GREEDY)
    plain, jobs = AutoModelForCausalLM.from_pretrained(tiny_smollm3), ragged_jobs(reasoner, 5)
    for job, reply in zip(jobs, generate(reasoner, jobs, profile), strict=True):
        wanted = plain.generate(torch.tensor([job.prompt]), max_new_tokens=job.cap, do_sample=False)
        assert reply.tokens == wanted[0, len(job.prompt) :][: len(reply.tokens)].tolist()


def test_the_prompts_are_the_models_own_and_have_no_date(recording):
    start = (
        "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n"
        f"<|im_start|>user\n{recording.message('easy-0')}<|im_end|>\n<|im_start|>assistant\n<think>\n"
    )
    found = [recording.tokenizer.decode(recording.prompt("easy-0", mode)) for mode in MODES]
    assert found == [start, f"{start}\n</think>\n", f"{start}{FILLER}\n</think>\n"]


def test_the_recording_is_whole_and_large_enough_to_decide_claims(recording):
    run, scores = recording, score_arms(recording)
    assert run.profile == PROFILES["smollm3"] and not run.centred
    assert run.problems.to_dict() == gather_problems(run.profile).to_dict()
    assert {len(rows) for rows in scores.values()} == {len(run.scored)} and len(run.scored) >= 16
    assert scores[BASELINE]["cut_off"].mean() < 0.2
    assert run.profile.cap >= 2.2 * scores[BASELINE]["length"].mean()
    assert run.record["ranks_by_effect"] == ranks_by_effect(run)
    assert len({target.matched for target in targets(run).values()}) == len(RANKS)
    assert reproduced(run) == len(run.scored)
    verdicts = claims.intervention_claims(run, scores)["verdict"]
    assert not verdicts[:12].str.contains(":").any()  # No obstacle stands in the way.


def test_the_recording_agrees_with_its_stored_tokens(recording):
    run, (rank,) = recording, recording.controlled
    for arm in [*MODES, *(arm.name for arm in run.arms)]:
        for trace in run.read_traces(arm):
            assert trace.text == run.tokenizer.decode(trace.tokens)
            assert trace.seed == run.job(trace.problem).seed
            assert trace.finished == (len(trace.tokens) < run.profile.cap)
    edited, plain = run.traces(Arm("suppress", rank).name), run.traces(BASELINE.name)
    for trace in run.read_traces(Arm("forced", rank).name):
        start = forced_start(run, edited[trace.problem], plain[trace.problem])
        assert trace.tokens[: len(start)] == start
    view, easy = load_views(run)["Thinking"], load_easy_volumes(run)
    volumes = torch.stack([z.sum(0) for z in view.z[: len(easy.volume)]])
    torch.testing.assert_close(volumes, easy.volume[:, view.top], rtol=1e-3, atol=1e-2)
    torch.testing.assert_close(view.directions, run.sae().W_dec[view.top])


def test_the_whole_report_needs_no_weights(recording, tmp_path):
    copy = shutil.copytree(recording.path, tmp_path / "run")
    assert [folder.name for folder in (copy / "saes").iterdir()] == ["thinking"]
    main(["replicate", "--profile=smollm3", f"--out={copy}"])
    assert {"bias.csv", "second_seed.csv"} < {file.name for file in (copy / "tables").iterdir()}
    assert (copy / "run.json").read_bytes() == (recording.path / "run.json").read_bytes()


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a checkout")
def test_the_tracked_files_stay_under_80_mb():
    files = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")[:-1]
    assert sum((ROOT / file).stat().st_size for file in files) < 80e6
