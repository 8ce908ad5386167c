"""The tokenizer, which finds token boundaries in UTF-8 text.

As in Unicode's word boundary rules (UAX #29), a word is a run of letters, digits and marks, and continues across an
apostrophe between letters and across a period or comma between digits. Unlike in UAX #29, it ends at `.` and `_`
between letters, so that `path` matches `os.path`.

The punctuation is preserved in stacked tokens, which have a position increment of 0: `covid-19` produces `covid`, `19`
and the compound token `covid-19`. Scripts written without spaces produce unigrams, and stacked bigrams.

In the compiled functions, `text` is UTF-8 followed by `PADDING` bytes, offsets are in bytes, and `classes` is the table
from `get_character_classes`.
"""

import numpy as np

from deciban.analysis import characters as char
from deciban.core.arrays import UInt8Array, UInt32Matrix
from deciban.core.jit import PADDING, Feature, count_trailing_zeros, helper, inlined, kernel, load_word, to_signed
from deciban.core.limits import MAX_TERM_BYTES

ALPHABETIC = 0
"""The type of a token of letters only. It is stemmed, and may be a stop word."""
ALPHANUMERIC = 1
"""The type of a number, a symbol, or an identifier such as `h2o` or `c++`."""
UNIGRAM = 2
"""The type of one character of a script written without spaces."""
COMPOUND = 3
"""The type of a stacked token that includes punctuation, such as `.net`, `cd4+` or `r&d`."""
BIGRAM = 4
"""The type of a stacked token of two adjacent unigrams."""
FIRST_STACKED_TYPE = COMPOUND
"""Token types from this value up have a position increment of 0."""

START, END, TOKEN_TYPE = range(3)
"""The columns of a span matrix: start offset, end offset (exclusive) and token type."""

_LOW_BITS = np.uint64(0x0101010101010101)
"""The lowest bit of each byte. Multiplying by a byte value broadcasts it to all eight bytes."""


def encode_utf8(text: str) -> bytes:
    """Encode `text` as UTF-8, allowing lone surrogates, which truncated JSON strings contain."""
    return text.encode("utf-8", "surrogatepass")


def decode_utf8(data: bytes) -> str:
    """Invert `encode_utf8`."""
    return data.decode("utf-8", "surrogatepass")


def allocate_spans(byte_count: int) -> UInt32Matrix:
    """Return an uninitialized span matrix for a text of `byte_count` bytes, which has at most one token per byte."""
    return np.empty((byte_count + 1, 3), np.uint32)


def find_spans(data: bytes) -> UInt32Matrix:
    """Tokenize UTF-8 `data`, and return a span matrix of shape (token count, 3)."""
    spans = allocate_spans(len(data))
    text = np.frombuffer(data + bytes(PADDING), np.uint8)
    return spans[: _fill_spans(text, len(data), char.get_character_classes(data.isascii()), spans)]


@kernel(Feature.SEARCH)
def _fill_spans(text: UInt8Array, end: int, classes: UInt8Array, spans: UInt32Matrix) -> int:
    """Call `tokenize` on `text[:end]` from Python."""
    return tokenize(text, 0, end, classes, spans)


@helper
def tokenize(text: UInt8Array, offset: int, end: int, classes: UInt8Array, spans: UInt32Matrix) -> int:
    """Write the tokens of `text[offset:end]` to `spans`, and return the token count.

    `text[end]` must be a separator. `spans` needs the shape (end - offset + 1, 3).
    """
    count = 0
    last_start, last_end, last_is_alphabetic = -1, -1, False
    last_unigram_start, last_unigram_end = -1, -1
    punctuation, punctuation_start, punctuation_end, is_repeated = char.SEPARATOR, -1, -1, False
    while offset < end:
        start = offset
        character_class, offset = _read_class(text, offset, classes)
        if character_class == char.LETTER or character_class == char.DIGIT:
            first_end = offset
            offset, has_digit = _scan_word(text, offset, character_class, classes)
            is_single_letter = not has_digit and offset == first_end
            is_alphabetic = not has_digit and not is_single_letter
            word_end, offset = offset, _skip_suffix(text, offset, classes)
            if is_single_letter and offset > word_end:
                count = _append_span(text, start, offset, ALPHANUMERIC, spans, count)  # C++ and C# are not C.
            else:
                count = _append_span(text, start, word_end, ALPHANUMERIC if has_digit else ALPHABETIC, spans, count)
                if offset > word_end:
                    count = _append_span(text, start, offset, COMPOUND, spans, count)
            if punctuation_end == start and punctuation >= char.DOT:
                if punctuation_start == last_end:
                    if _is_compound_infix(punctuation, is_alphabetic and last_is_alphabetic):
                        count = _append_span(text, last_start, offset, COMPOUND, spans, count)
                elif _is_compound_prefix(punctuation) and not is_repeated:
                    count = _append_span(text, punctuation_start, offset, COMPOUND, spans, count)
            last_start, last_end, last_is_alphabetic = start, offset, is_alphabetic
        elif character_class == char.UNSPACED:
            offset = _skip_marks(text, offset, classes)
            count = _append_span(text, start, offset, UNIGRAM, spans, count)
            if last_unigram_end == start:
                count = _append_span(text, last_unigram_start, offset, BIGRAM, spans, count)
            last_unigram_start, last_unigram_end = start, offset
        elif character_class == char.SYMBOL:
            offset = _skip_marks(text, offset, classes)
            count = _append_span(text, start, offset, ALPHANUMERIC, spans, count)
        else:
            is_repeated = character_class == punctuation and punctuation_end == start
            punctuation, punctuation_start, punctuation_end = character_class, start, offset
    return count


