"""Kernels over extents, the ranges of positions that a match covers in a document. The semantics are Indri's.

A kernel that computes a new match appends it to the arena, or returns False if the arena lacks capacity.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from deciban.core.arrays import (
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    RecordArray,
    UInt8Array,
    UInt32Array,
    UInt64Array,
)
from deciban.core.jit import helper, inlined, kernel, prefetch, to_signed
from deciban.search.top_k.bitmaps import append_bitmap, intersect_postings, seek_doc
from deciban.storage.field_layout import FieldExtents

MATCH_ENTRY = np.dtype([(name, np.int64) for name in ("start", "end", "bitmap_offset")])
"""A match's range in `doc_ids`, and the offset of its bitmap, or -1."""
ARENA_USAGE = np.dtype(
    [(name, np.int64) for name in ("entry_count", "posting_count", "extent_count", "bitmap_word_count")]
)
_PREFETCH_BATCH_SIZE = 64
OPERAND_CURSOR = np.dtype(
    [
        (name, np.int64)
        for name in ("start", "posting", "end", "bitmap_offset", "extent_start", "next_extent", "extent_end")
    ]
    + [("extent_ranges", np.uint32, (_PREFETCH_BATCH_SIZE, 2))]
)
"""A window's cursor over one operand: its postings, and the extents of the current document."""
type OperandArray = Annotated[RecordArray, OPERAND_CURSOR]

UNLIMITED_WIDTH = 1 << 40


class ExtentArena(NamedTuple):
    """The extents of many matches, in CSR form. The last two arrays are 0 for a term, so its pages are never
    touched.
    """

    usage: Annotated[RecordArray, ARENA_USAGE]
    entries: Annotated[RecordArray, MATCH_ENTRY]
    doc_ids: UInt32Array
    offsets: UInt32Array
    """The extents of posting i are at indices `offsets[i]` to `offsets[i + 1]` of the last three arrays."""
    bitmaps: UInt64Array
    begins: UInt32Array
    extra_widths: Int32Array
    """Each extent's width minus 1."""
    weight_complements: Float32Array
    """1 minus each extent's weight."""


@inlined
def _get_extent_end(arena: ExtentArena, extent: int) -> int:
    return to_signed(arena.begins[extent]) + to_signed(arena.extra_widths[extent]) + 1


@inlined
def _get_extent_weight(arena: ExtentArena, extent: int) -> float:
    return 1.0 - np.float64(arena.weight_complements[extent])


@inlined
def _append_extent(arena: ExtentArena, extent: int, begin: int, end: int, weight: float) -> int:
    """Write an extent at index `extent`, and return the next index. `end` is exclusive."""
    arena.begins[extent] = begin
    arena.extra_widths[extent] = end - begin - 1
    arena.weight_complements[extent] = 1 - weight
    return extent + 1


@inlined
def _finish_document(arena: ExtentArena, posting_count: int, doc_id: int, extent_count: int) -> int:
    """Append a posting for `doc_id` if any extent was appended for it. Returns the new posting count."""
    if extent_count == arena.offsets[posting_count]:
        return posting_count
    arena.doc_ids[posting_count], arena.offsets[posting_count + 1] = doc_id, extent_count
    return posting_count + 1


@helper
def _finish_match(arena: ExtentArena, end: int, max_doc: int) -> None:
    """Append the entry and bitmap of the match whose postings end at `end`, and update the arena's usage."""
    usage = arena.usage[0]
    entry = arena.entries[usage["entry_count"]]
    entry["start"], entry["end"] = usage["posting_count"], end
    entry["bitmap_offset"], usage["bitmap_word_count"] = append_bitmap(
        arena.doc_ids[usage["posting_count"] : end], max_doc, arena.bitmaps, usage["bitmap_word_count"]
    )
    usage["entry_count"] = usage["entry_count"] + 1
    usage["posting_count"] = end
    usage["extent_count"] = to_signed(arena.offsets[end])


