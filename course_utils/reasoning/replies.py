"""Answer a run's problems: the generate stage, any arm's missing traces, or a few as a trial."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from course_utils.identity import require_clean
from course_utils.reasoning.folder import Trace
from course_utils.reasoning.generation import Edit, Job, Reply, generate, generate_as_finished
from course_utils.reasoning.profiles import DIFFICULTIES
from course_utils.reasoning.run import MODES, Run, processes
from course_utils.recorded import digest

Key = TypeVar("Key")
TRAINING_ARMS = {"training-thinking": "thinking", "training-nothinking": "nothinking"}


def generate_stage(run: Run) -> None:
    """Make whichever replies the folder lacks. Later stages rest on them, so none may change."""
    training = dict.fromkeys(TRAINING_ARMS, run.ids("Training"))
    fill(run, training, lambda arm, p: run.job(p, TRAINING_ARMS[arm]), "Training replies")
    tested = dict.fromkeys(MODES, run.ids(*DIFFICULTIES))
    fill(run, tested, lambda mode, problem: run.job(problem, mode), "Test replies")
    found = {
        arm: digest({trace.problem: digest(trace.tokens) for trace in run.read_traces(arm)})
        for arm in training | tested
    }
    for arm, began in run.record.setdefault("replies", found).items():
        if found[arm] != began:
            raise ValueError(
                f"Replies in {run.path / 'traces' / arm} were lost or changed, and could not be made "
                "again as they were. Restore its files from a copy, or use a new folder."
            )


def fill(
    run: Run, arms: Mapping[str, Sequence[str]], job_for: Callable[[str, str], Job], title: str
) -> None:
    """Give each arm a trace for each of its problems. Every process takes its own share."""
    state = processes()
    wanted = [(arm, problem) for arm, problems in arms.items() for problem in problems]
    done = {(arm, trace.problem) for arm in arms for trace in run.read_traces(arm)}
    keys = [key for key in wanted[state.process_index :: state.num_processes] if key not in done]
    jobs = [job_for(*key) for key in keys]
    replies = generate_as_finished(run.reasoner, jobs, run.profile, title) if jobs else ()
    for number, reply in replies:
        arm, problem = keys[number]
        run.add_trace(arm, _trace(run, problem, jobs[number], reply))
    state.wait_for_everyone()


def try_edits(
    run: Run, edits: Mapping[Key, Mapping[str, Edit | None]], cap: int
) -> dict[Key, list[Trace]]:
    """Short Thinking replies that are not saved. `edits` gives each arm an edit for each problem."""
    require_clean(*run.loaded)
    keys = [(arm, problem) for arm in edits for problem in edits[arm]]
    cap = min(cap, run.profile.cap)
    jobs = [run.job(problem, edit=edits[arm][problem])._replace(cap=cap) for arm, problem in keys]
    replies = generate(run.reasoner, jobs, run.profile)
    found: dict[Key, list[Trace]] = {arm: [] for arm in edits}
    for (arm, problem), job, reply in zip(keys, jobs, replies, strict=True):
        found[arm].append(_trace(run, problem, job, reply))
    return found


def _trace(run: Run, problem: str, job: Job, reply: Reply) -> Trace:
    return Trace(
        problem, job.seed, reply.finished, run.tokenizer.decode(reply.tokens), reply.tokens
    )
