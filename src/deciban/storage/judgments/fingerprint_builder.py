"""Computes the fingerprints of stored documents."""

import heapq
from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from deciban.analysis.analyzer import Analyzer
from deciban.storage.fields import extract_field_instances
from deciban.storage.judgments.content_hashes import (
    StoredDocument,
    has_positional_id,
    hash_bigrams,
    hash_bytes,
    hash_strings,
    pack_hashes,
    read_neighbors,
    remove_whitespace,
)
from deciban.storage.judgments.fingerprints import DocumentReference, Fingerprint
from deciban.storage.snapshot import Snapshot

_TERM_COUNT = 12
_MAX_ANALYZED_CHARACTERS = 20_000
_SKETCH_SIZE = 64
_NEIGHBOR_OFFSETS = (-3, -2, -1, 1, 2, 3)


def create_references(snapshot: Snapshot, analyzer: Analyzer, ids: Iterable[str]) -> dict[str, DocumentReference]:
    """Return a fingerprint for each positional id in `ids`. Any other id, even an absent one, maps to itself."""
    references: dict[str, DocumentReference] = {id_: id_ for id_ in ids}
    for id_, doc in zip(list(references), snapshot.find_doc_ids(list(references)).tolist(), strict=True):
        if doc >= 0 and has_positional_id(*snapshot.locate_doc(doc)):
            references[id_] = _create_fingerprint(snapshot, analyzer, StoredDocument.read(*snapshot.locate_doc(doc)))
    return references


def inherit_judged_text(current: DocumentReference, previous: Fingerprint | None) -> DocumentReference:
    """Return `current` with the text hashes of `previous`, so that repeated passage boundary shifts don't drift."""
    if isinstance(current, str) or previous is None or not (current.is_passage and previous.is_passage):
        return current
    if (current.field, current.scope) != (previous.field, previous.scope):
        return current
    return replace(previous, id=current.id, digest=current.digest, parent=current.parent)


def _create_fingerprint(snapshot: Snapshot, analyzer: Analyzer, document: StoredDocument) -> Fingerprint:
    neighbors = read_neighbors(snapshot, document.id, _NEIGHBOR_OFFSETS) if document.is_passage else []
    field = _find_text_field(document, neighbors)
    term_hashes = pack_hashes(hash_strings(_select_rarest_terms(snapshot, analyzer, document, field)))
    if field is None:
        return Fingerprint(document.id, document.compute_digest(None), term_hashes)
    text = document.get_text(field)
    bigrams, compact_text = hash_bigrams(text), remove_whitespace(text) if document.is_passage else b""
    # Boilerplate that neighbors share would make any of them look like an edited version of this passage.
    distinctive = bigrams.difference(*(hash_bigrams(neighbor.get_text(field)) for neighbor in neighbors))
    return Fingerprint(
        document.id,
        document.compute_digest(field),
        term_hashes,
        field,
        is_passage=document.is_passage,
        parent=document.parent if document.is_from_text_file or document.id_field else None,
        scope=document.compute_scope(field),
        sketch=pack_hashes(heapq.nsmallest(_SKETCH_SIZE, distinctive or bigrams)),
        text_digest=hash_bytes(compact_text) if compact_text else "",
        text_length=len(compact_text),
    )


def _find_text_field(document: StoredDocument, neighbors: list[StoredDocument]) -> str | None:
    """Return the field that was split into passages: the longest that differs from `neighbors`, or else the longest."""
    if document.is_from_text_file:
        return "text"
    if not document.is_passage:
        return None
    lengths = {field: len(document.get_text(field)) for field in document.fields if field != document.id_field}
    differing = [
        field for field in lengths if any(other.get_text(field) != document.get_text(field) for other in neighbors)
    ]
    return max(filter(lengths.get, differing or lengths), key=lengths.__getitem__, default=None)


def _select_rarest_terms(
    snapshot: Snapshot, analyzer: Analyzer, document: StoredDocument, text_field: str | None
) -> list[str]:
    """Return the document's terms with the shortest postings in bytes, which approximates rarity without decoding."""
    fields, texts, _ = extract_field_instances([document.fields], snapshot.settings.fields, document.id_field)
    text = texts[fields.index(text_field)] if text_field in fields else "\n".join(texts)
    tokens = analyzer.analyze_text(text[:_MAX_ANALYZED_CHARACTERS])
    terms = sorted({token.term for token in tokens if not token.stop and token.end < _MAX_ANALYZED_CHARACTERS})
    byte_counts = np.zeros(len(terms), np.int64)
    for reader, term_ids in zip(snapshot.readers, snapshot.find_term_ids(terms), strict=True):
        offsets, present = reader.segment.container.read_array("postings.offsets", np.uint32), term_ids[term_ids >= 0]
        byte_counts[term_ids >= 0] += offsets[present + 1] - offsets[present]
    return [terms[index] for index in np.argsort(byte_counts, kind="stable") if byte_counts[index]][:_TERM_COUNT]