@kernel(is_hot=True)
def finish_matches(arena: ExtentArena, offsets: Int64Array, max_doc: int, instances: FieldExtents, gap: int) -> None:
    """Register matches whose documents, extent counts (in `arena.offsets`) and begins the caller has written.

    Match i has postings `offsets[i]` to `offsets[i + 1]`. Converts the counts to offsets in place, and shifts the
    begins to leave `gap` positions between consecutive field instances.
    """
    for match in range(len(offsets) - 1):
        for i in range(offsets[match], offsets[match + 1]):
            arena.offsets[i + 1] += arena.offsets[i]
            if gap:
                doc_id, shift = arena.doc_ids[i], 0
                instance, last_instance = instances.doc_offsets[doc_id], instances.doc_offsets[doc_id + 1] - 1
                for extent in range(arena.offsets[i], arena.offsets[i + 1]):
                    while instance < last_instance and arena.begins[extent] + shift >= instances.ends[instance]:
                        instance, shift = instance + 1, shift + gap
                    arena.begins[extent] += shift
        _finish_match(arena, offsets[match + 1], max_doc)


@kernel(is_hot=True)
def find_windows(
    arena: ExtentArena,
    slots: Int64Array,
    are_terms: bool,
    width: int,
    is_ordered: bool,
    max_doc: int,
    operands: OperandArray,
) -> bool:
    """Append the windows of `width` over the matches in `slots`. Returns False if the arena lacks capacity.

    `operands` is scratch, with one record per slot. `are_terms` asserts that every extent has width 1 and weight 1.
    """
    shortest = max_extent_count = 0
    for operand_index in range(len(slots)):
        entry, operand = arena.entries[slots[operand_index]], operands[operand_index]
        operand["start"], operand["posting"], operand["end"] = entry["start"], entry["start"], entry["end"]
        operand["bitmap_offset"] = entry["bitmap_offset"]
        if operand["end"] - operand["start"] < operands[shortest]["end"] - operands[shortest]["start"]:
            shortest = operand_index
        if operand_index == 0 or not is_ordered:
            max_extent_count += to_signed(arena.offsets[entry["end"]]) - to_signed(arena.offsets[entry["start"]])
    lead = operands[shortest]
    posting_count = arena.usage[0]["posting_count"]
    extent_count = arena.usage[0]["extent_count"]
    if posting_count + lead["end"] - lead["start"] > len(arena.doc_ids) or extent_count + max_extent_count > len(
        arena.begins
    ):
        return False
    # Intersect the operands' documents in the arena's free space, which the results then overwrite.
    common_docs = arena.doc_ids[posting_count : posting_count + lead["end"] - lead["start"]]
    for i in range(len(common_docs)):
        common_docs[i] = arena.doc_ids[lead["start"] + i]
    for operand_index in range(len(operands)):
        if operand_index != shortest:
            operand = operands[operand_index]
            common_docs = common_docs[
                : intersect_postings(
                    common_docs,
                    arena.doc_ids,
                    arena.bitmaps,
                    operand["bitmap_offset"],
                    operand["start"],
                    operand["end"],
                )
            ]
    for first in range(0, len(common_docs), _PREFETCH_BATCH_SIZE):
        batch = common_docs[first : first + _PREFETCH_BATCH_SIZE]
        for operand_index in range(len(operands)):
            _prefetch_extents(arena, operands[operand_index], batch)
        for i in range(len(batch)):
            for operand_index in range(len(operands)):
                operands[operand_index]["extent_start"] = operands[operand_index]["extent_ranges"][i, 0]
                operands[operand_index]["extent_end"] = operands[operand_index]["extent_ranges"][i, 1]
                operands[operand_index]["next_extent"] = operands[operand_index]["extent_start"]
            if is_ordered:
                extent_count = _append_ordered_windows(arena, operands, are_terms, width, extent_count)
            else:
                extent_count = _append_unordered_windows(arena, operands, are_terms, width, extent_count)
            posting_count = _finish_document(arena, posting_count, to_signed(batch[i]), extent_count)
    _finish_match(arena, posting_count, max_doc)
    return True


