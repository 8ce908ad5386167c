import gzip
import io
import json
import math

import pytest

from deciban.core import limits
from deciban.core.errors import InputError
from deciban.formats import ReadOptions, read_file
from deciban.formats.serialization import create_packer

RECORDS = [{"id": "a", "text": "niño\u2028熊猫"}, {"id": "b", "text": "elm"}]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
FILE_VARIANTS = {
    "plain.jsonl": LINES,
    "windows.JSONL": "\ufeff" + LINES.replace("\n", "\r\n"),
    "gaps.jsonl": "\n" + LINES.replace("\n", "\n  \n"),
    "unended.jsonl": LINES.strip(),
    "wide.jsonl": LINES.encode("utf-16"),
    "packed.jsonl.gz": gzip.compress(LINES.encode(), mtime=0),
    "lines.json": LINES,
    "lines.txt": LINES,
    "array.json": json.dumps(RECORDS, indent=2),
    "array.jsonl": json.dumps(RECORDS),
    "from-jq.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "wrapped.json": json.dumps({"count": 2, "results": RECORDS}),
    "keyed.json": json.dumps({record["id"]: {"text": record["text"]} for record in RECORDS}),
}


@pytest.mark.parametrize("name", FILE_VARIANTS)
def test_all_variants_yield_the_same_documents(name, read_documents, report, tmp_path):
    assert read_documents(name, FILE_VARIANTS[name]) == {"a": RECORDS[0], "b": RECORDS[1]}
    assert report.bytes_read == (tmp_path / name).stat().st_size


def test_standard_input(monkeypatch, report):
    stdin = io.TextIOWrapper(io.BytesIO(gzip.compress(b'{"text": "oak"}\n\n{"text": "elm"}\n')))
    monkeypatch.setattr("sys.stdin", stdin)
    assert [batch.ids for batch in read_file("-", "stdin", ReadOptions(), report)] == [["stdin:1", "stdin:2"]]
    assert not stdin.closed


def test_nan_lone_surrogates_and_large_integers_are_accepted(read_documents):
    document = read_documents("a.jsonl", json.dumps({"id": 10**30, "text": "\ud83d", "x": math.nan}))[str(10**30)]
    assert document["text"] == "\ud83d"
    assert math.isnan(document["x"])


@pytest.mark.parametrize("value", [0.1, -200, 2**63, 2**70, "é" * 40, [None, True, {"a": []}]])
def test_fast_path_serializes_like_the_general_packer(value, tmp_path, report):
    (tmp_path / "a.jsonl").write_text(json.dumps({"value": value}))
    (batch,) = read_file(tmp_path / "a.jsonl", "a", ReadOptions(), report)
    assert batch.packed == [create_packer()({"value": value})]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": 1,}', "not valid JSON"),
        ('{"id": 1} {"id": 2}', "not valid JSON"),
        ("[1]", "must have named fields"),
        ('{"id": null}', "an id must be"),
        pytest.param("[" * 100_000, "nested more than", id="deep"),
    ],
)
def test_invalid_line_in_a_later_block_is_located(line, message, read_documents, report):
    valid_lines = [json.dumps({"id": number, "text": "x" * 10_000}) for number in range(300)]
    content = "\n".join([*valid_lines[:250], line, *valid_lines[250:]])
    with pytest.raises(InputError, match=f"^a.jsonl, line 251: .*{message}"):
        read_documents("a.jsonl", content)
    assert list(read_documents("a.jsonl", skip_bad=True)) == list(map(str, range(300)))
    assert [skipped.location for skipped in report.skipped] == ["a.jsonl, line 251"]


def test_non_utf8_file_requires_an_encoding(read_documents):
    with pytest.raises(InputError, match=r"^a.jsonl, line 2: .*--encoding"):
        read_documents("a.jsonl", '{"id": "a"}\n{"id": "ñ"}'.encode("cp1252"))
    assert list(read_documents("a.jsonl", encoding="cp1252")) == ["a", "ñ"]


def test_oversized_line_is_rejected_before_it_is_fully_read(read_documents, report, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DOCUMENT_BYTES", 1 << 20)
    with pytest.raises(InputError, match="line 1: the line is larger than the limit"):
        read_documents("a.jsonl", b"x" * (8 << 20))
    assert report.bytes_read < 3 << 20


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.jsonl", None, {}, "a.jsonl: No such file"),
        ("a.jsonl.gz", FILE_VARIANTS["packed.jsonl.gz"][:-9], {}, "can't be read to its end"),
        ("a.jsonl", LINES.encode("utf-16-le"), {}, "--encoding"),
        ("a.jsonl", LINES, {"encoding": "utf-16"}, "this is not utf-16 text"),
        ("a.jsonl", LINES, {"encoding": "rot13"}, "not the name of a text encoding"),
        ("a.jsonl", LINES, {"format": "yaml"}, "unknown format 'yaml'"),
        ("a.jsonl", LINES, {"id_field": "key"}, r"no id in 'key'; its fields are \['id', 'text'\]"),
        ("a.json", '[\n{"id": 1},\n{"id" 2}]', {}, "a.json, line 3: not valid JSON"),
        ("a.json", '{"text": {"0": "oak"}}', {}, "orient='records'"),
    ],
)
def test_invalid_input_is_rejected(name, content, options, message, read_documents):
    with pytest.raises(InputError, match=message):
        read_documents(name, content, **options)


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('```json\n{"a": "b"}\n```', "remove the Markdown fence"),
        ('// today\n{"a": "b"}', "remove the comment"),
        ('{"a": ["b", ]}', "Illegal trailing comma"),
        ('{"a": ["b", }', "remove the comma"),
        ("{'a': 'b'}", "use double quotes"),
    ],
)
def test_common_syntax_errors_have_a_hint(read_documents, name, content, message):
    with pytest.raises(InputError, match=f"line 1: not valid JSON at column .*{message}"):
        read_documents(name, content)
