"""Finds the documents of one segment that may hold a fingerprint's content, through postings and without a scan.

Segments are immutable, so results are cached for as long as one is open, and a commit costs only its new segments.
"""

from weakref import WeakKeyDictionary

import numpy as np
from msgspec.structs import replace

from deciban.analysis.tokenizer import decode_utf8
from deciban.core.arrays import IntArray, UInt32Array
from deciban.storage.judgments.content_hashes import StoredDocument, hash_bigrams, hash_strings, unpack_hashes
from deciban.storage.judgments.fingerprints import Fingerprint
from deciban.storage.manifest import Settings
from deciban.storage.postings import PostingsReader
from deciban.storage.segment import Segment
from deciban.storage.snapshot import SegmentReader, Snapshot
from deciban.storage.string_table import list_strings

_BEST_CANDIDATE_COUNT = 8
_MAX_RANKED_CANDIDATES = 256
_MAX_SIBLING_COUNT = 16
_MIN_CONTAINMENT = 0.15


class _SegmentCache:
    """Cached results for one segment. It must not refer to the segment, which is its weak key."""

    def __init__(self) -> None:
        self.digests: dict[tuple[int, str | None], str] = {}
        self.candidates: dict[Fingerprint, list[int]] = {}
        self.term_table: tuple[UInt32Array, UInt32Array] | None = None
        """The hashes of the segment's terms, sorted, and the term id of each."""


_caches: WeakKeyDictionary[Segment, _SegmentCache] = WeakKeyDictionary()


def is_exact_match(segment: Segment, doc: int, fingerprint: Fingerprint) -> bool:
    """Return whether the content digest of the segment-local `doc` equals `fingerprint.digest`."""
    digests, key = _get_cache(segment).digests, (doc, fingerprint.field)
    if key not in digests:
        digests[key] = StoredDocument.read(segment, doc).compute_digest(fingerprint.field)
    return digests[key] == fingerprint.digest


def estimate_containment(fingerprint: Fingerprint, text: str) -> float:
    """Return the fraction of the fingerprint's sampled bigrams that occur in `text`."""
    sketch = unpack_hashes(fingerprint.sketch).tolist()
    return len(hash_bigrams(text).intersection(sketch)) / len(sketch) if sketch else 0.0


def find_candidates(reader: SegmentReader, settings: Settings, fingerprint: Fingerprint) -> list[int]:
    """Return the segment's exact matches, and its passages that hold some of the text. They may be deleted."""
    candidates = _get_cache(reader.segment).candidates
    if fingerprint not in candidates:
        candidates[fingerprint] = _search_segment(reader, settings, fingerprint)
    return candidates[fingerprint]


def _get_cache(segment: Segment) -> _SegmentCache:
    return _caches.get(segment) or _caches.setdefault(segment, _SegmentCache())


def _search_segment(reader: SegmentReader, settings: Settings, fingerprint: Fingerprint) -> list[int]:
    segment, term_hashes = reader.segment, unpack_hashes(fingerprint.term_hashes)
    if len(term_hashes):
        docs, term_counts = _count_matching_terms(reader, settings, _find_terms(segment, term_hashes))
    else:
        docs = np.flatnonzero(segment.lengths == 0)
        term_counts = np.zeros(len(docs), np.int64)
    ranked = docs[np.argsort(-term_counts, kind="stable")][:_MAX_RANKED_CANDIDATES].tolist()
    # The best partial matches are examined too, since a changed stemmer or passage boundary loses some terms.
    top_docs = ranked[: min(_BEST_CANDIDATE_COUNT, np.count_nonzero(4 * term_counts >= len(term_hashes)))]
    checked_docs = {*docs[term_counts >= len(term_hashes)].tolist(), *top_docs}
    exact = {doc for doc in checked_docs if is_exact_match(segment, doc, fingerprint)}
    if not fingerprint.is_passage:
        return sorted(exact)
    siblings = [doc for doc in ranked if segment.get_external_id(doc).rpartition("#")[0] == fingerprint.parent]
    partial = {
        doc
        for doc in {*top_docs, *siblings[:_MAX_SIBLING_COUNT]} - exact
        if _is_partial_match(segment, doc, fingerprint)
    }
    return sorted(exact | partial)


def _is_partial_match(segment: Segment, doc: int, fingerprint: Fingerprint) -> bool:
    """Return whether `doc` is a passage in the fingerprint's scope with a containment of `_MIN_CONTAINMENT` or more."""
    document = StoredDocument.read(segment, doc)
    return (
        document.is_passage
        and document.compute_scope(fingerprint.field or "") == fingerprint.scope
        and estimate_containment(fingerprint, document.get_text(fingerprint.field)) >= _MIN_CONTAINMENT
    )


def _find_terms(segment: Segment, term_hashes: UInt32Array) -> list[str]:
    """Return the segment's terms whose `hash_strings` value is in `term_hashes`, including hash collisions."""
    cache = _get_cache(segment)
    if cache.term_table is None:
        hashes = np.array(hash_strings(list_strings(segment.terms)), np.uint32)
        order = np.argsort(hashes).astype(np.uint32)
        cache.term_table = hashes[order], order
    (hashes, term_ids), (text, offsets, _) = cache.term_table, segment.terms
    ranges = zip(np.searchsorted(hashes, term_hashes), np.searchsorted(hashes, term_hashes, "right"), strict=True)
    matching_ids = [term_id for start, end in ranges for term_id in term_ids[start:end].tolist()]
    return [decode_utf8(text[offsets[term_id] : offsets[term_id + 1] - 1].tobytes()) for term_id in matching_ids]


def _count_matching_terms(reader: SegmentReader, settings: Settings, terms: list[str]) -> tuple[IntArray, IntArray]:
    """Return the documents, deleted ones included, that have any of `terms`, and how many each has."""
    if not terms:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    snapshot = Snapshot(
        [SegmentReader(replace(reader.entry, deleted_count=0, deletions=b""), reader.segment)], settings
    )
    capacity, offsets = len(terms) * reader.segment.max_doc + 64, np.zeros(len(terms) + 1, np.int64)
    docs = np.empty(capacity, np.uint32)
    PostingsReader(snapshot).read_term_freqs(terms, docs, np.empty(capacity, np.float32), offsets)
    return np.unique(docs[: offsets[-1]], return_counts=True)
