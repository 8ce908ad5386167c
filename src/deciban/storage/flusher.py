"""Builds and writes segments on background threads, within a memory budget."""

import os
import secrets
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from deciban.analysis.analyzer import Analyzer
from deciban.storage.directory import Directory
from deciban.storage.document_batch import DocumentBatch
from deciban.storage.manifest import Manifest, SegmentEntry
from deciban.storage.segment_builder import build_segment
from deciban.storage.snapshot import SegmentReader
from deciban.storage.store import open_reader, wrap_write_errors

# About half of the work holds the GIL, so more threads would only need more memory.
_THREAD_COUNT = min(2, os.cpu_count() or 1)
_MEMORY_PER_BYTE = 14
"""Peak memory per packed byte of a segment, while two segments are being built and a third is being read."""
_MAX_SEGMENT_BYTES = 256 << 20  # Offsets in a segment have 32 bits.


class Flusher:
    """Writes the new segments of one transaction. `memory` is the budget in bytes."""

    def __init__(self, directory: Directory, manifest: Manifest, analyzer: Analyzer, memory: int) -> None:
        self._directory, self._manifest, self._analyzer = directory, manifest, analyzer
        self.max_segment_bytes = min(memory // _MEMORY_PER_BYTE, _MAX_SEGMENT_BYTES)
        self.written_files: list[str] = []

    def flush_segment(self, batches: list[DocumentBatch], shard: int | None = None) -> SegmentReader:
        """Build one segment from `batches`, write it durably and open it.

        The file name is first appended to `written_files`, so that a rollback also removes a partial file.
        """
        data, checksum = build_segment(batches, self._analyzer)
        doc_count = sum(len(batch.ids) for batch in batches)
        entry = SegmentEntry(secrets.token_hex(8), len(data), checksum, doc_count, shard=shard)
        name = self._manifest.get_file_name(entry.segment_id, shard)
        self.written_files.append(name)
        with wrap_write_errors(self._directory):
            self._directory.write_file(name, data)
            return open_reader(self._directory, self._manifest, entry)

    def flush_segments(self, segments: Iterable[list[DocumentBatch]]) -> list[SegmentReader]:
        """Flush `segments` concurrently, consuming the next only when a thread is free. No work outlasts the call."""
        futures: list[Future[SegmentReader]] = []
        with ThreadPoolExecutor(_THREAD_COUNT, "deciban-flush") as pool:
            for batches in segments:
                if len(futures) >= _THREAD_COUNT:
                    futures[-_THREAD_COUNT].result()
                futures.append(pool.submit(self.flush_segment, batches))
        return [future.result() for future in futures]
