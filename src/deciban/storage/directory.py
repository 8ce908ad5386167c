"""File access for an index, on a file system or in memory, and the lock that excludes other writers."""

import contextlib
import errno
import mmap
import os
import sys
import threading
import time
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any, Protocol

from deciban.core.errors import IndexLockedError, WriteError

_UNSUPPORTED_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextlib.contextmanager
def hold_file_lock(path: Path, timeout: float) -> Iterator[None]:
    """Hold the operating system's lock on `path`, which is released if this process dies.

    Raises:
        IndexLockedError: Another writer held it for more than `timeout` seconds.
        WriteError: The file system has no locks. A marker file is no substitute, since it would outlive a dead writer.
    """
    import filelock  # Slow to import, and readers never need it.

    lock, owner_pid = filelock.FileLock(path, fallback_to_soft=False), os.getpid()
    try:
        lock.acquire(timeout, poll_interval=0.005)
    except filelock.Timeout:
        raise make_locked_error(str(path.parent), timeout) from None
    except OSError as error:
        if error.errno not in _UNSUPPORTED_ERRNOS:
            raise
        raise WriteError(
            f"can't write to {path.parent}: its file system doesn't support flock; mount it with locking enabled, or "
            "build the index elsewhere and copy it there with `deciban backup`"
        ) from None
    try:
        yield
    finally:
        if os.getpid() == owner_pid:  # A forked child would release its parent's lock.
            lock.release()


def make_locked_error(subject: str, timeout: float) -> IndexLockedError:
    return IndexLockedError(f"{subject} is locked by another writer, which did not finish within {timeout:g} s")


MANIFEST = "deciban.manifest"
PENDING_MANIFEST = "deciban.manifest.new"
LOCK = "deciban.lock"

# By default each map keeps a file descriptor, of which a process may have only 1,024. Windows has no such limit.
_MAP_OPTIONS: dict[str, Any] = {} if sys.platform == "win32" else {"trackfd": False}


class Directory(Protocol):
    """The files of one index. `path` is None in memory."""

    path: Path | None

    def get_display_name(self, name: str) -> str:
        """Return the name of a file for use in error messages."""

    def list_files(self) -> list[str]: ...

    def read_manifest(self) -> bytes: ...

    def get_commit_signature(self) -> Hashable:
        """Return a value that changes with each commit. Every search calls this."""

    def map_file(self, name: str) -> bytes | mmap.mmap:
        """Return a file's contents, which stay valid after the file is removed."""

    def write_file(self, name: str, data: bytes | memoryview) -> None:
        """Write a file durably."""

    def publish_manifest(self) -> None:
        """Rename the pending manifest to the manifest, atomically and durably."""

    def sync_entries(self) -> None:
        """Make the directory entries durable."""

    def remove_file(self, name: str) -> None:
        """Remove a file, ignoring failure."""

    def hold_write_lock(self, timeout: float) -> contextlib.AbstractContextManager[None]:
        """Exclude other writers, waiting up to `timeout` seconds for the lock."""


class FileSystemDirectory:
    """A `Directory` on a file system. Files are memory-mapped."""

    def __init__(self, path: Path) -> None:
        self._root = path.expanduser().absolute()
        self.path: Path | None = self._root
        self._manifest = os.fsencode(self._root / MANIFEST)

    def get_display_name(self, name: str) -> str:
        return str(self._root / name)

    def list_files(self) -> list[str]:
        return [path.name for path in self._root.iterdir()]

    def read_manifest(self) -> bytes:
        return (self._root / MANIFEST).read_bytes()

    def get_commit_signature(self) -> Hashable:
        file_stat = os.stat(self._manifest)  # noqa: PTH116 - a Path would double the cost
        return file_stat.st_mtime_ns, file_stat.st_ino, file_stat.st_size

    def map_file(self, name: str) -> bytes | mmap.mmap:
        with (self._root / name).open("rb") as file:
            is_empty = os.fstat(file.fileno()).st_size == 0
            return b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, **_MAP_OPTIONS)

    def write_file(self, name: str, data: bytes | memoryview) -> None:
        with (self._root / name).open("wb", buffering=0) as file:
            remaining = memoryview(data)
            while remaining:
                remaining = remaining[os.write(file.fileno(), remaining) :]
            _sync_descriptor(file.fileno())

    def publish_manifest(self) -> None:
        """Rename the pending manifest to the manifest durably, first making its mtime later than the previous one's."""
        pending, manifest = self._root / PENDING_MANIFEST, self._root / MANIFEST
        # Timestamps are coarse and inodes are reused, so two commits could otherwise have the same signature.
        if manifest.exists() and pending.stat().st_mtime_ns <= (previous := manifest.stat().st_mtime_ns):
            os.utime(pending, ns=(previous + 1000, previous + 1000))
        self.sync_entries()  # The manifest must not reach the disk before the files that it names.
        _replace_file(pending, manifest)
        self.sync_entries()

    def sync_entries(self) -> None:
        sync_directory(self._root)

    def remove_file(self, name: str) -> None:
        # This fails on Windows while a reader has the file mapped; a later commit retries.
        with contextlib.suppress(OSError):
            (self._root / name).unlink()

    def hold_write_lock(self, timeout: float) -> contextlib.AbstractContextManager[None]:
        return hold_file_lock(self._root / LOCK, timeout)


class MemoryDirectory:
    """A `Directory` whose files are `bytes` objects."""

    path: Path | None = None

    def __init__(self, files: dict[str, bytes] | None = None) -> None:
        self._files = files or {}
        self._locks: dict[int, threading.Lock] = {}
        """By process id: a forked child has a copy of the files, and no thread to release an inherited lock."""

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryDirectory, (dict(self._files),)

    def get_display_name(self, name: str) -> str:
        return f"{name} (in memory)"

    def list_files(self) -> list[str]:
        return list(self._files)

    def read_manifest(self) -> bytes:
        return self._files[MANIFEST]

    def get_commit_signature(self) -> Hashable:
        return self._files[MANIFEST]

    def map_file(self, name: str) -> bytes:
        try:
            return self._files[name]
        except KeyError:
            raise FileNotFoundError(name) from None

    def write_file(self, name: str, data: bytes | memoryview) -> None:
        self._files[name] = bytes(data)

    def publish_manifest(self) -> None:
        self._files[MANIFEST] = self._files.pop(PENDING_MANIFEST)

    def sync_entries(self) -> None:
        pass

    def remove_file(self, name: str) -> None:
        self._files.pop(name, None)

    @contextlib.contextmanager
    def hold_write_lock(self, timeout: float) -> Iterator[None]:
        lock = self._locks.setdefault(os.getpid(), threading.Lock())
        if not lock.acquire(timeout=min(timeout, threading.TIMEOUT_MAX)):
            raise make_locked_error("the index", timeout)
        try:
            yield
        finally:
            lock.release()


def sync_directory(directory: Path) -> None:
    """Make the entries of `directory` durable. Windows has no such call."""
    if sys.platform != "win32":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            _sync_descriptor(descriptor)
        finally:
            os.close(descriptor)


def _sync_descriptor(descriptor: int) -> None:
    if sys.platform == "darwin":  # On macOS, fsync leaves the data in the drive's cache.
        import fcntl

        with contextlib.suppress(OSError):  # Not every file system supports F_FULLFSYNC.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def _replace_file(source: Path, target: Path) -> None:
    """Rename `source` over `target`. On Windows, retry a PermissionError for about 2 seconds."""
    # This fails on Windows while a reader has `target` open.
    for _ in range(200 if sys.platform == "win32" else 0):
        with contextlib.suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.01)
    source.replace(target)
