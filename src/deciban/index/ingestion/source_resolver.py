"""Maps a path to its stored source, and assigns labels that distinguish files with the same name."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from deciban.formats import ReadOptions
from deciban.index.ingestion.option_recovery import recover_options
from deciban.index.ingestion.relocation import RelocationDetector
from deciban.storage.sources import SourceRecord, StoredFile
from deciban.storage.transaction import Transaction

_detectors: WeakKeyDictionary[Transaction, RelocationDetector] = WeakKeyDictionary()


class ResolvedSource(NamedTuple):
    """A source's label, and what the index has stored about it."""

    label: str
    record: SourceRecord | None = None
    """None for a new source."""
    options: ReadOptions | None = None
    """The options that the source was last read with."""
    former_labels: tuple[str, ...] = ()
    stored_files: tuple[StoredFile, ...] = ()
    """The files stored under `label` or any of `former_labels`."""


class SourceResolver:
    """Resolves the sources of one `add`, whose files and directories are at the absolute `paths`."""

    def __init__(self, transaction: Transaction, paths: Iterable[Path]) -> None:
        self._transaction = transaction
        self._excluded_paths = set(map(str, paths))
        self._claimed_labels: set[str] = set()
        self._resolved: dict[Path, ResolvedSource] = {}

    def claim_stdin_label(self) -> str:
        """Reserve and return an unused label for standard input, which is a new source each time."""
        label = next(
            filter(self._is_label_unused, (f"stdin-{number}" if number > 1 else "stdin" for number in count(1)))
        )
        self._claimed_labels.add(label)
        return label

    def resolve_source(self, path: Path, *, is_directory: bool) -> ResolvedSource:
        """Return the stored source at `path`, or a new one, and reserve its labels."""
        if path not in self._resolved:
            source = self._resolved[path] = self._find_source(path, is_directory)
            self._claimed_labels.update([source.label, *source.former_labels])
        return self._resolved[path]

    def _find_source(self, path: Path, is_directory: bool) -> ResolvedSource:
        """Return the source stored at `path` or relocated to it, or else a new source with an unused label."""
        transaction, catalog = self._transaction, self._transaction.sources
        labels = [label for label in catalog.get_labels(str(path)) if label not in self._claimed_labels]
        label = labels[0] if labels else ""
        if not labels:
            labels = self._find_relocated_labels(path, is_directory)
            # The label is the shortest suffix of the path that no other source uses.
            suffixes = ["/".join(path.parts[-length:]) for length in range(1, len(path.parts))]
            usable = [suffix for suffix in suffixes if suffix in labels] or filter(self._is_label_unused, suffixes)
            label = next(iter(usable), path.as_posix())
        if not labels:
            return ResolvedSource(label)
        record = catalog.records[labels[0]]
        stored_files = tuple(stored for name in labels for stored in transaction.find_stored_files(name))
        options = record.options
        if options is None and stored_files:
            options = recover_options(path, stored_files, transaction.flushed_snapshot)
        return ResolvedSource(label, record, options, tuple(name for name in labels if name != label), stored_files)

    def _find_relocated_labels(self, path: Path, is_directory: bool) -> list[str]:
        """Return the labels of the stored source that moved to `path`, if any, and exclude it from later matches."""
        transaction = self._transaction
        if transaction not in _detectors:
            _detectors[transaction] = RelocationDetector(transaction)
        label = _detectors[transaction].find_label(transaction, path, self._excluded_paths, is_directory=is_directory)
        if label is None:
            return []
        former_path = transaction.sources.records[label].path
        self._excluded_paths.add(former_path)
        return transaction.sources.get_labels(former_path)

    def _is_label_unused(self, label: str) -> bool:
        return label not in self._claimed_labels and not self._transaction.has_label(label)
