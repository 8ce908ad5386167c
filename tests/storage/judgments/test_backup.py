"""Copies of the judgment store: consistent backups, and salvage of a damaged one."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from deciban import DamagedIndexError, WriteError
from deciban.storage.judgments import SqliteJudgmentStore
from deciban.storage.judgments.database import PAGE_BYTES
from deciban.storage.judgments.salvage import SalvageCounts

QUERY_COUNT = 60


def read_grades(store):
    return {key: entry.grades for key, entry in store.get_contents().queries.items()}


def test_a_backup_holds_judgments_and_saved_queries(index, tmp_path):
    assert index._judgment_store.write_backup(tmp_path / "empty") == []
    index.judge("q", {"1": 1, "2": 1}, outside={"system": {"3": 0.5}})
    index.judge("q", {"2": 0})
    index.save_query("name", "flutter")
    names = index._judgment_store.write_backup(tmp_path / "copy")
    assert sorted(names) == sorted(path.name for path in (tmp_path / "copy").iterdir())
    copy = SqliteJudgmentStore(tmp_path / "copy", 0)
    assert copy.check_integrity() == ["deciban.ledger"]
    assert repr(copy.get_contents().entries) == repr(index._judgment_store.get_contents().entries)
    with pytest.raises(WriteError, match="already exists"):
        index._judgment_store.write_backup(tmp_path / "copy")
    (tmp_path / "copy/deciban.ledger").unlink()
    with pytest.raises(DamagedIndexError, match="missing"):
        copy.check_integrity()


def test_a_backup_is_consistent_while_another_thread_judges(index, tmp_path):
    stop = threading.Event()

    def judge_both_queries(grade):
        index.judge_many({1: "a", 2: "b"}, {1: {1: grade}, 2: {1: grade}})

    def judge_until_stopped():
        grade = 1
        while not stop.wait(0.0005):
            judge_both_queries(grade := grade + 1)

    judge_both_queries(1)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(judge_until_stopped)
        try:
            for number in range(15):
                index._judgment_store.write_backup(tmp_path / str(number))
                grades = read_grades(SqliteJudgmentStore(tmp_path / str(number), 0))
                assert grades["a"] == grades["b"]
        finally:
            stop.set()
        future.result()


@pytest.fixture
def store_path(disk_index):
    topics = {number: f"topic {number}" for number in range(QUERY_COUNT - 1)} | {"long": "overflow " * 2000}
    disk_index.judge_many(topics, {topic: dict.fromkeys(range(20), 1) for topic in topics})
    disk_index.judge("withdrawn", {"1": 1})
    disk_index.withdraw("withdrawn")
    disk_index.judge("topic 3", {"50": 0})
    disk_index.save_query("name", "flutter")
    return disk_index.path / "deciban.ledger"


@pytest.mark.parametrize("damaged_bytes", [0, 100, 2 * PAGE_BYTES], ids=["intact", "header", "schema and root page"])
def test_salvage_recovers_all_rows_despite_damaged_structure(disk_index, store_path, tmp_path, damaged_bytes):
    expected = read_grades(disk_index._judgment_store)
    store_path.write_bytes(bytes(damaged_bytes) + store_path.read_bytes()[damaged_bytes:])
    counts = disk_index._judgment_store.salvage_rows(tmp_path / "new")
    assert counts == SalvageCounts(20 * QUERY_COUNT + 1, QUERY_COUNT, 1, is_lossless=True)
    assert read_grades(SqliteJudgmentStore(tmp_path / "new", 0)) == expected


def test_salvage_loses_only_the_damaged_row(disk_index, store_path, tmp_path):
    expected = read_grades(disk_index._judgment_store)
    del expected["topic 17"]
    store_path.write_bytes(store_path.read_bytes().replace(b"topic 17", b"topic !!"))
    assert not disk_index._judgment_store.salvage_rows(tmp_path / "new").is_lossless
    assert read_grades(SqliteJudgmentStore(tmp_path / "new", 0)) == expected


def test_salvage_of_a_truncated_or_missing_store(disk_index, store_path, tmp_path):
    expected = read_grades(disk_index._judgment_store)
    store_path.write_bytes(store_path.read_bytes()[: 5 * PAGE_BYTES + 100])
    counts = disk_index._judgment_store.salvage_rows(tmp_path / "new")
    assert (0 < counts.judged_queries < QUERY_COUNT, counts.is_lossless) == (True, False)
    for key, grades in read_grades(SqliteJudgmentStore(tmp_path / "new", 0)).items():
        assert grades.items() <= expected[key].items()
    store_path.unlink()
    assert disk_index._judgment_store.salvage_rows(tmp_path / "none") == SalvageCounts(0, 0, 0, is_lossless=False)
