"""A transaction whose segments are built by workers. Only the driver holds the lock and writes the manifest."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np

from deciban.analysis.analyzer import Analyzer
from deciban.cluster import segment_tasks
from deciban.cluster.router import route_ids
from deciban.cluster.shard_directories import delete_unreferenced_shard_files, sync_shard_directories
from deciban.cluster.workers import Task, TaskFuture, Workers
from deciban.core.arrays import Int64Array
from deciban.storage.document_batch import DocumentBatch
from deciban.storage.manifest import Manifest
from deciban.storage.snapshot import SegmentReader, Snapshot
from deciban.storage.store import Store, open_readers
from deciban.storage.transaction import AddResult, Transaction, require_same_analysis

MIN_TASK_BYTES = 1 << 16
"""A smaller `add` is buffered in the driver, because a task would cost more than it saves."""
_MAX_CONCURRENT_BUILDS = 2


class PreparedBatch(NamedTuple):
    """References to partitioned documents, which may still be on a worker. Each list is indexed by shard."""

    first_sequence_number: int
    batch_refs: list[TaskFuture]
    costs: list[float]
    id_hashes: list[Int64Array]


@dataclass
class _PendingSegment:
    """The batches accumulated for one shard's next segment."""

    first_sequence_numbers: list[int] = field(default_factory=list)
    batch_refs: list[TaskFuture] = field(default_factory=list)
    cost: float = 0


