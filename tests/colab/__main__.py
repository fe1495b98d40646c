"""`make test-colab`: install the last commit with the real set-up cell, beside Colab's libraries.

The first solution installs the workbook and runs on in the same kernel, as a student's would.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from course_utils.authoring.build import QUIET, TEST_SETTINGS
from course_utils.files import ROOT
from tests.colab import environment_command, require_colabs_python

ENVIRONMENT = ROOT / ".venv-colab"
PIP = [ENVIRONMENT / "bin/python", "-m", "pip"]
# Colab's kernel has imported these before the first cell runs.
ALREADY_LOADED = "import ipywidgets, numpy, pandas, PIL"


def run(*command, **options):
    return subprocess.run(command, check=True, text=True, **options)


def installed():
    return set(run(*PIP, "freeze", capture_output=True).stdout.splitlines())


if not ENVIRONMENT.exists():
    run(*environment_command(ENVIRONMENT))
require_colabs_python(PIP[0])
run(
    *PIP, "install", "--quiet", "-r", Path(__file__).with_name("versions.txt"), "nbclient", "pillow"
)
run(*PIP, "uninstall", "--quiet", "--yes", "course-utils")
before = installed()

with tempfile.TemporaryDirectory() as scratch:
    fork, startup = Path(scratch, "fork"), Path(scratch, "ipython/profile_default/startup")
    run("git", "clone", "--quiet", ROOT, fork)
    commit = run("git", "rev-parse", "HEAD", cwd=fork, capture_output=True).stdout.strip()
    build = Path(sys.executable).with_name("course-utils")
    run(build, "build", "--repo", fork.as_uri(), "--ref", commit, cwd=fork)
    startup.mkdir(parents=True)
    (startup / "colab.py").write_text(ALREADY_LOADED)
    settings = {
        "PATH": f"{ENVIRONMENT / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "IPYTHONDIR": str(startup.parents[1]),
        "COURSE_CACHE": f"{scratch}/cache",
    }
    for solution in sorted(fork.glob("solutions/*.ipynb")):
        print(f"Running {solution.name}", flush=True)
        alone = solution.rename(Path(scratch, solution.name))
        run(
            ENVIRONMENT / "bin/jupyter-execute",
            alone,
            env=os.environ | QUIET | TEST_SETTINGS | settings,
        )

pinned = Path(__file__).with_name("versions.txt").read_text().split()
if changed := (before - installed()) & set(pinned):
    sys.exit(f"The set-up cell replaced {sorted(changed)}.")
print("Every solution ran, and Colab's versions are still installed.")
