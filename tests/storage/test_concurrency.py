"""Concurrent readers and writers, in threads, spawned processes and forks."""

import contextlib
import multiprocessing
import os
import pickle
import shutil
import signal
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest
from storage.rounds import check_round, commit_round, poll_rounds, read_round
from storage.support import (
    THOROUGH,
    expect_locked,
    list_unreferenced_files,
    make_records,
    read_files,
    read_texts,
    requires_fork,
)

from deciban import IncompatibleIndexError, Index, IndexNotFoundError, WriteError

ROUND_COUNT = 150 if THOROUGH else 30
NOBODY_UID = 65534

on_disk_and_in_memory = pytest.mark.parametrize("on_disk", [True, False], ids=["on disk", "in memory"])


@pytest.fixture(scope="module")
def process_pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


def run_in_fork(action):
    """Run `action` in a forked process, and assert that it succeeds."""

    def run_with_timeout():
        signal.alarm(60)  # A deadlock fails the test rather than hanging it.
        action()

    child = multiprocessing.get_context("fork").Process(target=run_with_timeout)
    child.start()
    child.join()
    assert child.exitcode == 0


@contextlib.contextmanager
def hold_transaction_in_thread(index):
    """Hold open a transaction on another thread, which adds the document c and commits when the block ends."""
    has_begun, may_end = threading.Event(), threading.Event()

    def write():
        with index.transaction():
            index.add(make_records("c"))
            has_begun.set()
            may_end.wait()

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        assert has_begun.wait(60)
        try:
            yield
        finally:
            may_end.set()
        writer.result()


@on_disk_and_in_memory
def test_reader_threads_see_atomic_commits_in_order(path, on_disk):
    index = Index.create(path if on_disk else None)
    commit_round(index, 0)
    with ThreadPoolExecutor(2) as pool:
        readers = [
            pool.submit(poll_rounds, reader, ROUND_COUNT) for reader in (index, Index.open(path) if on_disk else index)
        ]
        for number in range(1, ROUND_COUNT + 1):
            commit_round(index, number)
    for reader in readers:
        assert reader.result() == sorted(reader.result())


def test_reader_process_sees_atomic_commits_in_order(path, process_pool):
    index = Index.create(path)
    commit_round(index, 0)
    assert process_pool.submit(read_round, index).result() == 0
    reader = process_pool.submit(poll_rounds, index, ROUND_COUNT)
    for number in range(1, ROUND_COUNT + 1):
        commit_round(index, number)
    assert reader.result() == sorted(reader.result())


def test_reader_retries_when_a_merge_removes_a_segment_before_it_is_opened(path, index, monkeypatch):
    reader = Index.open(path)
    directory = reader._store.directory

    def merge_first(name):
        monkeypatch.undo()
        index.delete("a")
        return directory.map_file(name)

    monkeypatch.setattr(directory, "map_file", merge_first)
    assert reader.search("kite").ids == ["b"]


def test_hits_outlive_a_merge(path):
    index = Index.create(path)
    commit_round(index, 0)
    hits = index.search("kite heron", k=100)
    index.delete(list(index))
    index.merge()
    index.close()
    assert check_round(hits) == 0
    assert str(hits[0].snippet) == "heron wkept0"


def test_a_second_writer_is_refused(path, index, process_pool):
    short_timeout_index = Index.open(path, timeout=0.05)
    with index.transaction(), ThreadPoolExecutor(1) as threads:
        index.add(make_records("c"))
        expect_locked(short_timeout_index)
        threads.submit(expect_locked, short_timeout_index).result()
        process_pool.submit(expect_locked, short_timeout_index).result()
        assert list(short_timeout_index) == ["a", "b"]
    short_timeout_index.add(make_records("d"))
    assert list(index) == ["a", "b", "c", "d"]


@on_disk_and_in_memory
def test_a_thread_does_not_join_the_transaction_of_another(path, on_disk):
    index = Index.create(path if on_disk else None, timeout=0.05)
    with hold_transaction_in_thread(index):
        expect_locked(index)
    assert list(index) == ["c"]


