"""The judgment store's operations, and its in-memory implementation."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import count
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from deciban.query.nodes import Query
from deciban.storage.judgments.database import Database
from deciban.storage.judgments.entries import (
    Entry,
    JudgedQuery,
    JudgmentDelta,
    SavedQuery,
    StoreContents,
    get_query_key,
    merge_rows,
    replace_fingerprints,
    serialize_query,
)
from deciban.storage.judgments.fingerprints import DocumentReference, Fingerprint
from deciban.storage.judgments.row_log import STORE_LOCK, Change, RowLog
from deciban.storage.judgments.salvage import SalvageCounts

type PersistenceMode = Literal["kept", "in memory", "read-only"]


class JudgmentUpdate(NamedTuple):
    """New judgments for one query. Documents are identified by their keys, as in `JudgedQuery`."""

    query: Query
    grades: dict[str, int]
    complete: bool | None
    """None keeps the stored value."""
    external_scores: dict[str, dict[str, float]]
    fingerprints: Mapping[str, Fingerprint | None] = MappingProxyType({})
    times: Mapping[str, int] = MappingProxyType({})
    """The times of imported grades, in microseconds since 1970. A missing or future time becomes the current time."""


ChangeBuilder = Callable[[RowLog], Change]


class JudgmentStore:
    """A judgment store in memory. Each change is atomic, and is computed from the latest contents."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._log = RowLog(entries)

    def get_contents(self) -> StoreContents:
        """Return the contents, which are the same object until the store changes."""
        return self._log.cached_contents or self._read_log(RowLog.get_contents)

    def get_queries(self, keys: Collection[str]) -> list[JudgedQuery]:
        """Return the entries with these keys, at a cost that does not depend on the number of other queries.

        Keys without an entry are skipped.
        """
        return self._read_log(lambda log: list(filter(None, map(log.get_query, keys))))

    def apply_updates(self, updates: Iterable[JudgmentUpdate]) -> None:
        """Record all of `updates` atomically.

        Raises QueryError, and records nothing, if a query can't be stored.
        """
        serialized_updates = [(serialize_query(update.query), update) for update in updates]

        def build_change(log: RowLog) -> Change:
            deltas: dict[str, list[JudgedQuery]] = {}
            for revision, ((key, text, is_plain), update) in zip(
                _generate_revisions(log), serialized_updates, strict=False
            ):
                earlier_rows = deltas.get(key) or log.get_query_rows(key)
                if earlier_rows or update.grades or update.complete or update.external_scores:
                    complete = (
                        bool(earlier_rows and earlier_rows[-1].complete) if update.complete is None else update.complete
                    )
                    text, is_plain = (
                        (earlier_rows[0].text, earlier_rows[0].is_plain) if earlier_rows else (text, is_plain)
                    )
                    times = tuple(
                        max(0, min(update.times.get(doc_key, revision), revision)) for doc_key in update.grades
                    )
                    fingerprints = dict(update.fingerprints)
                    delta = JudgmentDelta(
                        revision,
                        key,
                        text,
                        is_plain,
                        update.grades,
                        times,
                        complete,
                        update.external_scores,
                        fingerprints,
                    )
                    deltas.setdefault(key, []).append(delta)
            return Change([row for key, rows in deltas.items() for row in _compact_if_due(log, key, rows)])

        self._apply_change(build_change)

    def withdraw_judgments(self, query: Query, document_keys: Collection[str] | None) -> int:
        """Remove the judgments of `document_keys`, or all of the query's if None, and return the number removed.

        Removing a relevant grade clears `complete`. A query left without grades is deleted, with its external scores.
        """
        key, withdrawn_count = get_query_key(query), 0

        def build_change(log: RowLog) -> Change:
            nonlocal withdrawn_count
            entry = log.get_query(key)
            if entry is None:
                return Change()
            remaining = _remove_grades(entry, entry.grades if document_keys is None else document_keys)
            withdrawn_count = len(entry.grades) - len(remaining.grades)
            if document_keys is not None and not withdrawn_count:
                return Change()
            if not remaining.grades:
                return Change((), [entry])
            return Change([replace(remaining, revision=next(_generate_revisions(log)), user_revision=0)])

        self._apply_change(build_change)
        return withdrawn_count

    def update_fingerprints(self, updates: Mapping[str, Mapping[str, DocumentReference]]) -> None:
        """Apply `replace_fingerprints` to each query key in `updates`. Times and the order of queries don't change."""

        def build_change(log: RowLog) -> Change:
            entries = filter(None, map(log.get_query, updates))
            return Change(
                [
                    replace(
                        replace_fingerprints(entry, updates[entry.key]),
                        revision=revision,
                        user_revision=entry.modified_at,
                    )
                    for entry, revision in zip(entries, _generate_revisions(log), strict=False)
                ]
            )

        if updates:
            self._apply_change(build_change)

    def save_query(self, name: str, query: Query) -> None:
        """Save `query` as `name`, replacing any query with that name. Raises QueryError if it can't be stored."""
        serialized_query = serialize_query(query)
        self._apply_change(lambda log: Change([SavedQuery(next(_generate_revisions(log)), *serialized_query, name)]))

    def delete_saved_query(self, name: str) -> None:
        """Delete the query saved as `name`. An unknown name is ignored."""
        self._apply_change(lambda log: Change((), [entry] if (entry := log.get_saved_query(name)) else []))

    def check_integrity(self) -> list[str]:
        """Verify the whole store and return the names of its files, or raise DamagedIndexError."""
        return []

    def write_backup(self, output_directory: Path) -> list[str]:
        """Write the store as of one moment into `output_directory`, durably, and return the names of the files.

        An empty store writes nothing. No lock on this store is held while the copy is written.
        """
        return write_store(output_directory, self.get_contents())

    def salvage_rows(self, output_directory: Path) -> SalvageCounts:
        """Write every readable row into a new store in `output_directory`."""
        contents, is_lossless = self._recover_contents()
        write_store(output_directory, contents)
        return SalvageCounts.from_contents(contents, is_lossless=is_lossless)

    def record_existence(self) -> None:
        """Write the marker by which a missing store is detected, if the store exists without one."""

    def get_persistence_mode(self) -> PersistenceMode:
        return "in memory"

    def get_file_size(self) -> int:
        return 0

    def __reduce__(self) -> tuple[Any, ...]:
        return JudgmentStore, (self.get_contents().entries,)

    def _recover_contents(self) -> tuple[StoreContents, bool]:
        """Return what can be read, and whether that is everything."""
        return self.get_contents(), True

    def _read_log[Result](self, read: Callable[[RowLog], Result]) -> Result:
        with STORE_LOCK:
            return read(self._log)

    def _apply_change(self, build_change: ChangeBuilder) -> None:
        with STORE_LOCK:
            if any(change := build_change(self._log)):
                self._log.apply_change(change)


