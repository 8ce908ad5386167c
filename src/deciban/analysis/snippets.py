"""Snippet extraction: selects the passage of a text that best matches a query, and highlights the matches.

In the compiled functions, `text` is an array of code points, and `matches` has shape (match count, 3), with one row per
matching token in text order.
"""

import html
from collections.abc import Callable

from deciban.core.arrays import Float64Array, Int32Array, Int32Matrix, UInt32Array
from deciban.core.jit import helper, inlined

SNIPPET_LENGTH = 240
"""The approximate length of a snippet, in characters."""

START, END, TERM = range(3)
"""The columns of `matches`: start offset, end offset (exclusive) and query term index."""

_LEADING_CONTEXT = 60
"""The maximum number of characters before the first match of a snippet."""
_SPACE, _NEWLINE, _ELLIPSIS = map(ord, " \n…")
_COMPOUND_INFIXES, _SENTENCE_TERMINATORS, _FULL_WIDTH_TERMINATORS = (
    tuple(map(ord, characters)) for characters in ("-._&@/:", ".!?:;", "。！？")
)
_NON_ASCII_SPACES = (0x85, 0xA0, 0x1680, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000)


class Snippet(str):
    """A passage of a document as one line of plain text, with `…` where it was truncated.

    Attributes:
        highlights: The start and end offsets of each matching word in this string.
        field: The name of the field that contains the passage.
        source_highlights: The start and end offsets of the same words in the text of `field`.
    """

    highlights: tuple[tuple[int, int], ...] = ()
    field: str | None = None
    source_highlights: tuple[tuple[int, int], ...] = ()

    @property
    def marked(self) -> list[str]:
        """The highlighted words."""
        return [self[start:end] for start, end in self.highlights]

    def highlighted(self, before: str = "**", after: str = "**", escape: Callable[[str], str] = str) -> str:
        """Return the snippet with each matching word enclosed in delimiters.

        Args:
            before: The string inserted before each matching word.
            after: The string inserted after each matching word.
            escape: A function applied to the snippet's text, but not to the delimiters.
        """
        fragments: list[str] = []
        offset = 0
        for start, end in self.highlights:
            fragments += escape(self[offset:start]), before, escape(self[start:end]), after
            offset = end
        return "".join(fragments) + escape(self[offset:])

    def html(self) -> str:
        """Return the snippet as escaped HTML, with each matching word in a `<mark>` element."""
        return self.highlighted("<mark>", "</mark>", str if html.escape(self) == self else html.escape)


@helper
def find_best_window(matches: Int32Matrix, weights: Float64Array, term_counts: Int32Array) -> tuple[float, int]:
    """Return the score of the best window of `matches` and the index of its first match.

    A term scores its entry of `weights` for its first match in the window, and 1% of that for each further match.
    `term_counts` is scratch space with one entry per query term.
    """
    for match in range(len(matches)):
        term_counts[matches[match, TERM]] = 0
    best_score, best_first = 0.0, 0
    score, first = 0.0, 0
    for last in range(len(matches)):
        term = matches[last, TERM]
        term_counts[term] += 1
        score += weights[term] if term_counts[term] == 1 else weights[term] / 100
        while first < last and matches[last, END] - matches[first, START] > SNIPPET_LENGTH - _LEADING_CONTEXT:
            term = matches[first, TERM]
            term_counts[term] -= 1
            score -= weights[term] / 100 if term_counts[term] else weights[term]
            first += 1
        if score > best_score + 1e-9:
            best_score, best_first = score, first
    return best_score, best_first


