"""A transaction writes few segments regardless of its call count, and skips a merge if the disk is full."""

import contextlib
import errno
import os

import pytest
from cluster.support import FlakyWorkers
from storage.support import make_records, read_texts

from deciban import Index, InputError
from deciban.storage.directory import PENDING_MANIFEST, FileSystemDirectory
from deciban.storage.flusher import Flusher


@pytest.fixture
def segment_sizes(monkeypatch):
    """The document count of each segment that is written."""
    sizes, flush = [], Flusher.flush_segment

    def record_flush(*arguments):
        reader = flush(*arguments)
        sizes.append(reader.live_doc_count)
        return reader

    monkeypatch.setattr(Flusher, "flush_segment", record_flush)
    return sizes


@pytest.mark.parametrize("kind", ["record", "string", "file", "directory"])
def test_many_small_additions_are_one_segment(tmp_path, segment_sizes, kind):
    def make_source(number):
        if kind in ("record", "string"):
            return make_records([number]) if kind == "record" else [f"kite w{number}"]
        (directory := tmp_path / str(number)).mkdir()
        (directory / "a.txt").write_text(f"kite w{number}")
        return directory if kind == "directory" else directory / "a.txt"

    index = Index.create()
    with index.transaction():
        for number in range(200):
            index.add(make_source(number), passages=1)
    assert segment_sizes == [400]


def test_replacing_committed_passages_writes_one_segment(segment_sizes):
    index = Index.build(None, make_records(range(100)), passages=1)[0]
    with index.transaction():
        for number in range(100):
            index.add(make_records([number], "red kite"), passages=1)
    assert segment_sizes == [200, 300]


def test_frequently_flushed_transaction_merges_incrementally(segment_sizes):
    index, max_segment_count = Index.create(), 0
    with index.transaction():
        for number in range(300):
            index.add(make_records([number]))
            index.delete(where={"id": "absent"})
            max_segment_count = max(max_segment_count, len(index._thread_state.transaction.flushed_snapshot.readers))
    assert list(index) == list(map(str, range(300)))
    assert max_segment_count < 40
    assert sum(segment_sizes) <= 4 * 300


def test_a_failed_call_restores_the_buffered_documents_that_it_replaced(tmp_path):
    file, index = tmp_path / "a.csv", Index.create()
    file.write_text("text\noak\n")
    index.add(file)
    file.write_text("")
    with index.transaction():
        index.add(make_records("ab"))
        index.delete("b")
        with pytest.raises(InputError, match="allow-empty"):
            index.add(make_records("ac", "heron"), file)
    assert read_texts(index) == {"a.csv:1": "oak", "a": "kite wa"}


@contextlib.contextmanager
def limit_disk_space(path, free_bytes):
    def measure_usage():
        return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())

    capacity, write = measure_usage() + free_bytes, FileSystemDirectory.write_file

    def write_within_capacity(directory, name, data):
        available = capacity - measure_usage()
        write(directory, name, data[: max(available, 0)])
        if len(data) > available:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FileSystemDirectory, "write_file", write_within_capacity)
        yield


@pytest.mark.parametrize("shards", [None, 2])
def test_deleting_on_a_nearly_full_disk_defers_the_merge(path, monkeypatch, shards):
    monkeypatch.setattr("deciban.cluster.index.RayWorkers", FlakyWorkers)
    index = Index.build(path, make_records(range(2000)), shards=shards)[0]
    segment_files = set(path.rglob("*.segment"))
    with limit_disk_space(path, 4000):
        assert index.delete(list(range(1000))) == 1000
    assert (len(Index.open(path)), index.info().deleted) == (1000, 1000)
    assert set(path.rglob("*.segment")) == segment_files
    index.delete(1000)
    assert index.info().deleted == 0


def test_merge_is_rolled_back_if_the_manifest_does_not_fit(path, monkeypatch):
    index, write = Index.build(path, make_records(range(10)))[0], FileSystemDirectory.write_file

    def write_unless_merged(directory, name, data):
        if name == PENDING_MANIFEST and len(list(path.glob("*.segment"))) > 1:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(directory, name, data)

    monkeypatch.setattr(FileSystemDirectory, "write_file", write_unless_merged)
    index.delete(list(range(8)))
    assert (list(Index.open(path)), index.info().deleted) == (["8", "9"], 8)