@inlined
def _prefetch_extents(arena: ExtentArena, operand: Any, doc_ids: UInt32Array) -> None:
    """Write the extent range of each of `doc_ids` to `operand["extent_ranges"]`, and advance the operand's cursor.

    One loop does all the lookups, so that the cache misses overlap.
    """
    bitmap, start, end, posting = operand["bitmap_offset"], operand["start"], operand["end"], operand["posting"]
    for i in range(len(doc_ids)):
        posting, _ = seek_doc(arena.doc_ids, arena.bitmaps, bitmap, start, posting, end, to_signed(doc_ids[i]))
        operand["extent_ranges"][i, 0] = arena.offsets[posting]
        operand["extent_ranges"][i, 1] = arena.offsets[posting + 1]
        prefetch(arena.begins, to_signed(operand["extent_ranges"][i, 0]))
    operand["posting"] = posting


@inlined
def _get_end_and_weight(arena: ExtentArena, extent: int, is_term: bool) -> tuple[int, float]:
    if is_term:
        return to_signed(arena.begins[extent]) + 1, 1.0
    return _get_extent_end(arena, extent), _get_extent_weight(arena, extent)


@inlined
def _append_ordered_windows(
    arena: ExtentArena, operands: OperandArray, are_terms: bool, width: int, extent_count: int
) -> int:
    """Append the current document's ordered windows, and return the new extent count.

    From each extent of the first operand, it greedily takes each later operand's next extent, without backtracking.
    Fewer than `width` positions may separate consecutive operands.
    """
    for start in range(operands[0]["extent_start"], operands[0]["extent_end"]):
        end, weight = _get_end_and_weight(arena, start, are_terms)
        for operand_index in range(1, len(operands)):
            operand = operands[operand_index]
            next_extent = operand["next_extent"]
            while next_extent > operand["extent_start"] and arena.begins[next_extent - 1] >= end:
                next_extent -= 1
            while next_extent < operand["extent_end"] and arena.begins[next_extent] < end:
                next_extent += 1
            operand["next_extent"] = next_extent
            if next_extent == operand["extent_end"] or arena.begins[next_extent] - end >= width:
                break
            end, operand_weight = _get_end_and_weight(arena, next_extent, are_terms)
            weight *= operand_weight
        else:
            extent_count = _append_extent(arena, extent_count, to_signed(arena.begins[start]), end, weight)
    return extent_count


@inlined
def _append_unordered_windows(
    arena: ExtentArena, operands: OperandArray, are_terms: bool, width: int, extent_count: int
) -> int:
    """Append the current document's unordered windows of at most `width` positions, and return the new extent count.

    From each position where an extent begins, it takes every operand's next extent and tests the total width.
    """
    while True:
        begin, end, weight = UNLIMITED_WIDTH, 0, 1.0
        for operand_index in range(len(operands)):
            extent = operands[operand_index]["next_extent"]
            operand_end, operand_weight = _get_end_and_weight(arena, extent, are_terms)
            begin, end = min(begin, to_signed(arena.begins[extent])), max(end, operand_end)
            weight *= operand_weight
        if end - begin <= width:
            extent_count = _append_extent(arena, extent_count, begin, end, weight)
        for operand_index in range(len(operands)):
            operand = operands[operand_index]
            while arena.begins[operand["next_extent"]] == begin:
                operand["next_extent"] += 1
                if operand["next_extent"] == operand["extent_end"]:
                    return extent_count


@inlined
def _find_instance_weight(
    arena: ExtentArena,
    extent: int,
    instances: FieldExtents,
    weights: UInt8Array | Float32Array,
    instance: int,
    last_instance: int,
) -> Any:
    """Return the weight of the field instance that contains `extent`, or 0, and the instance to resume from."""
    begin, end = to_signed(arena.begins[extent]), _get_extent_end(arena, extent)
    while instance < last_instance and instances.ends[instance] < begin + (end > begin):
        instance += 1
    is_inside = instances.begins[instance] <= begin and end <= instances.ends[instance]
    return np.float64(weights[instance]) * is_inside, instance


