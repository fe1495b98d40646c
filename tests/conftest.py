import pytest
import torch

from course_utils.checks.tiny import tiny_gpt2, tiny_sae
from course_utils.models import Loaded, load_gpt2_with_sae
from course_utils.reasoning.pipeline import replicate
from tests.stand_ins import write_published_saes
from tests.tiny_r1 import small_profile, write_tiny_r1


@pytest.fixture(scope="session")
def bundled():
    return load_gpt2_with_sae("bundled")


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    """The tiny random model and SAE, with a cache of their own."""
    monkeypatch.setenv("COURSE_CACHE", str(tmp_path / "cache"))
    torch.manual_seed(0)
    sae = tiny_sae()
    sae.cfg.metadata.context_size = 12
    return Loaded(tiny_gpt2(), sae, 3, "tiny", "bundled", "tiny SAE", None, "0123")


@pytest.fixture(scope="session")
def published_folder(tmp_path_factory):
    """The stand-in layer-9 SAE's folder. Its fourth parent is a hub cache with both stand-ins."""
    return write_published_saes(tmp_path_factory.mktemp("hub"))


@pytest.fixture(scope="session")
def r1_folder(tmp_path_factory):
    return write_tiny_r1(tmp_path_factory.mktemp("tiny-r1"))


@pytest.fixture(scope="session")
def finished_run(r1_folder, tmp_path_factory):
    """Every stage, on the stand-in for R1-Distill. Tests that change it work on a copy."""
    return replicate(small_profile(r1_folder), tmp_path_factory.mktemp("run"))
