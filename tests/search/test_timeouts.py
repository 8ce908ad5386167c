import itertools

import pytest

import deciban
from deciban import FilterWarning, Index, SearchTimeoutError
from deciban.cluster import ShardedIndex
from deciban.cluster.workers import Workers
from deciban.core.deadline import get_remaining_seconds
from deciban.search.searcher import Searcher
from deciban.storage.stored_documents import StoredDocuments

DOCUMENTS = [
    {"id": number, "text": f"tea teapot{number} " * 20, "year": number, "meta": {f"a{number}": "long " * 50}}
    for number in range(40)
]
OPERATIONS = {
    "search": lambda index, **options: index.search(deciban.parse("te* OR cu*", "boolean"), **options).ids,
    "bm25": lambda index, **options: index.search("tea", model="bm25", where="meta.a1 exists", **options).ids,
    "search_many": lambda index, **options: index.search_many(["tea", "cup"], where="id > 3", threads=2, **options),
    "count": lambda index, **options: index.count("tea", where="year > 3", **options),
    "facets": lambda index, **options: index.facets("tea", "year", **options),
    "explain": lambda index, **options: index.explain("tea", 1, **options).score,
    "rerank": lambda index, **options: index.rerank("tea", [1, 2], **options).ids,
    "expand": lambda index, **options: index.expand("tea", relevant=[1], **options),
}


def build_index():
    return Index.build(None, DOCUMENTS)[0]


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_timeout_at_any_check_leaves_the_index_usable(name, monkeypatch):
    operation = OPERATIONS[name]
    expected = operation(build_index())
    monkeypatch.setattr("deciban.core.deadline.monotonic", itertools.count().__next__)  # One second for each check.
    for timeout in itertools.count(0, 3):
        index = build_index()
        try:
            result = operation(index, timeout=timeout)
        except SearchTimeoutError:
            assert operation(index) == expected
        else:
            break
    assert result == expected
    assert timeout > 0


def test_the_threads_of_a_batch_have_the_deadline(monkeypatch):
    remaining_seconds, search_batch = [], Searcher.search_batch

    def record_deadline(*arguments):
        remaining_seconds.append(get_remaining_seconds())
        return search_batch(*arguments)

    monkeypatch.setattr(Searcher, "search_batch", record_deadline)
    build_index().search_many(["tea"] * 4, model="bm25", threads=2, timeout=3600)
    assert remaining_seconds
    assert None not in remaining_seconds


def test_a_shard_worker_enforces_the_remaining_time(tmp_path, monkeypatch):
    monkeypatch.setattr("deciban.cluster.index.RayWorkers", lambda config, *_: Workers(config))
    index = ShardedIndex.create(tmp_path / "index", 2)
    index.add(DOCUMENTS)
    monkeypatch.setattr("deciban.cluster.search_executor.get_remaining_seconds", lambda: 0)
    with pytest.raises(SearchTimeoutError):
        index.search("tea", timeout=3600)


def test_a_filter_over_many_paths_does_not_read_the_documents_for_each(monkeypatch):
    index, scans, iterate = build_index(), [], StoredDocuments.__iter__
    monkeypatch.setattr(StoredDocuments, "__iter__", lambda self: scans.append(self) or iterate(self))
    assert index.count(where=" or ".join(f"meta.a{number} exists" for number in range(30))) == 30
    assert len(scans) == 2  # One lists the paths, and one reads their values.
    for first in (0, 30):
        with pytest.warns(FilterWarning):
            assert index.count(where=" or ".join(f"text.a{first + number} = 1" for number in range(30))) == 0
    assert len(scans) == 3
