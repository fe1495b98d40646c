"""The hub's real clients, against a loopback server that pages, limits and fails."""

import io
import time

import datasets
import pandas as pd
import pytest
from huggingface_hub import HfFileSystem, constants

from course_utils import texts
from course_utils.reasoning.problems import HUB, read_source
from course_utils.texts import load_texts
from tests.loopback_hub import hub
from tests.stand_ins import serving


def parquet(**columns):
    pd.DataFrame(columns).to_parquet(file := io.BytesIO(), row_group_size=250)
    return file.getvalue()


WEB = hub(
    texts.WEB_TEXT[0], {texts.WEB_TEXT[1]: parquet(text=[f"{i} web" * 400 for i in range(600)])}
)
AMC = {
    f"data/test-0000{shard}-of-00005.parquet": parquet(
        question=[f"q{shard}{i}" for i in range(8)], answer=list("01234567")
    )
    for shard in range(5)
}


@pytest.fixture
def point(tmp_path, monkeypatch):
    monkeypatch.setenv("COURSE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)

    def to(url):
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(
            constants,
            "HUGGINGFACE_CO_URL_TEMPLATE",
            url + "/{repo_id}/resolve/{revision}/{filename}",
        )
        monkeypatch.setattr(datasets.config, "HF_ENDPOINT", url)
        monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
        monkeypatch.setattr(datasets.config, "USE_PARQUET_EXPORT", False)
        HfFileSystem.clear_instance_cache()

    yield to
    HfFileSystem.clear_instance_cache()


def test_the_web_text_is_one_files_start_and_is_fetched_once(point):
    with serving(WEB) as (url, requests):
        point(url)
        added = load_texts(web=True)[len(load_texts()) :]
    assert [len(document.text) for document in added] == [
        texts.WEB_CHARACTERS
    ] * texts.WEB_DOCUMENTS
    assert added[7].text.startswith("7 web") and added[7].source == "HuggingFaceFW/fineweb:7"
    assert len(requests) <= 6 and not any("recursive=true" in r.path.lower() for r in requests)
    assert load_texts(web=True)[-len(added) :] == added  # From disk: the server has gone.


@pytest.mark.parametrize("status", [403, 429, 503])
def test_a_failure_stops_instead_of_scanning_other_text(point, status):
    with serving(lambda r: (status, {}) if "resolve" in r.path else WEB(r)) as (url, _):
        point(url)
        with pytest.raises(OSError, match=r"did not load.*web=False"):
            load_texts(web=True)
    with serving(WEB) as (url, _):
        point(url)
        assert len(load_texts(web=True)) == len(load_texts()) + texts.WEB_DOCUMENTS


def test_problems_come_whole_from_a_listing_in_pages(point):
    with serving(hub(HUB["amc23"][0].name, AMC)) as (url, requests):
        point(url)
        assert read_source("amc23", "Easy", 1000, 0)["question"].nunique() == 40
    assert any("cursor" in request.path for request in requests)


def test_a_limit_on_a_later_page_gives_no_part_of_a_set(point):
    whole = hub(HUB["amc23"][0].name, AMC)
    with serving(lambda r: (429, {}) if "cursor=4" in r.path else whole(r)) as (url, _):
        point(url)
        with pytest.raises(OSError, match="amc23 did not load"):
            read_source("amc23", "Easy", 1000, 0)
