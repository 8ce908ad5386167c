"""Detects, by comparing content, a source that was renamed, moved, or copied together with its index."""

import os
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from deciban import formats
from deciban.core.arrays import Int64Array, UInt64Array
from deciban.core.errors import DecibanError
from deciban.formats import ReadOptions, ReadReport
from deciban.index.ingestion.fingerprints import (
    digest_documents,
    digest_stored_documents,
    finish_fingerprint,
    hash_file,
)
from deciban.index.ingestion.option_recovery import recover_options
from deciban.storage.snapshot import Snapshot
from deciban.storage.sources import SourceRecord, find_stored_files, group_by_source_info
from deciban.storage.transaction import Transaction

_SAMPLE_SIZE = 64
_MAX_FILE_CANDIDATES = 16
"""For each new file, how many stored files of each group are compared with it document by document."""


class RelocationDetector:
    """Matches new paths to stored sources, within one transaction.

    A source is a candidate if its files are missing, or if the index has moved since it was added.
    """

    def __init__(self, transaction: Transaction) -> None:
        self._index_path = transaction.index_path
        self._records: dict[str, SourceRecord] = {}
        self._missing: set[str] = set()
        self._directories: list[str] = []
        self._files_by_name: defaultdict[str, list[str]] = defaultdict(list)
        self._files_by_fingerprint: defaultdict[str | None, list[str]] = defaultdict(list)
        self._file_options: set[ReadOptions] = set()
        index_path = transaction.index_path and str(transaction.index_path)
        for label, record in transaction.sources.records.items():
            origins = [stored.source_info for stored in find_stored_files(transaction.flushed_snapshot, label)]
            # `Path.exists` raises for a name that is too long.
            if not any(os.path.exists(Path(record.path, origin.file or "")) for origin in origins):  # noqa: PTH110
                self._missing.add(label)
            if not origins or record.is_superseded or (label not in self._missing and record.index_path == index_path):
                continue
            self._records[label] = record
            if record.is_directory:
                self._directories.append(label)
                continue
            self._files_by_name[Path(record.path).name].append(label)
            if label in self._missing:
                self._files_by_fingerprint[origins[-1].fingerprint].append(label)
                self._file_options.add(record.options or ReadOptions())

    def find_label(
        self, transaction: Transaction, path: Path, excluded_paths: Container[str], *, is_directory: bool
    ) -> str | None:
        """Return the label of the source that is now at `path`, if any. Sources at `excluded_paths` have not moved."""
        snapshot, reader = transaction.flushed_snapshot, _DigestReader()
        best_label, best_overlap = None, 0.5
        for label in self._directories if is_directory else dict.fromkeys(self._list_file_candidates(path)):
            record, stored_files = self._records[label], find_stored_files(snapshot, label)
            if record.path in excluded_paths or record != transaction.sources.records[label]:
                continue
            if not any((path / (stored.source_info.file or "")).is_file() for stored in stored_files):
                continue
            options = record.options or recover_options(path, stored_files, snapshot)
            docs = np.concatenate([stored.docs for stored in stored_files])
            overlap = reader.compute_overlap(path, options, snapshot, docs[:: len(docs) // _SAMPLE_SIZE + 1])
            if overlap > best_overlap and (
                self._is_likely_move(label, path)
                or (overlap == 1 and reader.compute_overlap(path, options, snapshot, docs) == 1)
            ):
                best_label, best_overlap = label, overlap
        return best_label

    def _list_file_candidates(self, path: Path) -> Iterator[str]:
        """Yield the labels of stored files that have the name or the fingerprint of `path`, or no fingerprint."""
        if not path.is_file():  # A pipe can be read only once.
            return
        yield from self._files_by_name.get(path.name, [])[-_MAX_FILE_CANDIDATES:]
        yield from self._files_by_fingerprint.get(None, [])[-_MAX_FILE_CANDIDATES:]
        if self._file_options:
            with suppress(OSError):
                file_hash = hash_file(path)
                for options in self._file_options:
                    yield from self._files_by_fingerprint.get(finish_fingerprint(file_hash, options), [])

    def _is_likely_move(self, label: str, path: Path) -> bool:
        """Return whether a majority of the source's documents at `path` is enough for a match, instead of all."""
        record = self._records[label]
        if label in self._missing:
            return record.is_directory or Path(record.path).name == path.name
        index_path = self._index_path.resolve() if self._index_path else Path()
        return _count_common_parts(index_path, path) > _count_common_parts(index_path, Path(record.path))


class _DigestReader:
    """Computes the digests of files' documents, reading each file at most once for each set of options."""

    def __init__(self) -> None:
        self._digests: dict[tuple[Path, ReadOptions], UInt64Array] = {}

    def compute_overlap(self, path: Path, options: ReadOptions, snapshot: Snapshot, docs: Int64Array) -> float:
        """Return the fraction of `docs` that the source at `path` holds, each in a file of the same relative path."""
        stored_files = group_by_source_info(snapshot, docs)
        masks = (
            np.isin(
                digest_stored_documents(snapshot, file_docs), self._read_digests(path / (origin.file or ""), options)
            )
            for origin, file_docs in stored_files
        )
        return sum(map(np.count_nonzero, masks)) / len(docs)

    def _read_digests(self, file: Path, options: ReadOptions) -> UInt64Array:
        """Return the cached digests of the documents in `file`. A `DecibanError` silently ends the reading."""
        if (file, options) not in self._digests:
            digests = []
            with suppress(DecibanError):
                batches = formats.read_file(file, file.name, replace(options, skip_bad=True), ReadReport())
                for batch in batches if file.is_file() else ():
                    digests.append(digest_documents(batch.documents))
            self._digests[file, options] = Snapshot.concatenate(digests, np.uint64)
        return self._digests[file, options]


def _count_common_parts(first: Path, second: Path) -> int:
    """Return the number of leading path components that `first` and `second` share."""
    return sum(takewhile(bool, map(str.__eq__, first.parts, second.parts, strict=False)))
