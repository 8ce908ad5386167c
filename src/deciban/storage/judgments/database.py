"""Creates the judgment store's SQLite file, and runs transactions on it."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote

from deciban.core.display import replace_control_characters
from deciban.core.errors import DamagedIndexError, DecibanError, IncompatibleIndexError, IndexLockedError, WriteError
from deciban.storage.directory import FileSystemDirectory, hold_file_lock
from deciban.storage.judgments.entries import Entry
from deciban.storage.judgments.replica import Replica
from deciban.storage.judgments.row_log import STORE_LOCK, Change

STORE_FILE_NAME = "deciban.ledger"
MARKER_FILE_NAME = "deciban.has-judgments"
"""An empty file, written after the store, which distinguishes a deleted store from one that was never created."""
FORMAT_VERSION = 2
"""Format 2 adds fingerprints and `JudgmentDelta` rows. Rows of format 1 are valid in it."""
PAGE_BYTES = 4096

_SCHEMA = (
    "CREATE TABLE entries (revision INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, body BLOB NOT NULL)",
    # The XOR of all row checksums, which detects missing rows and changes.
    "CREATE TABLE head (digest INTEGER NOT NULL)",
)
# The default rollback journal is used, since WAL is unsafe on shared storage. EXTRA syncs the journal's deletion.
_BEGIN_WRITE = "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; BEGIN EXCLUSIVE"
_BUSY_TIMEOUT_SECONDS = 0.02
"""The time to wait for another process before releasing `STORE_LOCK` to this process's other threads."""
_IO_ERROR_CODES = {
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
}


class Database:
    """The store's file. No connection outlives its transaction, so none needs closing or survives a fork."""

    def __init__(self, directory: Path, timeout: float) -> None:
        self.path, self.marker_path, self.timeout = directory / STORE_FILE_NAME, directory / MARKER_FILE_NAME, timeout

    def run_transaction[T](self, operation: Callable[[sqlite3.Connection], T], *, writes: bool = False) -> T:
        """Return the result of `operation`, run in one durable transaction that is exclusive if `writes` is true.

        While the database is busy it is retried, so `operation` may run again; on timeout, raises IndexLockedError.
        """
        deadline = time.monotonic() + self.timeout
        while True:
            try:
                with STORE_LOCK, contextlib.closing(self._open_connection()) as connection:
                    connection.executescript(_BEGIN_WRITE if writes else "BEGIN")
                    version = self._check_format(connection)
                    result = operation(connection)
                    if connection.total_changes and version < FORMAT_VERSION:
                        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                    connection.commit()
                    return result
            except sqlite3.Error as error:
                error_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if error_code != sqlite3.SQLITE_BUSY or time.monotonic() >= deadline:
                    raise self._translate_error(error, error_code, writes) from None
            except UnicodeDecodeError:  # SQLite's own message quoted damaged text.
                raise self.make_damage_error("its tables can't be read") from None
            time.sleep(0.001)

    def create_if_missing(self) -> None:
        """Create an empty store unless one exists. Creation is atomic, so an empty file is a damaged one."""
        try:
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with STORE_LOCK, hold_file_lock(Path(f"{self.path}.lock"), self.timeout):
                if not self.path.exists():
                    self.write_new_store([])
        except DecibanError:
            raise
        except OSError as error:
            raise self._translate_error(error, sqlite3.SQLITE_IOERR, writes=True) from None

    def write_new_store(self, entries: Sequence[Entry]) -> list[str]:
        """Write a store that holds `entries`, atomically and durably, and return the names of the files.

        Raises WriteError if the store already exists or can't be written.
        """
        if self.path.exists():
            raise WriteError(f"can't write to {self.path}: it already exists")
        with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
            pragmas = [f"PRAGMA page_size = {PAGE_BYTES}", f"PRAGMA user_version = {FORMAT_VERSION}"]
            connection.executescript(
                "; ".join([*pragmas, "PRAGMA secure_delete = ON", *_SCHEMA, "INSERT INTO head VALUES (0)"])
            )
            Replica().write_change(connection, Change(entries))
            data = connection.serialize()
        directory, pending = FileSystemDirectory(self.path.parent), self.path.with_name(f"{STORE_FILE_NAME}.new")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            Path(f"{self.path}-journal").unlink(missing_ok=True)
            directory.write_file(pending.name, data)
            pending.replace(self.path)
            directory.sync_entries()
            self.write_marker()
        except OSError as error:
            directory.remove_file(pending.name)
            raise self._translate_error(error, sqlite3.SQLITE_IOERR, writes=True) from None
        return [STORE_FILE_NAME, MARKER_FILE_NAME]

    def write_marker(self) -> None:
        """Create the marker file, by which a deleted store is detected, unless it exists."""
        if not self.marker_path.exists():
            self.marker_path.touch()
            FileSystemDirectory(self.path.parent).sync_entries()

    def make_damage_error(self, message: object) -> DamagedIndexError:
        """Build the error for a damaged store, escaping `message`, in which SQLite may quote damaged bytes."""
        return DamagedIndexError(f"{self.path} is damaged: {replace_control_characters(str(message))}")

    def _open_connection(self) -> sqlite3.Connection:
        # With no authority in the URI, a Windows share is taken as a path.
        name = quote(os.fsencode(self.path.as_posix()))
        uri = f"file://{'' if name.startswith('/') else '/'}{name}?mode=rw"
        connection = sqlite3.connect(uri, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None, uri=True)
        connection.text_factory = bytes
        return connection

    def _check_format(self, connection: sqlite3.Connection) -> int:
        """Validate the format version and the schema, and return the version."""
        ((version,),) = connection.execute("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise IncompatibleIndexError(
                f"{self.path} is in ledger format {version}, and this deciban reads up to {FORMAT_VERSION}; upgrade it"
            )
        # A view or trigger would run untrusted SQL from the index.
        schema = [sql for (sql,) in connection.execute("SELECT sql FROM sqlite_master")]
        if version < 1 or schema != [table.encode() for table in _SCHEMA]:
            raise self.make_damage_error("its tables don't match the judgment store's schema")
        return int(version)

    def _translate_error(self, error: Exception, error_code: int, writes: bool) -> DecibanError:
        message = getattr(error, "strerror", None) or error
        if error_code == sqlite3.SQLITE_BUSY:
            return IndexLockedError(f"{self.path} is locked by another process, for more than {self.timeout:g} s")
        if error_code not in _IO_ERROR_CODES:
            return self.make_damage_error(message)
        if writes:
            return WriteError(f"can't write to {self.path}: {message}")
        if error_code == sqlite3.SQLITE_READONLY:
            message = "a write was interrupted; open the index once with write permission to roll it back"
        return DamagedIndexError(f"{self.path} can't be read: {message}")
