"""Tokenizes a segment's text, and analyzes each distinct word once.

A word is a token's text before folding and stemming. A term is the result.
"""

from typing import Annotated, NamedTuple

import numpy as np
import xxhash

from deciban.analysis.analyzer import STOP_PREFIX, Analyzer
from deciban.analysis.characters import get_character_classes
from deciban.analysis.normalization import needs_normalization
from deciban.analysis.tokenizer import (
    ALPHABETIC,
    END,
    START,
    TOKEN_TYPE,
    allocate_spans,
    decode_utf8,
    encode_utf8,
    tokenize,
)
from deciban.core.arrays import Int32Array, Int64Array, RecordArray, UInt8Array, UInt32Array, UInt32Matrix
from deciban.core.jit import PADDING, Feature, helper, kernel, to_signed
from deciban.core.limits import MAX_TERM_BYTES
from deciban.storage.string_table import (
    StringTable,
    allocate_table,
    find_string_end,
    intern_string,
    pack_strings,
    trim_table,
)

WORD_ENTRY = np.dtype([("term", np.uint32), ("unaccented", np.int32), ("kind", np.uint8), ("stop", np.uint8)], True)
"""The analysis of one word: its term id, its unaccented term id or -1, its token type and whether it is a stop word."""

PROBE_WORD_COUNT = 100
_STOP_BYTE = ord(STOP_PREFIX)


class Vocabulary(NamedTuple):
    """The tokenized text of a segment, and the mapping from its words to its terms."""

    tokens: UInt32Array
    """The word id of each token."""
    instance_ends: Int64Array
    """The end offset of each field instance in `tokens`."""
    words: RecordArray
    """A `WORD_ENTRY` for each word."""
    terms: StringTable
    """In roughly descending frequency, so that frequent terms have short varints."""
    collection_freqs: Int64Array
    """The number of occurrences of each term."""
    unstemmed_words: list[str]
    """The words that were passed to the stemmer, stored to detect a change in it."""
    fingerprints: list[int]
    """`hash_terms` of the stems of the first `PROBE_WORD_COUNT` of those words, and of all of them."""


class _Words(NamedTuple):
    """The distinct words, with the token type and the frequency of each."""

    table: StringTable
    kinds: UInt8Array
    counts: Int32Array


def build_vocabulary(texts: list[bytes], instance_byte_counts: Int64Array, analyzer: Analyzer) -> Vocabulary:
    """Analyze `texts`, which concatenate to zero-terminated field instances of `instance_byte_counts` bytes."""
    tokens, instance_ends, words = _tokenize_texts(texts, instance_byte_counts)
    order = np.argsort(np.uint16(0xFFFF) - np.minimum(words.counts, 0xFFFF).astype(np.uint16), kind="stable")

    # Most numbers and compound tokens equal their terms, so they are never decoded to Python strings.
    selected_words, selected_text = np.empty(len(order), np.int64), np.empty_like(words.table.text)
    stemmed_count, other_count, byte_count = _select_words_to_analyze(words, order, selected_words, selected_text)
    word_texts = decode_utf8(selected_text[:byte_count].tobytes()).split("\0")
    stems, unaccented_terms = analyzer.stem_words(word_texts[:stemmed_count])
    term_bytes = pack_strings(
        [*stems, *analyzer.normalize_words(word_texts[stemmed_count:-1]), *unaccented_terms.values()]
    ).copy()  # Writable, so that it has the type of the table's text.
    word_ids = np.concatenate([selected_words[: stemmed_count + other_count], selected_words[list(unaccented_terms)]])

    entries = np.empty(len(order), WORD_ENTRY)
    terms = allocate_table(len(order) + len(unaccented_terms), len(words.table.text) + len(term_bytes))
    collection_freqs = np.zeros(len(order) + len(unaccented_terms), np.int64)
    term_count = _assign_term_ids(
        words, order, term_bytes, word_ids, stemmed_count + other_count, entries, terms, collection_freqs
    )
    fingerprints = [hash_terms(stems[:PROBE_WORD_COUNT]), hash_terms(stems)]
    return Vocabulary(
        tokens,
        instance_ends,
        entries,
        trim_table(terms, term_count),
        collection_freqs[:term_count],
        word_texts[:stemmed_count],
        fingerprints,
    )


def hash_terms(terms: list[str]) -> int:
    """Return one order-dependent hash of all of `terms`, which segments store to detect a changed stemmer."""
    return xxhash.xxh3_64_intdigest(encode_utf8(" ".join(terms)))


