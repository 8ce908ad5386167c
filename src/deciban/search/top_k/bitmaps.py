"""Searches sorted postings: through a bitmap with ranks if the list is dense, and otherwise by a forward scan."""

from deciban.core.arrays import UInt32Array, UInt64Array
from deciban.core.jit import count_ones, helper, inlined, to_signed, to_unsigned

_MAX_DOCS_PER_POSTING = 64
"""A list gets a bitmap if it contains more than one in this many documents."""


@helper
def append_bitmap(doc_ids: UInt32Array, max_doc: int, bitmaps: UInt64Array, used_word_count: int) -> tuple[int, int]:
    """Write the bitmap of `doc_ids` to `bitmaps`, and return its offset and the new used word count.

    The offset is -1, and nothing is written, if the list is sparse or `bitmaps` lacks capacity. Each word covers 32
    documents. Its low half has their bits, and its high half counts the postings before them.
    """
    words = bitmaps[used_word_count : used_word_count + (max_doc >> 5) + 1]
    if len(doc_ids) * _MAX_DOCS_PER_POSTING <= max_doc or len(words) <= max_doc >> 5:
        return -1, used_word_count
    for i in range(len(words)):
        words[i] = 0
    bits = word_index = 0
    for i in range(len(doc_ids)):  # The current word stays in a register.
        doc_id = to_signed(doc_ids[i])
        bits = bits * (doc_id >> 5 == word_index) | 1 << (doc_id & 31)
        word_index = doc_id >> 5
        words[word_index] = bits
    rank = 0
    for i in range(len(words)):
        bit_count = count_ones(words[i])
        words[i] |= to_unsigned(rank << 32)
        rank += bit_count
    return used_word_count, used_word_count + len(words)


@inlined
def get_bitmap_rank(bitmaps: UInt64Array, bitmap_offset: int, doc_id: int) -> tuple[int, bool]:
    """Return the number of postings before `doc_id`, and whether `doc_id` is in the list."""
    word = to_signed(bitmaps[bitmap_offset + (doc_id >> 5)])
    bit = 1 << (doc_id & 31)
    return (word >> 32) + count_ones(to_unsigned(word & (bit - 1))), word & bit != 0


@inlined
def advance_to_doc(doc_ids: UInt32Array, index: int, end: int, target: int) -> int:
    """Return the first index from `index` at which the document id is at least `target`, or `end`."""
    while index + 16 <= end and doc_ids[index + 15] < target:
        index += 16
    if index + 16 <= end:
        rank = 0
        for i in range(16):  # Counting has no branch to mispredict.
            rank += doc_ids[index + i] < target
        return index + rank
    while index < end and doc_ids[index] < target:
        index += 1
    return index


@inlined
def seek_doc(
    doc_ids: UInt32Array, bitmaps: UInt64Array, bitmap_offset: int, start: int, index: int, end: int, doc_id: int
) -> tuple[int, bool]:
    """Return the insertion index of `doc_id` in `doc_ids[start:end]`, not before `index`, and whether it is present."""
    if bitmap_offset >= 0:
        rank, is_present = get_bitmap_rank(bitmaps, bitmap_offset, doc_id)
        return start + rank, is_present
    index = advance_to_doc(doc_ids, index, end, doc_id)
    return index, index < end and doc_ids[index] == doc_id


@helper
def intersect_postings(
    candidates: UInt32Array, doc_ids: UInt32Array, bitmaps: UInt64Array, bitmap_offset: int, index: int, end: int
) -> int:
    """Compact the ascending `candidates`, in place, to those in `doc_ids[index:end]`. Returns their count.

    If `bitmap_offset` is not -1, the list's whole bitmap is searched instead of that range.
    """
    kept_count = 0
    for i in range(len(candidates)):
        index, is_present = seek_doc(doc_ids, bitmaps, bitmap_offset, 0, index, end, to_signed(candidates[i]))
        candidates[kept_count] = candidates[i]
        kept_count += is_present
    return kept_count
