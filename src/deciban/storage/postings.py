"""Decodes terms' doc ids, frequencies and positions from all the segments of a snapshot, omitting deleted documents.

Postings are returned whole, with snapshot-wide doc ids, so callers don't depend on how the index is segmented.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deciban.core.arrays import Float32Array, Int64Array, UInt8Array, UInt32Array
from deciban.core.jit import Feature, helper, inlined, kernel, prefetch, to_signed, view_array_at
from deciban.storage.addresses import (
    BUFFER_FULL,
    DONE,
    MALFORMED,
    SegmentAddressArray,
    check_range,
    get_segment_addresses,
)
from deciban.storage.codec import BLOCK_SIZE, read_block, read_varint
from deciban.storage.snapshot import Snapshot
from deciban.storage.string_table import (
    TableAddressArray,
    compute_home_slot,
    find_ordinal,
    find_string_end,
    pack_strings,
    view_table,
)

type _Progress = tuple[int, int, int]
"""The number of terms read, the offset of the next term in `term_bytes`, and the number of positions written."""
type _ReadResult = tuple[int, _Progress, int, int, int]
"""A status, the progress, and the segment index and byte range that the status refers to."""

_MAX_PREFETCHED_LOOKUPS = 2048


class BufferFullError(Exception):
    """The output arrays are too short for the postings."""


class PostingsReader:
    """Each method writes term `i`'s postings from `term_offsets[i]`, and sets `term_offsets[i + 1]` to their end."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._segments = get_segment_addresses(snapshot)

    def read_term_freqs(
        self, terms: Sequence[str], docs: UInt32Array, term_freqs: Float32Array, term_offsets: Int64Array
    ) -> None:
        """Decode doc ids and term frequencies. The frequencies are float32, so that they can be scored in place.

        Raises BufferFullError if the output arrays are too short.
        """
        self._run_kernel(_read_term_freqs, terms, docs, term_freqs, term_offsets)

    def read_positions(
        self,
        terms: Sequence[str],
        docs: UInt32Array,
        term_freqs: UInt32Array,
        positions: UInt32Array,
        term_offsets: Int64Array,
    ) -> None:
        """Decode doc ids, term frequencies and positions. Raises BufferFullError if an output array is too short.

        Positions are written from index 0, and don't include field gaps.
        """
        self._run_kernel(_read_positions, terms, docs, term_freqs, positions, term_offsets)

    def _run_kernel(self, read_kernel: Callable[..., Any], terms: Sequence[str], *arrays: NDArray[Any]) -> None:
        """Call `read_kernel` until it finishes, verifying each byte range that it reports as unverified."""
        term_bytes, tables, progress = pack_strings(terms), self._snapshot.term_tables, (0, 0, 0)
        while True:
            status, progress, segment_index, start, end = read_kernel(
                tables, self._segments, term_bytes, progress, *arrays
            )
            if status == DONE:
                return
            if status == BUFFER_FULL:
                raise BufferFullError
            container = self._snapshot.readers[segment_index].segment.container
            if status == MALFORMED:
                raise container.make_damage_error(
                    f"invalid postings at bytes {start:,}-{end:,}: a value is out of range"
                )
            container.verify_range(start, end)


@inlined
def _read_terms(
    tables: TableAddressArray,
    segments: SegmentAddressArray,
    term_bytes: UInt8Array,
    progress: _Progress,
    docs: UInt32Array,
    term_freqs: NDArray[Any],
    positions: UInt32Array | None,
    term_offsets: Int64Array,
) -> _ReadResult:
    """Decode the postings of the zero-terminated terms in `term_bytes` into the last four arrays.

    Stops at an unverified page. The caller must verify it and call again with the returned `progress`.
    """
    term_index, offset, position_offset = progress
    if term_index == 0:
        _prefetch_entries(tables, segments, term_bytes, len(term_offsets) - 1)
    while term_index < len(term_offsets) - 1:
        progress = (term_index, offset, position_offset)
        term_end = find_string_end(term_bytes, offset)
        posting_offset = term_offsets[term_index]
        for segment_index in range(len(segments)):
            segment = segments[segment_index]
            term_id = find_ordinal(view_table(tables[segment_index]), term_bytes, offset, term_end)
            if term_id < 0:
                continue
            offsets = view_array_at(segment["offsets"], tables[segment_index]["offsets_length"], np.uint32)
            start = segment["postings_start"] + to_signed(offsets[term_id])
            end = segment["postings_start"] + to_signed(offsets[term_id + 1])
            status = check_range(segment, start, end)
            if status == DONE:
                status, doc_count, position_count = _decode_postings(
                    segment, start, end, docs[posting_offset:], term_freqs[posting_offset:], positions, position_offset
                )
                posting_offset, position_offset = posting_offset + doc_count, position_offset + position_count
            if status != DONE:
                return status, progress, segment_index, start, end
        term_index, offset = term_index + 1, term_end + 1
        term_offsets[term_index] = posting_offset
    return DONE, (term_index, offset, position_offset), 0, 0, 0


@kernel(Feature.SEARCH, is_hot=True)
def _read_term_freqs(
    tables: TableAddressArray,
    segments: SegmentAddressArray,
    term_bytes: UInt8Array,
    progress: _Progress,
    docs: UInt32Array,
    term_freqs: Float32Array,
    term_offsets: Int64Array,
) -> _ReadResult:
    return _read_terms(tables, segments, term_bytes, progress, docs, term_freqs, None, term_offsets)


