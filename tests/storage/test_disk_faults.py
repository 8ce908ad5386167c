"""Fault injection at each write, fsync and rename, and checks of the call order that durability requires."""

import contextlib
import errno
import itertools
import os
import shutil
import stat
from pathlib import Path

import pytest
from storage.support import list_unreferenced_files, make_records, read_texts

from deciban import Index, WriteError

SMALL_MEMORY = 0.02

CHANGES = {
    "add": lambda index: index.add(make_records("x")),
    "replace": lambda index: index.add(make_records([0], "heron")),
    "delete": lambda index: index.delete("0"),
    "add of several segments": lambda index: index.add(
        *(make_records(range(n, n + 12), "heron") for n in (0, 10, 20, 30))
    ),
    "merge": lambda index: index.merge(),
}


class FaultyDisk:
    """Logs the calls that modify the disk, and fails the one with index `failing_call`."""

    def __init__(self, failing_call=None, code=errno.EIO):
        self.calls, self.has_failed = [], False
        self._failing_call, self._code, self._numbers = failing_call, code, itertools.count()

    @contextlib.contextmanager
    def patch_calls(self):
        write, fsync, replace, unlink = os.write, os.fsync, Path.replace, Path.unlink

        def write_or_fail(descriptor, data):
            if self._record_call("write", os.fstat(descriptor).st_ino):
                if self._code == errno.ENOSPC:
                    write(descriptor, data[: len(data) // 2])
                self._fail()
            return write(descriptor, data)

        def fsync_or_fail(descriptor):
            file_stat = os.fstat(descriptor)
            if self._record_call("sync directory" if stat.S_ISDIR(file_stat.st_mode) else "sync", file_stat.st_ino):
                self._fail()
            fsync(descriptor)

        def replace_or_fail(source, target):
            if self._record_call("rename", source.stat().st_ino):
                self._fail()
            return replace(source, target)

        def unlink_and_log(file):
            unlink(file)
            self.calls.append(("remove", None))

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "write", write_or_fail)
            patch.setattr("deciban.storage.directory._sync_descriptor", fsync_or_fail)
            patch.setattr(Path, "replace", replace_or_fail)
            patch.setattr(Path, "unlink", unlink_and_log)
            yield self

    @property
    def kinds(self):
        return [kind for kind, _ in self.calls]

    def _record_call(self, kind, inode):
        self.calls.append((kind, inode))
        return next(self._numbers) == self._failing_call

    def _fail(self):
        self.has_failed = True
        raise OSError(self._code, os.strerror(self._code))


for_each_errno = pytest.mark.parametrize("code", [errno.EIO, errno.ENOSPC], ids=errno.errorcode.get)


def create_index(path, segments):
    index = Index.create(path)
    for number in range(segments):
        index.add(make_records([number]))
    return index


def read_state(index):
    hits = index.search("kite heron", k=100)
    return list(index.documents()), hits.ids, hits.scores.tolist(), index.info().segments


def inject_faults(code, action, *, may_defer_merge=False):
    """Run `action(number)` with disk call `number` failing, for each call, and yield the number and the error."""
    for number in itertools.count():
        disk, error = FaultyDisk(number, code), None
        with disk.patch_calls():
            try:
                action(number)
            except WriteError as raised:
                error = raised
        if may_defer_merge and disk.has_failed and error is None:
            continue
        assert disk.has_failed == (error is not None)
        if error is None:
            assert number >= 5
            return
        assert error.errno == code
        assert os.strerror(code) in str(error)
        yield number, error


@for_each_errno
@pytest.mark.parametrize(("change", "segments"), [*((name, 3) for name in CHANGES), ("add", 7)])
def test_failed_commit_is_atomic(tmp_path, change, segments, code):
    old = read_state(create_index(tmp_path / "start", segments))
    indexes = {}

    def apply_change(name):
        indexes[name] = Index.open(shutil.copytree(tmp_path / "start", tmp_path / str(name)), memory=SMALL_MEMORY)
        CHANGES[change](indexes[name])

    apply_change("no faults")
    new = read_state(indexes["no faults"])
    assert new != old
    assert segments < 7 or new[-1] == 1, "the eighth segment should trigger a natural merge"
    outcomes = []
    for number, error in inject_faults(code, apply_change, may_defer_merge=code == errno.ENOSPC):
        index = indexes[number]
        assert str(index.path) in str(error)
        outcomes.append(read_state(index))
        assert read_state(Index.open(index.path)) == outcomes[-1]
        index.delete("absent")
        assert not list_unreferenced_files(index.path)
        CHANGES[change](index)
        assert read_state(index)[:3] == new[:3]
        assert not list_unreferenced_files(index.path)
    assert outcomes == [old] * (len(outcomes) - 1) + [new], "only the last fsync follows the rename"


@for_each_errno
def test_a_failed_create_leaves_nothing(path, code):
    for _ in inject_faults(code, lambda _: Index.create(path)):
        assert not path.exists()
    assert len(Index.open(path)) == 0


@for_each_errno
def test_a_failed_build_leaves_nothing_or_everything(tmp_path, code):
    failures = inject_faults(code, lambda number: Index.build(tmp_path / str(number), make_records("ab")))
    *earlier, last = (tmp_path / str(number) for number, _ in failures)
    assert not any(path.exists() for path in earlier)
    assert list(Index.open(last)) == ["a", "b"]


@pytest.mark.parametrize("failing_call", range(6))
def test_disk_fault_caught_in_a_transaction_keeps_its_other_changes(path, index, failing_call):
    index = Index.open(path, memory=SMALL_MEMORY)
    with index.transaction():
        index.add(make_records("c"))
        with FaultyDisk(failing_call).patch_calls(), pytest.raises(WriteError):
            CHANGES["add of several segments"](index)
        index.add(make_records(range(100, 120)), make_records(range(120, 140)))
    assert read_texts(index) == {record["id"]: record["text"] for record in make_records([*"abc", *range(100, 140)])}
    assert not list_unreferenced_files(path)


@pytest.mark.parametrize("change", CHANGES)
def test_data_is_synced_before_the_rename_and_the_directory_after(path, change):
    create_index(path, 3)
    with FaultyDisk().patch_calls() as disk:
        CHANGES[change](Index.open(path, memory=SMALL_MEMORY))
    rename = disk.kinds.index("rename")
    assert disk.calls[rename - 1] == disk.calls[rename + 1] == ("sync directory", path.stat().st_ino)
    for call_index, (kind, inode) in enumerate(disk.calls):
        assert kind != "write" or ("sync", inode) in disk.calls[call_index:rename]
    assert "remove" not in disk.kinds[: rename + 2]


def test_create_syncs_the_entry_of_every_new_directory(tmp_path):
    with FaultyDisk().patch_calls() as disk:
        Index.create(tmp_path / "a" / "b")
    synced = {inode for kind, inode in disk.calls if kind == "sync directory"}
    assert synced == {(tmp_path / name).stat().st_ino for name in ("", "a", "a/b")}


def test_old_segments_are_kept_until_the_rename_is_synced(path):
    index = create_index(path, 2)
    with FaultyDisk(failing_call=6).patch_calls() as disk, pytest.raises(WriteError):
        index.merge()
    assert disk.kinds[-2:] == ["rename", "sync directory"]
    with FaultyDisk().patch_calls() as disk:
        index.merge()
    assert disk.kinds == ["sync directory", "remove", "remove"]


def test_short_writes_are_continued(path, index, monkeypatch):
    write = os.write
    monkeypatch.setattr(os, "write", lambda descriptor, data: write(descriptor, data[:100]))
    index.add(make_records("c"))
    assert list(Index.open(path)) == ["a", "b", "c"]
    assert not list_unreferenced_files(path)
