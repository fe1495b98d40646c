"""Which run notebooks 05 and 06 work on."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from course_utils.files import DATA, work_path
from course_utils.reasoning.pipeline import replicate
from course_utils.reasoning.profiles import PROFILES, profile_named
from course_utils.reasoning.run import Run
from course_utils.recorded import digest

RECORDED = DATA / "pocket" / "run"


def open_run(choice: str | Path = "auto", **changes: Any) -> Run:
    """The run for a profile's name, with any `changes` to its settings, or the run in a folder.

    Plain "pocket" is the recorded run. Any other lives among the student's records, where it is
    made or found again; `advance` does its stages.
    """
    name = str(choice) if choice != "auto" else os.environ.get("COURSE_PROFILE") or "auto"
    name = _automatic() if name == "auto" else name
    if name not in PROFILES:
        if not (Path(name).expanduser() / "run.json").is_file():
            raise ValueError(f"{name!r} is not 'auto', one of {list(PROFILES)}, or a run's folder.")
        run = Run(Path(name).expanduser())
        run.require_settings(changed := replace(run.profile, **changes))
        run.profile = changed
        return run
    profile = profile_named(name, **changes)
    different = {k: v for k, v in profile.fixed().items() if v != getattr(PROFILES[name], k)}
    if name == "pocket" and not different:
        return Run(RECORDED)
    suffix = f"-{digest(different)[:6]}" if different else ""
    return replicate(profile, work_path(f"replication-{name}{suffix}"), until="prepare")


def _automatic() -> str:
    if torch.cuda.is_available():
        return "colab"
    if "google.colab" in sys.modules:
        raise ValueError(
            "This runtime has no GPU. For R1-Distill, choose Runtime › Change runtime type › T4 GPU. "
            'To go on with a small stand-in model, set PROFILE = "pocket" and run the cell again.'
        )
    # Work that began on a GPU stays with its weights.
    return "colab" if any(work_path("").glob("replication-colab*/run.json")) else "pocket"
