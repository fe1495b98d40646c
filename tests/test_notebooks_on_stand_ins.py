"""Solutions 03 and 04 on the default path: SAELens's real loader, and a loopback Neuronpedia."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import constants

from course_utils.files import ROOT
from course_utils.records import read_record
from course_utils.texts import load_texts
from tests.stand_ins import neuronpedia, serving


@pytest.fixture(scope="module")
def hub_cache(bundled, published_folder):
    """The stand-ins, beside the real GPT-2 that `bundled` has downloaded."""
    cache = published_folder.parents[3]
    for model in Path(constants.HF_HUB_CACHE).glob("models--*gpt2"):
        (cache / model.name).symlink_to(model)
    return cache


def run(name, hub_cache, folder):
    (folder / "text.txt").write_text("\n\n".join(d.text[:200] for d in load_texts()[::20]), "utf-8")
    with serving(neuronpedia) as (url, requests):
        settings = {
            "COURSE_SAE": "auto",
            "COURSE_TEXT": str(folder / "text.txt"),
            "COURSE_NEURONPEDIA": url,
            "COURSE_WORK": str(folder),
            "COURSE_CACHE": str(folder / "cache"),
            "HF_HUB_CACHE": str(hub_cache),
            "HF_HUB_OFFLINE": "1",
        }
        command = [
            sys.executable,
            "-m",
            "pytest",
            "--nbval-lax",
            "-xq",
            "-o",
            "addopts=--nbval-current-env",
        ]
        result = subprocess.run(
            [*command, ROOT / "solutions" / name],
            env=os.environ | settings,
            capture_output=True,
            text=True,
        )
    assert result.returncode == 0, result.stdout[-4000:]
    return [request.path for request in requests]


def test_notebook_03(hub_cache, tmp_path):
    (path,) = run("03_sparse_autoencoders.ipynb", hub_cache, tmp_path)
    assert path.startswith("/api/feature/gpt2-small/9-res-jb/")


def test_notebook_04_finishes_though_its_latent_never_fires(hub_cache, tmp_path):
    paths = run("04_latent_21474.ipynb", hub_cache, tmp_path)
    assert paths == ["/api/feature/gpt2-small/9-res-jb/21474", "/api/activation/new"]
    log = read_record(tmp_path / "records" / "04_model_record.json")
    assert (log.setup["release"], log.setup["latent"]) == ("gpt2-small-res-jb", 21474)
    assert {row["effect_logit"] for row in log.latest("results", "Star Wars")["rows"]} == {0}
    sources = {example["source"] for example in log.latest("support")["examples"]}
    assert sources == {"Neuronpedia gpt2-small/9-res-jb/21474"}
    assert "do not show" in log.write_up().markdown