@kernel()
def restrict_to_instances(
    arena: ExtentArena, slot: int, instances: FieldExtents, weights: UInt8Array, max_doc: int
) -> bool:
    """Append the extents of `slot` that lie within a field instance whose entry in `weights` is not 0."""
    start, end = arena.entries[slot]["start"], arena.entries[slot]["end"]
    posting_count, extent_count = arena.usage[0]["posting_count"], arena.usage[0]["extent_count"]
    max_extent_count = to_signed(arena.offsets[end]) - to_signed(arena.offsets[start])
    if posting_count + end - start > len(arena.doc_ids) or extent_count + max_extent_count > len(arena.begins):
        return False
    for i in range(start, end):
        doc_id = to_signed(arena.doc_ids[i])
        instance, last_instance = instances.doc_offsets[doc_id], instances.doc_offsets[doc_id + 1] - 1
        for extent in range(arena.offsets[i], arena.offsets[i + 1] if instance <= last_instance else 0):
            weight, instance = _find_instance_weight(arena, extent, instances, weights, instance, last_instance)
            if weight:
                extent_count = _append_extent(
                    arena,
                    extent_count,
                    to_signed(arena.begins[extent]),
                    _get_extent_end(arena, extent),
                    _get_extent_weight(arena, extent),
                )
        posting_count = _finish_document(arena, posting_count, doc_id, extent_count)
    _finish_match(arena, posting_count, max_doc)
    return True


@kernel(is_hot=True)
def count_matches(
    arena: ExtentArena,
    slots: Int64Array,
    instances: FieldExtents,
    weights: Float32Array,
    doc_ids: UInt32Array,
    term_freqs: Float32Array,
    offsets: Int64Array,
) -> bool:
    """Write the postings of each match in `slots` to `doc_ids` and `term_freqs`. Returns False if they are full.

    Writing starts at `offsets[0]`, and `offsets[i + 1]` is set to the end of match i. Of overlapping extents, only
    the first counts. `weights` has one entry per field instance, or is empty if all are 1.
    """
    posting_count = offsets[0]
    for match in range(len(slots)):
        start, end = arena.entries[slots[match]]["start"], arena.entries[slots[match]]["end"]
        if posting_count + end - start > len(doc_ids):
            return False
        for i in range(start, end):
            doc_id, term_freq, previous_end = arena.doc_ids[i], 0.0, 0
            instance, last_instance = (
                (instances.doc_offsets[doc_id], instances.doc_offsets[doc_id + 1] - 1) if len(weights) else (0, 0)
            )
            for extent in range(arena.offsets[i], arena.offsets[i + 1] if instance <= last_instance else 0):
                weight = 1.0
                if len(weights):
                    weight, instance = _find_instance_weight(arena, extent, instances, weights, instance, last_instance)
                if weight and arena.begins[extent] >= previous_end:
                    term_freq = term_freq + weight * _get_extent_weight(arena, extent)
                    previous_end = _get_extent_end(arena, extent)
            doc_ids[posting_count], term_freqs[posting_count] = doc_id, term_freq
            posting_count += term_freq > 0 or len(weights) == 0
        offsets[match + 1] = posting_count
    return True


@kernel()
def count_in_passages(
    arena: ExtentArena, slot: int, doc_ids: Int64Array, begins: Int64Array, ends: Int64Array, counts: Float64Array
) -> None:
    """Write the frequency of the match at `slot` in each passage to `counts`.

    `doc_ids`, `begins`, `ends` and `counts` have one entry per passage, sorted by document and then by begin.
    """
    entry = arena.entries[slot]
    posting, first = entry["start"], 0
    for passage in range(len(doc_ids)):
        posting, is_present = seek_doc(
            arena.doc_ids,
            arena.bitmaps,
            entry["bitmap_offset"],
            entry["start"],
            posting,
            entry["end"],
            to_signed(doc_ids[passage]),
        )
        counts[passage], previous_end = 0, begins[passage]
        if is_present:
            first, last = max(first, to_signed(arena.offsets[posting])), to_signed(arena.offsets[posting + 1])
            while first < last and arena.begins[first] < begins[passage]:
                first += 1
            for extent in range(first, last):
                if arena.begins[extent] > ends[passage]:
                    break
                if arena.begins[extent] >= previous_end and _get_extent_end(arena, extent) <= ends[passage]:
                    counts[passage] = counts[passage] + _get_extent_weight(arena, extent)
                    previous_end = _get_extent_end(arena, extent)