def write_store(output_directory: Path, contents: StoreContents) -> list[str]:
    """Write `contents` as a new store, unless it is empty, and return the names of the files."""
    return Database(Path(output_directory), 0).write_new_store(contents.entries) if contents.entries else []


def _generate_revisions(log: RowLog) -> Iterator[int]:
    """Yield increasing revisions, starting from the current time or after the last revision."""
    return count(max(log.revision + 1, time.time_ns() // 1000))


def _compact_if_due(log: RowLog, key: str, deltas: list[JudgedQuery]) -> list[JudgedQuery]:
    """Return the rows to add for the query `key`: `deltas`, or one row that merges them with its stored rows.

    Rows are merged if none is stored or they outnumber the first row's grades, for amortized constant time.
    """
    rows = log.get_query_rows(key)
    return deltas if rows and len(rows) <= len(rows[0].grades) else [merge_rows([*rows, *deltas])]


def _remove_grades(entry: JudgedQuery, document_keys: Collection[str]) -> JudgedQuery:
    """Return `entry` without the grades of `document_keys`. Removing a relevant grade makes it incomplete."""
    removed_keys = {key for key in document_keys if key in entry.grades}
    times = {
        key: timestamp for key, timestamp in zip(entry.grades, entry.times, strict=True) if key not in removed_keys
    }
    scored_keys = {key for scores in entry.external_scores.values() for key in scores}
    return replace(
        entry,
        grades={key: entry.grades[key] for key in times},
        times=tuple(times.values()),
        complete=entry.complete and not any(entry.grades[key] > 0 for key in removed_keys),
        fingerprints={key: value for key, value in entry.fingerprints.items() if key in times or key in scored_keys},
    )
