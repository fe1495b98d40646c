"""Which run notebooks 05 and 06 work on."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from course_utils.devices import default_device
from course_utils.files import DATA, user_path, work_path
from course_utils.reasoning.pipeline import replicate
from course_utils.reasoning.profiles import PROFILES, profile_named
from course_utils.reasoning.run import Run
from course_utils.recorded import digest

RECORDINGS = {name: DATA / name / "run" for name in ("smollm3", "pocket")}
RECORDED = RECORDINGS["pocket"]
SMALLEST_GPU = 8e9  # In bytes. The colab profile's model and SAEs, in training, take about 7 GB.


def open_run(choice: str | Path = "auto", **changes: Any) -> Run:
    """The run for a profile's name, with any `changes` to its settings, or the run in a folder.

    Plain "smollm3" and "pocket" are recorded, and load their weights only for `run.reasoner`. Any
    other lives among the student's records, where it is made or found again; `advance` does its stages.
    """
    name = str(choice) if choice != "auto" else os.environ.get("COURSE_PROFILE") or "auto"
    name = _automatic() if name == "auto" else name
    if name not in PROFILES:
        if not (user_path(name) / "run.json").is_file():
            raise ValueError(f"{name!r} is not 'auto', one of {list(PROFILES)}, or a run's folder.")
        return _open_folder(user_path(name), changes)
    profile = profile_named(name, **changes)
    different = {k: v for k, v in profile.fixed().items() if v != getattr(PROFILES[name], k)}
    if name in RECORDINGS and not different:
        return _open_folder(RECORDINGS[name], changes)
    suffix = f"-{digest(different)[:6]}" if different else ""
    return replicate(profile, work_path(f"replication-{name}{suffix}"), until="prepare")


def run_to_study(live: Run) -> Run:
    """The run that the figures are about: `live`, unless that is only the pocket reasoner's."""
    return open_run("smollm3") if live.path == RECORDED else live


def with_recordings(run: Run) -> dict[str, Run]:
    """`run`, and then each recorded run that is not it, under names for the columns of a table."""
    runs = [run, *(Run(path) for path in RECORDINGS.values() if path != run.path)]
    return {
        one.model_name + ("" if one.path in RECORDINGS.values() else ", your run"): one
        for one in runs
    }


def _open_folder(path: Path, changes: dict[str, Any]) -> Run:
    run = Run(path)
    run.require_settings(changed := replace(run.profile, **changes))
    run.profile = changed
    return run


def _automatic() -> str:
    if default_device() == "cuda" and torch.cuda.mem_get_info()[1] >= SMALLEST_GPU:
        return "colab"
    if "google.colab" in sys.modules:  # Its CPU could not go on with a run that a GPU began.
        return "pocket"
    # Work that began on a GPU stays with its weights.
    return "colab" if any(work_path("").glob("replication-colab*/run.json")) else "pocket"
