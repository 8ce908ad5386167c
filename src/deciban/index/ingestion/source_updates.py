"""Compares a file or directory with its stored documents: which files to read, and which documents to delete."""

import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import xxhash

from deciban import formats  # Its readers load when they are first named.
from deciban.core.arrays import Int64Array
from deciban.core.errors import InputError
from deciban.formats import ReadOptions, ReadReport, SkippedInput
from deciban.index.ingestion.fingerprints import compute_fingerprint, digest_stored_documents
from deciban.index.ingestion.inputs import Input
from deciban.index.ingestion.source_resolver import ResolvedSource
from deciban.storage.document_batch import SourceInfo
from deciban.storage.snapshot import Snapshot
from deciban.storage.sources import SourceRecord, StoredFile
from deciban.storage.transaction import Transaction

ComputeFingerprints = Callable[[Sequence[Path], ReadOptions], Iterable[str | OSError]]

_EMPTY_HINT = "pass --allow-empty (allow_empty=True in Python)"


class Listing(NamedTuple):
    """The files of one source path."""

    path: Path
    """The unresolved path that the caller passed."""
    resolved_path: Path
    is_directory: bool
    files: list[Path]
    skipped: list[SkippedInput]
    """The paths in a directory that could not be listed."""


def list_source(source: Any) -> Listing | None:
    """List the files of `source`, or return None if it is "-" or not a path. A missing path raises `InputError`."""
    if not isinstance(source, str | os.PathLike) or source == "-":
        return None
    path = Path(source).expanduser()
    # `Path("")` is the working directory, and `Path.exists` raises for a name that is too long.
    if source == "" or not os.path.exists(path):  # noqa: PTH110
        hint = "; to add a string as a document, put it in a list" if " " in str(source) else ""
        raise InputError(f"{str(source)[:200] or repr(source)}: no such file or directory{hint}")
    if not path.is_dir():
        return Listing(path, path.parent.resolve() / path.name, False, [path], [])  # A symlink keeps its name.
    report = ReadReport()
    return Listing(path, path.resolve(), True, list(formats.find_files(path, report)), report.skipped)


def get_file_size(path: Path) -> int:
    """Return the size of `path` in bytes, or 0 if it is inaccessible."""
    try:
        return path.stat().st_size
    except OSError:
        return 0


def plan_update(listing: Listing, source: ResolvedSource, options: ReadOptions, *, allow_empty: bool) -> SourceUpdate:
    """Return the update for a file or directory, without reading any file.

    Raises `InputError` if a directory with stored documents now has no files, unless `allow_empty`.
    """
    return (DirectoryUpdate if listing.is_directory else FileUpdate)(listing, source, options, allow_empty=allow_empty)


class SourceUpdate(ABC):
    """The changes to one source in one call of `add`."""

    def __init__(self, listing: Listing, source: ResolvedSource, options: ReadOptions, *, allow_empty: bool) -> None:
        self._listing, self._source, self._allow_empty = listing, source, allow_empty
        self.options = options
        self.unchanged_count = 0
        self._origin = SourceInfo(None, str(listing.resolved_path), source.label)
        self._obsolete: dict[str, list[StoredFile]] = {}
        """By file name, the documents to delete if the file is read completely or no longer exists."""

    @abstractmethod
    def list_inputs(self, compute_fingerprints: ComputeFingerprints, report: ReadReport) -> Iterator[Input]:
        """Yield the files to read. The other methods apply once they have been read into `report`."""

    def find_obsolete_docs(self, transaction: Transaction, report: ReadReport) -> Int64Array:
        """Return the doc ids to delete because their files were read again or removed."""
        obsolete = []
        for name, stored_files in self._obsolete.items():
            if name in report.failed_files:
                continue
            if name in report.incomplete_files:  # Any missing document may be one of the bad records.
                obsolete.append(self._find_superseded_docs(transaction, stored_files))
            else:
                obsolete.append(_concatenate_docs(stored_files))
        return Snapshot.concatenate(obsolete, np.int64)

    def find_unread_docs(self, report: ReadReport) -> Int64Array:
        """Return the stored doc ids of the files that could not be read, which must not be deleted."""
        return _concatenate_docs(
            stored for name, files in self._obsolete.items() if name in report.failed_files for stored in files
        )

    def save_records(self, transaction: Transaction, report: ReadReport) -> None:
        """Store the source's path and options under its current and former labels."""
        record = self._make_record(transaction.index_path, report)
        transaction.sources.put_record(self._source.label, record)
        for label in self._source.former_labels:
            transaction.sources.put_record(label, msgspec.structs.replace(record, is_superseded=True))

    def _make_record(self, index_path: Path | None, report: ReadReport) -> SourceRecord:
        path, options = str(self._listing.resolved_path), replace(self.options, skip_bad=False)
        return SourceRecord(path, self._listing.is_directory, options, str(index_path) if index_path else None)

    def _find_superseded_docs(self, transaction: Transaction, stored_files: Sequence[StoredFile]) -> Int64Array:
        """Return one file's old doc ids that were replaced, or whose content was just added under another id."""
        old_docs = _concatenate_docs(stored_files)
        if not len(old_docs):
            return old_docs
        file, current_files = stored_files[0].source_info.file, transaction.find_stored_files(self._source.label)
        new_docs = np.setdiff1d(
            _concatenate_docs(stored for stored in current_files if stored.source_info.file == file), old_docs
        )
        snapshot = transaction.flushed_snapshot
        is_superseded = ~snapshot.live_docs[old_docs]
        if not is_superseded.all():
            old_digests = digest_stored_documents(snapshot, old_docs[~is_superseded])
            is_superseded[~is_superseded] = np.isin(old_digests, digest_stored_documents(snapshot, new_docs))
        return old_docs[is_superseded]