def _tokenize_texts(texts: list[bytes], lengths: Int64Array) -> tuple[UInt32Array, Int64Array, _Words]:
    """Return the word id of each token, the end offset of each field instance, and the distinct words."""
    text = np.concatenate([np.frombuffer(chunk, np.uint8) for chunk in (*texts, bytes(PADDING))])
    classes = get_character_classes(all(map(bytes.isascii, texts)))
    spans = allocate_spans(int(lengths.max(initial=0)))
    tokens, instance_ends = np.empty(len(text), np.uint32), np.empty(len(lengths), np.int64)
    capacity = 1024 + len(text) // 96
    while True:
        # Stacked tokens repeat text, so the words can hold up to five times its bytes.
        table = allocate_table(capacity, min(capacity * MAX_TERM_BYTES, 5 * len(text)))
        words = _Words(table, np.empty(capacity, np.uint8), np.zeros(capacity, np.int32))
        word_count, token_count = _assign_word_ids(text, lengths, classes, spans, words, tokens, instance_ends)
        if word_count >= 0:
            return (
                tokens[:token_count],
                instance_ends,
                _Words(trim_table(table, word_count), words.kinds[:word_count], words.counts[:word_count]),
            )
        # Retry with a capacity extrapolated from the bytes consumed so far.
        capacity = min(len(text), max(2 * capacity, capacity * len(text) // (token_count + 1)))


@kernel(Feature.INDEXING)
def _assign_word_ids(
    text: UInt8Array,
    lengths: Int64Array,
    classes: UInt8Array,
    spans: UInt32Matrix,
    words: _Words,
    tokens: UInt32Array,
    instance_ends: Int64Array,
) -> tuple[int, int]:
    """Fill `words`, `tokens` and `instance_ends`, and return the numbers of distinct words and of tokens.

    If `words` becomes full, returns -1 and the byte offset reached. `text` is lowercased in place, `lengths` has the
    byte length of each field instance, and `spans` is a scratch buffer.
    """
    for i in range(len(text)):  # Lowercasing ASCII before folding reduces the number of distinct words.
        text[i] |= np.uint8(np.uint8(text[i] - 0x41) < 26) << 5
    word_count = token_count = start = 0
    for instance in range(len(lengths)):
        for i in range(tokenize(text, start, start + lengths[instance], classes, spans)):
            if word_count == len(words.kinds):
                return -1, to_signed(spans[i, START])
            word_id = intern_string(words.table, word_count, text, to_signed(spans[i, START]), to_signed(spans[i, END]))
            if word_id == word_count:
                words.kinds[word_id] = spans[i, TOKEN_TYPE]
                word_count += 1
            tokens[token_count] = word_id
            token_count += 1
        instance_ends[instance] = token_count
        start += lengths[instance] + 1
    for i in range(token_count):
        words.counts[tokens[i]] += 1
    return word_count, token_count


@kernel(Feature.INDEXING)
def _select_words_to_analyze(
    words: _Words, order: Int64Array, selected_words: Int64Array, selected_text: UInt8Array
) -> tuple[int, int, int]:
    """Write the ids and text of the words to stem, then of the others that need folding, in `order`.

    Returns the sizes of the two groups, and the number of bytes written to `selected_text`.
    """
    count = stemmed_count = byte_count = 0
    for is_stemming_pass in (True, False):
        stemmed_count = count
        for word_id in order:
            word_text = words.table.text[words.table.offsets[word_id] : words.table.offsets[word_id + 1]]
            if (words.kinds[word_id] == ALPHABETIC) == is_stemming_pass and (
                is_stemming_pass or needs_normalization(word_text)
            ):
                for i in range(len(word_text)):
                    selected_text[byte_count + i] = word_text[i]
                selected_words[count] = word_id
                count, byte_count = count + 1, byte_count + len(word_text)
    return stemmed_count, count - stemmed_count, byte_count


@kernel(Feature.INDEXING)
def _assign_term_ids(
    words: _Words,
    order: Int64Array,
    term_bytes: UInt8Array,
    word_ids: Int64Array,
    primary_count: int,
    entries: Annotated[RecordArray, WORD_ENTRY],
    terms: StringTable,
    collection_freqs: Int64Array,
) -> int:
    """Fill `entries`, `terms` and `collection_freqs`, assigning term ids in `order`. Return the number of terms.

    `term_bytes` has one zero-terminated term for each of `word_ids`: the main term for the first `primary_count`, and
    the unaccented term for the rest. Any other word is its own term.
    """
    for word_id in range(len(entries)):
        entries[word_id]["unaccented"], entries[word_id]["stop"], entries[word_id]["kind"] = -1, 0, words.kinds[word_id]
    # Until a word has a term id, `unaccented` holds the offset of its term in `term_bytes`.
    term_count = start = 0
    for word_id in word_ids[:primary_count]:
        entries[word_id]["unaccented"] = start
        start = find_string_end(term_bytes, start) + 1
    for word_id in order:
        entry, offset = entries[word_id], to_signed(entries[word_id]["unaccented"])
        source, offset = (
            (term_bytes, offset) if offset >= 0 else (words.table.text, to_signed(words.table.offsets[word_id]))
        )
        term_id = _add_term_occurrences(terms, term_count, source, offset, words.counts[word_id], collection_freqs)
        entry["term"], entry["unaccented"], entry["stop"] = term_id, -1, source[offset] == _STOP_BYTE
        term_count += term_id == term_count
    for word_id in word_ids[primary_count:]:
        term_id = entries[word_id]["unaccented"] = _add_term_occurrences(
            terms, term_count, term_bytes, start, words.counts[word_id], collection_freqs
        )
        term_count += term_id == term_count
        start = find_string_end(term_bytes, start) + 1
    return term_count


@helper
def _add_term_occurrences(
    terms: StringTable, term_count: int, data: UInt8Array, start: int, occurrences: int, collection_freqs: Int64Array
) -> int:
    """Intern the term at `data[start:]`, add `occurrences` to its collection frequency, and return its id."""
    term_id = intern_string(terms, term_count, data, start, find_string_end(data, start))
    collection_freqs[term_id] += occurrences
    return term_id
