"""A judgment store in each released format opens completely, and its judgments follow the judged content."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

import pytest
from released.make_judgment_store_fixture import add_sources

from deciban import DamagedIndexError, Index, WriteError
from deciban.storage.judgments.database import Database

ORIGINAL_GRADES = [("records.csv:2", 1), ("whole.txt", 2), ("given", 0), ("long.txt#2", 3)]
EDITED_GRADES = [("records.csv:3", 1), ("whole.txt", 2), ("given", 0), ("long.txt#3", 3)]


def list_grades(index):
    return [(judgment.id, judgment.grade) for judgment in index.judgments("birds") if not judgment.missing]


def create_index(directory, version):
    index = Index.create(directory / "index")
    add_sources(index, directory, is_edited=False)
    shutil.copy(Path(__file__).with_name(f"ledger-{version}.sqlite"), index.path / "deciban.ledger")
    return index


def fail_store_writes(monkeypatch):
    run = Database.run_transaction

    def run_on_a_full_disk(database, operation, *, writes=False):
        if writes:
            raise WriteError("no space left on device")
        return run(database, operation)

    monkeypatch.setattr(Database, "run_transaction", run_on_a_full_disk)


@pytest.mark.parametrize("version", [1, 2])
def test_judgments_are_read_without_a_write_and_follow_their_content(tmp_path, version):
    index = create_index(tmp_path, version)
    before = {path: path.read_bytes() for path in index.path.iterdir()}
    assert list_grades(index) == ORIGINAL_GRADES
    assert index.search("birds heron").ids
    index.export_judgments(tmp_path / "export.csv")
    assert {path: path.read_bytes() for path in index.path.iterdir()} == before
    times = [judgment.time for judgment in index.judgments()]
    add_sources(index, tmp_path, is_edited=True)
    assert list_grades(Index.open(index.path)) == EDITED_GRADES
    assert [judgment.time for judgment in index.judgments()] == times
    with contextlib.closing(sqlite3.connect(index.path / "deciban.ledger")) as connection:
        assert connection.execute("PRAGMA user_version").fetchall() == [(2,)]
    index.withdraw("birds")
    index.import_judgments(tmp_path / "export.csv")
    assert list_grades(index) == EDITED_GRADES


def test_documents_do_not_change_until_format_1_judgments_have_fingerprints(tmp_path, monkeypatch):
    index = create_index(tmp_path, 1)
    fail_store_writes(monkeypatch)
    with pytest.raises(WriteError):
        add_sources(index, tmp_path, is_edited=True)
    assert index["records.csv:2"]["name"] == "heron"


def test_a_store_that_cannot_be_written_does_not_stop_other_changes(tmp_path, monkeypatch):
    index = create_index(tmp_path, 2)
    fail_store_writes(monkeypatch)
    add_sources(index, tmp_path, is_edited=True)
    assert index.delete("records.csv:1") == 1
    assert list_grades(index) == EDITED_GRADES


def test_missing_format_1_store_is_detected_after_a_write_to_the_index(tmp_path):
    index = Index.open(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "index"))
    index.delete("t9")
    (index.path / "deciban.ledger").unlink()
    with pytest.raises(DamagedIndexError, match="is missing"):
        index.check()
