"""The judgment store's file under concurrent access, interrupted writes and damage."""

import contextlib
import itertools
import os
import random
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from storage.support import THOROUGH, kill_after, requires_fork, sample_cases, start_fork

from deciban import DamagedIndexError, IncompatibleIndexError, Index, IndexLockedError, WriteError, parse
from deciban.storage.judgments import SqliteJudgmentStore, sqlite_store


def get_store_path(index):
    return index.path / "deciban.ledger"


@contextlib.contextmanager
def open_connection(index):
    with contextlib.closing(sqlite3.connect(get_store_path(index), isolation_level=None)) as connection:
        yield connection


def judge_documents(index, ids):
    for id_ in ids:
        index.judge("shared", {id_: 1})
        assert str(id_) in {judgment.id for judgment in index.judgments("shared")}


def test_threads_lose_none_of_each_others_judgments(index):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda first: judge_documents(index, range(first, 40, 4)), range(4)))
    assert len(index.judgments()) == 40


@requires_fork
def test_processes_create_the_file_concurrently_during_a_transaction_and_lose_nothing(disk_index):
    with disk_index.transaction():
        disk_index.add([{"id": "new", "text": "kite"}])
        processes = [start_fork(judge_documents, disk_index, range(first, 40, 4)) for first in range(3)]
        judge_documents(disk_index, range(3, 40, 4))
        for process in processes:
            process.join()
    assert [process.exitcode for process in processes] == [0, 0, 0]
    assert len(disk_index.judgments()) == 40


@requires_fork
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_child_can_judge_though_it_was_forked_while_another_thread_judged(index):
    index.judge("shared", {99: 1})
    stop = threading.Event()

    def keep_judging():
        while not stop.wait(0.0005):
            index.judge("busy", {1: 1})

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(keep_judging)
        children = [start_fork(judge_documents, index, [number]) for number in range(5)]
        stop.set()
        future.result()
    for child in children:
        child.join(20)
        child.kill()
    assert [child.exitcode for child in children] == [0] * 5
    assert len(index.judgments("shared")) == (6 if index.path else 1)


def judge_forever(index, first, acknowledgements):
    topics = {topic: f"topic {topic}" for topic in range(20)}
    for number in itertools.count(first):
        index.judge_many(topics, {topic: dict.fromkeys(range(30), number) for topic in topics})
        acknowledgements.send(number)


@requires_fork
def test_acknowledged_changes_are_durable_and_atomic(disk_index):
    generator, latest = random.Random(0), 0
    for _ in range(200 if THOROUGH else 15):
        acknowledged = kill_after(generator.uniform(0, 0.02), judge_forever, disk_index, latest + 1)
        (latest,) = {judgment.grade for judgment in Index.open(disk_index.path).judgments()}
        assert latest in (acknowledged, acknowledged + 1)
        disk_index.check()


@requires_fork
def test_partial_write_of_a_killed_writer_is_rolled_back(disk_index):
    disk_index.judge("q", {"1": 1})

    def die_while_writing():
        with open_connection(disk_index) as connection:
            connection.executescript("PRAGMA cache_size = 1; BEGIN; UPDATE entries SET body = zeroblob(1000000)")
            os.kill(os.getpid(), signal.SIGKILL)

    start_fork(die_while_writing).join()
    assert get_store_path(disk_index).stat().st_size > 100_000
    assert [judgment.id for judgment in disk_index.judgments()] == ["1"]


def test_change_is_detected_when_the_file_signature_is_unchanged(disk_index, monkeypatch):
    disk_index.judge("q", {"1": 1})
    clock, reader = [0.0], Index.open(disk_index.path)
    monkeypatch.setattr(SqliteJudgmentStore, "_get_file_signature", lambda _: (10**9, 10**9, 1, 4096))
    monkeypatch.setattr(sqlite_store.time, "monotonic", lambda: clock[0])
    for number in (2, 3):
        reader.judgments()
        clock[0] += 0.9
        disk_index.judge("q", {number: 1})
        assert len(reader.judgments()) == number
    clock[0] += 1
    cached = reader._judgment_store.get_contents()
    monkeypatch.setattr(sqlite3, "connect", None)
    assert reader._judgment_store.get_contents() is cached


