"""An environment with Colab's Python."""

import shutil
import subprocess
import sys

PYTHON = "3.13"


def environment_command(folder):
    """conda comes first, since pyenv answers to the names of versions that it will not run."""
    if conda := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None):
        return [
            conda,
            "create",
            "-qy",
            "-p",
            folder,
            "-c",
            "conda-forge",
            f"python={PYTHON}",
            "pip",
        ]
    if python := shutil.which(f"python{PYTHON}"):
        return [python, "-m", "venv", folder]
    sys.exit(
        f"Colab has Python {PYTHON}. Install python{PYTHON}, or conda or micromamba to fetch it."
    )


def require_colabs_python(python):
    found = subprocess.check_output([python, "--version"], text=True).split()[1]
    if not found.startswith(f"{PYTHON}."):
        sys.exit(f"{python} is Python {found}, and Colab has {PYTHON}. Delete its environment.")