@helper
def write_snippet(
    text: UInt32Array,
    matches: Int32Matrix,
    first_match: int,
    output: UInt32Array,
    highlights: Int32Matrix,
    source_highlights: Int32Matrix,
) -> tuple[int, int]:
    """Write the snippet around `matches[first_match]`, or the start of `text` if there are no matches.

    Writes code points to `output`, and rows of (start, end) to `highlights` (offsets in `output`) and
    `source_highlights` (offsets in `text`). Returns the snippet's length and the highlight count.
    """
    start = _find_snippet_start(text, matches[first_match, START]) if len(matches) and len(text) > SNIPPET_LENGTH else 0
    end = _find_snippet_end(text, start)
    highlight_count = _merge_matches(text, matches, start, end, source_highlights)
    end = max(end, source_highlights[highlight_count - 1, END]) if highlight_count else end

    output[0], output[1] = _ELLIPSIS, _SPACE
    length = prefix_length = 2 if start else 0
    offset, follows_space = start, False
    for span in range(highlight_count + 1):
        for index in range(offset, source_highlights[span, START] if span < highlight_count else end):
            code_point = text[index]
            is_blank = code_point <= _SPACE or (code_point >= 0x7F and (code_point <= 0x9F or _is_space(code_point)))
            output[length] = _SPACE if is_blank else code_point
            length += not (is_blank and (follows_space or length == prefix_length))
            follows_space = is_blank
        if span < highlight_count:
            highlights[span, START], offset, follows_space = length, source_highlights[span, END], False
            for index in range(source_highlights[span, START], offset):
                output[length] = text[index]
                length += 1
            highlights[span, END] = length
    length -= follows_space and length > prefix_length
    output[length], output[length + 1] = _SPACE, _ELLIPSIS
    return length + 2 * (end < len(text)), highlight_count


@helper
def _merge_matches(text: UInt32Array, matches: Int32Matrix, start: int, end: int, spans: Int32Matrix) -> int:
    """Write to `spans` the (start, end) of the matches that start in `text[start:end]`, and return their count.

    Overlapping matches and the parts of a compound token such as `covid-19` are merged.
    """
    count = 0
    for match in range(len(matches)):
        span_start, span_end = matches[match, START], matches[match, END]
        if not start <= span_start < end:
            continue
        # A bigram follows its second unigram, so a match may overlap several earlier spans.
        while count and span_start <= spans[count - 1, END] + (text[span_start - 1] in _COMPOUND_INFIXES):
            count -= 1
            span_start, span_end = min(span_start, spans[count, START]), max(span_end, spans[count, END])
        spans[count, START], spans[count, END] = span_start, span_end
        count += 1
    return count


@helper
def _find_snippet_start(text: UInt32Array, match_start: int) -> int:
    """Return the start of the sentence at `match_start`, or else of the earliest word in the leading context.

    Returns 0 if the leading context reaches the start of `text`.
    """
    earliest = match_start - _LEADING_CONTEXT
    if earliest <= 0:
        return 0
    start, next_word, next_line = earliest, match_start, 0
    for offset in range(match_start - 1, earliest - 1, -1):
        code_point = text[offset]
        if _is_space(code_point):
            if code_point == _NEWLINE and next_line:
                return next_line
            start, next_line = offset + 1, offset + 1 if code_point == _NEWLINE else next_line
        elif code_point in _FULL_WIDTH_TERMINATORS:
            return offset + 1
        elif code_point in _SENTENCE_TERMINATORS and next_word > offset + 1:
            return next_word
        else:
            next_word, next_line = offset, 0
    return start


@helper
def _find_snippet_end(text: UInt32Array, start: int) -> int:
    """Return the end of the snippet that begins at `start`, at a space if there is one near the maximum length."""
    latest = start + SNIPPET_LENGTH
    if latest >= len(text):
        return len(text)
    for offset in range(latest, latest - _LEADING_CONTEXT // 2 - 1, -1):
        if _is_space(text[offset]):
            return offset
    return latest


@inlined
def _is_space(code_point: int) -> bool:
    """Return the same as `chr(code_point).isspace()`."""
    if code_point < 0x85:
        return 9 <= code_point <= 13 or 28 <= code_point <= 32
    return 0x2000 <= code_point <= 0x200A or code_point in _NON_ASCII_SPACES
