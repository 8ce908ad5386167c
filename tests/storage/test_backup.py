"""A backup holds exactly one commit and its judgments, despite concurrent writers."""

import errno
import fcntl
import os
import threading

import pytest
from storage.support import make_records, read_files, read_texts

from deciban import DamagedIndexError, Index, IndexExistsError, WriteError
from deciban.cli.app import run
from deciban.storage.directory import FileSystemDirectory


@pytest.mark.parametrize("is_in_memory", [False, True])
def test_backup_has_documents_deletions_judgments_and_saved_queries(path, tmp_path, is_in_memory):
    index = Index.build(None if is_in_memory else path, make_records("abcdefgh"), language="german")[0]
    index.delete("c")
    index.judge("kite", {"b": 1, "a": 0})
    index.save_query("birds", "kite")
    index.backup(tmp_path / "new" / "copy")
    copy = Index.open(tmp_path / "new" / "copy")
    assert copy.check()
    assert (read_texts(copy), copy.judgments(), copy.saved_queries()) == (
        read_texts(index),
        index.judgments(),
        index.saved_queries(),
    )
    assert [(hit.id, hit.score) for hit in copy.search("kite")] == [(hit.id, hit.score) for hit in index.search("kite")]
    copy.add(make_records("z"))
    assert "z" not in index


def test_backups_during_commits_and_merges_are_consistent(index, path, tmp_path):
    should_stop = threading.Event()

    def write_continuously():
        writer, revision = Index.open(path), 0
        while not should_stop.is_set():
            revision += 1
            writer.add(make_records("ab", f"r{revision}"))  # Every commit removes the previous segment's file.
            writer.judge("kite", {"a": revision})

    thread = threading.Thread(target=write_continuously)
    thread.start()
    revisions = set()
    try:
        for attempt in range(2000):
            index.backup(tmp_path / f"copy-{attempt}")
            copy = Index.open(tmp_path / f"copy-{attempt}")
            copy.check()
            (revision,) = {text.split()[0] for text in read_texts(copy).values()}
            revisions.add(revision)
            if len(revisions) == 10:
                break
    finally:
        should_stop.set()
        thread.join()
    assert len(revisions) == 10


def test_backup_does_not_wait_for_an_open_transaction(index, path, tmp_path):
    with index.transaction():
        index.add(make_records("c"))
        Index.open(path, timeout=0).backup(tmp_path / "copy")
    assert list(Index.open(tmp_path / "copy")) == ["a", "b"]


def test_backup_never_overwrites(index, path, tmp_path):
    (tmp_path / "file").write_text("mine")
    before = read_files(path)
    for target in (path, tmp_path, tmp_path / "file"):
        with pytest.raises(IndexExistsError, match="not an empty directory"):
            index.backup(target)
    assert (read_files(path), (tmp_path / "file").read_text()) == (before, "mine")


def test_damaged_index_leaves_no_backup(index, path, tmp_path):
    assert index.search("kite")  # Its pages are verified before the damage.
    with next(path.glob("*.segment")).open("r+b") as file:
        file.write(b"?")
    with pytest.raises(DamagedIndexError):
        index.backup(tmp_path / "new" / "copy")
    assert not (tmp_path / "new").exists()


def test_full_disk_leaves_the_output_directory_empty(index, tmp_path, monkeypatch):
    def fail_to_publish(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (output_directory := tmp_path / "copy").mkdir()
    monkeypatch.setattr(FileSystemDirectory, "publish_manifest", fail_to_publish)
    with pytest.raises(WriteError, match="No space left"):
        index.backup(output_directory)
    assert list(output_directory.iterdir()) == []


def test_backup_command(index, path, tmp_path, capsys):
    index.judge("kite", {"a": 1})
    assert run(["backup", str(path), str(tmp_path / "copy")]) == 0
    assert capsys.readouterr().out == f"Copied 2 documents and 1 judgment to {tmp_path / 'copy'}.\n"


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_file_system_without_flock_refuses_writers_but_can_be_read_and_copied_to(index, tmp_path, monkeypatch, code):
    def fail_to_lock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", fail_to_lock)
    for write in (lambda: index.add(make_records("c")), lambda: index.judge("kite", {"a": 1})):
        with pytest.raises(WriteError, match="doesn't support flock"):
            write()
    with pytest.raises(WriteError, match="doesn't support flock"):
        Index.create(tmp_path / "new")
    assert not (tmp_path / "new").exists()
    index.backup(tmp_path / "copy")
    assert Index.open(tmp_path / "copy").search("kite").ids == ["a", "b"]


def test_open_segments_hold_no_file_descriptors(path):
    Index.build(path, make_records(range(20)))[0].add(make_records("ab"))
    descriptor_count, index = len(os.listdir("/dev/fd")), Index.open(path)  # noqa: PTH208
    assert index.search("kite")
    assert index.info().segments > 1
    assert len(os.listdir("/dev/fd")) <= descriptor_count  # noqa: PTH208
