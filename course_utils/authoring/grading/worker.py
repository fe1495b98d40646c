"""A grading process. It imports the libraries once, then forks for each exercise that it is sent.

Requests and replies are lines of JSON on standard input and output.
"""

import contextlib
import gc
import importlib
import json
import linecache
import os
import pkgutil
import resource
import select
import signal
import sys
import tempfile
from typing import Any

import psutil

from course_utils import reference
from course_utils.checks import Verdict, all_checks, judge

SEED = 0  # Every student meets the same cases.
LONGEST_MESSAGE = 1500
LARGEST_FILE = 10_000_000


def main() -> None:
    modules = [
        importlib.import_module(f"{reference.__name__}.{m.name}")
        for m in pkgutil.iter_modules(reference.__path__)
    ]
    answers = {name: vars(m)[name] for m in modules for name in all_checks() if name in vars(m)}
    print("ready", flush=True)
    warmed = set()
    for line in sys.stdin:
        name, steps, seconds, gigabytes = json.loads(line)
        if name not in warmed:  # Whatever a check builds on first use is then built for every fork.
            with contextlib.redirect_stdout(sys.stderr):
                judge(answers[name], SEED)
            warmed.add(name)
            gc.freeze()
        others = {other: answer for other, answer in answers.items() if other != name}
        print(json.dumps(_run_apart(name, steps, others, seconds, gigabytes)), flush=True)


def _run_apart(
    name: str, steps: list[str], others: dict[str, Any], seconds: float, gigabytes: float
) -> Verdict:
    reading, writing = os.pipe()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        if (child := os.fork()) == 0:
            try:
                _confine(scratch, seconds, gigabytes)
                status, message = _judge(name, steps, others)
                os.write(writing, json.dumps([status, message[:LONGEST_MESSAGE]]).encode())
            finally:
                os._exit(0)
        os.close(writing)
        answered = select.select([reading], [], [], seconds)[0]
        reply = os.read(reading, 65536) if answered else b""
        os.close(reading)
        with contextlib.suppress(OSError):
            os.killpg(child, signal.SIGKILL)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    if not answered:
        return Verdict("timed out", f"It was still running after {seconds:g} seconds.")
    try:
        return Verdict(*json.loads(reply))
    except (ValueError, TypeError):
        return Verdict("error", "It ended the process, or ran out of memory.")


def _confine(scratch: str, seconds: float, gigabytes: float) -> None:
    os.setsid()
    os.chdir(scratch)
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = scratch
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)
    limits = {
        resource.RLIMIT_CPU: int(seconds) + 5,  # Ends it even if this worker has gone.
        resource.RLIMIT_FSIZE: LARGEST_FILE,
        resource.RLIMIT_CORE: 0,
    }
    if sys.platform == "linux":
        limits[resource.RLIMIT_AS] = psutil.Process().memory_info().vms + int(gigabytes * 1e9)
    for kind, limit in limits.items():
        resource.setrlimit(kind, (limit, limit))


def _judge(name: str, steps: list[str], others: dict[str, Any]) -> Verdict:
    namespace: dict[str, Any] = {"__name__": "submission", "display": print, **others}
    # Dataclasses and tracebacks look a student's module and lines up by name.
    module = sys.modules["submission"] = type(sys)("submission")
    vars(module).update(namespace)
    try:
        for number, step in enumerate(steps):
            file = f"<step {number}>"
            linecache.cache[file] = (len(step), None, step.splitlines(keepends=True), file)
            exec(compile(step, file, "exec"), vars(module))
        function = vars(module)[name]
        function.__name__ = name
        return judge(function, SEED)
    except BaseException as error:  # SystemExit too.
        return Verdict("error", f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