class ShardedTransaction(Transaction):
    """A `Transaction` that delegates flushes, merges and id lookups to each shard's worker."""

    def __init__(self, store: Store, analyzer: Analyzer, memory: int, workers: Workers) -> None:
        super().__init__(store, analyzer, memory)
        self.workers, self.settings, self.segment_bytes = (
            workers,
            self._manifest.settings,
            self._flusher.max_segment_bytes,
        )

    def add_prepared_batches(self, prepared_batches: Iterable[PreparedBatch]) -> AddResult:
        """Add documents that are already partitioned by shard. This is the sharded equivalent of `add`."""
        require_same_analysis(self.flushed_snapshot, self._analyzer)
        shards = range(self.settings.shard_count)
        pending_segments = [_PendingSegment() for _ in shards]
        hashes: list[list[Int64Array]] = [[] for _ in shards]
        with self._track_builds() as builds:

            def submit_build(shard_index: int) -> None:
                if len(builds[shard_index]) >= _MAX_CONCURRENT_BUILDS:  # Backpressure, to bound memory use.
                    self.workers.get_result(builds[shard_index][-_MAX_CONCURRENT_BUILDS])
                pending, pending_segments[shard_index] = pending_segments[shard_index], _PendingSegment()
                arguments = pending.first_sequence_numbers, *pending.batch_refs
                builds[shard_index].append(
                    self.workers.submit_task(shard_index, segment_tasks.build_segment, *arguments)
                )

            for prepared in prepared_batches:
                for shard_index in np.flatnonzero(prepared.costs).tolist():
                    pending = pending_segments[shard_index]
                    pending.first_sequence_numbers.append(prepared.first_sequence_number)
                    pending.batch_refs.append(prepared.batch_refs[shard_index])
                    pending.cost += prepared.costs[shard_index]
                    hashes[shard_index].append(prepared.id_hashes[shard_index])
                    if pending.cost >= self.segment_bytes:
                        submit_build(shard_index)
            if not any(builds) and sum(pending.cost for pending in pending_segments) < MIN_TASK_BYTES:
                return self._buffer_batches(
                    [batch for pending in pending_segments for batch in self._fetch_batches(pending)]
                )
            for shard_index in shards:
                if pending_segments[shard_index].batch_refs:
                    submit_build(shard_index)
            return self._accept_segments(self._open_segments(builds), list(chain.from_iterable(hashes)))

    def roll_back(self) -> None:
        """Roll back, then sync the shard directories unless the commit may be published. I/O errors are ignored."""
        super().roll_back()
        if not self._may_be_published:
            with contextlib.suppress(OSError):
                # The current manifest must be durable before any file is removed.
                self._store.directory.sync_entries()
                self._finish_commit(self._manifest)

    def _flush_batches(self, batches: list[DocumentBatch]) -> list[SegmentReader]:
        groups: dict[int, list[DocumentBatch]] = {}
        for batch in batches:
            groups.setdefault(int(route_ids(batch.ids[:1], self.settings.shard_count)[0]), []).append(batch)
        return self._build_segments(segment_tasks.write_segment, groups.items())

    def _find_replaced_docs(self, old: Snapshot, new: Snapshot) -> Int64Array:
        futures = []
        for shard_index in range(self.settings.shard_count):
            old_entries = [
                (reader.entry, span.start)
                for reader, span in old.iter_reader_ranges()
                if reader.entry.shard == shard_index
            ]
            new_entries = [reader.entry for reader in new.readers if reader.entry.shard == shard_index]
            if old_entries and new_entries:
                arguments = *zip(*old_entries, strict=True), new_entries
                futures.append(self.workers.submit_task(shard_index, segment_tasks.find_replaced_docs, *arguments))
        return Snapshot.concatenate(list(map(self.workers.get_result, futures)), np.int64)

    def _select_merges(
        self, readers: list[SegmentReader], select_merges: Callable[[Sequence[SegmentReader]], list[range]]
    ) -> list[range]:
        """Sort `readers` by shard in place, as the manifest requires, and return the ranges to merge within each."""
        readers.sort(key=_get_shard_index)
        runs, start = [], 0
        for shard_readers in (list(group) for _, group in groupby(readers, _get_shard_index)):
            runs += [range(start + run.start, start + run.stop) for run in select_merges(shard_readers)]
            start += len(shard_readers)
        return runs

    def _build_merged_segments(self, runs: Sequence[Sequence[SegmentReader]]) -> list[SegmentReader]:
        return self._build_segments(
            segment_tasks.merge_segments, ((_get_shard_index(run[0]), [reader.entry for reader in run]) for run in runs)
        )

    def _delete_unreferenced_files(self, manifest: Manifest) -> None:
        super()._delete_unreferenced_files(manifest)
        assert self.index_path
        delete_unreferenced_shard_files(self.index_path, manifest)

    def _finish_commit(self, manifest: Manifest) -> None:
        super()._finish_commit(manifest)
        assert self._store.directory.path
        sync_shard_directories(self._store.directory.path, manifest)

    def _fetch_batches(self, pending: _PendingSegment) -> list[DocumentBatch]:
        """Wait for the batches of `pending`, and load them into the driver with absolute sequence numbers."""
        return segment_tasks.rebase_sequence_numbers(
            pending.first_sequence_numbers, list(map(self.workers.get_result, pending.batch_refs))
        )

    def _build_segments(self, task: Task, arguments: Iterable[tuple[int, Any]]) -> list[SegmentReader]:
        """Run `task` for each `(shard index, argument)`, and return the new segments by shard, then in input order."""
        with self._track_builds() as builds:
            for shard_index, argument in arguments:
                builds[shard_index].append(self.workers.submit_task(shard_index, task, argument))
            return self._open_segments(builds)

    def _open_segments(self, builds: list[list[TaskFuture]]) -> list[SegmentReader]:
        """Wait for `builds`, and open the segments that they wrote."""
        entries = map(self.workers.get_result, chain.from_iterable(builds))
        new = Snapshot(open_readers(self._store.directory, self._manifest, entries, {}), self.settings)
        require_same_analysis(new, self._analyzer)  # A node may have another stemmer.
        return new.readers

    @contextlib.contextmanager
    def _track_builds(self) -> Iterator[list[list[TaskFuture]]]:
        """Yield a list of futures per shard. On error, wait for them, so none writes after the lock is released."""
        builds: list[list[TaskFuture]] = [[] for _ in range(self.settings.shard_count)]
        try:
            yield builds
        except BaseException:
            self.workers.wait_for_tasks(chain.from_iterable(builds))
            raise


def _get_shard_index(reader: SegmentReader) -> int:
    return reader.entry.shard or 0
