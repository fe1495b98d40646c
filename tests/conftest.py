import pytest
import torch

from course_utils.checks.tiny import tiny_gpt2, tiny_sae
from course_utils.models import Loaded, load_gpt2_with_sae
from tests.stand_ins import write_published_saes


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