class FileUpdate(SourceUpdate):
    """Updates a file that is added directly. It may be a delta, so absent records with explicit ids are kept."""

    def list_inputs(self, compute_fingerprints: ComputeFingerprints, report: ReadReport) -> Iterator[Input]:
        """Yield the file, even if it is unchanged.

        Its stored documents become obsolete if they have generated ids or came from identical file contents.
        """
        path, name, previous_options = self._listing.path.absolute(), self._source.label, self._source.options
        # A pipe can be read only once.
        fingerprints = {
            options: fingerprint
            for options in {self.options, previous_options or self.options}
            if path.is_file() and isinstance(fingerprint := compute_fingerprint(path, options), str)
        }
        self._obsolete[name] = [
            stored
            for stored in self._source.stored_files
            if stored.source_info.id_field is None or stored.source_info.fingerprint in fingerprints.values()
        ]
        origin = self._origin._replace(fingerprint=fingerprints.get(self.options))
        yield Input(partial(formats.read_file, path, name), origin, self.options, path, name)

    def find_obsolete_docs(self, transaction: Transaction, report: ReadReport) -> Int64Array:
        """Return the doc ids to delete. If the file is empty or unreadable, `allow_empty` selects all of its documents.

        Without `allow_empty`, such a file raises `InputError` if any document would be deleted.
        """
        name = self._source.label
        if name not in report.empty_files and name not in report.failed_files:
            return super().find_obsolete_docs(transaction, report)
        docs = _concatenate_docs(self._source.stored_files if self._allow_empty else self._obsolete[name])
        if len(docs) and not self._allow_empty:
            raise _make_empty_error(self._listing.path, "holds no documents", len(docs))
        return docs