@kernel(is_hot=True)
def _read_positions(
    tables: TableAddressArray,
    segments: SegmentAddressArray,
    term_bytes: UInt8Array,
    progress: _Progress,
    docs: UInt32Array,
    term_freqs: UInt32Array,
    positions: UInt32Array,
    term_offsets: Int64Array,
) -> _ReadResult:
    return _read_terms(tables, segments, term_bytes, progress, docs, term_freqs, positions, term_offsets)


@helper
def _prefetch_entries(
    tables: TableAddressArray, segments: SegmentAddressArray, term_bytes: UInt8Array, term_count: int
) -> None:
    """Prefetch the terms' postings. A lookup has three dependent cache misses; batching each stage overlaps them."""
    for stage in range(3):
        offset = 0
        for _ in range(min(term_count, _MAX_PREFETCHED_LOOKUPS // max(len(segments), 1))):
            end = find_string_end(term_bytes, offset)
            for segment_index in range(len(segments)):
                segment, table = segments[segment_index], view_table(tables[segment_index])
                slot = to_signed(compute_home_slot(table, term_bytes, offset, end))
                if stage == 0:
                    prefetch(table.slots, slot)
                    continue
                offsets = view_array_at(segment["offsets"], len(table.offsets), np.uint32)
                term_id = max(to_signed(table.slots[slot]) - 1, 0)
                if stage == 1:
                    prefetch(table.offsets, term_id)
                    prefetch(offsets, term_id)
                else:
                    prefetch(table.text, to_signed(table.offsets[term_id]))
                    file = view_array_at(segment["file"], segment["file_length"], np.uint8)
                    prefetch(file, segment["postings_start"] + to_signed(offsets[term_id]))
            offset = end + 1


@helper
def _decode_postings(
    segment: Any,
    offset: int,
    end: int,
    docs: UInt32Array,
    term_freqs: NDArray[Any],
    positions: UInt32Array | None,
    position_offset: int,
) -> tuple[int, int, int]:
    """Decode one term's postings in one segment. Return a status and the numbers of documents and positions written.

    Later kernels use these values as unchecked indices, so every one is validated here.
    """
    file = view_array_at(segment["file"], segment["file_length"], np.uint8)
    doc_freq, offset = read_varint(file, offset)
    if not 0 <= doc_freq <= min(len(docs), segment["size"]):
        return BUFFER_FULL if 0 <= doc_freq <= segment["size"] else MALFORMED, 0, 0
    doc = segment["base"] - 1
    for block_start in range(0, doc_freq, BLOCK_SIZE):
        block_end = min(block_start + BLOCK_SIZE, doc_freq)
        gaps = docs[block_start:block_end]
        offset = read_block(file, read_block(file, offset, end, gaps, 0), end, term_freqs[block_start:block_end], 1)
        for i in range(len(gaps)):
            doc += to_signed(gaps[i]) + 1
            gaps[i] = doc
        if offset > end or doc >= segment["base"] + segment["size"]:
            return MALFORMED, 0, 0
    position_count = 0
    if positions is not None:  # Numba compiles only the branch that the argument's type selects.
        for i in range(doc_freq):
            position_count += to_signed(term_freqs[i])
        if position_count > len(positions) - position_offset:
            return BUFFER_FULL if position_count <= BLOCK_SIZE * (end - offset) else MALFORMED, 0, 0
        term_positions = positions[position_offset : position_offset + position_count]
        if _decode_positions(file, offset, end, term_freqs[:doc_freq], term_positions) > end:
            return MALFORMED, 0, 0
    if segment["live"]:
        doc_freq, position_count = _remove_deleted_docs(
            segment, docs[:doc_freq], term_freqs[:doc_freq], positions, position_offset
        )
    return DONE, doc_freq, position_count


@inlined
def _decode_positions(file: UInt8Array, offset: int, end: int, term_freqs: NDArray[Any], positions: UInt32Array) -> int:
    """Fill `positions` from the delta blocks at `file[offset:]`, and return the offset after them.

    The offset exceeds `end` if a block is malformed.
    """
    for start in range(0, len(positions), BLOCK_SIZE):
        offset = read_block(file, offset, end, positions[start : start + BLOCK_SIZE], 0)
    start = 0
    for i in range(len(term_freqs)):
        for index in range(start + 1, start + to_signed(term_freqs[i])):
            positions[index] += positions[index - 1]
        start += to_signed(term_freqs[i])
    return offset


@inlined
def _remove_deleted_docs(
    segment: Any, docs: UInt32Array, term_freqs: NDArray[Any], positions: UInt32Array | None, position_offset: int
) -> tuple[int, int]:
    """Compact the three arrays in place, and return the numbers of documents and positions that remain."""
    live_docs, doc_base = view_array_at(segment["live"], segment["size"], np.uint8), segment["base"]
    live_count, read_offset, write_offset = 0, position_offset, position_offset
    for i in range(len(docs)):
        doc, term_freq = docs[i], term_freqs[i]
        is_live = to_signed(live_docs[doc - doc_base])
        docs[live_count], term_freqs[live_count] = doc, term_freq
        live_count += is_live
        if positions is not None:
            for j in range(to_signed(term_freq)):
                positions[write_offset + j] = positions[read_offset + j]
            read_offset = read_offset + to_signed(term_freq)
            write_offset = write_offset + to_signed(term_freq) * is_live
    return live_count, write_offset - position_offset
