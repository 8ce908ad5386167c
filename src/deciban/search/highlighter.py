"""Builds a hit's snippet by locating the query's terms in its stored text.

The forward index holds each document's term ids in token order. Tokenizing the text again and aligning the tokens
with those ids gives the character range of each match, without normalizing or stemming any word.
"""

import struct
from codecs import utf_32_le_decode
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from deciban.analysis.characters import get_character_classes
from deciban.analysis.snippets import SNIPPET_LENGTH, TERM, Snippet, find_best_window, write_snippet
from deciban.analysis.tokenizer import (
    COMPOUND,
    END,
    START,
    TOKEN_TYPE,
    allocate_spans,
    encode_utf8,
    read_code_point,
    tokenize,
)
from deciban.core.arrays import (
    Float64Array,
    FloatArray,
    Int32Array,
    Int32Matrix,
    IntArray,
    UInt8Array,
    UInt32Array,
    UInt32Matrix,
)
from deciban.core.jit import PADDING, Feature, helper, kernel, to_signed
from deciban.core.limits import MAX_TERM_BYTES
from deciban.core.pools import ScratchPool
from deciban.formats.batches import LOCATION_FIELD, Document
from deciban.storage.codec import read_varint
from deciban.storage.fields import extract_field_instances
from deciban.storage.snapshot import Snapshot

_POOLED_WORKSPACE_BYTES = 16 << 10
_INSTANCE_SEPARATOR = b"\xff"  # Never part of UTF-8.
_PADDING = _INSTANCE_SEPARATOR + bytes(PADDING)
_SPAN = struct.Struct("ii")


class Excerpt(NamedTuple):
    snippet: Snippet
    location: dict[str, Any]
    document: Document
    """Returned for reuse, since reading it is the most expensive step."""


class _Workspace:
    """The kernel's buffers, for a document whose UTF-8 bytes and query terms total at most `capacity`."""

    def __init__(self, capacity: int) -> None:
        text, snippet_text = np.empty(capacity, np.uint8), np.empty(SNIPPET_LENGTH + 4 * MAX_TERM_BYTES, "<u4")
        highlights, source_highlights = np.empty((2, SNIPPET_LENGTH, 2), np.int32)
        matches, characters = np.empty((2, capacity, 3), np.int32), np.empty(capacity, np.uint32)
        window_term_counts = np.empty(capacity, np.int32)
        self.arrays = (
            text,
            allocate_spans(capacity),
            matches,
            characters,
            window_term_counts,
            snippet_text,
            highlights,
            source_highlights,
        )
        self.text, self.snippet_text, self.highlights, self.source_highlights = (
            array.data for array in (text, snippet_text, highlights, source_highlights)
        )


_workspace_pool = ScratchPool(lambda: _Workspace(_POOLED_WORKSPACE_BYTES))


class Highlighter:
    """Builds snippets for one query."""

    def __init__(self, snapshot: Snapshot, terms: Sequence[str], document_frequencies: IntArray | FloatArray) -> None:
        """`terms` must be distinct. A term with a lower document frequency has more weight in choosing the passage."""
        self._snapshot, self._term_count, self._term_ids = snapshot, len(terms), snapshot.find_term_ids(terms)
        self._weights = np.log(2 + snapshot.live_doc_count / (document_frequencies + 1))

    def build_excerpt(self, doc_id: int) -> Excerpt:
        """Read the document, and return it with its best snippet and the source location of the first match.

        The snippet is empty if the document has no indexed text.
        """
        snapshot = self._snapshot
        segment_index, segment_doc_id = snapshot.locate_reader(doc_id)
        segment = snapshot.readers[segment_index].segment
        document = segment.read_document(segment_doc_id)
        fields, texts, _ = extract_field_instances(
            (document,), snapshot.settings.fields, segment.get_source_info(segment_doc_id).id_field
        )
        if not texts:
            return Excerpt(Snippet(), {}, document)
        data = _INSTANCE_SEPARATOR.join(map(encode_utf8, texts)) + _PADDING
        required_bytes = len(data) + self._term_count
        workspace = (
            _workspace_pool.acquire() if required_bytes <= _POOLED_WORKSPACE_BYTES else _Workspace(required_bytes)
        )
        workspace.text[: len(data)] = data
        classes = get_character_classes(all(map(str.isascii, texts)))
        best_instance, snippet_length, highlight_count = _write_best_snippet(
            len(texts),
            classes,
            segment.read_encoded_term_ids(segment_doc_id),
            self._term_ids[segment_index],
            self._weights,
            *workspace.arrays,
        )

        snippet = Snippet(utf_32_le_decode(workspace.snippet_text[:snippet_length], "surrogatepass")[0])
        snippet.field = fields[best_instance]
        if highlight_count:
            snippet.highlights = tuple(_SPAN.iter_unpack(workspace.highlights[:highlight_count]))
            snippet.source_highlights = tuple(_SPAN.iter_unpack(workspace.source_highlights[:highlight_count]))
        if required_bytes <= _POOLED_WORKSPACE_BYTES:
            _workspace_pool.release(workspace)
        stored_location = document.get(LOCATION_FIELD)
        return Excerpt(
            snippet,
            _locate_first_match(stored_location, snippet, texts[best_instance])
            if type(stored_location) is dict
            else {},
            document,
        )


