"""Selects the segments to merge.

Only adjacent segments merge, so documents stay in insertion order. No merge is larger than one flush, so merging stays
within the same memory budget.
"""

from collections.abc import Sequence

from deciban.analysis.analyzer import Analyzer
from deciban.storage.document_batch import DocumentBatch, estimate_byte_count
from deciban.storage.snapshot import SegmentReader

_MERGE_FACTOR = 8
_MAX_DELETED_FRACTION = 1 / 3


def find_natural_merges(readers: Sequence[SegmentReader], max_bytes: int) -> list[range]:
    """Return ranges of `readers` of similar size, and single segments with too many deletions."""
    sizes = list(map(_estimate_live_bytes, readers))
    merges, index = [], 0
    while index < len(readers):
        length = _find_merge_length(sizes[index:], max_bytes)
        if length > 1 or readers[index].entry.deleted_count > _MAX_DELETED_FRACTION * readers[index].entry.max_doc:
            merges.append(range(index, index + length))
        index += length
    return merges


def find_forced_merges(readers: Sequence[SegmentReader], max_bytes: int, analyzer: Analyzer) -> list[range]:
    """Partition `readers` greedily into ranges of up to `max_bytes`, and return those that need rewriting.

    A range of one segment is returned only if it has deletions or was not built by `analyzer`.
    """
    merges: list[range] = []
    total = 0.0
    for index, size in enumerate(map(_estimate_live_bytes, readers)):
        if merges and total + size <= max_bytes:
            merges[-1], total = range(merges[-1].start, index + 1), total + size
        else:
            merges.append(range(index, index + 1))
            total = size
    is_up_to_date = [not reader.entry.deleted_count and reader.segment.is_built_by(analyzer) for reader in readers]
    return [merge for merge in merges if len(merge) > 1 or not is_up_to_date[merge.start]]


def read_live_batches(readers: Sequence[SegmentReader], fields: Sequence[str] | None) -> list[DocumentBatch]:
    return [batch for reader in readers for batch in reader.segment.iter_live_batches(reader.live_docs, fields)]


def _find_merge_length(sizes: Sequence[float], max_bytes: int) -> int:
    """Return the length of the shortest prefix of `sizes` that is worth merging, or 1 if there is none.

    The length exceeds `_MERGE_FACTOR` if small segments lie between large ones.
    """
    total = largest = 0.0
    for length, size in enumerate(sizes, 1):
        total += size
        if size > largest:
            largest = size
        if total > max_bytes:
            break
        # A document is rewritten only if its segment at least trebles, so no more than log(n) times.
        if length >= _MERGE_FACTOR and total >= 3 * largest:
            return length
    return 1


def _estimate_live_bytes(reader: SegmentReader) -> float:
    segment = reader.segment
    return (
        estimate_byte_count(segment.packed_bytes, segment.max_doc, segment.vector_bytes)
        * reader.live_doc_count
        / segment.max_doc
    )