@inlined
def read_code_point(text: UInt8Array, offset: int) -> tuple[int, int]:
    """Return the code point at `offset` and the offset of the next one."""
    code_point = to_signed(text[offset])
    if code_point < 0x80:
        return code_point, offset + 1
    byte_count = 2 if code_point < 0xE0 else 3 if code_point < 0xF0 else 4
    code_point &= 0x7F >> byte_count
    for continuation_offset in range(offset + 1, offset + byte_count):
        code_point = code_point << 6 | to_signed(text[continuation_offset]) & 0x3F
    return code_point, offset + byte_count


@inlined
def _read_class(text: UInt8Array, offset: int, classes: UInt8Array) -> tuple[int, int]:
    """Return the class of the character at `offset` and the offset of the next one."""
    code_point, next_offset = read_code_point(text, offset)
    return to_signed(classes[code_point]), next_offset


@inlined
def _scan_word(text: UInt8Array, offset: int, last_class: int, classes: UInt8Array) -> tuple[int, bool]:
    """Return the end offset of a word and whether it has a digit.

    `offset` is the end of the word's first character, whose class is `last_class`.
    """
    has_digit = last_class == char.DIGIT
    while True:
        letter_count = _count_ascii_letters(text, offset)
        offset += letter_count
        last_class = char.LETTER if letter_count else last_class
        character_class, next_offset = _read_class(text, offset, classes)
        if character_class == char.LETTER:
            last_class = character_class
        elif character_class == char.DIGIT:
            last_class, has_digit = character_class, True
        elif character_class == char.SEPARATOR:
            break
        elif character_class != char.MARK:
            is_infix = (
                character_class == char.APOSTROPHE
                if last_class == char.LETTER
                else character_class == char.DOT or character_class == char.COMMA
            )
            if not is_infix or _read_class(text, next_offset, classes)[0] != last_class:
                break
        offset = next_offset
    return offset, has_digit


@inlined
def _count_ascii_letters(text: UInt8Array, offset: int) -> int:
    """Return the number of consecutive ASCII letters at `offset`, at most 8.

    All eight bytes are tested in one 64-bit word, which avoids a branch misprediction.
    """
    word = load_word(text, offset)
    lowered = (word | _LOW_BITS * np.uint64(0x20)) & _LOW_BITS * np.uint64(0x7F)
    from_a, past_z = lowered + _LOW_BITS * np.uint64(0x80 - 0x61), lowered + _LOW_BITS * np.uint64(0x7F - 0x7A)
    return to_signed(count_trailing_zeros((~from_a | past_z | word) & _LOW_BITS * np.uint64(0x80))) >> 3


@inlined
def _skip_suffix(text: UInt8Array, offset: int, classes: UInt8Array) -> int:
    """Return the offset after a suffix `+`, `++`, `#` or `%`, or `offset` if there is none. `a+b` has no suffix."""
    character_class, next_offset = _read_class(text, offset, classes)
    if character_class < char.PLUS or character_class > char.PERCENT:
        return offset
    next_class, second_offset = _read_class(text, next_offset, classes)
    if character_class == char.PLUS and next_class == char.PLUS:
        next_offset, next_class = second_offset, _read_class(text, second_offset, classes)[0]
    elif character_class != char.SHARP and next_class == char.DIGIT:
        return offset
    return offset if next_class == char.LETTER else next_offset


@helper
def _skip_marks(text: UInt8Array, offset: int, classes: UInt8Array) -> int:
    """Return the offset after any combining marks at `offset`."""
    while True:
        character_class, next_offset = _read_class(text, offset, classes)
        if character_class != char.MARK:
            return offset
        offset = next_offset


@inlined
def _is_compound_infix(punctuation: int, both_are_alphabetic: bool) -> bool:
    """Return whether `punctuation` between two words forms a compound token.

    A dash or slash between alphabetic words of several letters (`boundary-layer`, `and/or`) does not.
    """
    if punctuation == char.DASH or punctuation == char.SLASH:
        return not both_are_alphabetic
    return punctuation != char.COMMA


@inlined
def _is_compound_prefix(punctuation: int) -> bool:
    """Return whether `punctuation` before a word forms a compound token: `.net`, `-5`, `@home`, `#tag`, `$5`."""
    return (
        punctuation == char.DOT
        or punctuation == char.DASH
        or punctuation == char.AT_SIGN
        or punctuation == char.SHARP
        or punctuation == char.CURRENCY
    )


@inlined
def _append_span(text: UInt8Array, start: int, end: int, token_type: int, spans: UInt32Matrix, count: int) -> int:
    """Write row `count` of `spans`, and return the new count.

    A token longer than `MAX_TERM_BYTES` is truncated at a character boundary, or dropped if it is stacked.
    """
    if end - start > MAX_TERM_BYTES:
        if token_type >= FIRST_STACKED_TYPE:
            return count
        end = start + MAX_TERM_BYTES
        while text[end] & 0xC0 == 0x80:
            end -= 1
    spans[count, START], spans[count, END], spans[count, TOKEN_TYPE] = start, end, token_type
    return count + 1
