"""Checksummed SQLite rows, and an in-memory replica of them that is updated incrementally."""

from collections.abc import Iterable
from functools import reduce
from operator import xor
from sqlite3 import Connection, DatabaseError
from typing import Any

import msgspec
import xxhash

from deciban.storage.judgments.entries import Entry, JudgedQuery, JudgmentDelta, SavedQuery
from deciban.storage.judgments.row_log import Change, RowLog

_decode_entry = msgspec.msgpack.Decoder(JudgedQuery | SavedQuery | JudgmentDelta).decode
_SELECT_ROWS = "SELECT revision, checksum, body FROM entries WHERE revision > ? ORDER BY revision"


class Replica:
    """The store's rows in memory, with their checksums. It is mutable, so callers must hold `STORE_LOCK`."""

    def __init__(self, rows: Iterable[tuple[Entry, int]] = ()) -> None:
        self.log = RowLog()
        self._checksums: dict[Entry, int] = {}
        self._digest = 0
        self._append_rows(rows)

    def synchronize(self, connection: Connection) -> Replica:
        """Return itself, updated, or a new replica if rows were removed. Damage raises SQLite's DatabaseError."""
        replica, head = self, connection.execute("SELECT digest FROM head").fetchall()
        if head != [(self._digest,)]:
            self._append_rows(list(map(decode_row, connection.execute(_SELECT_ROWS, [self.log.revision]))))
        if head != [(self._digest,)]:  # An entry was removed, or the file was restored from a backup.
            entries_by_checksum = {checksum: entry for entry, checksum in self._checksums.items()}
            rows = connection.execute(_SELECT_ROWS, [0])
            replica = Replica(
                (entries_by_checksum[row[1]], row[1]) if row[1] in entries_by_checksum else decode_row(row)
                for row in rows
            )
        if head != [(replica._digest,)]:
            raise DatabaseError("its row checksums don't match the stored digest")
        return replica

    def write_change(self, connection: Connection, change: Change) -> None:
        """Write `change` to SQLite. Call `synchronize` first in the same transaction; the next call reads it back."""
        obsolete = self.log.get_obsolete_rows(change)
        bodies = {entry.revision: msgspec.msgpack.encode(entry) for entry in change.added}
        rows = [(revision, _compute_checksum(body), body) for revision, body in bodies.items()]
        digest = reduce(xor, [*map(self._checksums.__getitem__, obsolete), *(row[1] for row in rows)], self._digest)
        connection.executemany("DELETE FROM entries WHERE revision = ?", [(entry.revision,) for entry in obsolete])
        connection.executemany("INSERT INTO entries VALUES (?, ?, ?)", rows)
        connection.execute("UPDATE head SET digest = ?", [digest])

    def _append_rows(self, rows: Iterable[tuple[Entry, int]]) -> None:
        for entry, checksum in rows:
            self._checksums[entry] = checksum
            obsolete = self.log.apply_change(Change([entry]))
            self._digest = reduce(xor, map(self._checksums.pop, obsolete), self._digest ^ checksum)


def _compute_checksum(body: bytes) -> int:
    return xxhash.xxh3_64_intdigest(body) >> 1  # SQLite's integers are signed.


def decode_row(row: tuple[Any, ...]) -> tuple[Entry, int]:
    """Return the entry and its checksum, or raise DatabaseError."""
    revision, checksum, body = row
    if not isinstance(body, bytes) or _compute_checksum(body) != checksum:
        raise DatabaseError("a row fails its checksum")
    try:
        entry: Entry = _decode_entry(body)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DatabaseError(str(error)) from None
    if entry.revision != revision:
        raise DatabaseError(f"row {revision} holds revision {entry.revision}")
    return entry, checksum
