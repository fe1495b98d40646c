import json
from collections import Counter

import pytest

from course_utils.files import DATA
from course_utils.texts import load_texts


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_read_alike_however_they_were_saved(tmp_path, encoding, newline):
    files = {"a.txt": "\nCafé\nnoir\n \n\n東京\n", "b.JSONL": '{"Text": "null"}\n\n{"text": " "}\n'}
    for name, content in files.items():
        (tmp_path / name).write_text(content, encoding, newline=newline)
    assert load_texts(tmp_path) == [
        ("Café\nnoir", "a.txt:2"),
        ("東京", "a.txt:6"),
        ("null", "b.JSONL:1"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "café au lait".encode("cp1252"), "Save it again as UTF-8"),
        ("a.txt", b"\n", "is empty"),
        ("a.pdf", b"%PDF", "no text to read"),
        ("a.jsonl", b'{"text": "a"}\n{"text": ', "line 2 is not JSON"),
        ("a.jsonl", b'{"body": "a"}', r"no text under 'text'.*body"),
    ],
)
def test_an_unreadable_file_is_explained(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        load_texts(tmp_path / name)


def test_the_bundled_texts_are_long_varied_and_marked(bundled):
    rows = [
        json.loads(line) for f in DATA.glob("texts/*.jsonl") for line in f.read_bytes().splitlines()
    ]
    assert {row["author"] for row in rows} == {"model-written"}
    assert len({row["genre"] for row in rows}) == 10
    assert min(Counter(row["topic"] for row in rows)[t] for t in ("star_wars", "near_miss")) >= 20
    encode = bundled.model.tokenizer.encode
    assert sum(len(encode(d.text)) for d in load_texts()) >= 40_000
    assert len(load_texts()) == len(rows)