class DirectoryUpdate(SourceUpdate):
    """Updates a directory: reads new and modified files, and deletes the documents of removed ones."""

    def __init__(self, listing: Listing, source: ResolvedSource, options: ReadOptions, *, allow_empty: bool) -> None:
        super().__init__(listing, source, options, allow_empty=allow_empty)
        self.inputs: list[Input] = []
        """An input for every listed file, modified or not, in order."""
        self.conflicting_files = set(source.record.conflicting_files if source.record else ())
        self.are_conflicts_current = False
        """Whether the directory is unchanged since `conflicting_files` were last read."""
        self._fingerprint = ""
        if source.stored_files and not (listing.files or listing.skipped or allow_empty):
            raise _make_empty_error(listing.path, "has no files to index", len(_concatenate_docs(source.stored_files)))

    def list_inputs(self, compute_fingerprints: ComputeFingerprints, report: ReadReport) -> Iterator[Input]:
        """Yield the new and modified files, and the conflicting ones if the directory has changed.

        It also fills `inputs`, updates `report`, and marks removed files as obsolete, so it must be exhausted.
        """
        listing, label, record = self._listing, self._source.label, self._source.record
        report.skipped += listing.skipped
        stored_by_file: defaultdict[str, list[StoredFile]] = defaultdict(list)
        for stored in self._source.stored_files:
            stored_by_file[stored.source_info.file or ""].append(stored)
        files = [path.relative_to(listing.path).as_posix() for path in listing.files]
        fingerprints = list(compute_fingerprints(listing.files, self.options))
        self._fingerprint = xxhash.xxh3_128_hexdigest(ascii([label, files, fingerprints]).encode())
        has_conflicting_docs = not self.conflicting_files.isdisjoint(stored_by_file)
        self.are_conflicts_current = bool(record and record.fingerprint == self._fingerprint and has_conflicting_docs)
        for path, file, fingerprint in zip(map(Path.absolute, listing.files), files, fingerprints, strict=True):
            name, stored_files = f"{label}/{file}", stored_by_file.pop(file, [])
            read = partial(formats.read_directory_file, path, name, is_atomic=bool(stored_files))
            origin = self._origin._replace(file=file, fingerprint=str(fingerprint))
            self.inputs.append(Input(read, origin, self.options, path, name, is_atomic=bool(stored_files)))
            versions = {(stored.source_info.label, stored.source_info.fingerprint) for stored in stored_files}
            is_conflicting = file in self.conflicting_files
            if self.are_conflicts_current if is_conflicting else versions == {(label, fingerprint)}:
                self.unchanged_count += 1
                report.bytes_read += get_file_size(path)
                continue
            self._obsolete[name] = stored_files
            if isinstance(fingerprint, OSError):
                report.skipped.append(SkippedInput(name, str(fingerprint.strerror)))
                report.failed_files.add(name)
            else:
                yield self.inputs[-1]
        self._mark_missing_files(stored_by_file, set(fingerprints), report)

    def _mark_missing_files(
        self, stored_by_file: dict[str, list[StoredFile]], fingerprints: set[str | OSError], report: ReadReport
    ) -> None:
        """Mark the documents of removed files (`stored_by_file`) as obsolete, except in unreadable directories.

        In an empty directory they are kept and reported, unless `allow_empty` or the file is among `fingerprints`.
        """
        root, has_visible_files = self._listing.path, cache(formats.has_visible_files)
        unlisted_paths = {Path(skipped.location) for skipped in self._listing.skipped}
        kept_counts: defaultdict[Path, int] = defaultdict(int)
        for file, stored_files in stored_by_file.items():
            path = root / file
            if not unlisted_paths.isdisjoint([path, *path.parents]):
                continue
            directory = next(filter(Path.is_dir, path.parents), root)
            has_moved = stored_files[0].source_info.fingerprint in fingerprints
            if self._allow_empty or has_moved or (self._listing.files and has_visible_files(directory)):
                self._obsolete[f"{self._source.label}/{file}"] = stored_files
            else:
                kept_counts[directory] += len(_concatenate_docs(stored_files))
        for directory, count in kept_counts.items():
            cause = f"the directory is empty, so its documents ({count:,}) were kept; to remove them, {_EMPTY_HINT}"
            report.skipped.append(SkippedInput(str(directory), cause))

    def _make_record(self, index_path: Path | None, report: ReadReport) -> SourceRecord:
        conflicting = [input_ for input_ in self.inputs if input_.origin.file in self.conflicting_files]
        is_complete = bool(conflicting) and report.failed_files.isdisjoint(input_.name for input_ in conflicting)
        return msgspec.structs.replace(
            super()._make_record(index_path, report),
            conflicting_files=tuple(input_.origin.file for input_ in conflicting),
            fingerprint=self._fingerprint if is_complete else "",
        )


def _make_empty_error(path: Path, state: str, doc_count: int) -> InputError:
    return InputError(
        f"{path} {state}, but the index has documents from it ({doc_count:,}), so nothing was changed; "
        f"to remove them, {_EMPTY_HINT}"
    )


def _concatenate_docs(stored_files: Iterable[StoredFile]) -> Int64Array:
    return Snapshot.concatenate([stored.docs for stored in stored_files], np.int64)
