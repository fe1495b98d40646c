"""The generate stage, and the loop that fills any arm with the traces that it lacks."""

from collections.abc import Callable, Mapping, Sequence

from course_utils.reasoning.folder import Trace
from course_utils.reasoning.generation import Job, generate_as_finished
from course_utils.reasoning.profiles import DIFFICULTIES
from course_utils.reasoning.run import MODES, Run, processes

TRAINING_ARMS = {"training-thinking": "thinking", "training-nothinking": "nothinking"}


def generate_stage(run: Run) -> None:
    training = dict.fromkeys(TRAINING_ARMS, run.ids("Training"))
    fill(run, training, lambda arm, p: run.job(p, TRAINING_ARMS[arm]), "Training replies")
    tested = dict.fromkeys(MODES, run.ids(*DIFFICULTIES))
    fill(run, tested, lambda mode, problem: run.job(problem, mode), "Test replies")


def fill(
    run: Run, arms: Mapping[str, Sequence[str]], job_for: Callable[[str, str], Job], title: str
) -> None:
    """Give each arm a trace for each of its problems. Every process takes its own share."""
    state = processes()
    wanted = [(arm, problem) for arm, problems in arms.items() for problem in problems]
    done = {(arm, trace.problem) for arm in arms for trace in run.read_traces(arm)}
    keys = [key for key in wanted[state.process_index :: state.num_processes] if key not in done]
    jobs = [job_for(*key) for key in keys]
    replies = generate_as_finished(run.reasoner, jobs, run.profile, title)
    for number, reply in replies:
        (arm, problem), text = keys[number], run.tokenizer.decode(reply.tokens)
        run.add_trace(arm, Trace(problem, jobs[number].seed, reply.finished, text, reply.tokens))
    state.wait_for_everyone()
