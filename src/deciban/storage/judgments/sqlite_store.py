"""The judgment store of an index on disk, which is shared between processes."""

import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from deciban.core.errors import DamagedIndexError
from deciban.storage.judgments.database import STORE_FILE_NAME, Database
from deciban.storage.judgments.entries import StoreContents
from deciban.storage.judgments.replica import Replica
from deciban.storage.judgments.row_log import STORE_LOCK, RowLog
from deciban.storage.judgments.salvage import recover_rows
from deciban.storage.judgments.store import ChangeBuilder, JudgmentStore, PersistenceMode

FileSignature = tuple[int, int, int, int]

# Two changes within the file system's timestamp resolution can leave the same `stat`. These are upper bounds on it.
_TIMESTAMP_RESOLUTION_SECONDS = 0.05
_COARSE_TIMESTAMP_RESOLUTION_SECONDS = 2.05


class SqliteJudgmentStore(JudgmentStore):
    """A judgment store in SQLite. The first change creates the file, so an index that is only searched has none."""

    def __init__(self, directory: Path, timeout: float) -> None:
        super().__init__()
        self._database = Database(directory, timeout)
        self._file_path = os.fsencode(self._database.path)
        self._marker_path = os.fsencode(self._database.marker_path)
        self._replica = Replica()
        self._empty_contents = StoreContents()
        self._first_seen: tuple[FileSignature | None, float] = None, 0.0
        self._cached: tuple[FileSignature | None, StoreContents] = None, self._empty_contents
        """A file signature old enough that any change will alter it, and the corresponding contents."""

    def get_contents(self) -> StoreContents:
        signature, (cached_signature, contents) = self._get_file_signature(), self._cached
        if signature is None:
            return self._empty_contents
        if signature == cached_signature:
            return contents
        now, (seen_signature, first_seen_time) = time.monotonic(), self._first_seen
        if signature != seen_signature:
            self._first_seen = signature, (first_seen_time := now)
        contents = self._read_log(RowLog.get_contents)
        if now - first_seen_time > (
            _TIMESTAMP_RESOLUTION_SECONDS if signature[0] % 10**9 else _COARSE_TIMESTAMP_RESOLUTION_SECONDS
        ):
            self._cached = signature, contents
        return contents

    def check_integrity(self) -> list[str]:
        def verify_database(connection: Connection) -> None:
            Replica().synchronize(connection)
            if connection.execute("PRAGMA integrity_check(1)").fetchall() != [(b"ok",)]:
                raise self._database.make_damage_error("it fails SQLite's integrity check")

        if self._get_file_signature() is None:
            return []
        self._database.run_transaction(verify_database)
        return [STORE_FILE_NAME]

    def record_existence(self) -> None:
        """Write the marker file if the store exists without one, suppressing OSError."""
        with contextlib.suppress(OSError):  # A full disk must not stop the caller, and the next change tries again.
            if self._database.path.exists():
                self._database.write_marker()

    def get_persistence_mode(self) -> PersistenceMode:
        """Return "kept" if the store's directory, or its nearest existing ancestor, is writable, else "read-only"."""
        directory = next(filter(os.path.exists, self._database.path.parents))
        return "kept" if os.access(directory, os.W_OK) else "read-only"

    def get_file_size(self) -> int:
        signature = self._get_file_signature()
        return signature[-1] if signature else 0

    def __reduce__(self) -> tuple[Any, ...]:
        return SqliteJudgmentStore, (self._database.path.parent, self._database.timeout)

    def _recover_contents(self) -> tuple[StoreContents, bool]:
        with contextlib.suppress(DamagedIndexError):  # SQLite first rolls back an interrupted change, if it can.
            return SqliteJudgmentStore(self._database.path.parent, self._database.timeout).get_contents(), True
        try:
            with STORE_LOCK:  # Closing a descriptor releases all of this process's locks on the file.
                data = self._database.path.read_bytes()
        except FileNotFoundError:
            data = b""
        except OSError as error:
            raise DamagedIndexError(f"{self._database.path} can't be read: {error.strerror}") from None
        rows, is_lossless = recover_rows(data)
        return Replica((row, 0) for row in rows).log.get_contents(), is_lossless

    def _read_log[Result](self, read: Callable[[RowLog], Result]) -> Result:
        if self._get_file_signature() is None:
            return read(RowLog())
        return self._database.run_transaction(lambda connection: read(self._synchronize_replica(connection).log))

    def _apply_change(self, build_change: ChangeBuilder) -> None:
        """Write the change that `build_change` returns, unless it is empty, creating the store's file if necessary.

        `build_change` may be called more than once.
        """

        def write_change(connection: Connection) -> None:
            replica = self._synchronize_replica(connection)
            if any(change := build_change(replica.log)):
                replica.write_change(connection, change)

        if self._get_file_signature() is None:
            if not any(build_change(RowLog())):
                return
            self._database.create_if_missing()
        self._database.run_transaction(write_change, writes=True)
        self._cached = None, self._empty_contents
        self.record_existence()

    def _synchronize_replica(self, connection: Connection) -> Replica:
        self._replica = self._replica.synchronize(connection)
        return self._replica

    def _get_file_signature(self) -> FileSignature | None:
        """Return the file's signature, or None if it was never created. Raises DamagedIndexError if it was deleted."""
        try:
            file_stat = os.stat(self._file_path)  # noqa: PTH116 - a Path would double the cost
        except FileNotFoundError, NotADirectoryError:
            # The second test is for a store that another process has created since the `stat`.
            if os.access(self._marker_path, os.F_OK) and not os.access(self._file_path, os.F_OK):
                raise DamagedIndexError(
                    f"{self._database.path} is missing, with its judgments and saved queries; restore it from a "
                    f"backup, or delete {self._database.marker_path} to continue without them"
                ) from None
            return None
        return file_stat.st_mtime_ns, file_stat.st_ctime_ns, file_stat.st_ino, file_stat.st_size
