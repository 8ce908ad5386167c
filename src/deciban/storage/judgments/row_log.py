"""The store's rows in memory. Appending one takes constant time, and `StoreContents` is built only when it is read."""

import os
import threading
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

from deciban.storage.judgments.entries import Entry, JudgedQuery, JudgmentDelta, SavedQuery, StoreContents, merge_rows

STORE_LOCK = threading.Lock()
"""Serializes access to every judgment store in this process.

`fork` also acquires it. SQLite keeps a per-process table of file locks, and a child that inherited the table during a
transaction would find the file permanently locked.
"""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=STORE_LOCK.acquire, after_in_parent=STORE_LOCK.release, after_in_child=STORE_LOCK.release
    )


type RowKey = tuple[bool, str]
"""Whether the rows are of a saved query; and its name, or else the judged query's key."""


class Change(NamedTuple):
    """An atomic change to the rows."""

    added: Sequence[Entry] = ()
    """A `JudgmentDelta` is appended to its query's rows. Any other row replaces all that have its key or name."""
    removed: Sequence[Entry] = ()


class RowLog:
    """Rows grouped by query key or name. Callers must hold `STORE_LOCK`, except to read `cached_contents`."""

    def __init__(self, rows: Iterable[Entry] = ()) -> None:
        self.revision = 0
        self.cached_contents: StoreContents | None = None
        self._rows: dict[RowKey, list[Entry]] = {}
        self._entries: dict[RowKey, Entry] = {}
        self.apply_change(Change(list(rows)))

    def apply_change(self, change: Change) -> list[Entry]:
        """Apply `change` to the log, and return the rows that it made obsolete."""
        obsolete = self.get_obsolete_rows(change)
        self.cached_contents = None
        for row in obsolete:
            self._rows.pop(_get_row_key(row), None)
        for row in (*change.removed, *change.added):
            self._entries.pop(_get_row_key(row), None)
        for row in change.added:
            self._rows.setdefault(_get_row_key(row), []).append(row)
            self.revision = max(self.revision, row.revision)
        return obsolete

    def get_obsolete_rows(self, change: Change) -> list[Entry]:
        """Return the rows that `change` would remove or replace, without applying it."""
        replacing = [*change.removed, *(row for row in change.added if not isinstance(row, JudgmentDelta))]
        return [old for row in replacing for old in self._rows.get(_get_row_key(row), ())]

    def get_query_rows(self, key: str) -> Sequence[JudgedQuery]:
        return self._rows.get((False, key), ())  # type: ignore[return-value]

    def get_query(self, key: str) -> JudgedQuery | None:
        """Return the rows of the query `key` merged into one entry, or None if it has none."""
        entry = self._get_entry((False, key))
        return entry if isinstance(entry, JudgedQuery) else None

    def get_saved_query(self, name: str) -> Entry | None:
        return self._get_entry((True, name))

    def get_contents(self) -> StoreContents:
        if self.cached_contents is None:
            entries = sorted(filter(None, map(self._get_entry, self._rows)), key=attrgetter("modified_at"))
            self.cached_contents = StoreContents(
                {entry.key: entry for entry in entries if isinstance(entry, JudgedQuery)},
                {entry.name: entry for entry in entries if isinstance(entry, SavedQuery)},
            )
        return self.cached_contents

    def _get_entry(self, row_key: RowKey) -> Entry | None:
        if row_key not in self._entries and (rows := self._rows.get(row_key)):
            self._entries[row_key] = rows[-1] if row_key[0] else merge_rows(self.get_query_rows(row_key[1]))
        return self._entries.get(row_key)


def _get_row_key(row: Entry) -> RowKey:
    return (True, row.name) if isinstance(row, SavedQuery) else (False, row.key)