def _locate_first_match(stored_location: dict[str, Any], snippet: Snippet, text: str) -> dict[str, Any]:
    """Return the document's source location, with its line and page advanced to the snippet's first match."""
    location: dict[str, Any] = {
        key: stored_location[key] for key in ("path", "page", "heading", "line") if key in stored_location
    }
    match_offset = snippet.source_highlights[0][0] if snippet.source_highlights and snippet.field == "text" else 0
    for key, separator in (("line", "\n"), ("page", "\f")):
        if isinstance(location.get(key), int):
            location[key] += text.count(separator, 0, match_offset)
    return location


@kernel(Feature.SNIPPETS, is_hot=True)
def _write_best_snippet(
    instance_count: int,
    classes: UInt8Array,
    doc_term_ids: UInt8Array,
    query_term_ids: Int32Array,
    weights: Float64Array,
    text: UInt8Array,
    spans: UInt32Matrix,
    matches: Annotated[Int32Array, 3],
    characters: UInt32Array,
    window_term_counts: Int32Array,
    snippet_text: UInt32Array,
    highlights: Int32Matrix,
    source_highlights: Int32Matrix,
) -> tuple[int, int, int]:
    """Write the snippet of the best field instance. Returns its index, the snippet's length and its highlight count.

    `text` holds `instance_count` UTF-8 strings, each ended by 0xFF, and `weights` is parallel to `query_term_ids`.
    The results are written to `snippet_text` (code points), `highlights` and `source_highlights` (rows of start and
    end). `text` and the other buffers are overwritten; `matches` has shape (2, capacity, 3).
    """
    start = offset = free_buffer = 0
    best_instance, best_score, best_length, best_start, best_count, best_first = 0, -1.0, 0, 0, 0, 0
    for instance in range(instance_count):
        end, length = start, 0
        while text[end] != 0xFF:
            length += text[end] & 0xC0 != 0x80
            end += 1
        text[end] = 0
        tokens = spans[: tokenize(text, start, end, classes, spans)]
        match_count, offset = _find_terms(
            text, start, length == end - start, tokens, doc_term_ids, offset, query_term_ids, matches[free_buffer]
        )
        window_score, first = find_best_window(matches[free_buffer][:match_count], weights, window_term_counts)
        # The title is displayed separately, so prefer a longer instance that scores nearly as well.
        score = window_score * min(length + 100, 250)
        if score > best_score or (score == best_score and length > best_length):
            best_instance, best_score, best_length = instance, score, length
            best_start, best_count, best_first = start, match_count, first
            free_buffer = 1 - free_buffer
        start = end + 1
    code_points = characters[:best_length]
    _decode_utf8(text, best_start, code_points)
    snippet_length, match_count = write_snippet(
        code_points, matches[1 - free_buffer][:best_count], best_first, snippet_text, highlights, source_highlights
    )
    return best_instance, snippet_length, match_count


@helper
def _find_terms(
    text: UInt8Array,
    start: int,
    is_ascii: bool,
    tokens: UInt32Matrix,
    doc_term_ids: UInt8Array,
    offset: int,
    query_term_ids: Int32Array,
    matches: Int32Matrix,
) -> tuple[int, int]:
    """Write a (start, end, term) row of `matches` for each query term in `tokens`, in characters from `start`.

    The tokens' term ids begin at `doc_term_ids[offset]`. Returns the number of rows, and the next offset.
    """
    match_count, byte, character = 0, start, 0
    for i in range(len(tokens)):
        if tokens[i, TOKEN_TYPE] == COMPOUND:
            continue
        term_index, is_first = -1, True
        while offset < len(doc_term_ids) and (is_first or doc_term_ids[offset] == 0):
            term, offset = read_varint(doc_term_ids, offset if is_first else offset + 1)
            is_first = False
            for index in range(len(query_term_ids)):
                if query_term_ids[index] == term - 1:
                    term_index = index
        if term_index >= 0:
            for column in (START, END):
                if is_ascii:
                    byte = to_signed(tokens[i, column])
                    character = byte - start
                while byte < tokens[i, column]:
                    character += text[byte] & 0xC0 != 0x80
                    byte += 1
                while byte > tokens[i, column]:
                    byte -= 1
                    character -= to_signed(text[byte] & 0xC0 != 0x80)
                matches[match_count, column] = character
            matches[match_count, TERM] = term_index
            match_count += 1
    return match_count, offset


@helper
def _decode_utf8(text: UInt8Array, offset: int, characters: UInt32Array) -> None:
    """Fill `characters` with the code points that start at `text[offset]`."""
    for index in range(len(characters)):
        characters[index], offset = read_code_point(text, offset)
