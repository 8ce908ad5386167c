"""Inverts documents' tokens into postings and positions with a counting sort.

A packed position is `doc_id << 32

position`.
"""

from typing import Annotated, NamedTuple

import numpy as np

from deciban.analysis.tokenizer import COMPOUND, FIRST_STACKED_TYPE
from deciban.core.arrays import Int64Array, RecordArray, UInt8Array, UInt32Array, UInt32Matrix, UInt64Array
from deciban.core.jit import PADDING, Feature, helper, inlined, kernel, prefetch, to_signed
from deciban.storage.codec import BLOCK_SIZE, MAX_VARINT_BYTES, write_block, write_varint
from deciban.storage.vocabulary import WORD_ENTRY, Vocabulary

_PREFETCH_DISTANCE = 16


class ByteStreams(NamedTuple):
    """Concatenated byte streams. Stream `i` is `data[offsets[i]:offsets[i + 1]]`."""

    data: UInt8Array
    offsets: UInt32Array


class Inversion(NamedTuple):
    """The encoded sections and length statistics of one segment."""

    postings: ByteStreams
    """Per term: its document frequency; alternating blocks of doc id gaps and term frequencies, each minus 1; then
    blocks of position deltas, which restart from 0 in each document.
    """
    forward_index: ByteStreams
    """Per document: varints of term id + 1, omitting compound tokens. A 0 precedes a token's unaccented term."""
    lengths: UInt32Array
    """The number of terms in each document, excluding stop words."""
    instance_sizes: UInt32Matrix
    """Shape (2, field instances): the number of positions, and the number of terms excluding stop words."""
    posting_count: int


def invert_tokens(vocabulary: Vocabulary, instance_counts: Int64Array) -> Inversion:
    """Invert the tokens of `vocabulary`. `instance_counts` is the number of field instances in each document."""
    term_count, position_count = len(vocabulary.collection_freqs), int(vocabulary.collection_freqs.sum())
    result = Inversion(
        _allocate_streams(term_count, 14 * position_count + 9 * term_count),
        _allocate_streams(len(instance_counts), position_count * (MAX_VARINT_BYTES + 1)),
        np.zeros(len(instance_counts), np.uint32),
        np.zeros((2, len(vocabulary.instance_ends)), np.uint32),
        0,
    )
    packed_positions, blocks = np.empty(position_count, np.uint64), np.empty((2, BLOCK_SIZE), np.uint32)
    term_ends = vocabulary.collection_freqs.astype(np.uint32)
    posting_count = _invert_tokens(
        vocabulary.tokens,
        vocabulary.instance_ends,
        vocabulary.words,
        instance_counts,
        term_ends,
        packed_positions,
        blocks,
        result,
    )
    return result._replace(
        postings=_trim_streams(result.postings),
        forward_index=_trim_streams(result.forward_index),
        posting_count=posting_count,
    )


def _allocate_streams(stream_count: int, max_bytes: int) -> ByteStreams:
    return ByteStreams(np.empty(max_bytes + PADDING, np.uint8), np.zeros(stream_count + 1, np.uint32))


def _trim_streams(streams: ByteStreams) -> ByteStreams:
    return ByteStreams(streams.data[: streams.offsets[-1]], streams.offsets)


@kernel(Feature.INDEXING)
def _invert_tokens(
    tokens: UInt32Array,
    instance_ends: Int64Array,
    words: Annotated[RecordArray, WORD_ENTRY],
    instance_counts: Int64Array,
    term_ends: UInt32Array,
    packed_positions: UInt64Array,
    blocks: UInt32Matrix,
    result: Inversion,
) -> int:
    """Fill the arrays of `result`, and return the number of postings.

    The first three arrays are those of `Vocabulary`. `term_ends` holds each term's collection frequency on entry, and
    is overwritten. `packed_positions` (one per occurrence) and `blocks` (2, BLOCK_SIZE) are scratch buffers.
    """
    start = 0
    for term_id in range(len(term_ends)):  # Exclusive prefix sum. Scattering advances each start to the term's end.
        term_ends[term_id], start = start, start + term_ends[term_id]
    _scatter_positions(tokens, instance_ends, words, instance_counts, term_ends, packed_positions, result)
    start = offset = posting_count = 0
    for term_id in range(len(term_ends)):
        term_positions = packed_positions[start : term_ends[term_id]]
        doc_freq, offset = _write_documents(term_positions, result.postings.data, offset, blocks[0], blocks[1])
        offset = result.postings.offsets[term_id + 1] = _write_positions(
            term_positions, result.postings.data, offset, blocks[0]
        )
        start, posting_count = start + len(term_positions), posting_count + doc_freq
    return posting_count


