import json
import threading

import pytest

from course_utils import neuronpedia as client
from course_utils.files import cache_dir
from course_utils.neuronpedia import Neuronpedia, NeuronpediaError, if_available
from course_utils.recorded import load_tensors
from tests.stand_ins import neuronpedia, serving

KEY = "sk-np-a-test-key"


@pytest.fixture
def connect(tiny, monkeypatch):
    tiny.sae.cfg.metadata.neuronpedia_id = "gpt2-small/9-res-jb"
    monkeypatch.setenv("NEURONPEDIA_API_KEY", f"{KEY}\n")
    monkeypatch.setattr(client, "RETRY", client.RETRY.new(backoff_factor=0))

    def to(url, source="published"):
        monkeypatch.setenv("COURSE_NEURONPEDIA", url)
        return Neuronpedia(tiny._replace(source=source))

    return to


def test_the_record_becomes_a_dashboard_and_is_fetched_once(connect):
    with serving(neuronpedia) as (url, requests):
        dashboard = connect(url).dashboard(3)
    assert connect(url).dashboard(3) == dashboard  # From disk: the server has gone.
    assert [r.path for r in requests] == ["/api/feature/gpt2-small/9-res-jb/3"]
    assert [example.peak for example in dashboard.top] == list(range(40, 32, -1))
    assert [example.peak for example in dashboard.spread] == [27, 21, 15, 9, 3]
    assert dashboard.top[0].text == "\n it’s <b> number 40"
    assert dashboard.boosted == [(" up", 1.5), ("<i>", 1.0)]
    page = dashboard._repr_html_()
    assert "0.100%" in page and "&lt;b&gt;" in page and "<i>" not in page
    assert "stand-in label" not in page + repr(dashboard)


def test_the_label_waits_for_a_hypothesis(connect):
    with serving(neuronpedia) as (url, requests):
        assert "hidden" in connect(url).label(3, " ___ ") and not requests
        assert "a stand-in label" in connect(url).label(3, "numbers")
        assert (
            connect(url)
            .embed(3)
            .src.endswith("/3?embed=true&embedexplanation=false&embedlink=false")
        )


def test_custom_text_travels_as_data_and_comes_back_without_bos(connect):
    with serving(neuronpedia) as (url, requests):
        example = connect(url).activations(3, 'a "cat" &sat')
    feature = {"modelId": "gpt2-small", "source": "9-res-jb", "index": "3"}
    assert json.loads(requests[0].body) == {"feature": feature, "customText": 'a "cat" &sat'}
    assert (example.pieces, example.activations) == ([" a", ' "cat"', " &sat"], [0, 1, 2])
    assert requests[0].headers["x-api-key"] == KEY
    assert KEY not in repr(example) + str(
        [load_tensors(f)["json"].numpy().tobytes() for f in cache_dir().rglob("*.npz")]
    )


def dashboard_of(connect, *examples, **changes):
    def answer(request):
        shown = [{"tokens": tokens, "values": values} for tokens, values in examples]
        return 200, neuronpedia(request)[1] | {"activations": shown} | changes

    with serving(answer) as (url, _):
        return connect(url).dashboard(3)


def test_the_edge_of_a_document_shows(connect):
    (example,) = dashboard_of(connect, ([" score", "<|endoftext|>", "Rain"], [0, 90, 8])).top
    assert (example.text, example.peak) == (" score<|endoftext|>Rain", 8)


def test_part_of_a_character_is_not_shown_as_latin_letters(connect):
    cut = ["Ļ", "s", " rain", ",", " âĢ"], [0, 0, 8, 0, 0]
    dashboard = dashboard_of(connect, cut, ([" è£ı", " café", " £"], [1, 0, 0]), pos_str=["ĪĴ"])
    assert [example.text for example in dashboard.top] == ["\ufffds rain, \ufffd", " 裏 café £"]
    assert set(dashboard.boosted[0][0]) == {"\ufffd"}


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_repeats_the_stronger_is_kept(connect, order):
    examples = [([word, " rain"], [0, peak]) for word, peak in [("a", 30), ("b", 10), ("a", 4)]]
    assert [example.peak for example in dashboard_of(connect, *examples[::order]).top] == [30, 10]


def test_once_the_limit_is_used_up_what_was_fetched_still_shows(connect):
    with serving(lambda r: neuronpedia(r) if len(requests) == 1 else (429, {})) as (url, requests):
        first = connect(url).dashboard(3)
        with pytest.raises(NeuronpediaError, match="hourly limit"):
            connect(url).dashboard(4)
        assert connect(url).dashboard(3) == first and len(requests) == 2


@pytest.mark.parametrize(
    ("status", "body", "message", "tries"),
    [
        (404, {}, "does not know this latent", 1),
        (429, {}, "hourly limit", 1),
        (503, {}, "did not serve", 3),
        (401, f"bad key {KEY}", "did not serve", 1),
        (302, "", "did not serve", 1),
        (200, f"<html>{KEY}</html>", "not JSON", 1),
        (200, {"error": KEY}, "not in the form", 1),
    ],
)
def test_a_failure_is_explained_and_not_cached(connect, capsys, status, body, message, tries):
    with serving(lambda request: (status, body)) as (url, requests), if_available():
        connect(url).dashboard(3)
    printed = capsys.readouterr().out
    assert message in printed and "Going on" in printed and KEY not in printed
    assert len(requests) == tries and not cache_dir().exists()


def test_a_silent_server_and_a_missing_one(connect, monkeypatch):
    monkeypatch.setattr(client, "TIMEOUT", (1, 0.05))
    released = threading.Event()
    with serving(lambda request: (released.wait(5), (200, ""))[1]) as (url, _):
        with pytest.raises(NeuronpediaError, match="in time"):
            connect(url).dashboard(3)
        released.set()
    with pytest.raises(NeuronpediaError, match="cannot be reached"):
        connect(url).dashboard(3)


def test_a_bundled_latent_is_never_looked_up(connect):
    with serving(neuronpedia) as (url, requests), pytest.raises(NeuronpediaError, match="no page"):
        connect(url, "bundled").dashboard(3)
    assert not requests
