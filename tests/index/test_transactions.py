"""The contents of a commit, and the files that it leaves on disk."""

import contextlib
import importlib.util
import itertools
import random
import subprocess
import sys

import pytest
import zstandard
from storage.support import list_unreferenced_files, make_records, read_files, read_texts

from deciban import IncompatibleIndexError, Index, IndexExistsError, InputError
from deciban.analysis.analyzer import Analyzer

parametrize_memory = pytest.mark.parametrize("memory", [512, 0.001], ids=["in one segment", "flushing each batch"])


def test_transaction_is_one_commit(index):
    before = index.info().commit
    with index.transaction():
        index.add(make_records("c"))
        index.delete("a")
        assert list(index) == ["a", "b"]
    assert (list(index), index.info().commit) == (["b", "c"], before + 1)


@parametrize_memory
@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_failed_transaction_changes_no_files(path, index, memory, error):
    index, before = Index.open(path, memory=memory), read_files(path)
    with contextlib.suppress(error), index.transaction():
        index.add(make_records("ac", "heron"))
        index.delete("b")
        index.merge()
        raise error
    assert read_files(path) == before
    index.add(make_records("d"))
    assert list(index) == ["a", "b", "d"]


@parametrize_memory
@pytest.mark.parametrize("passages", [None, 5])
def test_failed_add_keeps_the_rest_of_its_transaction(path, index, memory, passages):
    index = Index.open(path, memory=memory)
    with index.transaction():
        index.add(make_records("c"))
        with pytest.raises(InputError):
            index.add(make_records("acx", "heron"), [{"id": None}], passages=passages)
        index.add(make_records("d"))
    assert read_texts(index) == {key: f"kite w{key}" for key in "abcd"}
    assert not list_unreferenced_files(path)


@parametrize_memory
def test_operations_in_any_order_match_a_dict(memory):
    steps = [("add", "ac"), ("add", "cb"), ("delete", "ac"), ("filter", "b"), ("merge", "")]
    for order in itertools.permutations(steps, 4):
        index = Index.build(None, make_records("ab"), memory=memory)[0]
        expected = read_texts(index)
        with index.transaction():
            for number, (operation, keys) in enumerate(order):
                existing_count = sum(expected.pop(key, None) is not None for key in keys)
                if operation == "add":
                    assert index.add(make_records(keys, f"v{number}")).replaced == existing_count
                    expected |= {key: f"v{number} w{key}" for key in keys}
                elif operation == "delete":
                    assert index.delete(list(keys)) == existing_count
                elif operation == "filter":
                    assert index.delete(where={"id": keys}) == existing_count
                else:
                    index.merge()
        assert list(read_texts(index).items()) == list(expected.items())


@parametrize_memory
def test_last_document_with_a_repeated_id_is_kept(memory):
    index = Index.build(None, make_records("a"), memory=memory)[0]
    report = index.add(make_records("aba", "one"), make_records("cb", "two"), make_records("a", "three"))
    assert (report.added, report.replaced, report.repeated) == (3, 1, 3)
    assert list(read_texts(index).items()) == [("c", "two wc"), ("b", "two wb"), ("a", "three wa")]


@parametrize_memory
@pytest.mark.parametrize("grouping", ["commits", "transaction", "call"])
def test_generated_ids_replace_no_documents(memory, grouping):
    index, sources = Index.create(memory=memory), [make_records(range(5, 10)), ["heron", "otter"]]
    with index.transaction() if grouping == "transaction" else contextlib.nullcontext():
        for call in [sources] if grouping == "call" else zip(sources):
            index.add(*call)
    assert list(read_texts(index).values()) == [*(f"kite w{n}" for n in range(5, 10)), "heron", "otter"]


def test_create_never_overwrites(tmp_path, path, index):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "a.txt").write_text("mine")
    before = read_files(path)
    for existing_path in (path, tmp_path / "notes", tmp_path / "notes" / "a.txt"):
        for create_index in (Index.create, Index.build):
            with pytest.raises(IndexExistsError):
                create_index(existing_path)
    assert read_files(path) == before
    assert read_files(tmp_path / "notes") == {"a.txt": b"mine"}


def test_foreign_files_are_never_removed(path, index):
    foreign_files = {"notes.txt", "00000000-0123456789abcdef.segment", index.check()[1] + ".bak"}
    for name in foreign_files:
        (path / name).write_text("mine")
    index.delete(["a", "b"])
    index.merge()
    assert list_unreferenced_files(path) == foreign_files


@pytest.mark.parametrize("directory_exists", [False, True])
def test_failed_build_leaves_no_files(tmp_path, path, directory_exists):
    if directory_exists:
        path.mkdir()
    with pytest.raises(InputError):
        Index.build(path, make_records("ab"), [{"id": None}], memory=0.001)
    assert list(tmp_path.rglob("*")) == [path] * directory_exists


def read_decompressed_bytes(path):
    """Return the files' bytes, followed by the contents of every zstd frame in them."""
    contents = list(read_files(path).values())
    for data in list(contents):
        for start in range(len(data)):
            if data.startswith(zstandard.FRAME_HEADER, start):
                contents.append(zstandard.ZstdDecompressor().decompressobj().decompress(data[start:]))
    return b"".join(contents)


def test_merge_erases_deleted_and_replaced_text(path, index):
    secrets = [b"qzdeletedid", b"qzdeletedtext", b"qzfield", b"qzreplaced"]
    index.add(
        [
            {"id": "qzdeletedid", "text": "qzdeletedtext", "qzfield": 1},
            *make_records("x", "qzreplaced"),
            *make_records(range(20)),
        ]
    )
    index.delete("qzdeletedid")
    index.add(make_records("x"))
    assert all(secret in read_decompressed_bytes(path) for secret in secrets)
    index.merge()
    remaining = read_decompressed_bytes(path)
    assert not any(secret in remaining for secret in secrets)
    assert len(index) == 23


@pytest.mark.parametrize("pattern", ["even", "uneven"])
def test_segment_count_is_bounded_over_many_commits(pattern):
    index, max_segment_count, rng = Index.create(), 0, random.Random(0)
    for number in range(1000):
        word_count = 1000 if pattern == "uneven" and number % 7 == 0 else rng.randrange(1, 9)
        index.add(make_records([number], "kite " * word_count))
        max_segment_count = max(max_segment_count, index.info().segments)
    assert max_segment_count <= 7 * 4, "seven segments in each of four tiers"
    assert list(index) == list(map(str, range(1000)))


def test_stemmer_change_is_detected_and_fixed_by_merge(path, monkeypatch):
    Index.build(path, [{"id": "a", "text": "running rivers"}])
    monkeypatch.setattr(Analyzer, "_apply_stemmer", lambda _, words: [word[:4] for word in words])
    index = Index.open(path)
    for operation in (lambda: index.search("river"), lambda: index.add(["otter"]), index.check):
        with pytest.raises(IncompatibleIndexError, match="stemmer has changed"):
            operation()
    with index.transaction():
        index.merge()
        index.add([{"id": "b", "text": "rivet"}])
    assert index.search("rive").ids == ["b", "a"]


def test_searching_does_not_import_the_readers(path, index):
    program = f"import deciban, sys; deciban.Index.open({str(path)!r}).search('kite'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    write_modules = {"deciban.formats.registry", "deciban.formats.records", "filelock"}
    assert all(map(importlib.util.find_spec, write_modules))
    assert write_modules.isdisjoint(modules)
