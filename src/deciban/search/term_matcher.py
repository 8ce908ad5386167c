"""Analyzes the words of match nodes into leaves, and expands wildcards."""

import functools
import re
import threading
from collections.abc import Sequence
from itertools import compress, groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from deciban.analysis.analyzer import STOP_PREFIX, Analyzer, Token, is_acronym
from deciban.analysis.tokenizer import decode_utf8, encode_utf8
from deciban.core.deadline import check_deadline
from deciban.core.errors import QueryError
from deciban.query.filter_syntax import parse_filter
from deciban.query.matches import AnyField, Field, Ordered, Stem, Synonyms, Term, Where, Wildcard, Window
from deciban.query.nodes import Node
from deciban.search import plan
from deciban.search.field_validation import FieldValidator
from deciban.search.plan import EMPTY_LEAF, LEAF, CompoundLeaf, Leaf, PlanNode
from deciban.storage.fields import extract_field_instances
from deciban.storage.postings import PostingsReader
from deciban.storage.segment import Segment
from deciban.storage.snapshot import Snapshot

_MAX_CACHED_WORDS = 100_000
_MAX_CACHED_WILDCARDS = 128
_COMPOUND_TOKEN = re.compile(r".(?:[^\w'.,]|_|(?<!\d)\.|\.(?!\d))")


def _expand_prefix(prefix: str, limit: int, snapshot: Snapshot, analyzer: Analyzer) -> list[str]:
    """Return the live terms that start with `prefix`, and the stems of words that do: `randomi*` finds `random`.

    Raises QueryError if there are more than `limit`.
    """
    # NUL is the analyzer's word separator.
    (normalized_prefix,) = analyzer.normalize_words([prefix.replace("\0", " ")])
    terms: set[str] = set()
    stems: set[str] = set()
    for reader in snapshot.readers:
        check_deadline()
        terms.update(_find_terms_with_prefix(reader.segment, normalized_prefix))
        segment_stems = analyzer.stem_words(reader.segment.find_words(normalized_prefix))[0]
        (stems if reader.entry.deleted_count else terms).update(segment_stems)
    if (
        normalized_prefix.isalnum()
    ):  # `covid*` need not match the compound token covid-19, since covid has the same position.
        terms = {term for term in terms if not _COMPOUND_TOKEN.search(term) or len(term) <= 3}
    postings_reader, matches = PostingsReader(snapshot), []
    doc_ids, term_freqs = np.empty(snapshot.max_doc, np.uint32), np.empty(snapshot.max_doc, np.float32)
    for term in sorted(terms | stems):
        if snapshot.live_doc_count < snapshot.max_doc:
            check_deadline()
            offsets = np.zeros(2, np.int64)
            postings_reader.read_term_freqs([term], doc_ids, term_freqs, offsets)
            live_doc_ids = map(int, doc_ids[: offsets[1]])
            if not any(
                term in terms or _has_word_with_prefix(snapshot, doc_id, term, normalized_prefix, analyzer)
                for doc_id in live_doc_ids
            ):
                continue
        matches.append(term)
        if len(matches) > limit:
            raise QueryError(
                f"{prefix}* matches more than the limit of {limit:,} words; lengthen it, or write "
                f"#wildcard[{10 * limit}]({prefix})"
            )
    return matches


def _find_terms_with_prefix(segment: Segment, normalized_prefix: str) -> list[str]:
    """Return the segment's terms with the prefix, including those of deleted documents. An empty prefix has none."""
    text = b"\0" + segment.terms.text[: segment.terms.offsets[-1]].tobytes()
    return (
        list(map(decode_utf8, re.findall(b"\0(" + re.escape(encode_utf8(normalized_prefix)) + b"[^\0]*)", text)))
        if normalized_prefix
        else []
    )


def _has_word_with_prefix(
    snapshot: Snapshot, doc_id: int, term: str, normalized_prefix: str, analyzer: Analyzer
) -> bool:
    """Return whether the document has a word that starts with `normalized_prefix` and has the stem `term`.

    It reads and analyzes the stored document, since a segment's word list includes the words of deleted documents.
    """
    check_deadline()
    segment, segment_doc_id = snapshot.locate_doc(doc_id)
    _, texts, _ = extract_field_instances(
        [segment.read_document(segment_doc_id)],
        snapshot.settings.fields,
        segment.get_source_info(segment_doc_id).id_field,
    )
    words = [
        token.text for text in texts for token in analyzer.analyze_text(text) if token.term == term.lstrip(STOP_PREFIX)
    ]
    return any(normalized.startswith(normalized_prefix) for normalized in analyzer.normalize_words(words))


class AnalyzedWord(NamedTuple):
    """The leaf and plan node of a query word, which are None if it has no token."""

    leaf: Leaf | None
    plan_node: PlanNode | None
    is_stop_word: bool


