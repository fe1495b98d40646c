import html
import json
import re

import pytest
from markdown_it import MarkdownIt

from course_utils.highlights import Example
from course_utils.records import Record, read_record, source_for
from course_utils.reference.ablation import ablation_table

PROMPTS = {"main": ["the cat sat", "a dog ran on a hill", "old owl"]}


@pytest.fixture
def record(tiny, tmp_path):
    tiny.sae.b_enc[3] = 20  # Fires everywhere.
    return Record(tmp_path / "records" / "record.json", tiny, 3)


def fill(record, text="cats"):
    record.state_hypothesis(text, "dogs")
    record.add_support(["the cat", Example([" a", text], [0, 4.0], "Neuronpedia")])
    record.add_minimal_pair("a cat", "a dog")
    record.add_counterexample("an owl", text)
    record.declare("logprob", [" mat"], PROMPTS, text)
    table = record.run(ablation_table, "main")
    record.add_control("noise", "main", [0.1, 0.2, 0.3])
    record.conclude(text, text)
    return table


def test_a_full_record_opens_without_the_model_and_lacks_nothing(record):
    assert len(record.write_up().missing) == 10
    table = fill(record)
    log = read_record(record.path)
    write_up = log.write_up()
    assert write_up.missing == []
    assert "Latent 3 activates for cats more than dogs." in write_up.markdown
    assert f"{table['effect_logprob'].mean():+.2f} (95% interval" in write_up.markdown
    assert [e["source"] for e in log.latest("support")["examples"]] == ["own prompt", "Neuronpedia"]
    assert log.latest("plan")["prompts"] == PROMPTS
    assert {"model", "release", "hook", "latent"} <= set(log.setup)


def test_running_again_or_running_blank_cells_changes_nothing(record):
    fill(record)
    saved = record.path.read_bytes()
    again = Record(record.path, record.loaded, 3)
    fill(again)
    again.state_hypothesis("", "___")
    again.add_support([])
    again.add_minimal_pair("", "")
    again.add_counterexample("", "")
    again.declare("logprob", [" mat"], PROMPTS, "")
    again.conclude("", "")
    assert record.path.read_bytes() == saved


def test_a_revision_keeps_the_old_answer_and_a_moved_metric_shows(record):
    with pytest.raises(ValueError, match="Declare the metric"):
        record.run(ablation_table, "main")
    fill(record)
    record.state_hypothesis("owls", "cats")
    record.declare("logit", [" mat"], PROMPTS, "up")
    assert [e["activates_for"] for e in read_record(record.path).current("hypothesis")] == [
        "cats",
        "owls",
    ]
    write_up = record.write_up()
    assert "after an earlier plan's results" in write_up.markdown
    assert write_up.missing == ["Ablation against the reconstruction", "Controls"]


def test_a_silent_example_is_no_support(record):
    record.add_support([Example(["a"], [0.0], "x"), "the cat"])
    assert (
        "Two different supporting examples on which the latent fires" in record.write_up().missing
    )


def test_a_record_fixes_its_weights_and_latent(record, monkeypatch):
    monkeypatch.delenv("COURSE_SAE")
    assert source_for(record.path) == "auto"
    record.state_hypothesis("cats", "dogs")
    assert (source_for(record.path), source_for(record.path, "published")) == (
        "bundled",
        "published",
    )
    for loaded, latent in [(record.loaded, 4), (record.loaded._replace(fingerprint="9"), 3)]:
        with pytest.raises(ValueError, match="new file name"):
            Record(record.path, loaded, latent)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format_version": 1, "set', "damaged"),
        ("[1, 2]", "not an experiment record"),
        (json.dumps({"format_version": 2, "setup": {}, "entries": []}), "newer"),
    ],
)
def test_a_file_that_cannot_be_read_is_left_alone(tiny, tmp_path, content, message):
    (path := tmp_path / "record.json").write_text(content)
    with pytest.raises(ValueError, match=message):
        Record(path, tiny, 3)
    assert path.read_text() == content


def test_students_text_stays_text(record):
    text = "# <img src=x> *a* [b](c) `d` ``e | $f$ \\(g\\) &amp; 東京"
    fill(record, text)
    page = MarkdownIt("commonmark").enable("table").render(record.write_up().markdown)
    assert not re.search("<(img|em|a)[ >]", page) and page.count("<h1>") == 1
    assert html.unescape(re.sub("<.*?>", "", page)).count(text) == 5


def test_saving_the_write_up_never_replaces_an_edited_one(record, tmp_path):
    first = record.write_up().save(tmp_path / "up.md")
    assert record.write_up().save(first) == first
    first.write_text("my edits")
    assert record.write_up().save(first).name == "up_2.md"
    assert first.read_text() == "my edits"