def test_concurrent_writers_are_serialized(path, index, process_pool):
    with ThreadPoolExecutor(3) as threads:
        futures = [(threads if n % 4 else process_pool).submit(index.add, make_records([n])) for n in range(40)]
        assert [future.result().added for future in futures] == [1] * 40
    assert set(index) == {"a", "b", *map(str, range(40))}
    assert not list_unreferenced_files(path)


def test_writing_to_a_removed_index_does_not_recreate_its_directory(path, index):
    shutil.rmtree(path)
    with pytest.raises(IndexNotFoundError):
        index.add(make_records("c"))
    assert not path.exists()


def test_recreated_index_is_reloaded_only_if_its_settings_are_equal(path, index):
    shutil.rmtree(path)
    Index.build(path, make_records("c"))
    assert index.search("kite").ids == ["c"]
    shutil.rmtree(path)
    Index.create(path, language=None)
    with pytest.raises(IncompatibleIndexError, match="open it again"):
        index.add(make_records("d"))


def test_reading_writes_nothing(path, index):
    (path / "deciban.lock").unlink(missing_ok=True)
    before = read_files(path), path.stat().st_mtime_ns
    with Index.open(path) as reader:
        assert str(reader.search("wa")[0].snippet) == "kite wa"
        assert len(reader.check()) == 2
    assert (read_files(path), path.stat().st_mtime_ns) == before


@requires_fork
def test_read_only_directory_allows_reads_and_rejects_writes():
    def read_but_not_write():
        if os.getuid() == 0:
            os.setuid(NOBODY_UID)
        reader = Index.open(path)
        assert reader.search("kite").ids == ["a", "b"]
        with pytest.raises(WriteError, match="Permission denied"):
            reader.add(make_records("c"))

    with tempfile.TemporaryDirectory() as directory:  # Only their owner can access pytest's temporary directories.
        path = Path(directory)
        Index.build(path, make_records("ab"))[0].search("kite")  # Compile now, while the cache can be written.
        for file in path.iterdir():
            file.chmod(0o444)
        path.chmod(0o555)
        run_in_fork(read_but_not_write)


@requires_fork
@pytest.mark.parametrize("exception_type", [None, KeyboardInterrupt])
def test_forked_child_does_not_end_the_transaction_of_its_parent(path, index, exception_type):
    parent, index = os.getpid(), Index.open(path, memory=0.02)
    try:
        with index.transaction():
            index.add(make_records(range(30)))
            before = read_files(path)
            if child := os.fork():
                os.waitpid(child, 0)
                assert read_files(path) == before
                expect_locked(Index.open(path, timeout=0))
            elif exception_type:
                raise exception_type
    finally:
        if os.getpid() != parent:
            os._exit(0)
    assert len(read_texts(Index.open(path))) == 32


@requires_fork
@on_disk_and_in_memory
def test_fork_while_another_thread_writes(path, on_disk):
    index = Index.build(path if on_disk else None, make_records("ab"), timeout=0.05)[0]

    def search_and_write():
        assert index.search("kite").ids == ["a", "b"]
        if on_disk:
            expect_locked(index)
        else:
            index.add(make_records("z"))
            assert list(index) == ["a", "b", "z"]

    with hold_transaction_in_thread(index):
        run_in_fork(search_and_write)
    assert list(index) == ["a", "b", "c"]


@requires_fork
def test_fork_while_another_thread_searches(path):
    index, is_done = Index.create(path), threading.Event()
    commit_round(index, 0)
    assert read_round(index) == 0

    def search():
        while not is_done.is_set():
            assert read_round(index) == 0

    with ThreadPoolExecutor(1) as pool:
        searcher = pool.submit(search)
        try:
            for _ in range(10):
                run_in_fork(lambda: read_round(index))
        finally:
            is_done.set()
        searcher.result()


@on_disk_and_in_memory
def test_pickle_shares_an_index_on_disk_and_copies_one_in_memory(path, on_disk, process_pool):
    index = Index.build(path if on_disk else None, make_records("ab"))[0]
    with index.transaction():
        index.add(make_records("c"))
        copy = pickle.loads(pickle.dumps(index))
    copy.add(make_records("d"))
    assert (list(index), list(copy)) == ((list("abcd"),) * 2 if on_disk else (list("abc"), list("abd")))
    assert process_pool.submit(read_texts, index).result() == read_texts(index)