class TermMatcher:
    """Converts match nodes to leaves for one snapshot, caching analyzed words and wildcard expansions."""

    def __init__(self, snapshot: Snapshot, analyzer: Analyzer, validator: FieldValidator) -> None:
        self._snapshot, self._analyzer, self.validator = snapshot, analyzer, validator
        # These hold no reference to `self`, so the snapshot is released without waiting for the cycle collector.
        self.analyze_word = functools.lru_cache(_MAX_CACHED_WORDS)(functools.partial(_analyze_word, analyzer))
        # One search plans its query again for highlighting, and after each overflow of the postings cache.
        self._expand_wildcard = functools.lru_cache(_MAX_CACHED_WILDCARDS)(
            functools.partial(_build_wildcard_leaf, snapshot, analyzer, threading.Lock())
        )

    def build_leaf(self, node: Node) -> Leaf | None:
        """Return the leaf of a match node, or None if it has no token, such as `&`.

        It validates field names with `validator`, and raises QueryError for an invalid window or a wildcard over its
        limit.
        """
        if type(node) is Term:
            return self.analyze_word(node.word).leaf
        if type(node) is Stem:
            return self._analyzer.normalize_term(node.word)
        if type(node) is Wildcard:
            return self._expand_wildcard(node.prefix, node.limit)
        if type(node) is AnyField or type(node) is Field:
            self.validator.validate_fields(node.fields)
        if type(node) is AnyField:
            return CompoundLeaf(plan.WHOLE_FIELD, fields=node.fields)
        if type(node) is Where:
            self.validator.validate_filter(parse_filter(node.filter_text))
            return CompoundLeaf(plan.FILTER, filter_text=node.filter_text)
        operand_leaves = list(map(self.build_leaf, node.operands))
        operands = tuple([leaf for leaf in operand_leaves if leaf is not None])
        if not operands:
            return None
        if type(node) is Field:
            return CompoundLeaf(plan.IN_FIELDS, operands, fields=node.fields)
        if type(node) is Synonyms:
            weights = tuple(compress(node.weights or (), [leaf is not None for leaf in operand_leaves]))
            return CompoundLeaf(plan.SYNONYMS, operands, weights=weights if any(weights) else ())
        assert isinstance(node, Window)
        is_ordered = type(node) is Ordered
        if (node.width or is_ordered) and Where in map(type, node.operands):
            raise QueryError("a numeric or date match has no position, so the only window that accepts it is #band")
        kind = plan.ORDERED if is_ordered else plan.UNORDERED
        return operands[0] if len(operands) == 1 else CompoundLeaf(kind, operands, node.width)


def _analyze_word(analyzer: Analyzer, text: str) -> AnalyzedWord:
    leaf = analyzer.analyze_simple_word(text) or _build_phrase_leaf(analyzer.analyze_text(text))
    is_stop = type(leaf) is str and leaf.startswith(STOP_PREFIX) and not is_acronym(text)
    return AnalyzedWord(leaf, None if leaf is None else PlanNode(LEAF, (), leaf), is_stop)


def _build_wildcard_leaf(snapshot: Snapshot, analyzer: Analyzer, lock: threading.Lock, prefix: str, limit: int) -> Leaf:
    # Expansion holds the GIL for long periods, so concurrent expansions would starve the process's other threads.
    with lock:
        return _build_synonyms_leaf(_expand_prefix(prefix, limit, snapshot, analyzer))


def _build_phrase_leaf(tokens: Sequence[Token]) -> Leaf | None:
    """Return the exact phrase of `tokens`, a single position's leaf if there is only one, or None if there is none."""
    operands = [
        _build_position_leaf(list(position_tokens)) for _, position_tokens in groupby(tokens, attrgetter("position"))
    ]
    return CompoundLeaf(plan.ORDERED, tuple(operands), 1) if len(operands) > 1 else operands[0] if operands else None


def _build_position_leaf(tokens: list[Token]) -> Leaf:
    """Return the compound token at one position, such as `.net` or `r&d`, or else the word's stems as synonyms."""
    first, longest = tokens[0], max(tokens, key=lambda token: token.end - token.start)
    if longest is not first and not longest.text.isalpha():
        return longest.term
    return _build_synonyms_leaf([STOP_PREFIX * token.stop + token.term for token in tokens if token.text == first.text])


def _build_synonyms_leaf(terms: list[str]) -> Leaf:
    """Return the synonyms of `terms`, the term itself if there is only one, or `EMPTY_LEAF` if there is none."""
    return terms[0] if len(terms) == 1 else CompoundLeaf(plan.SYNONYMS, tuple(terms)) if terms else EMPTY_LEAF