@helper
def _scatter_positions(
    tokens: UInt32Array,
    instance_ends: Int64Array,
    words: RecordArray,
    instance_counts: Int64Array,
    term_ends: UInt32Array,
    packed_positions: UInt64Array,
    result: Inversion,
) -> None:
    """Group the packed positions by term, and write the forward index, lengths and instance sizes of `result`."""
    forward_index = result.forward_index.data
    token_index = output_offset = instance = 0
    for doc in range(len(instance_counts)):
        packed_position = (doc << 32) - 1
        for _ in range(instance_counts[doc]):
            first_position, length = packed_position, 0
            while token_index < instance_ends[instance]:
                if token_index + 2 * _PREFETCH_DISTANCE < len(tokens):
                    prefetch(words, to_signed(tokens[token_index + 2 * _PREFETCH_DISTANCE]))
                    prefetch(
                        packed_positions, to_signed(term_ends[words[tokens[token_index + _PREFETCH_DISTANCE]]["term"]])
                    )
                word = words[tokens[token_index]]
                packed_position += word["kind"] < FIRST_STACKED_TYPE
                length += 1 - to_signed(word["stop"])
                _append_position(to_signed(word["term"]), packed_position, term_ends, packed_positions)
                if word["kind"] != COMPOUND:
                    output_offset = write_varint(forward_index, output_offset, to_signed(word["term"]) + 1)
                if word["unaccented"] >= 0:
                    _append_position(to_signed(word["unaccented"]), packed_position, term_ends, packed_positions)
                    output_offset = write_varint(
                        forward_index, write_varint(forward_index, output_offset, 0), to_signed(word["unaccented"]) + 1
                    )
                token_index += 1
            result.instance_sizes[0, instance] = packed_position - first_position
            result.instance_sizes[1, instance] = length
            result.lengths[doc] += length
            instance += 1
        result.forward_index.offsets[doc + 1] = output_offset


@inlined
def _append_position(term_id: int, packed_position: int, term_ends: UInt32Array, packed_positions: UInt64Array) -> None:
    packed_positions[term_ends[term_id]] = packed_position
    term_ends[term_id] += 1


@inlined
def _write_documents(
    packed_positions: UInt64Array, output: UInt8Array, offset: int, gaps: UInt32Array, term_freqs: UInt32Array
) -> tuple[int, int]:
    """Encode one term's doc ids and frequencies. Return its document frequency and the offset after them.

    `gaps` and `term_freqs` are scratch buffers of BLOCK_SIZE entries.
    """
    doc_freq = 1
    for i in range(len(packed_positions) - 1):
        doc_freq += packed_positions[i] >> 32 != packed_positions[i + 1] >> 32
    offset = write_varint(output, offset, doc_freq)
    block_length = repeat_count = 0
    previous_doc = -1
    for i in range(len(packed_positions)):
        doc = to_signed(packed_positions[i]) >> 32
        is_last = doc != (to_signed(packed_positions[i + 1]) >> 32 if i + 1 < len(packed_positions) else -1)
        # Branchless: written for every position, but kept only for the last position of a document.
        gaps[block_length], term_freqs[block_length] = doc - previous_doc - 1, repeat_count
        previous_doc += (doc - previous_doc) * is_last
        repeat_count = (repeat_count + 1) * (1 - is_last)
        block_length += is_last
        if block_length == BLOCK_SIZE or i + 1 == len(packed_positions):
            offset = write_block(output, write_block(output, offset, gaps[:block_length]), term_freqs[:block_length])
            block_length = 0
    return doc_freq, offset


@inlined
def _write_positions(packed_positions: UInt64Array, output: UInt8Array, offset: int, deltas: UInt32Array) -> int:
    """Encode one term's positions, and return the offset after them. `deltas` is a scratch buffer."""
    previous = -1
    for start in range(0, len(packed_positions), BLOCK_SIZE):
        block = packed_positions[start : start + BLOCK_SIZE]
        for i in range(len(block)):
            packed_position = to_signed(block[i])
            deltas[i] = packed_position - max(previous, packed_position >> 32 << 32)
            previous = packed_position
        offset = write_block(output, offset, deltas[: len(block)])
    return offset
