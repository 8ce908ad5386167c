"""Worker tasks on one shard's segments. A failed worker's partial files are in no manifest, and are deleted later."""

from collections.abc import Sequence

import numpy as np

from deciban.cluster.shard import Shard
from deciban.core.arrays import Int64Array
from deciban.core.errors import ClusterError
from deciban.storage.directory import sync_directory
from deciban.storage.document_batch import DocumentBatch
from deciban.storage.flusher import Flusher
from deciban.storage.manifest import SegmentEntry, get_shard_directory_name
from deciban.storage.merge_policy import read_live_batches
from deciban.storage.store import wrap_write_errors
from deciban.storage.transaction import find_docs_with_same_ids


def build_segment(
    shard: Shard, first_sequence_numbers: Sequence[int], *batch_lists: list[DocumentBatch] | None
) -> SegmentEntry:
    """Write one segment from `batch_lists`, each numbered from its entry in `first_sequence_numbers`."""
    return write_segment(shard, rebase_sequence_numbers(first_sequence_numbers, batch_lists))


def merge_segments(shard: Shard, entries: Sequence[SegmentEntry]) -> SegmentEntry:
    """Write one segment with the live documents of `entries`."""
    return write_segment(shard, read_live_batches(shard.open_snapshot(entries).readers, shard.settings.fields))


def find_replaced_docs(
    shard: Shard, old_entries: Sequence[SegmentEntry], bases: Sequence[int], new_entries: Sequence[SegmentEntry]
) -> Int64Array:
    """Return the doc ids in `old_entries` whose external ids occur in `new_entries`.

    The doc ids are collection-wide: `bases` holds the first one of each segment in `old_entries`.
    """
    old_snapshot = shard.open_snapshot(old_entries)
    docs = find_docs_with_same_ids(old_snapshot, shard.open_snapshot(new_entries))
    shifts = np.subtract(bases, old_snapshot.doc_bases[:-1])
    return np.asarray(docs + shifts[np.searchsorted(old_snapshot.doc_bases, docs, "right") - 1])


def write_segment(shard: Shard, batches: list[DocumentBatch]) -> SegmentEntry:
    """Write `batches` durably as a segment in the shard's directory."""
    assert shard.directory.path
    directory = shard.directory.path / get_shard_directory_name(shard.shard_id)
    with wrap_write_errors(shard.directory):
        directory.mkdir(exist_ok=True)
        reader = Flusher(shard.directory, shard.manifest, shard.analyzer, shard.memory_bytes).flush_segment(
            batches, shard.shard_id
        )
        sync_directory(directory)  # The root's manifest must not reach the disk before the files that it names.
    return reader.entry


def rebase_sequence_numbers(
    first_sequence_numbers: Sequence[int], batch_lists: Sequence[list[DocumentBatch] | None]
) -> list[DocumentBatch]:
    """Concatenate `batch_lists`, adding each list's first sequence number to its relative ones.

    Raises `ClusterError` if a list is None, which means that a retried task could not read its files again.
    """
    if None in batch_lists:
        raise ClusterError(
            "cannot retry indexing after a worker failure: a source file was modified or is inaccessible"
        )
    return [
        batch._replace(sequence_numbers=[base + number for number in batch.sequence_numbers])
        for base, batches in zip(first_sequence_numbers, batch_lists, strict=True)
        for batch in batches or ()
    ]