def test_restored_or_removed_file_is_detected(disk_index):
    disk_index.judge("q", {"1": 1})
    backup_bytes = get_store_path(disk_index).read_bytes()
    disk_index.judge("q", {"2": 1})
    assert len(disk_index.judgments()) == 2
    get_store_path(disk_index).write_bytes(backup_bytes)
    assert len(disk_index.judgments()) == 1
    get_store_path(disk_index).unlink()
    for index in (disk_index, Index.open(disk_index.path)):
        for call in (Index.check, Index.judgments, lambda i: i.search("q"), lambda i: i.judge("q", {"3": 1})):
            with pytest.raises(DamagedIndexError, match=r"deciban\.ledger is missing.*delete .*deciban\.has-judgments"):
                call(index)
    assert disk_index.delete("7") == 1
    (disk_index.path / "deciban.has-judgments").unlink()
    assert disk_index.judgments() == []
    disk_index.judge("other", {"3": 1})
    assert [judgment.id for judgment in disk_index.judgments()] == ["3"]


def test_damage_raises_an_error_naming_the_file_or_has_no_effect(disk_index):
    disk_index.judge_many({n: f"topic {n}" for n in range(12)}, {n: dict.fromkeys(range(40), 1) for n in range(12)})
    disk_index.save_query("name", parse("#1(a b)"))
    file, expected = get_store_path(disk_index), (disk_index.judgments(), disk_index.saved_queries())
    intact = file.read_bytes()
    significant_offsets = [offset for offset in range(100, len(intact)) if intact[offset] or offset % 4096 < 40]
    offsets = [*range(100), *sample_cases(significant_offsets, 400)]
    flipped = (intact[:offset] + bytes([intact[offset] ^ 1 << offset % 8]) + intact[offset + 1 :] for offset in offsets)
    truncated = (intact[:length] for length in [0, 1, 99, *range(4096, len(intact), 2048)])
    messages = []
    for damaged in itertools.chain(flipped, truncated):
        file.write_bytes(damaged)
        index = Index.open(disk_index.path)
        try:
            assert (index.judgments(), index.saved_queries()) == expected
        except (DamagedIndexError, IncompatibleIndexError) as error:
            messages.append(str(error))
            with pytest.raises(type(error)):
                index.check()
    assert len(messages) > len(offsets) / 2
    assert [message for message in messages if str(file) not in message or not message.isprintable()] == []


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (
            "DELETE FROM entries WHERE revision = (SELECT min(revision) FROM entries)",
            DamagedIndexError,
            "don't match the stored digest",
        ),
        ("CREATE TRIGGER t AFTER INSERT ON entries BEGIN DELETE FROM head; END", DamagedIndexError, "tables"),
        ("PRAGMA user_version = 3", IncompatibleIndexError, "ledger format 3"),
    ],
)
def test_altered_file_is_rejected_and_not_modified(disk_index, change, error, message):
    disk_index.judge_many({1: "a", 2: "b"}, {1: {1: 1}, 2: {2: 1}})
    with open_connection(disk_index) as connection:
        connection.execute(change)
    before = get_store_path(disk_index).read_bytes()
    with pytest.raises(error, match=message):
        Index.open(disk_index.path).judge("c", {3: 1})
    assert get_store_path(disk_index).read_bytes() == before
    assert Index.open(disk_index.path).search("7", model="bm25").ids == ["7"]


def test_lock_timeout_raises_index_locked_error(disk_index):
    disk_index.judge("q", {"1": 1})
    with open_connection(disk_index) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        with pytest.raises(IndexLockedError, match=r"deciban\.ledger"):
            Index.open(disk_index.path, timeout=0).judge("q", {"2": 1})


@requires_fork
def test_a_full_disk_is_a_write_error_and_loses_nothing(disk_index):
    import resource

    disk_index.judge("q", {"1": 1})

    def judge_past_the_limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        with pytest.raises(WriteError, match=r"deciban\.ledger"):
            disk_index.judge("long " * 10_000, {"2": 1})

    child = start_fork(judge_past_the_limit)
    child.join()
    assert child.exitcode == 0
    assert [judgment.id for judgment in disk_index.judgments()] == ["1"]


def test_reading_writes_nothing(disk_index):
    disk_index.judge("q", {"1": 1})
    paths = [disk_index.path, *disk_index.path.iterdir()]
    before = [path.stat().st_mtime_ns for path in paths]
    index = Index.open(disk_index.path)
    assert len(index.judgments()) == len(index.earlier_queries("q")) == 1
    index.search("q")
    index.check()
    assert [path.stat().st_mtime_ns for path in paths] == before


def test_withdrawn_query_is_erased_from_disk(disk_index):
    disk_index.judge("confidential " * 1000, {"1": 1})
    assert b"confidential" in get_store_path(disk_index).read_bytes()
    disk_index.withdraw("confidential " * 1000)
    assert not any(b"confidential" in file.read_bytes() for file in disk_index.path.iterdir())
