"""The files and directories that were added to an index: their paths, their options and their documents."""

from collections import defaultdict
from typing import NamedTuple
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
import zstandard

from deciban.core.arrays import Int64Array
from deciban.formats.batches import ReadOptions
from deciban.formats.serialization import unpack
from deciban.storage.container import compress_value
from deciban.storage.document_batch import SourceInfo
from deciban.storage.segment import Segment
from deciban.storage.snapshot import Snapshot


class SourceRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    """The field names of this class and of `ReadOptions` are stored keys."""

    path: str
    is_directory: bool
    options: ReadOptions | None = None
    """None if the source was last added by a version that recorded no options."""
    index_path: str | None = None
    """The path of the index when the source was last added."""
    is_superseded: bool = False
    """Whether the source was renamed, so that this label only covers documents that were not read again."""
    conflicting_files: tuple[str, ...] = ()
    """The files of the directory that have an id in common with another file."""
    fingerprint: str = ""
    """The fingerprint of the whole directory when `conflicting_files` were last read without error."""


class StoredFile(NamedTuple):
    """The live documents of one `SourceInfo` in one segment."""

    source_info: SourceInfo
    docs: Int64Array


class SourceCatalog:
    """Source records by label. `SourceInfo.label` links a document to its record."""

    def __init__(self, data: bytes, snapshot: Snapshot) -> None:
        """`data` is `Manifest.sources`. A source in `snapshot` that it lacks gets a record without options."""
        self.records: dict[str, SourceRecord] = {}
        self._labels_by_path: defaultdict[str, dict[str, None]] = defaultdict(dict)
        stored = msgspec.convert(unpack(zstandard.decompress(data)), dict[str, SourceRecord]) if data else {}
        for source_info in list_live_source_infos(snapshot):
            if source_info.label and source_info.source and source_info.label not in stored:
                self.put_record(source_info.label, SourceRecord(source_info.source, source_info.file is not None))
        for label, record in stored.items():
            self.put_record(label, record)

    def put_record(self, label: str, record: SourceRecord) -> None:
        if label in self.records:
            del self._labels_by_path[self.records[label].path][label]
        self.records[label] = record
        self._labels_by_path[record.path][label] = None

    def get_labels(self, path: str) -> list[str]:
        """Return the labels of the source at `path`, with superseded labels last."""
        return sorted(self._labels_by_path.get(path, ()), key=lambda label: self.records[label].is_superseded)

    def encode(self, snapshot: Snapshot, *, keep_empty_directories: bool) -> bytes:
        """Serialise the records that have options and live documents in `snapshot`.

        `keep_empty_directories` also keeps directory records without live documents, unless they are superseded.
        """
        live_labels = {source_info.label for source_info in list_live_source_infos(snapshot)}
        records = {
            label: record
            for label, record in self.records.items()
            if record.options
            and (label in live_labels or (keep_empty_directories and record.is_directory and not record.is_superseded))
        }
        return compress_value(msgspec.to_builtins(dict(sorted(records.items())))) if records else b""


def list_live_source_infos(snapshot: Snapshot) -> list[SourceInfo]:
    """Return the source infos that have live documents, once for each segment."""
    live_source_infos = []
    for reader in snapshot.readers:
        source_infos, source_indices = reader.segment.source_infos
        live_source_infos += [
            source_infos[index] for index in np.flatnonzero(np.bincount(source_indices[reader.live_docs])).tolist()
        ]
    return live_source_infos


def find_stored_files(snapshot: Snapshot, label: str) -> list[StoredFile]:
    """Return the live documents of the source with this label."""
    stored_files = []
    for reader, doc_range in snapshot.iter_reader_ranges():
        for source_info, docs in _group_by_label(reader.segment).get(label, ()):
            if len(live_docs := docs[reader.live_docs[docs]]):
                stored_files.append(StoredFile(source_info, live_docs + doc_range.start))
    return stored_files


def group_by_source_info(snapshot: Snapshot, docs: Int64Array) -> list[StoredFile]:
    """Partition `docs`, which may be deleted, by segment and source info."""
    docs = np.unique(docs)
    offsets = np.searchsorted(docs, snapshot.doc_bases).tolist()
    return [
        StoredFile(source_info, local_docs + doc_range.start)
        for (reader, doc_range), start, end in zip(snapshot.iter_reader_ranges(), offsets, offsets[1:], strict=False)
        if start < end
        for source_info, local_docs in _partition_docs(reader.segment, docs[start:end] - doc_range.start)
    ]


_files_by_segment: WeakKeyDictionary[Segment, dict[str | None, list[StoredFile]]] = WeakKeyDictionary()


def _group_by_label(segment: Segment) -> dict[str | None, list[StoredFile]]:
    """Return the segment's local doc ids by source label, including deleted ones. Cached for the segment's lifetime."""
    if segment not in _files_by_segment:
        files_by_label = defaultdict(list)
        for stored in _partition_docs(segment, np.arange(segment.max_doc)):
            files_by_label[stored.source_info.label].append(stored)
        _files_by_segment[segment] = files_by_label
    return _files_by_segment[segment]


def _partition_docs(segment: Segment, docs: Int64Array) -> list[StoredFile]:
    """Group the segment-local `docs`, which must be non-empty, by source info."""
    source_infos, source_indices = segment.source_infos
    docs = docs[np.argsort(source_indices[docs], kind="stable")]
    indices, starts = np.unique(source_indices[docs], return_index=True)
    groups = zip(indices.tolist(), np.split(docs, starts[1:]), strict=True)
    return [StoredFile(source_infos[index], source_docs) for index, source_docs in groups]
